#include "stages/common/glob.h"

#include <fnmatch.h>

#include "base/text.h"

/* Going back only to the latest pair of stars is enough, and keeps the cost at most quadratic. */
static bool parts_match(const Strings *wanted, const Strings *parts, bool floating, int flags) {
    size_t want = 0, at = 0, retry_want = 0, retry_at = 0;

    while (want < wanted->count) {
        if (text_equal(wanted->items[want], "**")) {
            floating = true;
            retry_want = ++want;
            retry_at = at;
        } else if (at < parts->count && fnmatch(wanted->items[want], parts->items[at], flags) == 0) {
            want++;
            at++;
        } else if (floating && retry_at < parts->count) {
            want = retry_want;
            at = ++retry_at;
        } else {
            return false;
        }
    }
    return wanted->count > 0;
}

static bool pattern_match(const char *pattern, const Strings *parts, GlobCase letters) {
    SCOPED(strings_release) Strings wanted = {0};

    if (text_after(pattern, "./"))
        pattern++;
    strings_split(&wanted, pattern, strlen(pattern), '/');
    return parts_match(&wanted, parts, wanted.count == 1 && *pattern != '/',
                       letters == GLOB_ANY_CASE ? FNM_CASEFOLD : 0);
}

bool glob_match(const char *pattern, const char *path, GlobCase letters) {
    SCOPED(strings_release) Strings parts = {0};

    strings_split(&parts, path, strlen(path), '/');
    return pattern_match(pattern, &parts, letters);
}

bool glob_match_array(const json_t *patterns, const char *path, GlobCase letters) {
    FOR_EACH_ITEM (pattern, patterns)
        if (json_is_string(pattern) && glob_match(json_string_value(pattern), path, letters))
            return true;
    return false;
}

bool glob_match_words(const char *patterns, const char *path) {
    SCOPED(strings_release) Strings words = {0}, parts = {0};

    strings_split(&words, patterns, strlen(patterns), ' ');
    strings_split(&parts, path, strlen(path), '/');
    FOR_EACH_STRING (word, &words)
        if (pattern_match(word, &parts, GLOB_ANY_CASE))
            return true;
    return false;
}
