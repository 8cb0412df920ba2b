#include "stages/common/pattern.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

DEFINE_RELEASE(match_data_release, pcre2_match_data, pcre2_match_data_free)

static pcre2_code *code_of(Pattern *pattern) {
    void *code = __atomic_load_n(&pattern->code, __ATOMIC_ACQUIRE), *other = NULL;
    int problem = 0;
    PCRE2_SIZE offset = 0;

    if (code)
        return code;
    SCOPED(memory_release)
    char *source = xformat("%s%s", pattern->spans_lines ? "(?m)" : "(*LIMIT_MATCH=20000)", pattern->source);
    code = pcre2_compile((PCRE2_SPTR) source, PCRE2_ZERO_TERMINATED, 0, &problem, &offset, NULL);
    assert(code);
    /* These go through whole files. Where executable memory is forbidden, they are interpreted. */
    if (pattern->spans_lines)
        (void) pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    if (__atomic_compare_exchange_n(&pattern->code, &other, code, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return code;
    pcre2_code_free(code);
    return other;
}

/* Compiled code has a small stack, and the interpreter takes over where that runs out. */
static int code_match(const pcre2_code *code, const char *text, size_t size, size_t at, uint32_t options,
                      pcre2_match_data *data) {
    int r = pcre2_match(code, (PCRE2_SPTR) text, size, at, options, data, NULL);
    return r == PCRE2_ERROR_JIT_STACKLIMIT
               ? pcre2_match(code, (PCRE2_SPTR) text, size, at, options | PCRE2_NO_JIT, data, NULL)
               : r;
}

bool pattern_match(Pattern *pattern, const char *line, Match *ret_match) {
    SCOPED(match_data_release) pcre2_match_data *data = pcre2_match_data_create(COUNT_OF(ret_match->group), NULL);

    int count = code_match(code_of(pattern), line, strlen(line), 0, 0, data);
    if (count < 0)
        return false;
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(data);
    for (size_t i = 0; ret_match && i < COUNT_OF(ret_match->group); i++) {
        bool took_part = (count == 0 || i < (size_t) count) && ends[2 * i] != PCRE2_UNSET;
        snprintf(ret_match->group[i], sizeof ret_match->group[i], "%.*s",
                 took_part ? (int) (ends[2 * i + 1] - ends[2 * i]) : 0, took_part ? line + ends[2 * i] : "");
    }
    return true;
}

void pattern_replace(Pattern *pattern, const char *replacement, char **line) {
    char replaced[8 * LINE_LIMIT];
    PCRE2_SIZE size = sizeof replaced;

    if (pcre2_substitute(code_of(pattern), (PCRE2_SPTR) *line, PCRE2_ZERO_TERMINATED, 0,
                         PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_UNSET_EMPTY, NULL, NULL, (PCRE2_SPTR) replacement,
                         PCRE2_ZERO_TERMINATED, (PCRE2_UCHAR *) replaced, &size) <= 0)
        return;
    free(*line);
    *line = xstrndup(replaced, size);
}

/* Either output may be NULL. False if the search had to give up. */
static bool pattern_scan(Pattern *pattern, const Buffer *text, Strings *found, Buffer *rest) {
    const pcre2_code *code = code_of(pattern);
    SCOPED(match_data_release) pcre2_match_data *data = pcre2_match_data_create(2, NULL);
    const char *start = buffer_text(text);
    size_t at = 0;
    int r;

    while ((r = code_match(code, start, text->size, at, PCRE2_NOTEMPTY, data)) >= 0) {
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

Pattern *pattern_of(const char *source) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Pattern **known;
    static size_t count;

    HOLD(&lock);
    for (size_t i = 0; i < count; i++)
        if (known[i]->source == source)
            return known[i];
    Pattern *pattern = *ARRAY_PUSH(known, count) = xalloc(sizeof *pattern);
    *pattern = (Pattern){.source = source, .spans_lines = true};
    return pattern;
}

bool match_all(const char *pattern, const Buffer *text, Strings *out) {
    return pattern_scan(pattern_of(pattern), text, out, NULL);
}

void match_all_in(const char *pattern, const char *text, Strings *out) {
    (void) match_all(pattern, &(Buffer){.data = (char *) text, .size = strlen(text)}, out);
}

void match_groups(const char *pattern, const char *text, size_t limit, json_t *out) {
    const pcre2_code *code = code_of(pattern_of(pattern));
    SCOPED(match_data_release) pcre2_match_data *data = pcre2_match_data_create_from_pattern(code, NULL);
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(data);
    uint32_t count = 0, width = 0;
    PCRE2_SPTR table = NULL;

    pcre2_pattern_info(code, PCRE2_INFO_NAMECOUNT, &count);
    pcre2_pattern_info(code, PCRE2_INFO_NAMEENTRYSIZE, &width);
    pcre2_pattern_info(code, PCRE2_INFO_NAMETABLE, &table);
    for (size_t at = 0, size = strlen(text); limit-- > 0 && code_match(code, text, size, at, PCRE2_NOTEMPTY, data) > 0;
         at = ends[1]) {
        json_t *groups = json_object();
        for (PCRE2_SPTR entry = table; entry < table + (size_t) count * width; entry += width) {
            const PCRE2_SIZE *part = ends + (size_t) 2 * (entry[0] << 8 | entry[1]);
            if (part[0] != PCRE2_UNSET)
                json_object_set_new(groups, (const char *) entry + 2, json_textn(text + part[0], part[1] - part[0]));
        }
        json_array_append_new(out, groups);
    }
}

void match_remove(const char *pattern, const Buffer *text, Buffer *out) {
    (void) pattern_scan(pattern_of(pattern), text, NULL, out);
}

bool match_text(const char *pattern, const char *text) {
    return pattern_match(pattern_of(pattern), text, NULL);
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
