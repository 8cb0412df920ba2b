#include "stages/fixers/agent/transcript.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/redact.h"
#include "stages/common/job_events.h"

#define TRANSCRIPT_LIMIT (4 * MIB)
enum { RUN_LIMIT = 1000 };

/* An incident may be repaired more than once. */
static int file_create(Transcript *transcript, const char *folder, const char *name, Error *err) {
    int r = -EEXIST;

    for (int run = 1; r == -EEXIST && run <= RUN_LIMIT; run++) {
        SCOPED(memory_release) char *path = xformat("%s/%s.%d.jsonl", folder, name, run);
        transcript->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (transcript->fd >= 0) {
            transcript->path = MOVE(path);
            return 0;
        }
        r = -errno;
    }
    return error_add(err, r, "cannot write in '%s'", folder);
}

void transcript_open(Transcript *transcript, const char *folder, const char *name) {
    Error err = {0};

    if (folder &&
        (directory_create(AT_FDCWD, folder, 0700, &err) < 0 || file_create(transcript, folder, name, &err) < 0))
        job_note("the transcript of '%s' is not saved: %s", name, err.message);
}

void transcript_add(Transcript *transcript, const char *type, json_t *fields) {
    static const char cut[] = "{\"type\":\"cut\"}\n";
    SCOPED(json_release)
    json_t *entry = json_pack("{s:s, s:s}", "type", type, "time", timestamp_text(realtime_usec()).text);
    SCOPED(buffer_release) Buffer line = {0};

    json_object_update_new(entry, fields);
    if (transcript->fd < 0)
        return;
    SCOPED(json_release) json_t *masked = redact_json(entry);
    json_append_line(&line, masked);
    transcript->size += line.size;
    bool full = transcript->size + strlen(cut) > TRANSCRIPT_LIMIT;
    int r = fd_write_all(transcript->fd, full ? cut : line.data, full ? strlen(cut) : line.size);
    if (r < 0)
        job_note("the transcript '%s' is cut short: %s", transcript->path, strerror(-r));
    if (r < 0 || full)
        fd_release(&transcript->fd);
}

void transcript_release(Transcript *transcript) {
    fd_release(&transcript->fd);
    memory_release(&transcript->path);
}
