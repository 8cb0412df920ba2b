/* Reads the few wanted values out of a large JSON text, in one pass, and checks the syntax of all of it. Building the
 * whole tree would cost far more time, and for tiny values many times the text's size in memory. */
#pragma once

#include "base/json.h"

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
