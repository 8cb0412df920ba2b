#include "stages/results/known.h"

#include "base/text.h"
#include "stages/results/digest.h"
#include "stages/results/parse.h"

enum { CAUSE_LIMIT = 1000 }; /* For one check. */

/* It holds only for the command that it was measured with. A stage's own `check` has no name but "check". */
static const json_t *entry_of(const json_t *baseline, const Check *check) {
    const char *name = check->name, *run = check->run;

    if (text_equal(json_get_text(json_object_get(baseline, name), "run"), run))
        return json_object_get(baseline, name);
    FOR_EACH_PAIR (key, entry, baseline)
        if (text_equal(name, "check") && text_equal(json_get_text(entry, "run"), run))
            return entry;
    return NULL;
}

static void ids_read(const json_t *object, const char *key, Strings *out) {
    json_to_strings(json_object_get(object, key), out);
    strings_sort(out);
}

bool known_apply(const WorkspaceSpec *spec, const Check *check) {
    return json_array_size(spec->project->known_failures) > 0 ||
           json_array_size(json_object_get(entry_of(spec->baseline, check), "old")) > 0;
}

const char *finished_check_gap(const FinishedCheck *run) {
    const TestResults *tests = run->tests;
    size_t named = 0;

    if (tests->gap)
        return tests->gap;
    for (size_t i = 0; i < tests->count; i++) {
        if (tests->items[i].outcome == TEST_FAILED && tests->items[i].ambiguous)
            return "a test that failed shares its name with another";
        named += tests->items[i].outcome == TEST_FAILED;
    }
    if (named == 0 || named != tests->failed)
        return "its failures are not all named";
    if (run->status == 0)
        return NULL;
    if (!run->runner)
        return "the check may have steps that a failed test keeps from running";
    return runner_blames_tests(run->runner, run->status, named) ? NULL : "its exit status is not that of failed tests";
}

/* pytest names a file that it cannot load as if it were a test. */
static bool now_passes(const TestResults *tests, const char *id) {
    const TestCase *test = results_find(tests, id);

    if (test)
        return test->outcome == TEST_PASSED;
    for (size_t i = 0; i < tests->count; i++) {
        const char *rest = text_after(tests->items[i].id, id);
        if (rest && text_after(rest, "::") && tests->items[i].outcome == TEST_PASSED)
            return true;
    }
    return false;
}

void known_list(const WorkspaceSpec *spec, const FinishedCheck *run, Strings *out) {
    SCOPED(strings_release) Strings known = {0};

    json_to_strings(spec->project->known_failures, &known);
    ids_read(entry_of(spec->baseline, run->check), run->historic ? "old" : "known", &known);
    FOR_EACH_STRING (id, &known) {
        const TestCase *test = results_find(run->tests, id);
        if (test && test->outcome == TEST_FAILED)
            strings_add(out, id);
    }
    strings_sort(out);
}

char *known_objection(const WorkspaceSpec *spec, const FinishedCheck *run) {
    const json_t *entry = entry_of(spec->baseline, run->check);
    SCOPED(strings_release) Strings known = {0}, fresh = {0};
    const TestResults *tests = run->tests;

    known_list(spec, run, &known);
    results_list(tests, TEST_FAILED, &fresh);
    strings_subtract(&fresh, &known);
    if (known.count == 0)
        return xstrdup("");
    if (fresh.count > 0)
        return xformat("'%.200s' is not a known failure", fresh.items[0]);
    const char *gap = finished_check_gap(run);
    if (gap)
        return xformat("only known failures are named, but %s", gap);
    if (run->historic)
        return NULL;

    FOR_EACH_ITEM (id, json_object_get(entry, "required"))
        if (!now_passes(tests, json_string_value(id) ?: ""))
            return xformat("only known failures are named, but '%.200s' is not seen to pass", json_string_value(id));
    size_t least = (size_t) json_get_int(entry, "least");
    if (tests->passed + tests->failed < least)
        return xformat("only known failures are named, but %zu tests ran where %zu did before",
                       tests->passed + tests->failed, least);
    return NULL;
}

/* A hash of what the output says of the failure, without the times, addresses and line numbers that vary. */
static json_t *cause_of(const TestCase *test) {
    const char *text = test->cause ?: test->message;
    FailureDigest digest = failure_digest(&(FailureOutput){text, strlen(text), .tests = &(TestResults){0}});

    free(digest.excerpt);
    return json_string(*text ? digest.fingerprint : "");
}

static bool cause_differs(const json_t *cause, const TestCase *test) {
    if (text_empty(json_string_value(cause)) || !test || test->outcome != TEST_FAILED || test->ambiguous)
        return false;
    SCOPED(json_release) json_t *now = cause_of(test);
    return !json_equal(now, cause);
}

const TestCase *known_find_changed(const json_t *baseline, const TestResults *tests) {
    FOR_EACH_PAIR (name, entry, baseline)
        FOR_EACH_PAIR (id, cause, json_object_get(entry, "causes"))
            if (cause_differs(cause, results_find(tests, id)))
                return results_find(tests, id);
    return NULL;
}

