#include "stages/doubts/match.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <assert.h>
#include <pcre2.h>
#include <pthread.h>

#include "base/json.h"

typedef struct Compiled {
    const char *pattern;
    pcre2_code *code;
} Compiled;

DEFINE_RELEASE(match_data_release, pcre2_match_data, pcre2_match_data_free)

/* Patterns are static strings, so each is compiled once and known by its address. */
static const pcre2_code *code_of(const char *pattern) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Compiled *known;
    static size_t count;
    pcre2_code *code = NULL;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count && !code; i++)
        if (known[i].pattern == pattern)
            code = known[i].code;
    if (!code) {
        code = pcre2_compile((PCRE2_SPTR) pattern, PCRE2_ZERO_TERMINATED, PCRE2_MULTILINE, &(int){0}, &(PCRE2_SIZE){0},
                             NULL);
        assert(code);
        *ARRAY_PUSH(known, count) = (Compiled){pattern, code};
    }
    pthread_mutex_unlock(&lock);
    return code;
}

/* Either output may be NULL. */
static bool matches_walk(const char *pattern, const Buffer *text, Strings *found, Buffer *rest) {
    const pcre2_code *code = code_of(pattern);
    SCOPED(match_data_release) pcre2_match_data *data = pcre2_match_data_create(2, NULL);
    const char *start = buffer_text(text);
    size_t at = 0;
    int r;

    while ((r = pcre2_match(code, (PCRE2_SPTR) start, text->size, at, PCRE2_NOTEMPTY, data, NULL)) >= 0) {
        const PCRE2_SIZE *whole = pcre2_get_ovector_pointer(data), *part = r == 2 ? whole + 2 : whole;
        if (found)
            strings_adopt(found, xstrndup(start + part[0], part[1] - part[0]));
        if (rest)
            buffer_append(rest, start + at, whole[0] - at);
        at = whole[1];
    }
    if (rest)
        buffer_append(rest, start + at, text->size - at);
    return r == PCRE2_ERROR_NOMATCH;
}

bool match_all(const char *pattern, const Buffer *text, Strings *out) {
    return matches_walk(pattern, text, out, NULL);
}

void match_remove(const char *pattern, const Buffer *text, Buffer *out) {
    (void) matches_walk(pattern, text, NULL, out);
}

bool match_text(const char *pattern, const char *text) {
    SCOPED(match_data_release) pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    return pcre2_match(code_of(pattern), (PCRE2_SPTR) text, PCRE2_ZERO_TERMINATED, 0, 0, data, NULL) >= 0;
}

const char *strings_surplus(const Strings *some, const Strings *others) {
    SCOPED(json_release) json_t *counts = json_object();

    FOR_EACH_STRING (text, others)
        json_object_set_new_nocheck(counts, text, json_integer(json_get_int(counts, text) + 1));
    FOR_EACH_STRING (text, some) {
        int64_t left = json_get_int(counts, text);
        if (left == 0)
            return text;
        json_object_set_new_nocheck(counts, text, json_integer(left - 1));
    }
    return NULL;
}
