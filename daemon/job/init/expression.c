#include "job/init/expression.h"

#include "base/quantity.h"
#include "base/text.h"
#include "job/init/ci.h"

enum { COMBINATION_LIMIT = 256, CONDITION_LIMIT = 1024 };
#define EXPANSION_LIMIT (64 * KIB)

static bool runs_elsewhere(const json_t *combination) {
    SCOPED(memory_release) char *text = json_dumps(combination, JSON_COMPACT);
    return ci_names_other_system(text);
}

/* Whether the two have no key with different values; with 'whole', also that the combination has every key. */
static bool agrees(const json_t *combination, json_t *entry, bool whole) {
    FOR_EACH_PAIR (key, value, entry)
        if ((whole || json_object_get(combination, key)) && !json_equal(json_object_get(combination, key), value))
            return false;
    return json_is_object(entry);
}

/* NULL past the last. Each axis counts only its values for Linux. */
static json_t *combination_at(const json_t *axes, size_t index) {
    SCOPED(json_release) json_t *combination = json_object();

    FOR_EACH_PAIR (key, values, axes) {
        if (json_array_size(values) == 0)
            return NULL;
        json_object_set(combination, key, json_array_get(values, index % json_array_size(values)));
        index /= json_array_size(values);
    }
    return index == 0 && json_object_size(axes) > 0 ? MOVE(combination) : NULL;
}

static json_t *axes_of(const json_t *matrix) {
    json_t *axes = json_object();

    FOR_EACH_PAIR (key, values, matrix) {
        if (!json_is_array(values) || text_equal(key, "include") || text_equal(key, "exclude"))
            continue;
        json_object_set_new(axes, key, json_array());
        FOR_EACH_ITEM (value, values)
            if (json_is_string(value) ? !ci_names_other_system(json_string_value(value)) : !runs_elsewhere(value))
                json_array_append(json_object_get(axes, key), value);
    }
    return axes;
}

json_t *matrix_choose(const json_t *matrix) {
    SCOPED(json_release) json_t *axes = axes_of(matrix);
    const json_t *included = json_object_get(matrix, "include");

    for (size_t i = 0; i < COMBINATION_LIMIT; i++) {
        SCOPED(json_release) json_t *combination = combination_at(axes, i), *extended = json_copy(combination);
        bool excluded = false;
        if (!combination)
            break;
        FOR_EACH_ITEM (entry, json_object_get(matrix, "exclude"))
            excluded |= agrees(combination, entry, true);
        if (excluded)
            continue;
        FOR_EACH_ITEM (entry, included)
            if (agrees(combination, entry, false))
                json_object_update(extended, entry);
        return MOVE(extended);
    }
    FOR_EACH_ITEM (entry, included)
        if (json_is_object(entry) && !runs_elsewhere(entry))
            return json_copy(entry);
    return json_object_size(axes) == 0 && json_array_size(included) == 0 ? json_object() : NULL;
}

/* A literal or a name; NULL if it is unknown. The caller frees it. */
static char *value_of(const json_t *scope, const char *text, size_t size) {
    SCOPED(memory_release) char *term = ci_trim(text, size);
    SCOPED(strings_release) Strings path = {0};
    const json_t *value = scope;

    size = strlen(term);
    if (*term == '\'')
        return strchr(term + 1, '\'') == term + size - 1 ? xstrndup(term + 1, size - 2) : NULL;
    if (text_equal(term, "true") || text_equal(term, "false") || (*term && !term[strspn(term, "0123456789.")]))
        return MOVE(term);
    if (strpbrk(term, " ()[]|&!=<>*"))
        return NULL;
    strings_split(&path, term, size, '.');
    FOR_EACH_STRING (key, &path)
        value = json_object_get(value, key);
    if (!value && text_after(term, "matrix.") && json_get_bool(scope, "whole_matrix"))
        return xstrdup("");
    return json_is_string(value) && !strstr(json_string_value(value), "${{") ? xstrdup(json_string_value(value)) : NULL;
}

static bool is_truthy(const char *value) {
    return *value && !text_equal(value, "false") && !text_equal(value, "0");
}

