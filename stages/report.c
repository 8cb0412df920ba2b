#include "stages/report.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/fs.h"

void report_event(const char *name, json_t *fields) {
    static pthread_mutex_t output = PTHREAD_MUTEX_INITIALIZER;
    SCOPED(json_release) json_t *event = fields ? fields : json_object();
    SCOPED(buffer_release) Buffer line = {0};

    json_set_text(event, "event", name);
    json_append_line(&line, event);
    pthread_mutex_lock(&output);
    /* With the parent gone nobody would record what the job goes on to do. */
    if (fd_write_all(STDOUT_FILENO, line.data, line.size) < 0)
        _exit(EXIT_FAILED);
    pthread_mutex_unlock(&output);
}

void report_log(const char *part, const char *data, size_t size) {
    if (size > 0)
        report_event("log", json_pack("{s:o, s:o}", "part", json_text(part), "text", json_textn(data, size)));
}

void report_note(const char *format, ...) {
    char text[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    report_event("note", json_pack("{s:o}", "text", json_text(text)));
}
