/* Which of two versions is the later. */
#include <ctype.h>

#include "stages/common/glob.h"
#include "stages/prepare/versions.h"

#define DIGITS "0123456789"

/* Takes the digits at both places, of which there may be any number. */
static int numbers_compare(const char **a, const char **b) {
    *a += strspn(*a, "0");
    *b += strspn(*b, "0");
    size_t a_size = strspn(*a, DIGITS), b_size = strspn(*b, DIGITS);
    int order = a_size != b_size ? (a_size > b_size) - (a_size < b_size) : memcmp(*a, *b, a_size);

    *a += a_size;
    *b += b_size;
    return order;
}

/* Takes a word, and gives its place among the stages. One that they lack comes after all. */
static size_t stage_take(const json_t *stages, const char **at) {
    size_t size = 0;

    *at += strspn(*at, ".-_");
    while (isalpha((unsigned char) (*at)[size]))
        size++;
    SCOPED(memory_release) char *word = xstrndup(*at, size);
    *at += size + (size > 0 ? strspn(*at + size, ".-_") : 0);
    FOR_EACH_ITEM (stage, stages)
        if (size > 0 ? glob_match_words(json_string_value(stage), word)
                     : *json_string_value(stage) == '\0' || *json_string_value(stage) == ' ')
            return stage_index;
    return json_array_size(stages);
}

static int stages_compare(const json_t *stages, const char *a, const char *b) {
    for (const char *a_before = NULL, *b_before = NULL; a != a_before || b != b_before;) {
        a_before = a;
        b_before = b;
        size_t a_stage = stage_take(stages, &a), b_stage = stage_take(stages, &b);
        int order = a_stage != b_stage ? (a_stage > b_stage) - (a_stage < b_stage) : numbers_compare(&a, &b);
        if (order != 0)
            return order;
    }
    return 0;
}

/* A release comes after its pre-releases, in which a number comes before a word. */
static int prereleases_compare(const char *a, const char *b) {
    if (*a != '-' || *b != '-')
        return (*a != '-') - (*b != '-');
    while (*a && *a != '+' && *b && *b != '+') {
        size_t a_size = strcspn(++a, ".+"), b_size = strcspn(++b, ".+");
        bool a_counts = strspn(a, DIGITS) == a_size, b_counts = strspn(b, DIGITS) == b_size;
        const char *a_end = a + a_size, *b_end = b + b_size;
        int order = a_counts && b_counts ? numbers_compare(&a, &b)
                    : a_counts || b_counts ? b_counts - a_counts
                    : memcmp(a, b, a_size < b_size ? a_size : b_size) ?: (a_size > b_size) - (a_size < b_size);
        if (order != 0)
            return order;
        a = a_end;
        b = b_end;
    }
    return (*a == '.') - (*b == '.');
}

int version_compare(const char *ecosystem, const char *a, const char *b) {
    const json_t *stages = json_object_get(preset_named(PRESET_ECOSYSTEM, ecosystem), "stages");
    const char *a_epoch = strchr(a, '!') ? a : "", *b_epoch = strchr(b, '!') ? b : "";

    int order = numbers_compare(&a_epoch, &b_epoch);
    a = strchr(a, '!') ? strchr(a, '!') + 1 : a + (*a == 'v');
    b = strchr(b, '!') ? strchr(b, '!') + 1 : b + (*b == 'v');
    while (order == 0 && (isdigit((unsigned char) *a) || isdigit((unsigned char) *b))) {
        order = numbers_compare(&a, &b);
        a += *a == '.' && isdigit((unsigned char) a[1]);
        b += *b == '.' && isdigit((unsigned char) b[1]);
    }
    return order ?: stages ? stages_compare(stages, a, b) : prereleases_compare(a, b);
}
