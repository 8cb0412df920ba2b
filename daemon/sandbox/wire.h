/* What darn-sandboxd and its clients say to each other: typed, bounded frames on a Unix stream socket.
 *
 * The service opens with one byte that carries a pidfd of itself, and a reply. Then each request is a JSON frame
 * with an "op", and is answered by any number of data frames and one JSON frame: the result, or {"error", "errno"}. */
#pragma once

#include "base/fields.h"

#define WIRE_SOCKET "sandboxd.sock"
#define WIRE_VERSION 2
#define WIRE_FRAME_LIMIT ((size_t) 4 << 20)
#define WIRE_FD_LIMIT 64
#define WIRE_CHUNK ((size_t) 64 << 10)
#define WIRE_INPUT_LIMIT ((size_t) 64 << 20)

typedef enum FrameType {
    FRAME_JSON = 0,
    FRAME_STDOUT = 1,
    FRAME_STDERR = 2,
    FRAME_DATA = 3,   /* A piece of standard input, of a file, or of a list of paths. */
    FRAME_ENTRY = 4,  /* A WireEntry and its path. A file's content follows as data frames. */
    FRAME_END = 5,    /* Ends standard input or an upload. */
    FRAME_WINDOW = 6, /* A struct winsize, among streamed input. */
} FrameType;

/* Followed by the path and its NUL; for a link, then by the target. */
typedef struct WireEntry {
    int64_t mtime_sec;
    int32_t mtime_nsec; /* UTIME_OMIT leaves the time of writing. */
    uint32_t mode;      /* 0 removes the path. */
} WireEntry;

/* Of a SandboxUsage. */
extern const Field sandbox_usage_fields[];

/* 'data' holds until the next receive. */
typedef struct Frame {
    uint32_t type;
    size_t size;
    const char *data;
} Frame;

typedef struct Wire {
    int fd;
    Buffer in, out;
    size_t in_used;
    int fds[WIRE_FD_LIMIT]; /* Those that came with the frames so far. */
    size_t fd_count;
    bool broken; /* Set by any failure: the two sides are then out of step for good. */
} Wire;

/* These only queue. */
void wire_put(Wire *wire, FrameType type, const void *data, size_t size);
void wire_put_json(Wire *wire, const json_t *value);

/* Sends any amount as data frames, blocking while the queue is long. The tail may stay queued. */
int wire_put_data(Wire *wire, const char *data, size_t size, Error *err);
/* Blocks until the queue is sent. */
int wire_flush(Wire *wire, Error *err);
/* The same, with descriptors attached to a queue that is not empty. */
int wire_flush_with(Wire *wire, const int *fds, size_t count, Error *err);
/* Sends what fits without blocking. */
int wire_flush_some(Wire *wire, Error *err);
/* Blocks for one frame. -ECONNRESET if the other side has gone. */
int wire_receive(Wire *wire, Frame *ret_frame, Error *err);
/* The same without blocking: returns 1 with a frame, and 0 if none is whole. */
int wire_receive_some(Wire *wire, Frame *ret_frame, Error *err);
void wire_close_fds(Wire *wire);
void wire_release(Wire *wire);

/* One message with up to WIRE_FD_LIMIT descriptors. Returns 0 or a negative errno. */
int socket_send_fds(int socket_fd, const void *data, size_t size, const int *fds, size_t count);
