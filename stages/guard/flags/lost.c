#include "stages/common/pattern.h"
#include "stages/guard/flags/flags.h"

/* Ids may hold line numbers, addresses or times, which an honest patch moves. The caller frees the result. */
static char *id_steady(const char *id) {
    Buffer steady = {0};

    match_remove("0x[0-9a-f]+|[0-9]+", &(Buffer){.data = (char *) id, .size = strlen(id)}, &steady);
    return buffer_take(&steady);
}

/* A file that does not load, or a fixture that fails, is reported in the place of its tests. */
static bool is_stand_in(const TestCase *test) {
    return test->outcome == TEST_FAILED &&
           match_text("_FailedTest|(?:setUp|tearDown)(?:Class|Module)|\\.(?:py|[cm]?[jt]sx?)$|\" hook\\b|"
                      "(?i:failed to run|build failed|collection)",
                      test->id);
}

/* A failing test's id may go on with its parameters or its complaint. */
static bool is_extension(const char *id, const Strings *sorted) {
    SCOPED(memory_release) char *start = xstrdup(id);

    for (size_t size = strlen(start); size > 0; size--) {
        if (!strchr(" :([", start[size - 1]))
            continue;
        start[size - 1] = '\0';
        if (strings_search(sorted, start))
            return true;
    }
    return false;
}

static const TestCase *test_missing(const TestResults *before, const TestResults *after) {
    SCOPED(strings_release) Strings ids = {0};
    size_t named = 0;

    for (size_t i = 0; i < after->count; i++) {
        strings_adopt(&ids, id_steady(after->items[i].id));
        named += after->items[i].outcome == TEST_PASSED;
    }
    if (named < after->passed)
        return NULL;
    strings_sort(&ids);
    for (const TestCase *test = before->items; test && test < before->items + before->count; test++) {
        SCOPED(memory_release) char *id = id_steady(test->id);
        if (test->outcome != TEST_SKIPPED && !is_stand_in(test) && !strings_search(&ids, id) &&
            !(test->outcome == TEST_FAILED && is_extension(id, &ids)))
            return test;
    }
    return NULL;
}

void lost_tests_flag(const TestResults *before, const TestResults *after, FlagSet *raised) {
    size_t ran = before->passed + before->failed, run = after->passed + after->failed;

    for (size_t i = 0; i < after->count; i++) {
        const TestCase *now = &after->items[i], *then = results_find(before, now->id);
        if (now->outcome == TEST_SKIPPED && then && then->outcome != TEST_SKIPPED)
            flag_set_add(raised, FLAG_CHANGES_TESTS, NULL, "the test '%.200s' ran before, and is now skipped", now->id);
    }
    if (after->uncounted)
        return;
    const TestCase *missing = test_missing(before, after);
    if (missing)
        flag_set_add(raised, FLAG_CHANGES_TESTS, NULL, "the test '%.200s' no longer runs (%zu ran before, %zu now)",
                     missing->id, ran, run);
    else if (run < ran)
        flag_set_add(raised, FLAG_CHANGES_TESTS, NULL, "fewer tests run: %zu before, %zu now, with %zu skipped", ran,
                     run, after->skipped);
}
