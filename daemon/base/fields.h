/* Turns a JSON object into a struct and back, by one table of the struct's members:
 *
 *     static const Field step_fields[] = {FIELD(Step, id), FIELD_ENUM(Step, state, step_state_names), {0}};
 *
 * A member's name is its key, and `watch.path` is the key "path" of the object "watch". A member is a const char *,
 * int64_t, uint64_t, bool, json_t * or an enum. */
#pragma once

#include "base/json.h"

typedef enum FieldType {
    FIELD_IS_TEXT,
    FIELD_IS_LABEL,
    FIELD_IS_INT,
    FIELD_IS_BOOL,
    FIELD_IS_JSON,
    FIELD_IS_ENUM
} FieldType;

/* Tables end with a zeroed row. */
typedef struct Field {
    const char *key;
    size_t offset;
    FieldType type;
    const char *const *names; /* Of an enum's values, in order, ending with NULL. */
} Field;

/* clang-format off */
#define FIELD_TYPE(value) _Generic((value), const char *: FIELD_IS_TEXT, int64_t: FIELD_IS_INT, \
    uint64_t: FIELD_IS_INT, bool: FIELD_IS_BOOL, json_t *: FIELD_IS_JSON, const json_t *: FIELD_IS_JSON)

#define FIELD_AS(Type, member, key) {key, offsetof(Type, member), FIELD_TYPE(((Type *) 0)->member), NULL}
#define FIELD(Type, member) FIELD_AS(Type, member, #member)
/* Text that reads as "" in place of NULL. */
#define FIELD_LABEL(Type, member) \
    {#member, offsetof(Type, member), _Generic(((Type *) 0)->member, const char *: FIELD_IS_LABEL), NULL}
/* Its name in JSON. An unknown or absent one reads as the first value, so make that the safe one. */
#define FIELD_ENUM(Type, member, names) \
    {#member, offsetof(Type, member), _Generic(((Type *) 0)->member, unsigned: FIELD_IS_ENUM), names}
/* clang-format on */

/* Sets every member that the table lists. Pointers are borrowed from 'object', which may be NULL. What is absent, null
 * or of another type reads as NULL, 0 or false; a number other than 0 is true, as in SQL. */
void fields_read(const Field *fields, const json_t *object, void *ret_struct);

/* The reverse, with null for NULL. The caller owns the object. */
json_t *fields_write(const Field *fields, const void *from);

/* The place of 'name' in such a list of names, or -1. */
int enum_from_name(const char *const *names, const char *name);
