#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "job/forge/triage.h"

static bool maps(const char *pattern, const char *name) {
    SCOPED(json_release) json_t *recipe = json_pack("{s:[{s:s, s:[s]}]}", "checks", "name", "unit", "ci_job", pattern);
    SCOPED(project_release) Project *project = project_new(recipe);
    SCOPED(json_release) json_t *job = json_pack("{s:s, s:s}", "name", name, "workflow", "CI");

    ci_job_classify(job, project);
    assert_true(!json_get_text(job, "check") != !json_get_text(job, "skip"));
    return json_get_text(job, "check");
}

static void a_name_covers_its_variants_and_nothing_else(void **state) {
    static const char *const same[] = {"test",     "test (3.12, x64)", "test: [3.12]",
                                       "test 2/4", "test / inner",     "CI / test (push)"};
    static const char *const others[] = {"tests", "test-windows", "test 2", "test docs", "pretest", ""};

    (void) state;
    for (size_t i = 0; i < COUNT_OF(same); i++)
        assert_true(maps("test", same[i]));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(maps("test", others[i]));
    assert_true(maps("CI / test", "test"));
    assert_false(maps("Nightly / test", "test"));
    assert_true(maps("test-*", "test-linux"));
    assert_false(maps("test (3.12)", "test (3.11)"));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_name_covers_its_variants_and_nothing_else)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
