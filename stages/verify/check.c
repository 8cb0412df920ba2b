#include "stages/verify/check.h"

#include <stdio.h>

#include "base/text.h"
#include "stages/prepare/workspace.h"
#include "stages/results/collect.h"
#include "stages/results/known.h"
#include "stages/results/parse.h"

typedef struct Outcome {
    ForkRun run;
    TestResults tests;
    bool reported;    /* The results are from reports. */
    char *bad_report; /* What is wrong with those, or NULL. */
} Outcome;

static void outcome_release(Outcome *outcome) {
    fork_run_release(&outcome->run);
    results_release(&outcome->tests);
    free(outcome->bad_report);
}

static void output_keep(Evidence *evidence, const ForkRun *run) {
    evidence->result = run->result;
    buffer_release(&evidence->log);
    buffer_append(&evidence->log, run->log.data, run->log.size);
}

int check_run_setup(CheckRun *check_run, Fork *fork, Error *err) {
    ForkCommand command = {.script = fork->workspace->spec.project->setup, .part = check_run->part};
    SCOPED(fork_run_release) ForkRun run = {0};

    if (check_run->verification.verdict != VERDICT_PASSED)
        return 0;
    int r = fork_run(fork, &command, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    SCOPED(memory_release) char *how = fork_run_describe(fork, &run);
    verification_set(&check_run->verification, verdict_of_end(run.result.end), "setup %s", how);
    output_keep(&check_run->evidence, &run);
    return 0;
}

static int reports_read(Fork *fork, const ObjectId *commit, const json_t *patterns, Outcome *outcome, Error *err) {
    const Buffer *log = &outcome->run.log;
    Error cause = {0};

    int r = reports_collect(fork, commit, patterns, &outcome->tests, &cause);
    if (r < 0 && r != -EBADMSG)
        return error_set(err, r, "cannot read the reports: %s", cause.message);
    if (r < 0) {
        outcome->bad_report = xformat("a report cannot be read: %s", cause.message);
        results_release(&outcome->tests);
    } else if (r == 0 && fork_run_passed(&outcome->run)) {
        outcome->bad_report =
            xformat("it wrote no report that matches '%.200s'", json_string_value(json_array_get(patterns, 0)));
    }
    outcome->reported = r > 0;
    if (outcome->reported && outcome->tests.failed > 0 && !outcome->tests.gap)
        outcome->tests.gap = test_log_trouble(buffer_text(log), log->size);
    return 0;
}

static int check_execute(const CheckRun *check_run, Fork *fork, const Check *check, const char *script,
                         Outcome *outcome, Error *err) {
    SCOPED(json_release) json_t *env = json_object();
    if (check_run->traces)
        json_object_set_new(env, "GIT_TRACE2", json_sprintf("%s/" GIT_TRACE_FILE, fork->workspace->root));
    json_object_update(env, check->env);
    ForkCommand command = {.script = script, .env = env, .part = check_run->part, .services = SERVICES_REQUIRED};
    const json_t *patterns = check->reports;
    bool has_reports = json_array_size(patterns) > 0;

    int r = has_reports ? reports_expect(fork, err) : 0;
    if (r >= 0)
        r = fork_run(fork, &command, &outcome->run, err);
    if (r >= 0 && has_reports && outcome->run.result.end == SANDBOX_EXITED)
        r = reports_read(fork, check_run->commit, patterns, outcome, err);
    if (r < 0 || outcome->reported)
        return r;
    if (check_run->observes || !fork_run_passed(&outcome->run))
        test_log_parse(buffer_text(&outcome->run.log), outcome->run.log.size, &outcome->tests);
    if (has_reports)
        outcome->tests.gap = "there is no sound report";
    return 0;
}

static bool outcome_passed(const Outcome *outcome) {
    return fork_run_passed(&outcome->run) && !outcome->bad_report && !(outcome->reported && outcome->tests.failed > 0);
}

static char *outcome_describe(const Fork *fork, const Outcome *outcome) {
    SCOPED(strings_release) Strings failed = {0};

    if (!fork_run_passed(&outcome->run)) {
        SCOPED(memory_release) char *how = fork_run_describe(fork, &outcome->run);
        return outcome->bad_report ? xformat("%s, and %s", how, outcome->bad_report) : MOVE(how);
    }
    if (outcome->bad_report)
        return xformat("exited 0, but %s", outcome->bad_report);
    results_list(&outcome->tests, TEST_FAILED, &failed);
    return xformat("exited 0, but its report has %zu failed: %.200s%s", outcome->tests.failed,
                   failed.count > 0 ? failed.items[0] : "", outcome->tests.failed > 1 ? ", ..." : "");
}

static bool commit_is_historic(const Fork *fork, const ObjectId *commit) {
    const ObjectId *own = &fork->workspace->spec.commit;
    int64_t newer = 0;

    return !text_equal(commit->hex, own->hex) && repo_count(fork->repo, own, commit, &newer, &(Error){0}) >= 0 &&
           newer == 0;
}

static void failure_weigh(CheckRun *check_run, const Fork *fork, const Outcome *outcome, FinishedCheck *run) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    const char *name = run->check->name;
    SCOPED(memory_release) char *objection = NULL;

    if (outcome->run.result.end == SANDBOX_EXITED && known_apply(spec, run->check)) {
        run->historic = commit_is_historic(fork, check_run->commit);
        known_list(spec, run, &check_run->evidence.known);
        objection = known_objection(spec, run);
        if (!objection)
            return;
    }
    SCOPED(memory_release) char *how = outcome_describe(fork, outcome);
    SCOPED(memory_release) char *label = text_equal(name, "check") ? xstrdup("the check") : xformat("check '%s'", name);
    verification_set(&check_run->verification, verdict_of_end(outcome->run.result.end), "%s %s%s%s", label, how,
                     text_empty(objection) ? "" : "; ", objection ?: "");
    snprintf(check_run->evidence.check, sizeof check_run->evidence.check, "%s", name);
}

int check_run_check(CheckRun *check_run, Fork *fork, const Check *check, Error *err) {
    const Workspace *workspace = fork->workspace;
    SCOPED(outcome_release) Outcome outcome = {0};
    SCOPED(memory_release) char *script = NULL;
    FinishedCheck run = {.check = check, .tests = &outcome.tests};

    if (check_run->verification.verdict != VERDICT_PASSED)
        return 0;
    if (check_run->survey || known_apply(&workspace->spec, check))
        run.runner = runner_of(check, fork->repo, check_run->commit, workspace->prefix, &script);
    int r = check_execute(check_run, fork, check, script ?: check->run, &outcome, err);
    if (r < 0)
        return r;

    run.status = outcome.run.result.status;
    if (check_run->survey && outcome.run.result.end == SANDBOX_EXITED)
        survey_note(check_run->survey, &run, outcome_passed(&outcome));
    else if (!outcome_passed(&outcome))
        failure_weigh(check_run, fork, &outcome, &run);
    output_keep(&check_run->evidence, &outcome.run);
    results_merge(&check_run->evidence.tests, &outcome.tests);
    return 0;
}
