#include "stages/ci/gitlab/rules.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/text.h"
#include "stages/common/glob.h"

enum { DEPTH_LIMIT = 50, VALUE_LIMIT = 64 * 1024, MATCH_LIMIT = 100000 };
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

char *variables_expand(const json_t *variables, const char *text) {
    Buffer out = {0};

    while (*text && out.size < VALUE_LIMIT) {
        bool braced = text_after(text, "${");
        size_t size = *text == '$' ? strspn(text + 1 + braced, NAME_LETTERS) : 0;
        if (size > 0 && (!braced || text[2 + size] == '}')) {
            buffer_puts(&out, json_string_value(json_object_getn(variables, text + 1 + braced, size)) ?: "");
            text += 1 + size + 2 * braced;
        } else {
            buffer_append(&out, text, 1);
            text += text_after(text, "$$") ? 2 : 1;
        }
    }
    return buffer_take(&out);
}

void variables_add(json_t *variables, const json_t *written) {
    SCOPED(json_release) json_t *before = json_copy(variables);

    /* One may name another that is written after it. */
    for (int pass = 0; pass < 2; pass++)
        FOR_EACH_PAIR (name, value, written) {
            SCOPED(memory_release) char *text = value_text(json_object_get(value, "value") ?: value);
            json_object_del(variables, name);
            json_object_set(variables, name, json_object_get(before, name));
            SCOPED(memory_release) char *expanded = variables_expand(variables, text);
            json_set_text(variables, name, json_is_false(json_object_get(value, "expand")) ? text : expanded);
        }
}

DEFINE_RELEASE(code_release, pcre2_code, pcre2_code_free)
DEFINE_RELEASE(match_data_release, pcre2_match_data, pcre2_match_data_free)
DEFINE_RELEASE(match_context_release, pcre2_match_context, pcre2_match_context_free)

/* 'written' is /PATTERN/FLAGS. */
static bool regex_matches(const char *written, const char *text) {
    const char *end = written && *written == '/' ? strrchr(written + 1, '/') : NULL;
    size_t offset = 0;
    int code = 0;

    if (!end)
        return written && strstr(written, text);
    SCOPED(code_release)
    pcre2_code *regex = pcre2_compile((PCRE2_SPTR) written + 1, (size_t) (end - written - 1),
                                      strchr(end, 'i') ? PCRE2_CASELESS : 0, &code, &offset, NULL);
    SCOPED(match_data_release) pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    SCOPED(match_context_release) pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_set_match_limit(context, MATCH_LIMIT);
    return regex && pcre2_match(regex, (PCRE2_SPTR) text, PCRE2_ZERO_TERMINATED, 0, 0, data, context) >= 0;
}

typedef struct Condition {
    const json_t *variables;
    const char *at;
    unsigned depth;
    bool broken;
} Condition;

static bool sign_take(Condition *condition, const char *sign) {
    condition->at += strspn(condition->at, " \t\r\n");
    const char *rest = text_after(condition->at, sign);
    condition->at = rest ?: condition->at;
    return rest;
}

/* NULL is null. The caller frees it. */
static char *operand_read(Condition *condition) {
    if (sign_take(condition, "null"))
        return NULL;
    const char *start = condition->at, *end = start + (*start != '\0');
    if (*start == '$') {
        size_t braced = *end == '{', size = strspn(end + braced, NAME_LETTERS);
        const char *value = json_string_value(json_object_getn(condition->variables, end + braced, size));
        condition->at = end + braced + size + (braced && end[1 + size] == '}');
        return value ? xstrdup(value) : NULL;
    }
    while (*end && *end != *start)
        end += 1 + (*start == '/' && *end == '\\' && end[1]);
    if (!*end || !strchr("\"'/", *start)) {
        condition->broken = true;
        return NULL;
    }
    condition->at = end + 1 + (*start == '/' ? strspn(end + 1, "ismU") : 0);
    return *start == '/' ? xstrndup(start, (size_t) (condition->at - start))
                         : xstrndup(start + 1, (size_t) (end - start - 1));
}

static bool either_read(Condition *condition);

static bool comparison_read(Condition *condition) {
    bool negated = false;

    while (sign_take(condition, "!"))
        negated = !negated;
    if (sign_take(condition, "(")) {
        bool holds = either_read(condition);
        condition->broken |= !sign_take(condition, ")");
        return holds != negated;
    }
    SCOPED(memory_release) char *left = operand_read(condition);
    for (const char *const *sign = (const char *[]){"==", "!=", "=~", "!~", NULL}; *sign; sign++)
        if (sign_take(condition, *sign)) {
            SCOPED(memory_release) char *right = operand_read(condition);
            bool alike = (*sign)[1] == '~' ? regex_matches(right, left ?: "") : text_equal(left, right);
            return (alike == (**sign == '=')) != negated;
        }
    return text_empty(left) == negated;
}

static bool either_read(Condition *condition) {
    bool any = false;

    if (++condition->depth > DEPTH_LIMIT) {
        condition->broken = true;
        return false;
    }
    do {
        bool all = true;
        do
            all &= comparison_read(condition);
        while (sign_take(condition, "&&"));
        any |= all;
    } while (sign_take(condition, "||"));
    condition->depth--;
    return any;
}

/* Returns 1 if it holds. */
static int condition_holds(const char *text, const json_t *variables, Error *err) {
    Condition condition = {variables, .at = text};
    bool holds = either_read(&condition);

    return condition.broken || *condition.at ? error_set(err, -EINVAL, "the condition `%.100s` cannot be read", text)
                                             : holds;
}

static bool any_exists(CiReader *reader, const json_t *patterns) {
    FOR_EACH_STRING (path, reader_paths(reader))
        FOR_EACH_ITEM (pattern, patterns) {
            SCOPED(memory_release) char *anchored = xformat("/%s", json_string_value(pattern) ?: "");
            if (glob_match(anchored, path, GLOB_EXACT_CASE))
                return true;
        }
    return false;
}

int rules_choose(CiReader *reader, const json_t *rules, const json_t *variables, const json_t **ret_rule, Error *err) {
    *ret_rule = NULL;
    FOR_EACH_ITEM (rule, rules) {
        const json_t *exists = json_object_get(rule, "exists");
        int r = json_get_text(rule, "if") ? condition_holds(json_get_label(rule, "if"), variables, err) : 1;
        if (r < 0)
            return r;
        if (r > 0 && (!exists || any_exists(reader, json_object_get(exists, "paths") ?: exists))) {
            *ret_rule = rule;
            return 0;
        }
    }
    return 0;
}

int filter_fits(const json_t *filter, const json_t *variables, Error *err) {
    const json_t *refs = json_is_array(filter) ? filter : json_object_get(filter, "refs");
    const json_t *conditions = json_object_get(filter, "variables");
    const char *branch = json_get_text(variables, "CI_COMMIT_BRANCH");
    bool ref_fits = !refs;
    int r = !conditions;

    FOR_EACH_ITEM (item, refs) {
        const char *text = json_string_value(item) ?: "";
        SCOPED(memory_release) char *ref = xstrndup(text, *text == '/' ? strlen(text) : strcspn(text, "@"));
        ref_fits |= !branch
                        ? text_equal(ref, "merge_requests")
                        : TEXT_IS_ANY(ref, "branches", "pushes", branch) || (*ref == '/' && regex_matches(ref, branch));
    }
    FOR_EACH_ITEM (condition, conditions)
        if (r == 0)
            r = condition_holds(json_string_value(condition) ?: "", variables, err);
    return r < 0 ? r : r && ref_fits;
}
