/* Takes secrets out of text: the forms of config/secret-forms.json, and every secret of darn's own that this process
 * knows. Each form is a PCRE2 pattern, whose \K says where the secret starts.
 *
 * What is stored or shown passes through here at a few points: a job's report, an incident's log, reason and history,
 * a transcript, a webhook's log and the program's own log. Half a secret cannot be recognised, so text that is cut or
 * sent in pieces before that is cut with the functions below. Safe from threads. */
#pragma once

#include "base/json.h"

/* A shorter secret is a placeholder, and masking it would damage ordinary text. */
#define MASKED_SIZE_MIN 8

/* Overwrites each copy of this one secret with as many stars. */
void secret_mask(const Buffer *secret, Buffer *text);

/* Adds a secret of darn's own. Each long word in it counts alone too. One that is too short to tell from ordinary text
 * counts only for redact_json_public(). secret_read() calls this. */
void redact_learn(const char *secret, size_t size);
/* Names an array of secret files, in place of the last. They are read when needed, and again once a second. */
void redact_watch(const json_t *paths);

/* Appends the data with "***" for each secret. Colour codes may be lost where there was one. */
void redact_append(Buffer *out, const char *data, size_t size);
/* The same, with 'secrets' as further ones; that ends with NULL, and may be NULL. The caller frees the result. */
char *redact(const char *text, const char *const *secrets);

/* The value with every string masked, or only those below the keys that hold words for people, such as "reason" and
 * "log". So the second leaves patches, names and paths exact. The caller owns the result, which may share parts. */
json_t *redact_json(const json_t *value);
json_t *redact_json_prose(const json_t *value);
/* redact_json() for what strangers will read, where a short secret is worth damaging ordinary text for. */
json_t *redact_json_public(const json_t *value);
/* redact_append() for lines of JSON, which stay JSON. */
void redact_append_json_lines(Buffer *out, const char *data, size_t size);

/* The size of the longest head of at most 'limit' bytes that ends in no secret. */
size_t redact_head_size(const char *data, size_t size, size_t limit);
/* The same for a tail. */
size_t redact_tail_size(const char *data, size_t size, size_t limit);
/* buffer_keep_tail(), likewise. */
void redact_keep_tail(Buffer *buffer, size_t limit);
/* Of text that may go on, the size of the whole lines that can be masked without the rest. */
size_t redact_whole_lines(const char *data, size_t size);

/* No secret is longer, so a cut needs this much of the text on either side. */
enum { REDACT_REACH = 16 * 1024 };

/* darn's secret files, which a job must not take along from a person's checkout. The first call takes over the paths,
 * which are absolute and have no links; make it before there are threads. The second says whether 'path', relative to
 * the real path 'top', is one of them. */
void withheld_set(Strings *paths);
bool withheld_has(const char *top, const char *path);
