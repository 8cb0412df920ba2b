/* The shape of a worker's report. Any field may be absent or null; one that is not listed here is never read. */
#include <limits.h>

#include "job/remote/remote.h"

enum { DEPTH_LIMIT = 16, CANDIDATE_LIMIT = 256, TRANSCRIPT_LIMIT = 256 };
#define LARGEST_NUMBER 1e15

typedef enum Kind { KIND_TEXT, KIND_HEX, KIND_TEXTS, KIND_NUMBER, KIND_BOOL, KIND_OBJECT, KIND_OBJECTS } Kind;

typedef struct Shape {
    const char *key;
    Kind kind;
    size_t limit;                /* Bytes, as JSON. 0 leaves it to the limit on the whole report. */
    const struct Shape *members; /* Of the object, or of each of them. May be NULL. */
} Shape;

static const char *const kind_names[] = {
    [KIND_TEXT] = "text",
    [KIND_HEX] = "hexadecimal",
    [KIND_TEXTS] = "a list of texts",
    [KIND_NUMBER] = "a number within bounds",
    [KIND_BOOL] = "true or false",
    [KIND_OBJECT] = "an object",
    [KIND_OBJECTS] = "a list of objects",
};

#define SHAPE(name, type, bytes)                                                                                       \
    { name, type, bytes, NULL }

static const Shape usage_shape[] = {
    SHAPE("cpu_seconds", KIND_NUMBER, 0),
    SHAPE("peak_memory", KIND_NUMBER, 0),
    SHAPE("disk_bytes", KIND_NUMBER, 0),
    SHAPE("network_bytes", KIND_NUMBER, 0),
    {0},
};

static const Shape culprit_shape[] = {
    SHAPE("commit", KIND_HEX, 64), SHAPE("last_green", KIND_HEX, 64), SHAPE("subject", KIND_TEXT, 0),
    SHAPE("author", KIND_TEXT, 0), SHAPE("files", KIND_TEXTS, 0),     SHAPE("diff", KIND_TEXT, 0),
    SHAPE("reason", KIND_TEXT, 0), SHAPE("note", KIND_TEXT, 0),       {0},
};

static const Shape candidate_shape[] = {
    SHAPE("fixer", KIND_TEXT, 256),
    SHAPE("verdict", KIND_TEXT, 64),
    SHAPE("reason", KIND_TEXT, 8 * KIB),
    SHAPE("flags", KIND_TEXTS, KIB),
    SHAPE("files", KIND_TEXTS, MIB),
    SHAPE("dropped", KIND_TEXTS, MIB),
    SHAPE("flag_reasons", KIND_OBJECTS, 256 * KIB),
    SHAPE("details", KIND_OBJECT, MIB),
    SHAPE("patch_bytes", KIND_TEXT, 8 * MIB),
    SHAPE("changes", KIND_OBJECTS, 0),
    SHAPE("round", KIND_NUMBER, 0),
    SHAPE("started_msec", KIND_NUMBER, 0),
    SHAPE("duration_msec", KIND_NUMBER, 0),
    {0},
};

static const Shape report_shape[] = {
    SHAPE("outcome", KIND_TEXT, 64),
    SHAPE("reason", KIND_TEXT, 8 * KIB),
    SHAPE("excerpt", KIND_TEXT, 256 * KIB),
    SHAPE("fingerprint", KIND_HEX, 32),
    SHAPE("check", KIND_TEXT, 128),
    SHAPE("failed_tests", KIND_TEXTS, 2 * MIB),
    SHAPE("known_failures", KIND_TEXTS, 2 * MIB),
    SHAPE("drift", KIND_BOOL, 0),
    SHAPE("warm", KIND_BOOL, 0),
    SHAPE("drifted", KIND_OBJECTS, MIB),
    SHAPE("versions", KIND_OBJECT, 4 * MIB),
    SHAPE("group_sha", KIND_HEX, 64),
    SHAPE("transcripts", KIND_OBJECT, 0),
    {"culprit", KIND_OBJECT, MIB, culprit_shape},
    {"usage", KIND_OBJECT, KIB, usage_shape},
    {"candidates", KIND_OBJECTS, 0, candidate_shape},
    {0},
};

static bool is_too_deep(const json_t *value, int depth) {
    if (depth > DEPTH_LIMIT)
        return true;
    FOR_EACH_ITEM (item, value)
        if (is_too_deep(item, depth + 1))
            return true;
    FOR_EACH_PAIR (key, member, value)
        if (is_too_deep(member, depth + 1))
            return true;
    return false;
}

static bool is_list_of(const json_t *value, json_type type) {
    FOR_EACH_ITEM (item, value)
        if (json_typeof(item) != type)
            return false;
    return json_is_array(value);
}

static bool is_of_kind(const json_t *value, Kind kind) {
    const char *text = json_string_value(value);

    switch (kind) {
    case KIND_TEXT:
        return text;
    case KIND_HEX:
        return text && !text[strspn(text, "0123456789abcdef")];
    case KIND_TEXTS:
        return is_list_of(value, JSON_STRING);
    case KIND_NUMBER:
        return json_is_number(value) && json_number_value(value) >= 0 &&
               json_number_value(value) <= (json_is_real(value) ? LARGEST_NUMBER / USEC_PER_SEC : LARGEST_NUMBER);
    case KIND_BOOL:
        return json_is_boolean(value);
    case KIND_OBJECT:
        return json_is_object(value);
    case KIND_OBJECTS:
        return is_list_of(value, JSON_OBJECT);
    }
    return false;
}

static int shapes_check(const json_t *object, const Shape *fields, Error *err) {
    for (const Shape *field = fields; field && field->key; field++) {
        const json_t *value = json_object_get(object, field->key);
        if (!value || json_is_null(value))
            continue;
        if (!is_of_kind(value, field->kind))
            return error_set(err, -EBADMSG, "'%s' is not %s", field->key, kind_names[field->kind]);
        if (field->limit && json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) > field->limit)
            return error_set(err, -EBADMSG, "'%s' is larger than %s", field->key, size_text(field->limit).text);
        int r = json_is_object(value) ? shapes_check(value, field->members, err) : 0;
        for (size_t i = 0; r >= 0 && i < json_array_size(value); i++)
            r = shapes_check(json_array_get(value, i), field->members, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int transcripts_check(json_t *transcripts, Error *err) {
    if (json_object_size(transcripts) > TRANSCRIPT_LIMIT)
        return error_set(err, -EBADMSG, "it has more than %d transcripts", TRANSCRIPT_LIMIT);
    FOR_EACH_PAIR (name, text, transcripts)
        if (!json_is_string(text) || !*name || *name == '.' || strlen(name) > NAME_MAX / 2 ||
            name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")])
            return error_set(err, -EBADMSG, "a transcript is not text under a plain name");
    return 0;
}

int report_check(const json_t *report, Error *err) {
    if (!json_is_object(report))
        return error_set(err, -EBADMSG, "it is not an object");
    if (is_too_deep(report, 1))
        return error_set(err, -EBADMSG, "it is nested more than %d deep", DEPTH_LIMIT);
    if (json_array_size(json_object_get(report, "candidates")) > CANDIDATE_LIMIT)
        return error_set(err, -EBADMSG, "it has more than %d candidates", CANDIDATE_LIMIT);
    int r = shapes_check(report, report_shape, err);
    return r < 0 ? r : transcripts_check(json_object_get(report, "transcripts"), err);
}