void survey_note(json_t *survey, const FinishedCheck *run, bool passed) {
    SCOPED(strings_release) Strings failed = {0};

    if (!passed)
        results_list(run->tests, TEST_FAILED, &failed);
    json_t *causes = json_object();
    for (size_t i = 0; i < failed.count && i < CAUSE_LIMIT; i++)
        json_object_set_new(causes, failed.items[i], cause_of(results_find(run->tests, failed.items[i])));
    json_object_set_new(survey, run->check->name,
                        json_pack("{s:b, s:o, s:o, s:I, s:b}", "passed", passed, "failed", json_from_strings(&failed),
                                  "causes", causes, "ran",
                                  (json_int_t) run->tests->passed + (json_int_t) run->tests->failed, "whole",
                                  passed || !finished_check_gap(run)));
}

static bool failures_are_worse(const Strings *before, size_t ran_before, const Strings *after, size_t ran_after) {
    FOR_EACH_STRING (id, after)
        if (ran_before > 0 && !strings_search(before, id))
            return true;
    return ran_after < ran_before;
}

bool survey_is_worse(const json_t *before, const json_t *after) {
    SCOPED(strings_release) Strings then = {0}, now = {0};

    if (json_get_bool(after, "passed") || !before)
        return false;
    ids_read(before, "failed", &then);
    ids_read(after, "failed", &now);
    return !after || json_get_bool(before, "passed") ||
           failures_are_worse(&then, (size_t) json_get_int(before, "ran"), &now, (size_t) json_get_int(after, "ran"));
}

bool tests_are_worse(const TestResults *before, const TestResults *after) {
    SCOPED(strings_release) Strings then = {0}, now = {0};

    results_list(before, TEST_FAILED, &then);
    results_list(after, TEST_FAILED, &now);
    return failures_are_worse(&then, before->passed + before->failed, &now, after->passed + after->failed);
}

static void failures_read(const json_t *noted, Strings *out) {
    if (json_get_bool(noted, "whole"))
        ids_read(noted, "failed", out);
}

static void strings_intersect(Strings *strings, const Strings *sorted) {
    SCOPED(strings_release) Strings others = {0};

    FOR_EACH_STRING (text, strings)
        if (!strings_search(sorted, text))
            strings_add(&others, text);
    strings_sort(&others);
    strings_subtract(strings, &others);
}

bool survey_has_failures(const json_t *survey) {
    FOR_EACH_PAIR (name, noted, survey)
        if (json_get_bool(noted, "whole") && json_array_size(json_object_get(noted, "failed")) > 0)
            return true;
    return false;
}

void survey_compare(json_t *survey, const TestResults *other) {
    FOR_EACH_PAIR (name, noted, survey)
        FOR_EACH_PAIR (id, cause, json_object_get(noted, "causes"))
            if (cause_differs(cause, results_find(other, id)))
                json_string_set(cause, "");
}

void survey_narrow(json_t *survey, const json_t *other) {
    FOR_EACH_PAIR (name, noted, survey) {
        SCOPED(strings_release) Strings failed = {0}, again = {0};
        failures_read(noted, &failed);
        failures_read(json_object_get(other, name), &again);
        strings_intersect(&failed, &again);
        json_object_set_new(noted, "failed", json_from_strings(&failed));
        FOR_EACH_PAIR (id, cause, json_object_get(noted, "causes"))
            if (!json_equal(cause, json_object_get(json_object_get(json_object_get(other, name), "causes"), id)))
                json_string_set(cause, "");
    }
}

static void causes_choose(const Strings *ids, const json_t *then, const json_t *now, json_t *out) {
    FOR_EACH_STRING (id, ids) {
        const char *cause =
            json_get_text(json_object_get(then, "causes"), id) ?: json_get_text(json_object_get(now, "causes"), id);
        if (!text_empty(cause))
            json_set_text(out, id, cause);
    }
}

static json_t *entry_build(const Project *project, const Check *check, const json_t *then, const json_t *now) {
    SCOPED(strings_release) Strings old = {0}, known = {0}, failed = {0}, listed = {0}, required = {0};
    int64_t least = json_get_int(now, "ran");

    failures_read(then, &old);
    failures_read(then, &known);
    ids_read(now, "failed", &failed);
    ids_read(project->json, "known_failures", &listed);
    if (json_get_bool(now, "whole"))
        strings_intersect(&known, &failed);
    else if (json_get_int(then, "ran") > least)
        least = json_get_int(then, "ran");
    FOR_EACH_STRING (id, &failed)
        if (!strings_search(&known, id) && !strings_search(&listed, id) && !text_after(id, RESULTS_INCOMPLETE))
            strings_add(&required, id);
    json_t *causes = json_object();
    causes_choose(&known, then, now, causes);
    causes_choose(&listed, then, now, causes);
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:I}", "run", check->run, "causes", causes, "known",
                     json_from_strings(&known), "old", json_from_strings(&old), "required",
                     json_from_strings(&required), "least", (json_int_t) least);
}

json_t *baseline_build(const Project *project, const json_t *green, const json_t *incident, Strings *out_known) {
    SCOPED(json_release) json_t *baseline = json_object();
    bool anything_new = false;

    FOR_EACH_CHECK (check, project) {
        const char *name = check->name;
        const json_t *now = json_object_get(incident, name);
        json_t *entry = entry_build(project, check, json_object_get(green, name), now);
        anything_new |= !json_get_bool(now, "whole") || json_array_size(json_object_get(entry, "required")) > 0;
        json_object_set_new(baseline, name, entry);
    }
    FOR_EACH_CHECK (check, project) {
        const char *name = check->name;
        if (!anything_new)
            json_object_set_new(baseline, name, entry_build(project, check, NULL, json_object_get(incident, name)));
        ids_read(json_object_get(baseline, name), "known", out_known);
    }
    return MOVE(baseline);
}
