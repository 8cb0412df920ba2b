#include "stages/common/job_events.h"

#include <pthread.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/redact.h"

enum { NOTE_LIMIT = 2047 };

void job_event(const char *name, json_t *fields) {
    static pthread_mutex_t output = PTHREAD_MUTEX_INITIALIZER;
    SCOPED(json_release) json_t *event = fields ? fields : json_object();
    SCOPED(buffer_release) Buffer line = {0};

    json_set_text(event, "event", name);
    SCOPED(json_release) json_t *masked = redact_json_prose(event);
    json_append_line(&line, masked);
    HOLD(&output);
    /* With the parent gone nobody would record what the job goes on to do. */
    if (fd_write_all(STDOUT_FILENO, line.data, line.size) < 0)
        _exit(EXIT_FAILED);
}

void job_log(const char *part, const char *data, size_t size) {
    if (size > 0)
        job_event("log", json_pack("{s:o, s:o}", "part", json_text(part), "text", json_textn(data, size)));
}

void job_note(const char *format, ...) {
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format);
    job_event("note", json_pack("{s:o}", "text", json_textn(text, redact_head_size(text, strlen(text), NOTE_LIMIT))));
}

void job_stage_enter(const char *name) {
    job_event("stage", json_pack("{s:s}", "name", name));
}
