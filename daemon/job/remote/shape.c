/* The shape of a worker's report. Any field may be absent or null; one that is not listed here is never read. */
#include <limits.h>

#include "base/text.h"
#include "job/remote/remote.h"

enum { DEPTH_LIMIT = 16, CANDIDATE_LIMIT = 256, TRANSCRIPT_LIMIT = 256 };
#define LARGEST_NUMBER 1e15

typedef enum Kind { KIND_TEXT, KIND_HEX, KIND_TEXTS, KIND_NUMBER, KIND_BOOL, KIND_OBJECT, KIND_OBJECTS } Kind;

typedef struct Field {
    const char *key;
    Kind kind;
    size_t limit;                /* Bytes, as JSON. 0 leaves it to the limit on the whole report. */
    const struct Field *members; /* Of the object, or of each of them. May be NULL. */
} Field;

static const char *const kind_names[] = {
    [KIND_TEXT] = "text",
    [KIND_HEX] = "hexadecimal",
    [KIND_TEXTS] = "a list of texts",
    [KIND_NUMBER] = "a number within bounds",
    [KIND_BOOL] = "true or false",
    [KIND_OBJECT] = "an object",
    [KIND_OBJECTS] = "a list of objects",
};

#define FIELD(name, type, bytes)                                                                                       \
    { name, type, bytes, NULL }

static const Field usage_fields[] = {
    FIELD("cpu_seconds", KIND_NUMBER, 0),
    FIELD("peak_memory", KIND_NUMBER, 0),
    FIELD("disk_bytes", KIND_NUMBER, 0),
    FIELD("network_bytes", KIND_NUMBER, 0),
    {0},
};

static const Field culprit_fields[] = {
    FIELD("commit", KIND_HEX, 64), FIELD("last_green", KIND_HEX, 64), FIELD("subject", KIND_TEXT, 0),
    FIELD("author", KIND_TEXT, 0), FIELD("files", KIND_TEXTS, 0),     FIELD("diff", KIND_TEXT, 0),
    FIELD("reason", KIND_TEXT, 0), FIELD("note", KIND_TEXT, 0),       {0},
};

static const Field candidate_fields[] = {
    FIELD("fixer", KIND_TEXT, 256),
    FIELD("verdict", KIND_TEXT, 64),
    FIELD("reason", KIND_TEXT, 8 * KIB),
    FIELD("flags", KIND_TEXTS, KIB),
    FIELD("files", KIND_TEXTS, MIB),
    FIELD("dropped", KIND_TEXTS, MIB),
    FIELD("flag_reasons", KIND_OBJECTS, 256 * KIB),
    FIELD("details", KIND_OBJECT, MIB),
    FIELD("patch_bytes", KIND_TEXT, 8 * MIB),
    FIELD("changes", KIND_OBJECTS, 0),
    FIELD("round", KIND_NUMBER, 0),
    FIELD("started_msec", KIND_NUMBER, 0),
    FIELD("duration_msec", KIND_NUMBER, 0),
    {0},
};

static const Field report_fields[] = {
    FIELD("outcome", KIND_TEXT, 64),
    FIELD("reason", KIND_TEXT, 8 * KIB),
    FIELD("excerpt", KIND_TEXT, 256 * KIB),
    FIELD("fingerprint", KIND_HEX, 32),
    FIELD("check", KIND_TEXT, 128),
    FIELD("failed_tests", KIND_TEXTS, 2 * MIB),
    FIELD("known_failures", KIND_TEXTS, 2 * MIB),
    FIELD("drift", KIND_BOOL, 0),
    FIELD("warm", KIND_BOOL, 0),
    FIELD("drifted", KIND_OBJECTS, MIB),
    FIELD("versions", KIND_OBJECT, 4 * MIB),
    FIELD("group_sha", KIND_HEX, 64),
    FIELD("transcripts", KIND_OBJECT, 0),
    {"culprit", KIND_OBJECT, MIB, culprit_fields},
    {"usage", KIND_OBJECT, KIB, usage_fields},
    {"candidates", KIND_OBJECTS, 0, candidate_fields},
    {0},
};

static bool is_too_deep(const json_t *value, int depth) {
    const char *key;
    json_t *member;

    if (depth > DEPTH_LIMIT)
        return true;
    FOR_EACH_ITEM (item, value)
        if (is_too_deep(item, depth + 1))
            return true;
    json_object_foreach ((json_t *) value, key, member)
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

static int fields_check(const json_t *object, const Field *fields, Error *err) {
    for (const Field *field = fields; field && field->key; field++) {
        const json_t *value = json_object_get(object, field->key);
        if (!value || json_is_null(value))
            continue;
        if (!is_of_kind(value, field->kind))
            return error_set(err, -EBADMSG, "'%s' is not %s", field->key, kind_names[field->kind]);
        if (field->limit && json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) > field->limit)
            return error_set(err, -EBADMSG, "'%s' is larger than %s", field->key, size_text(field->limit).text);
        int r = json_is_object(value) ? fields_check(value, field->members, err) : 0;
        for (size_t i = 0; r >= 0 && i < json_array_size(value); i++)
            r = fields_check(json_array_get(value, i), field->members, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int transcripts_check(json_t *transcripts, Error *err) {
    const char *name;
    json_t *text;

    if (json_object_size(transcripts) > TRANSCRIPT_LIMIT)
        return error_set(err, -EBADMSG, "it has more than %d transcripts", TRANSCRIPT_LIMIT);
    json_object_foreach (transcripts, name, text)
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
    int r = fields_check(report, report_fields, err);
    return r < 0 ? r : transcripts_check(json_object_get(report, "transcripts"), err);
}
