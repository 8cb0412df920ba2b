/* Small questions about strings, and making other people's bytes safe to show. The caller frees every char *. */
#pragma once

#include "base/buffer.h"

/* NULL equals only NULL. */
static inline bool text_equal(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool text_empty(const char *text) {
    return !text || !*text;
}

/* Whether the text, which may be NULL, equals one of the further arguments. */
#define TEXT_IS_ANY(text, ...) text_is_listed((text), (const char *const[]){__VA_ARGS__, NULL})
/* The same for a list that ends with NULL. */
bool text_is_listed(const char *text, const char *const *list);

/* What follows the prefix, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* 1 to 64 letters, digits, '.', '_' or '-', starting with a letter or digit: safe in paths, URLs and refs. */
bool text_is_name(const char *text);

/* Valid UTF-8: each invalid or NUL byte becomes U+FFFD. */
char *text_to_utf8(const char *data, size_t size);

/* Safe for a terminal: valid UTF-8 with colour codes removed, and other control and bidirectional-override
 * characters replaced by visible escapes. Newlines and tabs stay if 'multiline'. */
char *text_printable(const char *data, size_t size, bool multiline);

/* Appends the data without its colour codes. */
void text_append_colourless(Buffer *out, const char *data, size_t size);

/* The last line that is not blank, printable, masked and at most 200 bytes: the usual cause in a tool's output.
 * It is defined in redact.c, which builds on the rest of this file. */
char *text_last_line(const char *data, size_t size);

/* One word for /bin/sh. */
char *text_shell_quote(const char *text);

/* The choice with the smallest edit distance; NULL if there are none. The result points into 'choices'. */
const char *text_nearest(const char *word, const Strings *choices);

char *text_hex(const void *data, size_t size);
