#include "stages/verify/check.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "stages/prepare/job/runner.h"
#include "stages/prepare/kept/run_caches.h"
#include "stages/prepare/setup.h"
#include "stages/prepare/transfer/transfer.h"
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
    evidence->step = run->step;
    evidence->denied = *run->denial;
    buffer_release(&evidence->log);
    buffer_append(&evidence->log, run->log.data, run->log.size);
}

int check_run_setup(CheckRun *check_run, Fork *fork, Error *err) {
    ForkCommand command = setup_command(fork->workspace->spec.project, check_run->part);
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
    json_object_update(env, (json_t *) check_run->env);
    SCOPED(strings_release) Strings recorder = {0};
    if (check_run->focus)
        strings_extend(&recorder, check_run->focus);
    if (check_run->ret_recording) {
        recording_wrapper(&recorder);
        json_set_text(env, "LSAN_OPTIONS", "detect_leaks=0");
    }
    ForkCommand command = {script,
                           .env = env,
                           .wrapper = &recorder,
                           .part = check_run->part,
                           .fills_caches = check_run->ret_left,
                           .services = SERVICES_REQUIRED};
    if (check_run->budget_usec)
        command.timeout_usec =
            check_run->budget_usec - MIN(check_run->evidence.duration_usec, check_run->budget_usec - 1);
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

    return !text_equal(commit->hex, own->hex) &&
           repo_count(fork->repo, own, commit, &newer, IGNORE_ERROR("it counts as newer")) >= 0 && newer == 0;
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
    SCOPED(memory_release)
    char *label = spec->project->job          ? xformat("the job '%s'", name)
                  : text_equal(name, "check") ? xstrdup("the check")
                                              : xformat("check '%s'", name);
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
    check_run->evidence.duration_usec += outcome.run.result.duration_usec;
    results_merge(&check_run->evidence.tests, &outcome.tests);
    return 0;
}

int commit_changes(const WorkspaceSpec *spec, const ObjectId *commit, Strings *out, bool *ret_adds, Error *err) {
    SCOPED(repo_release) Repo *repo = NULL;

    int r = repo_open(repo_path(spec->repo), &repo, err);
    if (r >= 0)
        r = repo_changes(repo, &spec->commit, commit, out, err);
    for (size_t i = 0; r >= 0 && i < out->count && !*ret_adds; i++) {
        SCOPED(entry_release) Entry before = {0};
        *ret_adds =
            repo_read(repo, &spec->commit, out->items[i], 0, &before, IGNORE_ERROR("a large file is there")) >= 0 &&
            (before.mode == ENTRY_ABSENT || before.mode == ENTRY_DIRECTORY);
    }
    return r;
}

/* Changes count from the last fork, so those that follow are told from the patch's own. */
static int fork_renew(Fork *fork, Error *err) {
    SCOPED(fork_release) Fork patched = *fork;
    return fork_open(patched.workspace, patched.name.text, fork, err);
}

/* A `setup` that has to run again starts from before its first run, as it does in CI: it need not be repeatable. */
int check_run_open(CheckRun *check_run, const Workspace *workspace, Placement placement, Fork *ret_fork, Error *err) {
    const WorkspaceSpec *spec = &workspace->spec;
    SCOPED(strings_release) Strings changed = {0};
    bool adds = false;

    if (text_equal(check_run->commit->hex, spec->commit.hex) && !workspace->setup_failed) {
        int r = fork_open(workspace, workspace_base(workspace), ret_fork, err);
        return r < 0 ? r : placement_change(ret_fork, placement, err);
    }
    int r = commit_changes(spec, check_run->commit, &changed, &adds, err);
    if (r < 0)
        return r;
    bool again = workspace_setup_reads(workspace, check_run->commit, &changed);
    r = fork_open(workspace, again ? workspace->pristine.name.text : workspace_base(workspace), ret_fork, err);
    if (r >= 0 && again)
        caches_lend(workspace, ret_fork);
    if (r >= 0)
        r = transfer_commit(ret_fork, &spec->commit, check_run->commit, err);
    if (r >= 0)
        r = placement_change(ret_fork, placement, err);
    if (r >= 0 && adds && check_run->observes)
        r = fork_renew(ret_fork, err);
    return r >= 0 && again ? check_run_setup(check_run, ret_fork, err) : r;
}

