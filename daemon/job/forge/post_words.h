/* Pieces of a comment's sentences. 'before' and 'after' are darn's own words, and what stands between them is made
 * safe. Private to the files of post_comment.h. */
#pragma once

#include "base/json.h"
#include "base/text.h"
#include "forge/markdown.h"

#define SHORT_ID 12
#define NAME_LIMIT 120
#define REASON_LIMIT 500
#define LIST_SHOWN 10
#define REASONS_SHOWN 3

static inline bool is(const json_t *object, const char *key, const char *value) {
    return text_equal(json_get_text(object, key), value);
}

static inline void name_put(Buffer *out, const char *before, const char *name, const char *after) {
    buffer_puts(out, before);
    markdown_span(out, name, NAME_LIMIT);
    buffer_puts(out, after);
}

/* A commit or a digest. Forges link a bare commit id, which is of use. */
static inline void hex_put(Buffer *out, const char *before, const char *hex, const char *after) {
    size_t size = strspn(hex, "0123456789abcdef");
    buffer_printf(out, "%s%.*s%s", before, (int) (size < SHORT_ID ? size : SHORT_ID), hex, after);
}

static inline void reason_put(Buffer *out, const char *before, const char *reason, const char *after) {
    if (!*reason)
        return;
    buffer_puts(out, before);
    markdown_span(out, reason, REASON_LIMIT);
    buffer_puts(out, after);
}

static inline void list_put(Buffer *out, const char *before, const json_t *names, const char *after) {
    size_t count = json_array_size(names);

    for (size_t i = 0; i < count && i < LIST_SHOWN; i++)
        name_put(out, i == 0 ? before : ", ", json_string_value(json_array_get(names, i)) ?: "", "");
    if (count > LIST_SHOWN)
        buffer_printf(out, " and %zu more", count - LIST_SHOWN);
    buffer_puts(out, count > 0 ? after : "");
}
