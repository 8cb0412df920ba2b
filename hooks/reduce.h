/* For sources: the parts of making an EVENT out of a payload. */
#pragma once

#include "base/json.h"
#include "hooks/event.h"
#include "hooks/webhook.h"

/* Reads the few wanted values out of a large JSON text, in one pass, and checks the syntax of all of it. Building the
 * whole tree would cost far more time, and for tiny values many times the text's size in memory. */

#define SCAN_DEPTH_LIMIT 64
#define SCAN_VALUE_LIMIT 2000000
#define SCAN_STRING_LIMIT ((size_t) 256 << 10)
/* Roughly the memory for all that is kept of arrays and of "*". */
#define SCAN_LIST_BUDGET ((size_t) 2 << 20)

/* The wanted members of an object, or of each object in an array. Tables end with a zeroed row. */
typedef struct Shape {
    const char *key; /* "*", alone in its table, is any key. */
    size_t length;
    const struct Shape *members; /* NULL if none are wanted. */
} Shape;

/* clang-format off */
#define WANT(key) {key, sizeof(key) - 1, NULL}
#define WANT_AS(key, members) {key, sizeof(key) - 1, members}
#define WANT_IN(key, ...) WANT_AS(key, ((const Shape[]){__VA_ARGS__, {0}}))
/* clang-format on */

/* Gives the object with only the wanted members. Strings are cut at their limit, and NUL and invalid UTF-8 become
 * U+FFFD. A number that is no 64-bit integer becomes null, as do an array's items once the budget is spent.
 * -EBADMSG for anything but one JSON object, past the limits, and if a wanted key occurs twice. */
int scan_object(const char *data, size_t size, const Shape *shape, json_t **ret_object, Error *err);

/* Each follows keys between dots, and gives NULL, "" or 0 for what is absent or of another type. */
json_t *path_value(const json_t *object, const char *path);
const char *path_text(const json_t *object, const char *path) __attribute__((returns_nonnull));
/* Also 0 if it is negative. */
int64_t path_id(const json_t *object, const char *path);
bool path_is(const json_t *object, const char *path, const char *text);

/* Gives a new EVENT without its "key". It may add "salt": anything else that tells one happening from the next.
 * One with a "reason" is ignored, whatever else was added to it. */
typedef json_t *(*Reducer)(const char *name, const json_t *payload);

/* A HookSource's 'parse'. Reads the body, has it reduced, refuses an EVENT that lacks what its kind needs, and gives it
 * its key. 'name' is the sender's name for the event, and only passed on. */
int reduce_request(const HookRequest *request, const char *name, const Shape *shape, Reducer reducer,
                   HookEvent *ret_event, Error *err);

/* Each leaves the key out if the value is empty, zero or not valid. */
void reduce_text(json_t *event, const char *key, const char *text);
void reduce_id(json_t *event, const char *key, int64_t id);
void reduce_sha(json_t *event, const char *key, const char *text);
/* Sets "sha", or has the event ignored if that is a SHA-256 id. */
void reduce_head(json_t *event, const char *sha);
/* From a short name, even one that starts with "refs/". */
void reduce_branch(json_t *event, const char *key, const char *name);
void reduce_url(json_t *event, const char *text);
/* RFC 3339, or "2016-08-12 15:23:28 UTC", or that with "+0200". */
void reduce_time(json_t *event, const char *text);
void reduce_actor(json_t *event, int64_t id, const char *login);
/* Sets "origin", and with it "ref" or "head_ref". */
void reduce_origin(json_t *event, const char *origin, const char *branch);
/* "branch" only if the two repository ids are known and the same; else "fork". */
const char *reduce_origin_of(int64_t head, int64_t base);

/* Starts a "success" or a "failure", from one of event.h's conclusions. */
json_t *reduce_outcome(const char *unit, const char *name, const char *conclusion, const char *sha);
/* Lists a job, unless it passed. */
void reduce_job(json_t *event, int64_t id, const char *name, const char *conclusion, const char *reason);

/* These give a whole EVENT, which may be "ignored". 'thread' is "pull" or "issue". */
json_t *reduce_push(const char *ref, const char *before, const char *after);
json_t *reduce_comment(const char *thread, int64_t number, int64_t id, const char *body);
/* Takes over 'labels'. */
json_t *reduce_issue(int64_t number, bool is_open, json_t *labels);

/* The N of PREFIX + "N/...", or 0. */
int64_t reduce_number_in(const char *ref, const char *prefix);
/* 32 hex digits that depend on the whole value. The caller frees them. */
char *reduce_digest(const json_t *value);

/* Bodies of the type application/x-www-form-urlencoded. */

/* Decodes the one field of that name into an empty buffer. -EBADMSG for none, for two, and for a broken escape. */
int form_field(const Buffer *body, const char *name, Buffer *ret_value, Error *err);

/* Finds a request's JSON text: its body, or the field "payload" of a form, which is decoded into 'storage'. */
int form_payload(const HookRequest *request, Buffer *storage, const Buffer **ret_text, Error *err);
