#include "incident/records/logbook.h"

#include <inttypes.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/redact.h"

#define LOG_LIMIT (32 * MIB)
#define READ_LIMIT MIB

static char *logbook_path(const char *state, int64_t incident) {
    return xformat("%s/logs/%" PRId64 ".log", state, incident);
}

void logbook_add(const char *state, int64_t incident, const char *part, const char *text) {
    SCOPED(memory_release) char *path = logbook_path(state, incident), *folder = path_parent(path);
    SCOPED(buffer_release) Buffer lines = {0};
    struct stat status;

    (void) mkdir(folder, 0700);
    SCOPED(fd_release) int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || fstat(fd, &status) < 0 || (uint64_t) status.st_size >= LOG_LIMIT)
        return;

    SCOPED(memory_release) char *masked = redact(text, NULL);
    for (text = masked; *text;) {
        int length = (int) strcspn(text, "\n");
        buffer_printf(&lines, "[%s] %.*s\n", part, length, text);
        text += length + (text[length] == '\n');
    }
    if ((uint64_t) status.st_size + lines.size >= LOG_LIMIT)
        buffer_printf(&lines, "[darn] the log has reached its limit of %s\n", size_text(LOG_LIMIT).text);
    (void) fd_write_all(fd, lines.data, lines.size);
}

static uint64_t lines_read(const char *path, uint64_t offset, Buffer *out) {
    SCOPED(memory_release) char *chunk = xalloc(READ_LIMIT);
    SCOPED(fd_release) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    ssize_t size = fd < 0 ? 0 : pread(fd, chunk, READ_LIMIT, (off_t) offset);
    if (size <= 0)
        return offset;
    const char *newline = memrchr(chunk, '\n', (size_t) size);
    size_t length = newline ? (size_t) (newline - chunk) + 1 : (size_t) size;
    buffer_append(out, chunk, length);
    return offset + length;
}

uint64_t logbook_read(const char *state, int64_t incident, uint64_t offset, Buffer *out) {
    SCOPED(memory_release) char *path = logbook_path(state, incident);
    return lines_read(path, offset, out);
}

char *logbook_transcripts(const char *state, int64_t incident, int64_t race) {
    return xformat("%s/transcripts/%" PRId64 "/%" PRId64, state, incident, race);
}

void logbook_list_transcripts(const char *state, int64_t incident, int64_t races, Strings *out) {
    for (int64_t race = 1; race <= races; race++) {
        SCOPED(memory_release) char *folder = logbook_transcripts(state, incident, race);
        SCOPED(strings_release) Strings names = {0};

        (void) directory_list(AT_FDCWD, folder, &names, IGNORE_ERROR("most races have no transcripts"));
        FOR_EACH_STRING (name, &names)
            strings_adopt(out, xformat("%" PRId64 "/%s", race, name));
    }
}

uint64_t logbook_read_transcript(const char *state, int64_t incident, const char *name, uint64_t offset, Buffer *out) {
    SCOPED(memory_release) char *path = xformat("%s/transcripts/%" PRId64 "/%s", state, incident, name);
    return path_is_clean(name) ? lines_read(path, offset, out) : offset;
}
