/* Functions return a negative errno and fill an Error. Each layer adds what it was doing. */
#pragma once

#include <errno.h>

#include "base/memory.h"

/* Starts zeroed; never allocates. Zero it again before reusing it after a handled failure. */
typedef struct Error {
    int code;
    char message[1024];
} Error;

/* The exit statuses of all three programs. */
enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_HOST = 3 };

PRINTF_LIKE(4, 5) void error_write(Error *err, int code, bool keep_cause, const char *format, ...);

/* Macros, so that static analysis sees that the result is negative. */
#define ERROR_WRITE(err, code, keep_cause, ...)                                                                        \
    ({                                                                                                                 \
        int code_ = (code);                                                                                            \
        code_ = code_ < 0 ? code_ : -EIO;                                                                              \
        error_write((err), code_, (keep_cause), __VA_ARGS__);                                                          \
        code_;                                                                                                         \
    })

/* Puts context in front of the cause so far, or of the errno text if there is none. Yields code. */
#define error_add(err, code, ...) ERROR_WRITE(err, code, true, __VA_ARGS__)

/* Replaces the message with one that is the whole cause. Yields code. */
#define error_set(err, code, ...) ERROR_WRITE(err, code, false, __VA_ARGS__)

/* Stands for the Error of a call whose message nobody needs. 'reason' is a literal that tells the reader why. */
#define IGNORE_ERROR(reason) ((void) ("" reason), &(Error){0})
