#include "base/error.h"

#include <stdio.h>

void error_write(Error *err, int code, bool keep_cause, const char *format, ...) {
    Error next = {.code = code};

    FORMAT_ARGUMENTS_INTO(next.message, format);

    size_t used = strlen(next.message);
    if (keep_cause && used + 3 < sizeof next.message) {
        const char *cause = err->code != 0 ? err->message : strerror(-code);
        snprintf(next.message + used, sizeof next.message - used, ": %.*s", (int) (sizeof next.message - used - 3),
                 cause);
    }
    *err = next;
}
