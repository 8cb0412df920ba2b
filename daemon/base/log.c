#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"

static bool logs_to_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[64];

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t) status.st_dev, (uintmax_t) status.st_ino);
    return text_equal(stream, ours);
}

void log_at(int priority, const char *format, ...) {
    char message[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    SCOPED(memory_release) char *clean = text_printable(message, strlen(message), false);
    SCOPED(memory_release)
    char *line = logs_to_journal() ? xformat("<%d>%s\n", priority, clean)
                                   : xformat("%s: %s\n", program_invocation_short_name, clean);
    (void) fd_write_all(STDERR_FILENO, line, strlen(line));
}
