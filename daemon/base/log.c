#include "base/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fs.h"
#include "base/redact.h"
#include "base/text.h"

enum { MESSAGE_LIMIT = 2047 };

static bool logs_to_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[64];

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t) status.st_dev, (uintmax_t) status.st_ino);
    return text_equal(stream, ours);
}

static void field_add(Buffer *entry, const char *name, const char *value) {
    if (text_empty(value))
        return;
    SCOPED(memory_release) char *clean = text_printable(value, strlen(value), false);
    buffer_printf(entry, "%s=%s\n", name, clean);
}

/* The journal's native protocol, spoken here because `darn` shares this file and does not link libsystemd. */
static bool journal_send(int priority, const LogFields *fields, const char *message) {
    static const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "/run/systemd/journal/socket"};
    SCOPED(fd_release) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    SCOPED(buffer_release) Buffer entry = {0};

    buffer_printf(&entry, "PRIORITY=%d\nSYSLOG_FACILITY=%d\n", priority, LOG_FAC(LOG_DAEMON));
    field_add(&entry, "SYSLOG_IDENTIFIER", program_invocation_short_name);
    field_add(&entry, "MESSAGE", message);
    field_add(&entry, "MESSAGE_ID", fields->message_id);
    field_add(&entry, "DARN_PROJECT", fields->project);
    field_add(&entry, "DARN_STATE", fields->state);
    field_add(&entry, "DARN_STAGE", fields->stage);
    if (fields->incident)
        buffer_printf(&entry, "DARN_INCIDENT=%" PRId64 "\n", fields->incident);
    return fd >= 0 && TEMP_FAILURE_RETRY(sendto(fd, entry.data, entry.size, MSG_NOSIGNAL,
                                                (const struct sockaddr *) &address, sizeof address)) >= 0;
}

/* Lines without fields stay on the stream, where the journal knows their unit even if the process ends at once. */
void log_about(int priority, const LogFields *fields, const char *format, ...) {
    bool to_journal = logs_to_journal();

    SCOPED(memory_release) char *whole = FORMAT_ARGUMENTS(format), *message = redact(whole, NULL);

    message[strnlen(message, MESSAGE_LIMIT)] = '\0';
    if (to_journal && fields && journal_send(priority, fields, message))
        return;

    SCOPED(memory_release) char *clean = text_printable(message, strlen(message), false);
    SCOPED(memory_release)
    char *line =
        to_journal ? xformat("<%d>%s\n", priority, clean) : xformat("%s: %s\n", program_invocation_short_name, clean);
    (void) fd_write_all(STDERR_FILENO, line, strlen(line));
}
