/* A command's output, which may be endless: its start is reported as it comes, and its end when it is over. No
 * secret is split between two reports, or by what is left out. */
#pragma once

#include "base/buffer.h"

enum { CAPTURE_HEAD = 128 * 1024, CAPTURE_TAIL = 128 * 1024 };

/* Starts as {.part = ...}. With no 'part' nothing is reported. */
typedef struct Capture {
    const char *part;
    Buffer head, tail;
    size_t reported;
    uint64_t total;
} Capture;

/* A SandboxCommand's on_output. */
void capture_write(void *capture, int fd, const char *data, size_t size);

/* Appends what was kept, with a line where some was left out, and releases the capture. */
void capture_finish(Capture *capture, Buffer *out);
