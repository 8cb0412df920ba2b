/* Growing bytes and growing lists of strings. Both start zeroed. */
#pragma once

#include "base/memory.h"

/* May hold NUL bytes. Once anything was appended, data[size] is NUL. */
typedef struct Buffer {
    char *data;
    size_t size;
    size_t capacity;
} Buffer;

void buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_puts(Buffer *buffer, const char *text);
PRINTF_LIKE(2, 3) void buffer_printf(Buffer *buffer, const char *format, ...);
/* Removes up to 'size' bytes from the front. */
void buffer_consume(Buffer *buffer, size_t size);
/* Keeps the last 'size' bytes. */
void buffer_keep_tail(Buffer *buffer, size_t size);
bool buffer_equal(const Buffer *a, const Buffer *b);
/* The content as a C string; never NULL. */
const char *buffer_text(const Buffer *buffer) __attribute__((returns_nonnull));
/* Empties the buffer; the caller frees the result, which is never NULL. */
char *buffer_take(Buffer *buffer) __attribute__((returns_nonnull));
void buffer_release(Buffer *buffer);

/* Owns its strings. Once anything was added, items[count] is NULL, so it can serve as argv. */
typedef struct Strings {
    char **items;
    size_t count;
} Strings;

#define FOR_EACH_STRING(name, strings)                                                                                 \
    for (char **name##_at = (strings)->items, *(name); name##_at && ((name) = *name##_at); name##_at++)

void strings_add(Strings *strings, const char *text);
/* Adds a copy of each string of another list. */
void strings_extend(Strings *strings, const Strings *more);
/* Adds heap memory, which the list then owns. */
void strings_adopt(Strings *strings, char *text);
/* Adds each non-empty piece between separators. */
void strings_split(Strings *strings, const char *data, size_t size, char separator);
/* The reverse, for the separator NUL: appends each string and its NUL. */
void strings_pack(const Strings *strings, Buffer *out);
bool strings_contain(const Strings *strings, const char *text);
/* Sorts by bytes and drops duplicates. */
void strings_sort(Strings *strings);
/* Like strings_contain(), by bisection. */
bool strings_search(const Strings *sorted, const char *text);
/* Drops the strings that 'sorted' has, and keeps the order of the rest. */
void strings_subtract(Strings *strings, const Strings *sorted);
/* The caller frees the result. */
char *strings_join(const Strings *strings, const char *separator);
void strings_release(Strings *strings);

/* For a list of NAME=value. The name's last value, which points into the list, or NULL. */
const char *strings_get_variable(const Strings *env, const char *name);
/* Replaces each value of the name, or else appends it. */
void strings_set_variable(Strings *env, const char *name, const char *value);
