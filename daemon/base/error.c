#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_write(Error *err, int code, bool keep_cause, const char *format, ...) {
    Error next = {.code = code};
    va_list args;

    va_start(args, format);
    vsnprintf(next.message, sizeof next.message, format, args);
    va_end(args);

    size_t used = strlen(next.message);
    if (keep_cause && used + 3 < sizeof next.message) {
        const char *cause = err->code != 0 ? err->message : strerror(-code);
        snprintf(next.message + used, sizeof next.message - used, ": %.*s", (int) (sizeof next.message - used - 3),
                 cause);
    }
    *err = next;
}