/* "a || b" gives the first that is set. */
static char *alternative_of(const json_t *scope, const char *text, const char *end) {
    for (;;) {
        const char *next = memmem(text, (size_t) (end - text), "||", 2);
        SCOPED(memory_release) char *value = value_of(scope, text, (size_t) ((next ?: end) - text));
        if (!value || !next || is_truthy(value))
            return MOVE(value);
        text = next + 2;
    }
}

char *expression_expand(const json_t *scope, const char *text, const char *unknown) {
    SCOPED(buffer_release) Buffer out = {0};

    for (const char *start = NULL; (start = strstr(text, "${{"));) {
        const char *end = strstr(start, "}}");
        SCOPED(memory_release) char *value = end ? alternative_of(scope, start + 3, end) : NULL;
        if (!end || !(value ?: unknown) || out.size > EXPANSION_LIMIT)
            return NULL;
        buffer_append(&out, text, (size_t) (start - text));
        buffer_puts(&out, value ?: unknown);
        text = end + 2;
    }
    buffer_puts(&out, text);
    return out.size > EXPANSION_LIMIT ? NULL : buffer_take(&out);
}

static Truth truth_of(bool holds) {
    return holds ? TRUTH_YES : TRUTH_NO;
}

static Truth term_truth(const json_t *scope, const char *term) {
    const char *contains = text_after(term, "contains("), *call = contains ?: text_after(term, "startsWith(");
    const char *left = call ?: term, *middle = call ? strchr(term, ',') : strstr(term, "==") ?: strstr(term, "!=");

    if (text_equal(term, "always()") || text_equal(term, "success()"))
        return TRUTH_YES;
    if (text_equal(term, "failure()") || text_equal(term, "cancelled()"))
        return TRUTH_NO;
    /* A sandbox has no cache to hit. */
    if (strstr(term, ".outputs.cache-hit"))
        return truth_of(strchr(term, '!'));
    SCOPED(memory_release) char *a = value_of(scope, left, middle ? (size_t) (middle - left) : strlen(left));
    if (!a || !middle)
        return a ? truth_of(is_truthy(a)) : TRUTH_UNKNOWN;
    const char *right = middle + (call ? 1 : 2);
    SCOPED(memory_release) char *b = value_of(scope, right, call ? strcspn(right, ")") : strlen(right));
    if (!b)
        return TRUTH_UNKNOWN;
    if (call)
        return truth_of(contains ? strcasestr(a, b) != NULL : strncasecmp(a, b, strlen(b)) == 0);
    return truth_of((strcasecmp(a, b) == 0) == (*middle == '='));
}

/* The first such operator outside of brackets and quotes. */
static const char *operator_find(const char *text, const char *symbol) {
    bool quoted = false;

    for (int depth = 0; *text; text++) {
        quoted ^= *text == '\'';
        depth += quoted ? 0 : (*text == '(') - (*text == ')');
        if (!quoted && depth == 0 && text_after(text, symbol))
            return text;
    }
    return NULL;
}

static Truth part_truth(const json_t *scope, const char *part, size_t size) {
    SCOPED(memory_release) char *text = ci_trim(part, size);
    const char *either = operator_find(text, "||"), *split = either ?: operator_find(text, "&&");

    size = strlen(text);
    if (split) {
        Truth a = part_truth(scope, text, (size_t) (split - text)), b = part_truth(scope, split + 2, strlen(split + 2));
        return (either ? a > b : a < b) ? a : b;
    }
    if (*text == '!')
        return TRUTH_YES - part_truth(scope, text + 1, size - 1);
    return *text == '(' && text[size - 1] == ')' ? part_truth(scope, text + 1, size - 2) : term_truth(scope, text);
}

Truth expression_truth(const json_t *scope, const char *condition) {
    const char *inner = text_after(condition, "${{"), *end = inner ? strstr(inner, "}}") : NULL;

    if (strlen(condition) > CONDITION_LIMIT)
        return TRUTH_UNKNOWN;
    return end ? part_truth(scope, inner, (size_t) (end - inner)) : part_truth(scope, condition, strlen(condition));
}
