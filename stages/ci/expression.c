/* A parser that evaluates as it goes. NULL stands for a value that is unknown, and each function gives a reference. */
#include "stages/ci/expression.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"

enum { DEPTH_LIMIT = 50, TEXT_LIMIT = 1 << 20 };
#define BLANKS " \t\r\n"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

typedef struct Evaluation {
    const ExpressionScope *scope;
    const char *at;
    unsigned depth;
    unsigned unused;   /* Above 0 in an operand whose value does not count, where only syntax can be at fault. */
    const char *fault; /* The first. */
} Evaluation;

static json_t *either_read(Evaluation *run);

static json_t *fault_note(Evaluation *run, const char *fault) {
    run->fault = run->fault ?: fault;
    run->at = "";
    return NULL;
}

static bool sign_take(Evaluation *run, const char *sign) {
    run->at += strspn(run->at, BLANKS);
    const char *rest = text_after(run->at, sign);
    run->at = rest ?: run->at;
    return rest;
}

char *value_text(const json_t *value) {
    if (json_is_number(value))
        return xformat("%.15g", json_number_value(value));
    return xstrdup(json_string_value(value)
                       ?: json_is_boolean(value) ? (json_is_true(value) ? "true" : "false")
                      : json_is_array(value)     ? "Array"
                      : json_is_object(value)    ? "Object"
                                                 : "");
}

static double number_of(const json_t *value) {
    char *end = NULL;

    if (!json_is_string(value))
        return json_is_array(value) || json_is_object(value) ? NAN : json_is_true(value) + json_number_value(value);
    double number = strtod(json_string_value(value), &end);
    return end[strspn(end, BLANKS)] ? NAN : number;
}

bool value_truth(const json_t *value) {
    return json_is_string(value) ? json_string_length(value) > 0 : number_of(value) != 0;
}

/* Below, at or above 0, or NAN for values that have no order. */
static double values_compare(const json_t *a, const json_t *b) {
    if (json_is_string(a) && json_is_string(b)) {
        int order = strcasecmp(json_string_value(a), json_string_value(b));
        return order;
    }
    return a == b ? 0 : number_of(a) - number_of(b);
}

/* The key "*" answers for all others, so that an action's data can give outputs of any name. */
static json_t *member_of(const json_t *owner, const json_t *key) {
    SCOPED(memory_release) char *name = value_text(key);

    if (json_is_array(owner))
        return number_of(key) >= 0 && number_of(key) < TEXT_LIMIT ? json_array_get(owner, (size_t) number_of(key))
                                                                  : NULL;
    if (json_object_get(owner, name))
        return json_object_get(owner, name);
    FOR_EACH_PAIR (other, value, owner)
        if (strcasecmp(other, name) == 0)
            return value;
    return json_object_get(owner, "*");
}

static json_t *format_call(Evaluation *run, const Strings *words) {
    SCOPED(buffer_release) Buffer out = {0};

    for (const char *at = words->items[0]; *at && out.size <= TEXT_LIMIT; at++) {
        char *end = NULL;
        size_t index = *at == '{' && isdigit((unsigned char) at[1]) ? strtoul(at + 1, &end, 10) : 0;
        if (end && *end == '}' && index < words->count - 1) {
            buffer_puts(&out, words->items[index + 1]);
            at = end;
        } else if (strchr("{}", *at) && at[1] != *at) {
            return run->unused ? NULL : fault_note(run, "format() has a brace that stands for no argument");
        } else {
            buffer_append(&out, at, 1);
            at += strchr("{}", *at) != NULL;
        }
    }
    return json_text(buffer_text(&out));
}

static json_t *join_call(const json_t *list, const Strings *words) {
    SCOPED(buffer_release) Buffer out = {0};

    FOR_EACH_ITEM (item, list) {
        SCOPED(memory_release) char *text = value_text(item);
        if (out.size <= TEXT_LIMIT)
            buffer_printf(&out, "%s%s", item_index > 0 ? words->items[1] ?: "," : "", text);
    }
    return json_text(json_is_array(list) ? buffer_text(&out) : words->items[0]);
}