int check_run_keep_recording(const CheckRun *check_run, Fork *fork, Error *err) {
    return check_run->ret_recording && !*check_run->ret_recording && *check_run->evidence.check
               ? recording_take(fork, check_run->commit, &check_run->evidence.log, check_run->ret_recording, err)
               : 0;
}

bool check_is_apart(const Project *project, const Check *check) {
    const char *rootfs = check->rootfs;
    return rootfs && !text_equal(rootfs, project->rootfs);
}

/* A fork keeps its parent's root file system, so a check with another starts from nothing. */
static int check_run_apart(const Workspace *workspace, CheckRun *check_run, Placement placement, const Check *check,
                           Error *err) {
    const WorkspaceSpec *spec = &workspace->spec;
    SCOPED(project_release) Project *project = project_with(spec->project, json_pack("{s:s}", "rootfs", check->rootfs));
    SCOPED(policy_release) Policy policy = {0};
    const ObjectId *first = &workspace->git->snapshot;
    Workspace apart = *workspace;
    SCOPED(fork_release) Fork fork = {0};

    apart.spec.project = project;
    int r = policy_build(&apart.spec, workspace->root, workspace->prefix, workspace->origin == ORIGIN_UNTRUSTED,
                         &policy, err);
    apart.policy = policy;
    apart.left_out = NULL;
    if (r >= 0)
        r = fork_open(&apart, NULL, &fork, err);
    if (r >= 0 && spec->checkout)
        r = transfer_ignored(&fork, spec->checkout, NULL, err);
    if (r >= 0)
        r = transfer_commit(&fork, NULL, first, err);
    if (r >= 0)
        r = transfer_commit(&fork, first, check_run->commit, err);
    if (r >= 0)
        r = placement_change(&fork, placement, err);
    if (r >= 0)
        r = runner_install(&fork, err);
    if (r >= 0 && *project->setup)
        r = check_run_setup(check_run, &fork, err);
    if (r >= 0)
        r = check_run_check(check_run, &fork, check, err);
    fork.workspace = workspace;
    return r < 0 ? r : check_run_keep_recording(check_run, &fork, err);
}

/* Runs the first 'count' checks in a fresh fork. */
static int round_run(const Workspace *workspace, size_t count, CheckRun *check_run, Placement placement, Error *err) {
    const Project *project = workspace->spec.project;
    SCOPED(fork_release) Fork fork = {0};

    if (count == 0)
        return error_set(err, -EINVAL, "there is no check to run");
    int r = check_run_open(check_run, workspace, placement, &fork, err);
    for (size_t i = 0; r >= 0 && i < count && check_run->verification.verdict == VERDICT_PASSED; i++) {
        const Check *check = &project->checks[i];
        r = check_is_apart(project, check) ? check_run_apart(workspace, check_run, placement, check, err)
                                           : check_run_check(check_run, &fork, check, err);
    }
    if (r >= 0 && check_run->traces)
        check_run->evidence.git = placement_use(&fork);
    if (r >= 0 && check_run->observes &&
        fork_changes(&fork, &check_run->evidence.written, IGNORE_ERROR("patches are only less tidy")) < 0)
        strings_release(&check_run->evidence.written);
    if (r >= 0 && check_run->ret_left && !check_run->ret_left->client)
        *check_run->ret_left = MOVE(fork);
    return r < 0 ? r : check_run_keep_recording(check_run, &fork, err);
}

/* A check that is repeated may need what those before it built. Rounds count from 1. */
static size_t checks_in_round(const Project *project, int64_t round) {
    size_t count = 0;

    FOR_EACH_CHECK (check, project)
        if (round == 1 || (check->repeat ?: project->repeat) >= round)
            count = check - project->checks + 1;
    return count;
}

void check_run_release(CheckRun *check_run) {
    evidence_release(&check_run->evidence);
}

