#include "base/fields.h"

#include "base/text.h"

int enum_from_name(const char *const *names, const char *name) {
    for (int i = 0; names[i]; i++)
        if (text_equal(names[i], name))
            return i;
    return -1;
}

static const json_t *value_at(const json_t *object, const char *key) {
    const char *dot = strchr(key, '.');

    return dot ? value_at(json_object_getn(object, key, dot - key), dot + 1) : json_object_get(object, key);
}

void fields_read(const Field *fields, const json_t *object, void *ret_struct) {
    for (const Field *field = fields; field->key; field++) {
        const json_t *value = value_at(object, field->key);
        void *member = (char *) ret_struct + field->offset;

        switch (field->type) {
        case FIELD_IS_TEXT:
            *(const char **) member = json_string_value(value);
            break;
        case FIELD_IS_LABEL:
            *(const char **) member = json_string_value(value) ?: "";
            break;
        case FIELD_IS_INT:
            *(int64_t *) member = json_integer_value(value);
            break;
        case FIELD_IS_BOOL:
            *(bool *) member = json_is_true(value) || json_integer_value(value) != 0;
            break;
        case FIELD_IS_JSON:
            *(const json_t **) member = json_is_null(value) ? NULL : value;
            break;
        case FIELD_IS_ENUM: {
            int found = enum_from_name(field->names, json_string_value(value));
            *(unsigned *) member = found < 0 ? 0 : found;
            break;
        }
        }
    }
}

static json_t *member_to_json(const Field *field, const void *member) {
    switch (field->type) {
    case FIELD_IS_TEXT:
    case FIELD_IS_LABEL:
        return json_text(*(const char *const *) member);
    case FIELD_IS_INT:
        return json_integer(*(const int64_t *) member);
    case FIELD_IS_BOOL:
        return json_boolean(*(const bool *) member);
    case FIELD_IS_JSON:
        return json_incref(*(json_t *const *) member) ?: json_null();
    case FIELD_IS_ENUM:
        return json_string(field->names[*(const unsigned *) member]);
    }
    abort();
}

static void value_put(json_t *object, const char *key, json_t *value) {
    const char *dot = strchr(key, '.');

    if (!dot) {
        json_object_set_new(object, key, value);
        return;
    }
    if (!json_object_getn(object, key, dot - key))
        json_object_setn_new(object, key, dot - key, json_object());
    value_put(json_object_getn(object, key, dot - key), dot + 1, value);
}

json_t *fields_write(const Field *fields, const void *from) {
    json_t *object = json_object();

    for (const Field *field = fields; field->key; field++)
        value_put(object, field->key, member_to_json(field, (const char *) from + field->offset));
    return object;
}
