/* Pieces of the shapes in forge.h. Private to forge/. */
#pragma once

#include "base/json.h"

/* The RFC 3339 time under 'key'; 0 if there is none. */
int64_t shape_time(const json_t *object, const char *key);

json_t *shape_user(const json_t *user);

/* What a PULL and an ISSUE share, from any forge. */
json_t *shape_thread(const json_t *item);
/* As ForgeType.label_events gives them. 'actor' is the event's key for who did it. */
json_t *shape_label_event(const json_t *event, const char *actor, bool added);

/* A JOB with every key that is not optional. 'word' is any forge's name for its state. */
json_t *shape_job(const char *kind, int64_t id, const char *name, const char *word, const char *url, int64_t time);
const char *shape_conclusion(const char *word);
/* Sets a JOB's "labels" and "os". */
void shape_job_runner(json_t *job, const json_t *labels);
/* A JOB's "reason", if the words of a forge or a runner give one. */
const char *shape_reason(const char *words);
/* Copies those of the keys that 'from' has. The list ends with NULL. */
void shape_copy(json_t *to, const json_t *from, const char *const *keys);

/* N, if the text is PREFIX and N, then nothing or a slash; else 0. Takes NULL. */
int64_t shape_number_after(const char *text, const char *prefix);

/* Keeps 'item' in the object 'latest' unless one with a higher "id" has that key. */
void shape_keep_latest(json_t *latest, const char *key, json_t *item);

/* Valid UTF-8 of at most 'limit' bytes, which ends with an ellipsis if it was cut. Takes NULL. The caller frees it. */
char *shape_cut(const char *text, size_t limit);
