#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

static char *buffer_extend(Buffer *buffer, size_t size) {
    size_t needed = buffer->size + size + 1;
    if (!buffer->data || needed > buffer->capacity) {
        buffer->capacity = needed > 2 * buffer->capacity ? needed : 2 * buffer->capacity;
        buffer->data = xrealloc(buffer->data, buffer->capacity);
    }
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size - size;
}

void buffer_append(Buffer *buffer, const void *data, size_t size) {
    char *room = buffer_extend(buffer, size);
    if (size > 0)
        memcpy(room, data, size);
}

void buffer_puts(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    va_list args, again;

    va_start(args, format);
    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, args);
    if (length >= 0)
        vsnprintf(buffer_extend(buffer, (size_t) length), (size_t) length + 1, format, again);
    va_end(again);
    va_end(args);
}

void buffer_consume(Buffer *buffer, size_t size) {
    if (size > buffer->size)
        size = buffer->size;
    if (size == 0)
        return;
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size + 1);
}

void buffer_keep_tail(Buffer *buffer, size_t size) {
    if (buffer->size > size)
        buffer_consume(buffer, buffer->size - size);
}

bool buffer_equal(const Buffer *a, const Buffer *b) {
    return a->size == b->size && memcmp(buffer_text(a), buffer_text(b), a->size) == 0;
}

const char *buffer_text(const Buffer *buffer) {
    return buffer->data ? buffer->data : "";
}

char *buffer_take(Buffer *buffer) {
    return MOVE(*buffer).data ?: xstrdup("");
}

void buffer_release(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}

void strings_adopt(Strings *strings, char *text) {
    if (!strings->items)
        strings->items = array_grow(NULL, 0, sizeof(char *));
    strings->items = array_grow(strings->items, strings->count + 1, sizeof(char *));
    strings->items[strings->count++] = text;
}

void strings_add(Strings *strings, const char *text) {
    strings_adopt(strings, xstrdup(text));
}

void strings_extend(Strings *strings, const Strings *more) {
    FOR_EACH_STRING (text, more)
        strings_add(strings, text);
}

void strings_split(Strings *strings, const char *data, size_t size, char separator) {
    for (size_t start = 0; start < size;) {
        const char *end = memchr(data + start, separator, size - start);
        size_t length = end ? (size_t) (end - data) - start : size - start;
        if (length > 0)
            strings_adopt(strings, xstrndup(data + start, length));
        start += length + 1;
    }
}

void strings_pack(const Strings *strings, Buffer *out) {
    FOR_EACH_STRING (text, strings)
        buffer_append(out, text, strlen(text) + 1);
}

bool strings_contain(const Strings *strings, const char *text) {
    for (size_t i = 0; i < strings->count; i++)
        if (strcmp(strings->items[i], text) == 0)
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *) a, *(char *const *) b);
}

void strings_sort(Strings *strings) {
    if (strings->count < 2)
        return;
    qsort(strings->items, strings->count, sizeof(char *), compare_strings);

    size_t kept = 1;
    for (size_t i = 1; i < strings->count; i++) {
        if (strcmp(strings->items[i], strings->items[kept - 1]) == 0)
            free(strings->items[i]);
        else
            strings->items[kept++] = strings->items[i];
    }
    strings->count = kept;
    strings->items[kept] = NULL;
}

bool strings_search(const Strings *sorted, const char *text) {
    return sorted->count > 0 && bsearch(&text, sorted->items, sorted->count, sizeof(char *), compare_strings);
}

void strings_subtract(Strings *strings, const Strings *sorted) {
    size_t kept = 0;

    for (size_t i = 0; i < strings->count; i++) {
        char *text = MOVE(strings->items[i]);
        if (strings_search(sorted, text))
            free(text);
        else
            strings->items[kept++] = text;
    }
    strings->count = kept;
}

char *strings_join(const Strings *strings, const char *separator) {
    Buffer joined = {0};
    for (size_t i = 0; i < strings->count; i++)
        buffer_printf(&joined, "%s%s", i > 0 ? separator : "", strings->items[i]);
    return buffer_take(&joined);
}

void strings_release(Strings *strings) {
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (Strings){0};
}

static const char *variable_value(const char *entry, const char *name) {
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : NULL;
}

const char *strings_get_variable(const Strings *env, const char *name) {
    const char *value = NULL;

    FOR_EACH_STRING (entry, env)
        value = variable_value(entry, name) ?: value;
    return value;
}

void strings_set_variable(Strings *env, const char *name, const char *value) {
    SCOPED(memory_release) char *entry = xformat("%s=%s", name, value);

    if (!strings_get_variable(env, name))
        strings_add(env, entry);
    for (size_t i = 0; i < env->count; i++)
        if (variable_value(env->items[i], name))
            text_assign(&env->items[i], entry);
}
