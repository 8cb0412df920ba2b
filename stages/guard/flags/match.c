#include "stages/guard/flags/match.h"

#include <pthread.h>

#include "base/json.h"
#include "stages/results/pattern.h"

/* The sources are static strings, so each is known by its address. */
static Pattern *pattern_of(const char *source) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Pattern **known;
    static size_t count;
    Pattern *pattern = NULL;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count && !pattern; i++)
        if (known[i]->source == source)
            pattern = known[i];
    if (!pattern) {
        pattern = *ARRAY_PUSH(known, count) = xalloc(sizeof *pattern);
        *pattern = (Pattern){.source = source, .spans_lines = true};
    }
    pthread_mutex_unlock(&lock);
    return pattern;
}

bool match_all(const char *pattern, const Buffer *text, Strings *out) {
    return pattern_scan(pattern_of(pattern), text, out, NULL);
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
