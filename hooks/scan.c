#include "hooks/reduce.h"

#include <openssl/crypto.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/utf8.h"

#define VALUE_COST 100
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

typedef struct Scanner {
    const char *at, *end;
    size_t depth, values, spent;
    const char *fault;
} Scanner;

/* What stands between a string's quotes. */
typedef struct Span {
    const char *start;
    size_t size;
    bool escaped;
} Span;

static const Shape nothing[] = {{0}};

static bool fail(Scanner *scanner, const char *fault) {
    scanner->fault = fault;
    return false;
}

static inline bool take(Scanner *scanner, char wanted) {
    if (scanner->at == scanner->end || *scanner->at != wanted)
        return false;
    scanner->at++;
    return true;
}

static inline void space_skip(Scanner *scanner) {
    const char *at = scanner->at;

    while (at < scanner->end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    scanner->at = at;
}

static inline bool token_take(Scanner *scanner, char wanted) {
    space_skip(scanner);
    return take(scanner, wanted);
}

/* The next quote, backslash or control character, looking at eight bytes at a time. */
static inline const char *special_find(const char *at, const char *end) {
    for (uint64_t word = 0; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        uint64_t borrowed = ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) | ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1)) |
                            (word - EACH_BYTE(' '));
        if (borrowed & ~word & EACH_BYTE(0x80))
            break;
    }
    while (at < end && *at != '"' && *at != '\\' && (unsigned char) *at >= ' ')
        at++;
    return at;
}

/* The number in a \uXXXX that starts here, or -1. */
static int32_t unit_read(const char *at, const char *end) {
    int32_t unit = 0;

    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    for (int i = 2; i < 6; i++) {
        int digit = OPENSSL_hexchar2int((unsigned char) at[i]);
        if (digit < 0)
            return -1;
        unit = unit << 4 | digit;
    }
    return unit;
}

/* What a backslash and this letter stand for, or NUL. */
static char escape_meaning(char letter) {
    static const char meanings[256] = {
        ['"'] = '"', ['\\'] = '\\', ['/'] = '/', ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t'};
    return meanings[(unsigned char) letter];
}

/* From after the opening quote. */
static bool string_scan(Scanner *scanner, Span *ret_span) {
    *ret_span = (Span){.start = scanner->at};
    for (;; ret_span->escaped = true) {
        const char *at = scanner->at = special_find(scanner->at, scanner->end);
        ret_span->size = (size_t) (at - ret_span->start);
        if (take(scanner, '"'))
            return true;
        if (scanner->end - at < 2 || *at != '\\')
            return fail(scanner, "a string is not closed on its line");
        if (!escape_meaning(at[1]) && unit_read(at, scanner->end) < 0)
            return fail(scanner, "a string has an unknown escape");
        scanner->at += 2;
    }
}

static char *point_write(char *out, int32_t point) {
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

    *out++ = (char) (leads[more] | point >> 6 * more);
    while (more-- > 0)
        *out++ = (char) (0x80 | (point >> 6 * more & 0x3f));
    return out;
}

static json_t *string_build(Span span) {
    size_t size = MIN(span.size, SCAN_STRING_LIMIT);

    if (!span.escaped)
        return json_textn(span.start, size);
    SCOPED(memory_release) char *text = xalloc(size + 4);
    const char *end = span.start + span.size;
    char *out = text;
    for (const char *at = span.start; at < span.start + size;) {
        int32_t unit = unit_read(at, end), low = unit >> 10 == 0xd800 >> 10 ? unit_read(at + 6, end) : -1;
        if (low >> 10 == 0xdc00 >> 10) {
            out = point_write(out, 0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff)));
            at += 12;
        } else if (unit >= 0) {
            out = point_write(out, unit >> 11 == 0xd800 >> 11 ? 0xfffd : unit);
            at += 6;
        } else if (*at == '\\') {
            *out++ = escape_meaning(at[1]);
            at += 2;
        } else {
            *out++ = *at++;
        }
    }
    return json_textn(text, (size_t) (out - text));
}

static bool digits_skip(Scanner *scanner) {
    const char *start = scanner->at;

    while (scanner->at < scanner->end && *scanner->at >= '0' && *scanner->at <= '9')
        scanner->at++;
    return scanner->at > start;
}

static json_t *integer_build(const char *start, const char *end) {
    char digits[24] = "", *rest = NULL;

    if ((size_t) (end - start) >= sizeof digits)
        return json_null();
    memcpy(digits, start, (size_t) (end - start));
    errno = 0;
    long long number = strtoll(digits, &rest, 10);
    return errno == 0 && !*rest ? json_integer(number) : json_null();
}

static bool number_scan(Scanner *scanner) {
    (void) take(scanner, '-');
    if ((!take(scanner, '0') && !digits_skip(scanner)) || (take(scanner, '.') && !digits_skip(scanner)))
        return false;
    if (!take(scanner, 'e') && !take(scanner, 'E'))
        return true;
    (void) (take(scanner, '+') || take(scanner, '-'));
    return digits_skip(scanner);
}

static inline bool word_take(Scanner *scanner, const char *word) {
    size_t length = strlen(word);
    bool found = (size_t) (scanner->end - scanner->at) >= length && memcmp(scanner->at, word, length) == 0;

    scanner->at += found ? length : 0;
    return found;
}

