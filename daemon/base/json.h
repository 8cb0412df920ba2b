/* Conveniences over jansson. Getters accept NULL and values of the wrong type. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

DEFINE_RELEASE(json_release, json_t, json_decref)

#define FOR_EACH_ITEM(name, array)                                                                                     \
    for (json_t *name##_array = (json_t *) (array), *(name) = NULL; name##_array; name##_array = NULL)                 \
        for (size_t name##_index = 0; ((name) = json_array_get(name##_array, name##_index)); name##_index++)

/* The members of an object, which may be NULL, in their order. */
#define FOR_EACH_PAIR(key, value, object)                                                                              \
    for (json_t *value##_object = (json_t *) (object), *(value) = NULL; value##_object; value##_object = NULL)         \
        for (const char *(key) = json_object_iter_key(json_object_iter(value##_object));                               \
             (key) && ((value) = json_object_iter_value(json_object_key_to_iter(key)));                                \
             (key) = json_object_iter_key(json_object_iter_next(value##_object, json_object_key_to_iter(key))))

/* The string under 'key', or NULL. It lives as long as the object. */
const char *json_get_text(const json_t *object, const char *key);
/* The same, with "" in place of NULL. */
const char *json_get_label(const json_t *object, const char *key) __attribute__((returns_nonnull));
/* 0 and false when absent. */
int64_t json_get_int(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);

/* A string for people to read, from any bytes: invalid UTF-8 is replaced. NULL gives JSON null. */
json_t *json_text(const char *text);
json_t *json_textn(const char *data, size_t size);
void json_set_text(json_t *object, const char *key, const char *text);
void json_set_int(json_t *object, const char *key, int64_t value);

/* Any bytes, without loss: each byte becomes the code point of the same number, and NUL becomes U+0100. */
json_t *json_bytes(const char *data, size_t size);
/* Appends what json_bytes() was given. */
void json_bytes_read(const json_t *value, Buffer *out);
/* The same for the value under 'key', as a string that the caller frees. */
char *json_bytes_text(const json_t *object, const char *key);

json_t *json_from_strings(const Strings *strings);
/* Appends the array's strings. */
void json_to_strings(const json_t *array, Strings *out);
bool json_has_string(const json_t *array, const char *text);
/* The array's first object that has this text under 'key', or NULL. */
json_t *json_find(const json_t *array, const char *key, const char *text);

/* Refuses duplicate keys and NUL characters. The caller owns *ret_value. */
int json_parse(const char *data, size_t size, json_t **ret_value, Error *err);
/* Appends the compact form and a newline. */
void json_append_line(Buffer *out, const json_t *value);

/* file_read(), then json_parse(). */
int json_file_read(int dir_fd, const char *path, size_t limit, json_t **ret_value, Error *err);
/* file_replace() with the compact form and a newline. */
int json_file_replace(int dir_fd, const char *path, const json_t *value, mode_t mode, Error *err);
