#include "stages/ci/matrix.h"

#include "base/text.h"
#include "stages/ci/expression.h"

/* Before `exclude` has taken some out. */
enum { PRODUCT_LIMIT = 16 * MATRIX_LIMIT };

static bool values_agree(const json_t *own, const json_t *wanted) {
    FOR_EACH_PAIR (key, value, wanted)
        if (!values_agree(json_object_get(own, key), value))
            return false;
    if (json_is_object(wanted) || json_is_array(wanted))
        return json_is_object(wanted) || json_equal(own, wanted);
    SCOPED(memory_release) char *a = value_text(own), *b = value_text(wanted);
    return own && text_equal(a, b);
}

static void shown_add(const json_t *value, json_t *out) {
    SCOPED(memory_release) char *text = value_text(value);

    FOR_EACH_ITEM (item, value)
        shown_add(item, out);
    FOR_EACH_PAIR (key, member, value)
        shown_add(member, out);
    if (*text && !json_is_array(value) && !json_is_object(value))
        json_array_append_new(out, json_text(text));
}

static void entry_add(json_t *entries, const json_t *values) {
    json_t *shown = json_array();

    shown_add(values, shown);
    json_array_append_new(entries, json_pack("{s:o, s:o}", "values", json_copy((json_t *) values), "shown", shown));
}

static int product_build(const json_t *matrix, json_t **ret_rows, Error *err) {
    SCOPED(json_release) json_t *rows = json_pack("[{}]");

    FOR_EACH_PAIR (key, values, matrix) {
        if (TEXT_IS_ANY(key, "include", "exclude"))
            continue;
        if (json_array_size(values) == 0)
            return error_set(err, -EINVAL, "the matrix's '%.60s' is no list of values", key);
        if (json_array_size(rows) * json_array_size(values) > PRODUCT_LIMIT)
            return error_set(err, -E2BIG, "the matrix has more than %d entries", MATRIX_LIMIT);
        SCOPED(json_release) json_t *shorter = MOVE(rows);
        rows = json_array();
        FOR_EACH_ITEM (row, shorter)
            FOR_EACH_ITEM (value, values) {
                json_t *longer = json_copy(row);
                json_object_set(longer, key, value);
                json_array_append_new(rows, longer);
            }
    }
    *ret_rows = MOVE(rows);
    return 0;
}

/* It joins each of the first 'count' entries in which it changes no value of the matrix's own, or else is a new one. */
static void include_apply(const json_t *matrix, const json_t *extra, size_t count, json_t *entries) {
    bool joined = false;

    for (size_t i = 0; i < count; i++) {
        json_t *values = json_object_get(json_array_get(entries, i), "values");
        bool fits = true;
        FOR_EACH_PAIR (key, value, extra)
            fits &= !json_object_get(matrix, key) || values_agree(json_object_get(values, key), value);
        if (fits)
            json_object_update(values, (json_t *) extra);
        joined |= fits;
    }
    if (!joined)
        entry_add(entries, extra);
}

int matrix_expand(const json_t *matrix, json_t **ret_entries, Error *err) {
    SCOPED(json_release) json_t *rows = NULL, *entries = json_array();
    const json_t *include = json_object_get(matrix, "include"), *exclude = json_object_get(matrix, "exclude");

    if (matrix && !json_is_object(matrix) && !json_is_null(matrix))
        return error_set(err, -EINVAL, "the matrix is no mapping");
    if (json_array_size(include) > MATRIX_LIMIT || json_array_size(exclude) > MATRIX_LIMIT)
        return error_set(err, -E2BIG, "the matrix includes or excludes more than %d entries", MATRIX_LIMIT);
    int r = product_build(matrix, &rows, err);
    if (r < 0)
        return r;
    FOR_EACH_ITEM (row, rows) {
        bool excluded = json_object_size(row) == 0 && json_array_size(include) > 0;
        FOR_EACH_ITEM (unwanted, exclude)
            excluded |= json_object_size(unwanted) > 0 && values_agree(row, unwanted);
        if (!excluded)
            entry_add(entries, row);
    }
    size_t count = json_array_size(entries);
    FOR_EACH_ITEM (extra, include)
        if (json_is_object(extra))
            include_apply(matrix, extra, count, entries);
    if (json_array_size(entries) > MATRIX_LIMIT)
        return error_set(err, -E2BIG, "the matrix has more than %d entries", MATRIX_LIMIT);
    *ret_entries = MOVE(entries);
    return 0;
}
