/* What a job tells its parent while it runs: one JSON object per line on standard output. Safe from threads. */
#pragma once

#include "base/json.h"

/* Sends {"event": name, ...fields}, and takes the reference to 'fields', which may be NULL. Words for people are
 * masked, as by redact_json_prose(). */
void job_event(const char *name, json_t *fields);

/* Sends {"event": "log", "part", "text"}. 'part' says whose output it is, as in "fixer format". Send whole lines, and
 * a bounded amount. */
void job_log(const char *part, const char *data, size_t size);

/* Sends {"event": "note", "text"}: one line for people on what darn is doing or decided. */
PRINTF_LIKE(1, 2) void job_note(const char *format, ...);

/* Sends {"event": "stage", "name"}. */
void job_stage_enter(const char *name);
