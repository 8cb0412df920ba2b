#include "base/json.h"

#include "base/fs.h"
#include "base/text.h"

const char *json_get_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

const char *json_get_label(const json_t *object, const char *key) {
    const char *text = json_get_text(object, key);
    return text ? text : "";
}

int64_t json_get_int(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

json_t *json_textn(const char *data, size_t size) {
    SCOPED(memory_release) char *clean = text_to_utf8(data, size);
    return json_string_nocheck(clean);
}

json_t *json_text(const char *text) {
    return text ? json_textn(text, strlen(text)) : json_null();
}

void json_set_text(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, json_text(text));
}

void json_set_int(json_t *object, const char *key, int64_t value) {
    json_object_set_new(object, key, json_integer(value));
}

json_t *json_bytes(const char *data, size_t size) {
    SCOPED(memory_release) char *text = xalloc(2 * size + 1);
    size_t length = 0;

    for (size_t i = 0; i < size; i++) {
        unsigned point = data[i] ? (unsigned char) data[i] : 0x100;
        if (point >= 0x80)
            text[length++] = (char) (0xc0 | point >> 6);
        text[length++] = (char) (point >= 0x80 ? 0x80 | (point & 0x3f) : point);
    }
    return json_stringn_nocheck(text, length);
}

void json_bytes_read(const json_t *value, Buffer *out) {
    const unsigned char *text = (const unsigned char *) json_string_value(value);
    size_t length = json_string_length(value), size = 0;
    SCOPED(memory_release) unsigned char *bytes = xalloc(length);

    for (size_t i = 0; i < length; i++) {
        unsigned point = text[i];
        if (point >= 0x80 && ++i < length)
            point = point << 6 | (text[i] & 0x3f);
        bytes[size++] = (unsigned char) point;
    }
    buffer_append(out, bytes, size);
}

char *json_bytes_text(const json_t *object, const char *key) {
    Buffer bytes = {0};

    json_bytes_read(json_object_get(object, key), &bytes);
    return buffer_take(&bytes);
}

json_t *json_from_strings(const Strings *strings) {
    json_t *array = json_array();
    FOR_EACH_STRING (text, strings)
        json_array_append_new(array, json_text(text));
    return array;
}

void json_to_strings(const json_t *array, Strings *out) {
    FOR_EACH_ITEM (item, array)
        if (json_is_string(item))
            strings_add(out, json_string_value(item));
}

bool json_has_string(const json_t *array, const char *text) {
    FOR_EACH_ITEM (item, array)
        if (text && text_equal(json_string_value(item), text))
            return true;
    return false;
}

json_t *json_find(const json_t *array, const char *key, const char *text) {
    FOR_EACH_ITEM (item, array)
        if (text_equal(json_get_text(item, key), text))
            return item;
    return NULL;
}

int json_parse(const char *data, size_t size, json_t **ret_value, Error *err) {
    json_error_t problem;
    json_t *value = json_loadb(data ? data : "", size, JSON_REJECT_DUPLICATES, &problem);

    if (!value)
        return error_set(err, -EBADMSG, "not valid JSON: %s (line %d, column %d)", problem.text, problem.line,
                         problem.column);
    *ret_value = value;
    return 0;
}

static int append_piece(const char *data, size_t size, void *out) {
    buffer_append(out, data, size);
    return 0;
}

void json_append_line(Buffer *out, const json_t *value) {
    json_dump_callback(value, append_piece, out, JSON_COMPACT | JSON_ENCODE_ANY);
    buffer_puts(out, "\n");
}

int json_file_read(int dir_fd, const char *path, size_t limit, json_t **ret_value, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};

    int r = file_read(dir_fd, path, limit, &text, err);
    return r < 0 ? r : json_parse(text.data, text.size, ret_value, err);
}

int json_file_replace(int dir_fd, const char *path, const json_t *value, mode_t mode, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};

    json_append_line(&text, value);
    return file_replace(dir_fd, path, text.data, text.size, mode, err);
}