static const Shape *shape_find(const Shape *shape, const char *key, size_t length) {
    for (; shape->key; shape++)
        if (shape->length == length && *shape->key == *key && memcmp(shape->key, key, length) == 0)
            return shape;
    return NULL;
}

/* The name under which a member is kept, or NULL if it is not. A key is wanted only as written without escapes. */
static json_t *member_name(const Scanner *scanner, const Shape *shape, Span key, const Shape **ret_row) {
    if (shape->key && *shape->key == '*')
        *ret_row = scanner->spent < SCAN_LIST_BUDGET ? shape : NULL;
    else
        *ret_row = shape_find(shape, key.start, key.size);
    return *ret_row ? string_build(key) : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): SCAN_DEPTH_LIMIT bounds it. */
static bool value_scan(Scanner *scanner, const Shape *shape, json_t **ret_value);

static bool member_keep(Scanner *scanner, const Shape *shape, Span key, json_t *object) {
    const Shape *row = NULL;
    SCOPED(json_release) json_t *name = member_name(scanner, shape, key, &row), *value = NULL;

    if (!name)
        return value_scan(scanner, NULL, NULL);
    if (json_object_get(object, json_string_value(name)))
        return fail(scanner, "a key occurs twice");
    scanner->spent += json_string_length(name);
    return value_scan(scanner, row->members ?: nothing, &value) &&
           json_object_set_nocheck(object, json_string_value(name), value) == 0;
}

static bool members_scan(Scanner *scanner, const Shape *shape, json_t *object) {
    Span key;

    if (token_take(scanner, '}'))
        return true;
    do {
        if (!token_take(scanner, '"'))
            return fail(scanner, "a key is missing");
        if (!string_scan(scanner, &key))
            return false;
        if (!token_take(scanner, ':'))
            return fail(scanner, "a colon is missing");
        if (!(object ? member_keep(scanner, shape, key, object) : value_scan(scanner, NULL, NULL)))
            return false;
    } while (token_take(scanner, ','));
    return take(scanner, '}') || fail(scanner, "a comma or '}' is missing");
}

static bool items_scan(Scanner *scanner, const Shape *shape, json_t *array) {
    if (token_take(scanner, ']'))
        return true;
    do {
        json_t *item = NULL;
        bool scanned = value_scan(scanner, shape, array && scanner->spent < SCAN_LIST_BUDGET ? &item : NULL);
        if (array)
            json_array_append_new(array, item ?: json_null());
        if (!scanned)
            return false;
    } while (token_take(scanner, ','));
    return take(scanner, ']') || fail(scanner, "a comma or ']' is missing");
}

/* Builds nothing if 'ret_value' is NULL. Otherwise the caller releases it, also after a failure. */
static bool value_scan(Scanner *scanner, const Shape *shape, json_t **ret_value) {
    json_t *value = NULL;
    bool scanned = true;
    Span span;

    if (++scanner->values > SCAN_VALUE_LIMIT)
        return fail(scanner, "it has more than 2,000,000 values");
    space_skip(scanner);
    const char *start = scanner->at;
    if (take(scanner, '"')) {
        scanned = string_scan(scanner, &span);
        value = scanned && ret_value ? string_build(span) : NULL;
    } else if (take(scanner, '{') || take(scanner, '[')) {
        if (++scanner->depth > SCAN_DEPTH_LIMIT)
            return fail(scanner, "it has more than 64 levels");
        value = !ret_value ? NULL : *start == '{' ? json_object() : json_array();
        scanned = *start == '{' ? members_scan(scanner, shape, value) : items_scan(scanner, shape, value);
        scanner->depth--;
    } else if (word_take(scanner, "true") || word_take(scanner, "false") || word_take(scanner, "null")) {
        value = *start == 'n' ? json_null() : json_boolean(*start == 't');
    } else {
        scanned = number_scan(scanner) || fail(scanner, "a value is missing");
        value = scanned && ret_value ? integer_build(start, scanner->at) : NULL;
    }
    if (ret_value) {
        scanner->spent += VALUE_COST + json_string_length(value);
        *ret_value = value;
    }
    return scanned;
}
/* NOLINTEND(misc-no-recursion) */

int scan_object(const char *data, size_t size, const Shape *shape, json_t **ret_object, Error *err) {
    Scanner scanner = {.at = data, .end = data + size, .fault = "something follows its end"};
    SCOPED(json_release) json_t *object = NULL;

    (void) word_take(&scanner, UTF8_BOM);
    bool scanned = value_scan(&scanner, shape, &object);
    if (scanned)
        space_skip(&scanner);
    if (!scanned || scanner.at != scanner.end)
        return error_set(err, -EBADMSG, "the body is not acceptable JSON: %s (at byte %td)", scanner.fault,
                         scanner.at - data);
    if (!json_is_object(object))
        return error_set(err, -EBADMSG, "the body must be a JSON object");
    *ret_object = MOVE(object);
    return 0;
}

json_t *path_value(const json_t *object, const char *path) {
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        object = json_object_getn(object, path, (size_t) (dot - path));
    return json_object_get(object, path);
}

const char *path_text(const json_t *object, const char *path) {
    return json_string_value(path_value(object, path)) ?: "";
}

int64_t path_id(const json_t *object, const char *path) {
    int64_t id = json_integer_value(path_value(object, path));
    return MAX(id, 0);
}

bool path_is(const json_t *object, const char *path, const char *text) {
    return text_equal(path_text(object, path), text);
}
