/* Blocking reads and writes on a socket, with time limits. Each call returns a negative errno on failure. */
#pragma once

#include <gnutls/gnutls.h>

#include "base/buffer.h"
#include "base/error.h"

typedef struct Stream {
    int fd;
    uint64_t idle_usec;   /* The longest wait for progress, after which a call is -ETIMEDOUT. */
    Buffer pending;       /* Received, and not handed out. */
    gnutls_session_t tls; /* NULL for a plain one. */
} Stream;

/* Waits for poll() events on any descriptor. */
int fd_wait(int fd, short events, uint64_t timeout_usec);

/* Returns how many bytes it read, which is 0 at the end. */
ssize_t stream_read(Stream *stream, char *data, size_t size);
/* Appends one line with its LF. -EMSGSIZE if 'out' would pass 'limit', -ECONNRESET at the end. 'deadline_usec' is on
 * the monotonic clock. */
int stream_read_line(Stream *stream, size_t limit, uint64_t deadline_usec, Buffer *out);
int stream_write(const Stream *stream, const void *data, size_t size);

/* Answers a TLS handshake on 'outer', which *ret_inner then uses. End that one also after a failure. */
int stream_secure(Stream *outer, gnutls_certificate_credentials_t identity, Stream *ret_inner);
void stream_secure_end(Stream *inner);

/* Discards input for a moment before closing: closing over unread bytes would destroy the reply on its way. */
void stream_close(Stream *stream);