static int rounds_run(const Workspace *workspace, const ObjectId *commit, Placement placement, const char *part,
                      Verification *ret_verification, Evidence *ret_evidence, Fork *ret_left, Error *err) {
    const Project *project = workspace->spec.project;
    bool traces = ret_evidence && placement == PLACED_AS_USUAL && workspace->git->managed &&
                  placement_is_patch(workspace, commit);
    bool passed = true;

    for (int64_t round = 1; passed && (round == 1 || checks_in_round(project, round) > 0); round++) {
        SCOPED(check_run_release)
        CheckRun check_run = {commit,
                              part,
                              .observes = ret_evidence,
                              .traces = traces,
                              .ret_left = ret_left,
                              .verification.verdict = VERDICT_PASSED};

        int r = round_run(workspace, checks_in_round(project, round), &check_run, placement, err);
        if (r < 0)
            return r;
        passed = check_run.verification.verdict == VERDICT_PASSED;
        *ret_verification = check_run.verification;
        if (ret_evidence && (round == 1 || !passed)) {
            evidence_release(ret_evidence);
            *ret_evidence = MOVE(check_run.evidence);
        }
    }
    return 0;
}

int checks_run(const Workspace *workspace, const ObjectId *commit, Placement placement, const char *part,
               Verification *ret_verification, Evidence *ret_evidence, Error *err) {
    return rounds_run(workspace, commit, placement, part, ret_verification, ret_evidence, NULL, err);
}

int checks_observe(const Workspace *workspace, Verification *ret_verification, Evidence *ret_evidence, Fork *ret_left,
                   Error *err) {
    return rounds_run(workspace, &workspace->spec.commit, PLACED_AS_USUAL, "check", ret_verification, ret_evidence,
                      ret_left, err);
}

int checks_record(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                  Recording **ret_recording, Error *err) {
    size_t count;
    int r = 0;

    *ret_verification = (Verification){VERDICT_PASSED};
    for (int64_t round = 1; r >= 0 && ret_verification->verdict == VERDICT_PASSED &&
                            (count = checks_in_round(workspace->spec.project, round)) > 0;
         round++) {
        SCOPED(check_run_release)
        CheckRun check_run = {commit, part, .ret_recording = ret_recording, .verification.verdict = VERDICT_PASSED};
        r = round_run(workspace, count, &check_run, PLACED_AS_USUAL, err);
        *ret_verification = check_run.verification;
    }
    return r;
}

int checks_record_warm(const Recording *earlier, const ObjectId *commit, const char *part, const Evidence *cold,
                       const Verification *verification, Recording **ret_recording, Error *err) {
    const Workspace *workspace = &earlier->workspace;
    SCOPED(check_run_release)
    CheckRun check_run = {commit, part, .ret_recording = ret_recording, .verification.verdict = VERDICT_PASSED};
    SCOPED(strings_release) Strings changed = {0};
    SCOPED(fork_release) Fork fork = {0};
    bool adds = false;

    int r = commit_changes(&workspace->spec, commit, &changed, &adds, err);
    if (r < 0 || workspace_setup_reads(workspace, commit, &changed) ||
        (r = fork_open_restored(&earlier->fork, &earlier->written, workspace_base(workspace), &fork, err)) < 0 ||
        (r = transfer_commit(&fork, &workspace->spec.commit, commit, err)) < 0 ||
        (r = placement_change(&fork, PLACED_AS_USUAL, err)) < 0)
        return r;
    FOR_EACH_CHECK (check, workspace->spec.project)
        if (r >= 0 && !check_is_apart(workspace->spec.project, check))
            r = check_run_check(&check_run, &fork, check, err);

    FailureDigest digest = evidence_summary(cold, verification);
    if (r < 0 || !evidence_has_fingerprint(&check_run.evidence, &check_run.verification, digest.fingerprint))
        return r;
    return check_run_keep_recording(&check_run, &fork, err);
}

int checks_survey(const Workspace *workspace, const ObjectId *commit, const char *part, json_t *survey, Error *err) {
    SCOPED(check_run_release)
    CheckRun check_run = {commit, part, .observes = true, .survey = survey, .verification.verdict = VERDICT_PASSED};

    return round_run(workspace, checks_in_round(workspace->spec.project, 1), &check_run, PLACED_AS_USUAL, err);
}