static json_t *contains_call(const json_t *arguments, const Strings *words) {
    const json_t *list = json_array_get(arguments, 0);

    FOR_EACH_ITEM (item, list)
        if (values_compare(item, json_array_get(arguments, 1)) == 0)
            return json_true();
    return json_boolean(!json_is_array(list) && strcasestr(words->items[0], words->items[1]));
}

static json_t *function_call(Evaluation *run, const char *name, const json_t *arguments) {
    SCOPED(strings_release) Strings words = {0};
    const json_t *first = json_array_get(arguments, 0);

    FOR_EACH_ITEM (argument, arguments)
        strings_adopt(&words, value_text(argument));
    size_t count = words.count;
    if (count == 0 && TEXT_IS_ANY(name, "success", "always", "failure", "cancelled"))
        return json_boolean(TEXT_IS_ANY(name, "success", "always"));
    if (count == 2 && text_equal(name, "contains"))
        return contains_call(arguments, &words);
    if (count == 2 && TEXT_IS_ANY(name, "startswith", "endswith")) {
        size_t whole = strlen(words.items[0]), part = strlen(words.items[1]);
        return json_boolean(part <= whole &&
                            strncasecmp(words.items[0] + (*name == 'e' ? whole - part : 0), words.items[1], part) == 0);
    }
    if (count >= 1 && text_equal(name, "format"))
        return format_call(run, &words);
    if (count >= 1 && text_equal(name, "join"))
        return join_call(first, &words);
    if (count % 2 == 1 && text_equal(name, "case")) {
        size_t i = 0;
        while (i + 1 < count && !value_truth(json_array_get(arguments, i)))
            i += 2;
        return json_incref(json_array_get(arguments, i + (i + 1 < count)));
    }
    if (count == 1 && text_equal(name, "fromjson"))
        return json_loads(words.items[0], JSON_DECODE_ANY, NULL)
                   ?: (run->unused ? NULL : fault_note(run, "fromJSON() was given no JSON"));
    if (count == 1 && text_equal(name, "tojson")) {
        SCOPED(memory_release)
        char *text = json_dumps(first, JSON_ENCODE_ANY | JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        return json_text(text);
    }
    if (count >= 1 && text_equal(name, "hashfiles")) {
        SCOPED(memory_release) char *hash = run->scope->hash_files ? run->scope->hash_files(&words) : NULL;
        return hash ? json_text(hash) : NULL;
    }
    return fault_note(run, "there is no such function, or not with that many arguments");
}

static json_t *call_read(Evaluation *run, const char *name) {
    SCOPED(json_release) json_t *arguments = json_array();
    bool known = true;

    if (!sign_take(run, ")")) {
        do
            known &= json_array_append_new(arguments, either_read(run)) == 0;
        while (sign_take(run, ","));
        if (!sign_take(run, ")"))
            return fault_note(run, "a call lacks its ')'");
    }
    SCOPED(json_release) json_t *value = known ? function_call(run, name, arguments) : NULL;
    return json_string_length(value) > TEXT_LIMIT ? fault_note(run, "a text is longer than 1 MiB") : MOVE(value);
}

static json_t *string_read(Evaluation *run) {
    SCOPED(buffer_release) Buffer text = {0};

    for (; *run->at != '\'' || run->at[1] == '\''; run->at += 1 + (*run->at == '\'')) {
        if (!*run->at)
            return fault_note(run, "a string lacks its closing quote");
        buffer_append(&text, run->at, 1);
    }
    run->at++;
    return json_text(buffer_text(&text));
}

static json_t *atom_read(Evaluation *run) {
    if (sign_take(run, "'"))
        return string_read(run);
    if (sign_take(run, "(")) {
        SCOPED(json_release) json_t *inner = either_read(run);
        return sign_take(run, ")") ? MOVE(inner) : fault_note(run, "a '(' lacks its ')'");
    }
    if (isdigit((unsigned char) run->at[*run->at == '-']))
        return json_real(strtod(run->at, (char **) &run->at));

    SCOPED(memory_release) char *name = xstrndup(run->at, strspn(run->at, NAME_LETTERS));
    run->at += strlen(name);
    for (char *letter = name; *letter; letter++)
        *letter = (char) tolower((unsigned char) *letter);
    if (TEXT_IS_ANY(name, "true", "false", "null"))
        return json_loads(name, JSON_DECODE_ANY, NULL);
    if (*name && sign_take(run, "("))
        return call_read(run, name);
    if (TEXT_IS_ANY(name, "gitea", "forge", "forgejo"))
        return json_incref(json_object_get(run->scope->contexts, "github"));
    if (!TEXT_IS_ANY(name, "github", "env", "vars", "job", "jobs", "steps", "runner", "secrets", "strategy", "matrix",
                     "needs", "inputs"))
        return fault_note(run, *name ? "it names no context" : "a value is missing");
    return json_incref(json_object_get(run->scope->contexts, name));
}

/* Appends the owner's member, or with no key all its members. */
static void members_gather(const json_t *owner, const json_t *key, json_t *out) {
    if (key) {
        json_array_append(out, member_of(owner, key));
        return;
    }
    json_array_extend(out, (json_t *) owner);
    FOR_EACH_PAIR (name, value, owner)
        json_array_append(out, value);
}

static json_t *path_read(Evaluation *run) {
    SCOPED(json_release) json_t *value = atom_read(run);

    for (bool filtered = false, dot; (dot = sign_take(run, ".")) || sign_take(run, "[");) {
        bool all = sign_take(run, "*");
        size_t size = dot && !all ? strspn(run->at, NAME_LETTERS) : 0;
        SCOPED(json_release) json_t *key = all ? NULL : dot ? json_stringn(run->at, size) : either_read(run);
        SCOPED(json_release) json_t *owner = MOVE(value), *found = json_array();

        run->at += size;
        if (dot ? !all && size == 0 : !sign_take(run, "]"))
            return fault_note(run, "a '.' lacks its name, or a '[' its ']'");
        if (!owner || (!key && !all))
            continue;
        FOR_EACH_ITEM (item, filtered ? owner : NULL)
            members_gather(item, key, found);
        if (!filtered)
            members_gather(owner, key, found);
        filtered |= all;
        value = json_incref(filtered ? found : json_array_get(found, 0) ?: json_null());
        if (json_object_get(value, EXPRESSION_UNKNOWN_KEY))
            json_release(&value);
    }
    return MOVE(value);
}

static json_t *negation_read(Evaluation *run) {
    size_t count = 0;

    while (sign_take(run, "!"))
        count++;
    SCOPED(json_release) json_t *value = path_read(run);
    return value && count > 0 ? json_boolean(value_truth(value) == (count % 2 == 0)) : MOVE(value);
}

static json_t *comparison_read(Evaluation *run, bool equality) {
    static const char *const signs[][5] = {{"<=", ">=", "<", ">"}, {"==", "!="}};
    json_t *value = equality ? comparison_read(run, false) : negation_read(run);

    for (const char *const *sign = signs[equality]; *sign;) {
        if (!sign_take(run, *sign)) {
            sign++;
            continue;
        }
        SCOPED(json_release) json_t *left = value, *right = equality ? comparison_read(run, false) : negation_read(run);
        double order = values_compare(left, right);
        bool holds = **sign == '!' ? order != 0
                                   : (strchr(*sign, '=') && order == 0) || (**sign == '<' && order < 0) ||
                                         (**sign == '>' && order > 0);
        value = left && right ? json_boolean(holds) : NULL;
        sign = signs[equality];
    }
    return value;
}

static json_t *logic_read(Evaluation *run, bool either) {
    json_t *value = either ? logic_read(run, false) : comparison_read(run, true);

    while (sign_take(run, either ? "||" : "&&")) {
        bool settled = value && value_truth(value) == either;
        run->unused += settled;
        SCOPED(json_release) json_t *right = either ? logic_read(run, false) : comparison_read(run, true);
        run->unused -= settled;
        if (!settled && (value || (!either && right && !value_truth(right)))) {
            json_decref(value);
            value = MOVE(right);
        }
    }
    return value;
}

static json_t *either_read(Evaluation *run) {
    json_t *value = ++run->depth > DEPTH_LIMIT ? fault_note(run, "it nests too deeply") : logic_read(run, true);

    run->depth--;
    return value;
}

/* Reads from *text to 'closing', which may be "", and moves it past that. */
static int expression_read(const ExpressionScope *scope, const char **text, const char *closing, json_t **ret_value,
                           Error *err) {
    Evaluation run = {scope, .at = *text};
    SCOPED(json_release) json_t *value = either_read(&run);

    if (!sign_take(&run, closing) || (!*closing && *run.at))
        fault_note(&run, "something follows its end, or its braces are not closed");
    if (run.fault) {
        const char *start = *text + strspn(*text, BLANKS);
        return error_set(err, -EINVAL, "the expression `%.80s` cannot be read: %s", start, run.fault);
    }
    *text = run.at;
    int r = value ? 0 : EXPRESSION_UNKNOWN;
    *ret_value = MOVE(value) ?: json_null();
    return r;
}

static int string_expand(const ExpressionScope *scope, const char *text, json_t **ret_value, Error *err) {
    SCOPED(buffer_release) Buffer out = {0};
    int unknown = 0;

    for (const char *start = text, *opening; (opening = strstr(text, "${{"));) {
        SCOPED(json_release) json_t *value = NULL;
        buffer_append(&out, text, (size_t) (opening - text));
        text = opening + strlen("${{");
        int r = expression_read(scope, &text, "}}", &value, err);
        if (r < 0)
            return r;
        if (opening == start && !text[json_is_string(value) ? 0 : strspn(text, BLANKS)]) {
            *ret_value = MOVE(value);
            return r;
        }
        SCOPED(memory_release) char *piece = value_text(value);
        buffer_puts(&out, piece);
        unknown |= r;
        if (out.size > TEXT_LIMIT)
            return error_set(err, -EINVAL, "with its expressions filled in, a text is longer than 1 MiB");
    }
    buffer_puts(&out, text);
    *ret_value = json_text(buffer_text(&out));
    return unknown;
}

int template_value(const ExpressionScope *scope, const json_t *value, json_t **ret_value, Error *err) {
    if (json_is_string(value))
        return string_expand(scope, json_string_value(value), ret_value, err);

    SCOPED(json_release) json_t *copy = json_copy((json_t *) value) ?: json_null();
    json_t *expanded = NULL;
    int unknown = 0, r;
    FOR_EACH_ITEM (item, value) {
        if ((r = template_value(scope, item, &expanded, err)) < 0)
            return r;
        unknown |= r;
        json_array_set_new(copy, item_index, expanded);
    }
    FOR_EACH_PAIR (key, member, value) {
        if ((r = template_value(scope, member, &expanded, err)) < 0)
            return r;
        unknown |= r;
        json_object_set_new(copy, key, expanded);
    }
    *ret_value = MOVE(copy);
    return unknown;
}

int template_text(const ExpressionScope *scope, const json_t *value, char **ret_text, Error *err) {
    SCOPED(json_release) json_t *expanded = NULL;

    int r = template_value(scope, value, &expanded, err);
    if (r >= 0)
        *ret_text = value_text(expanded);
    return r;
}

int condition_test(const ExpressionScope *scope, const json_t *condition, bool *ret_holds, Error *err) {
    const char *text = json_string_value(condition);
    SCOPED(json_release) json_t *value = NULL;

    *ret_holds = true;
    if (!condition || json_is_null(condition) || text_equal(text, ""))
        return 0;
    int r = text && !strstr(text, "${{") ? expression_read(scope, &text, "", &value, err)
                                         : template_value(scope, condition, &value, err);
    *ret_holds = r == EXPRESSION_UNKNOWN || value_truth(value);
    return r;
}
