/* A check's whole output: which parsers read it, and what in it makes their results incomplete. */
#include <pthread.h>

#include "stages/common/presets.h"
#include "stages/results/parse.h"

static struct {
    const char *key; /* In config/runners.json. */
    const char *of_any_program, *gap;
    Pattern sign;
} troubles[] = {
    {"stopped", "", .gap = "the tests were stopped early"},
    {"crashed", "|==\\d++==ERROR: |(?:.*: )?(?:Segmentation fault|Aborted|Killed)(?: \\(core dumped\\))?$",
     .gap = "a program crashed"},
    {"unloaded", "", .gap = "some tests could not be built, loaded or set up"},
    {"other_failure", "", .gap = "something failed besides the tests"},
};

static void troubles_load(void) {
    for (size_t i = 0; i < COUNT_OF(troubles); i++) {
        SCOPED(memory_release) char *signs = presets_alternatives(PRESET_RUNNER, troubles[i].key);
        troubles[i].sign.source = xformat("^(?:%s%s)", signs, troubles[i].of_any_program);
    }
}

static const char *trouble_in(const Strings *lines) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, troubles_load);
    for (size_t i = 0; i < COUNT_OF(troubles); i++)
        if (lines_have(lines, &troubles[i].sign))
            return troubles[i].gap;
    return NULL;
}

const char *test_log_trouble(const char *data, size_t size) {
    SCOPED(strings_release) Strings lines = {0};

    lines_read_log(data, size, &lines);
    return trouble_in(&lines);
}

void test_log_parse(const char *data, size_t size, TestResults *ret_results) {
    static Pattern tap = {.source = "^(?:1\\.\\.\\d++(?: #|$)|(?:not )?ok \\d++(?: |$))"};
    static Pattern cut = {.source = "^\\[darn left out "};
    static Pattern go_passed = {.source = "^ok  \\s++\\S++\\s++(?:[\\d.]++s|\\(cached\\))(?!.*no tests to run)"};
    static Pattern go_named = {.source = "^ *+--- PASS: "};
    SCOPED(strings_release) Strings lines = {0};

    lines_read_log(data, size, &lines);
    if (lines_have(&lines, &tap) && tap_parse_lines(&lines, ret_results, IGNORE_ERROR("the gap says so")) < 0)
        ret_results->gap = "there are too many tests to name";
    runners_parse_lines(&lines, ret_results);
    ret_results->uncounted = lines_have(&lines, &go_passed) && !lines_have(&lines, &go_named);
    if (size > RESULTS_LOG_LIMIT || lines_have(&lines, &cut))
        ret_results->gap = "part of the output was left out";
    ret_results->gap = trouble_in(&lines) ?: ret_results->gap;
}
