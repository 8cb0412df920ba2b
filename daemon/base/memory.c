#include "base/memory.h"

#include <stdio.h>

static void *must(void *memory) {
    if (!memory) {
        fputs("darn: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *xalloc(size_t size) {
    return must(calloc(1, size ? size : 1));
}

void *xrealloc(void *memory, size_t size) {
    return must(realloc(memory, size ? size : 1));
}

char *xstrdup(const char *text) {
    return must(strdup(text));
}

char *xstrndup(const char *text, size_t size) {
    return must(strndup(text, size));
}

char *xformat_list(const char *format, va_list args) {
    char *text = NULL;
    return must(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xformat(const char *format, ...) {
    va_list args;

    va_start(args, format);
    char *text = xformat_list(format, args);
    va_end(args);
    return text;
}

void text_assign(char **place, const char *text) {
    char *copy = text ? xstrdup(text) : NULL;

    free(*place);
    *place = copy;
}

void *array_grow(void *array, size_t count, size_t element_size) {
    /* Capacity is implicit: it doubles whenever the count reaches a power of two. */
    if ((count & (count - 1)) == 0)
        array = must(reallocarray(array, count ? 2 * count : 1, element_size));
    memset((char *) array + count * element_size, 0, element_size);
    return array;
}
