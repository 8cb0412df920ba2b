#include "stages/verify/quick.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "base/quantity.h"
#include "base/text.h"
#include "stages/ci/runner/runner.h"
#include "stages/common/job_events.h"
#include "stages/common/parallel.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/prepare/setup.h"
#include "stages/prepare/transfer/transfer.h"
#include "stages/tools/focus.h"
#include "stages/verify/check.h"

/* Below this, a full run costs little more than finding out whether a quick one can be trusted. */
#define WORTHWHILE_USEC (2 * USEC_PER_SEC)
/* A quick run may take this long, or else three fifths of a full one. */
#define LEAST_BUDGET_USEC (5 * USEC_PER_SEC)

struct QuickCheck {
    Fork left;
    Strings written; /* Sorted: what the run wrote and git does not ignore. */
    Strings tests;   /* Sorted: those that failed. */
    Focus focus;
    FailureDigest full;
    char fingerprint[sizeof(FailureDigest){0}.fingerprint]; /* Of the failure in its quick form. */
    char check[sizeof(Evidence){0}.check];
    char *last_line;
    json_t *env;
    uint64_t full_usec, budget_usec;
    bool built, counted;
    atomic_bool usable;
};

static bool project_repeats(const Project *project) {
    FOR_EACH_CHECK (check, project)
        if ((check->repeat ?: project->repeat) > 1 || check_is_apart(project, check))
            return true;
    return false;
}

QuickCheck *quick_check_new(Fork *left, const Evidence *evidence, const Verification *verification) {
    SCOPED(quick_check_release) QuickCheck *quick = xalloc(sizeof *quick);
    SCOPED(strings_release) Strings changed = {0};

    quick->left = MOVE(*left);
    if (!*evidence->check || evidence->result.end != SANDBOX_EXITED || evidence->duration_usec < WORTHWHILE_USEC ||
        project_repeats(quick->left.workspace->spec.project) ||
        sandbox_changes(quick->left.client, quick->left.name.text, &changed, IGNORE_ERROR("full runs will do")) < 0)
        return NULL;
    gateway_release(&quick->left.gateway);
    FOR_EACH_STRING (path, &changed)
        quick->built |= !path_is_cache(path);
    results_list(&evidence->tests, TEST_FAILED, &quick->tests);
    strings_subtract(&quick->tests, &evidence->known);
    focus_find(&evidence->log, &quick->tests, &quick->focus);
    quick->full = evidence_summary(evidence, verification);
    if (!quick->built && !quick->full.steady && quick->focus.wrapper.count == 0)
        return NULL;

    quick->last_line = text_last_line(buffer_text(&evidence->log), evidence->log.size);
    strings_extend(&quick->written, &evidence->written);
    memcpy(quick->check, evidence->check, sizeof quick->check);
    quick->env =
        *evidence->step.place ? json_pack("{s:o}", RUNNER_LAST, json_sprintf("\n%s\n", evidence->step.place)) : NULL;
    quick->full_usec = evidence->duration_usec;
    quick->budget_usec = MAX(quick->full_usec * 3 / 5, LEAST_BUDGET_USEC);
    return MOVE(quick);
}

void quick_check_free(QuickCheck *quick) {
    fork_release(&quick->left);
    strings_release(&quick->written);
    strings_release(&quick->tests);
    focus_release(&quick->focus);
    json_decref(quick->env);
    free(quick->last_line);
    free(quick);
}

bool quick_check_is_usable(const QuickCheck *quick) {
    return quick && quick->usable;
}

void quick_check_drop(QuickCheck *quick, const char *part) {
    if (quick && atomic_exchange(&quick->usable, false))
        job_note("%s: the full check contradicts its quick form, so only the full one runs from now on.", part);
}

bool quick_check_reused_build(const QuickCheck *quick) {
    return quick && quick->counted && quick->built;
}

const Strings *quick_check_focus(const QuickCheck *quick) {
    return quick_check_is_usable(quick) ? &quick->focus.wrapper : NULL;
}

/* An installation that only points at the project may have read its files, but sees their changes all the same. */
static bool setup_is_due(const Workspace *workspace, const ObjectId *commit, const Strings *changed) {
    const Project *project = workspace->spec.project;
    bool points = match_text("\\binstall\\b.* (?:-e|--editable)\\b|\\b(?:uv sync|poetry install|pdm install)\\b",
                             project->setup) &&
                  !services_read(project, workspace->prefix, changed);

    FOR_EACH_STRING (path, changed)
        points &= !path_is_manifest(path);
    return !points && workspace_setup_reads(workspace, commit, changed);
}

/* Returns 0 if the commit needs another set-up, and no tests can be left out either. */
static int quick_fork_open(const QuickRun *run, CheckRun *check_run, Placement placement, Fork *ret_fork, Error *err) {
    const QuickCheck *quick = run->quick;
    const Workspace *workspace = quick->left.workspace;
    SCOPED(strings_release) Strings changed = {0};
    SCOPED(buffer_release) Buffer touched = {0};

    int r = commit_changes(&workspace->spec, run->commit, &changed, &(bool){true}, err);
    if (r >= 0 && changed.count > 0 && setup_is_due(workspace, run->commit, &changed))
        return quick->focus.wrapper.count == 0 ? 0 : check_run_open(check_run, workspace, placement, ret_fork, err) ?: 1;
    if (r < 0 ||
        (r = fork_open_restored(&quick->left, &quick->written, workspace_base(workspace), ret_fork, err)) < 0 ||
        (!text_equal(run->commit->hex, workspace->spec.commit.hex) &&
         (r = transfer_commit(ret_fork, &workspace->spec.commit, run->commit, err)) < 0) ||
        (r = placement_change(ret_fork, placement, err)) < 0)
        return r;
    if (!run->touched)
        return 1;
    strings_pack(run->touched, &touched);
    ForkCommand touch = {"xargs -0 touch -c --", .input = &touched, .at_top = true, .offline = true};
    return fork_require(ret_fork, &touch, -EIO, "touch", err) ?: 1;
}

static QuickAnswer answer_of(const QuickCheck *quick, const CheckRun *check_run) {
    const Evidence *evidence = &check_run->evidence;
    SCOPED(strings_release) Strings failed = {0};

    if (check_run->verification.verdict == VERDICT_PASSED)
        return QUICK_PASSED;
    if (evidence->result.end != SANDBOX_EXITED || !text_equal(evidence->check, quick->check))
        return QUICK_UNCLEAR;
    FailureDigest digest = evidence_summary(evidence, &check_run->verification);
    if (text_equal(digest.fingerprint, quick->full.fingerprint) || text_equal(digest.fingerprint, quick->fingerprint))
        return QUICK_SAME;
    /* The lines before the last are then those of the build, which has less to do. */
    SCOPED(memory_release) char *last_line = text_last_line(buffer_text(&evidence->log), evidence->log.size);
    if (digest.is_vague && quick->full.is_vague && text_equal(last_line, quick->last_line))
        return QUICK_SAME;
    results_list(&evidence->tests, TEST_FAILED, &failed);
    FOR_EACH_STRING (id, &failed)
        if (strings_search(&quick->tests, id))
            return QUICK_SIMILAR;
    return focus_found_none(&quick->focus, &evidence->log) ? QUICK_PASSED : QUICK_UNCLEAR;
}

/* Leaves its evidence in 'check_run', which starts zeroed but for 'ret_recording'. */
static void quick_run_at(QuickRun *run, Placement placement, CheckRun *check_run) {
    const QuickCheck *quick = run->quick;
    SCOPED(fork_release) Fork fork = {0};
    Error err = {0};

    *check_run = (CheckRun){run->commit,
                            run->part,
                            .ret_recording = check_run->ret_recording,
                            .focus = &quick->focus.wrapper,
                            .env = quick->env,
                            .budget_usec = run->unhurried ? 0 : quick->budget_usec,
                            .verification.verdict = VERDICT_PASSED};
    int r = quick_fork_open(run, check_run, placement, &fork, &err);
    bool runs = r > 0;
    FOR_EACH_CHECK (check, quick->left.workspace->spec.project) {
        if (runs && r >= 0)
            r = check_run_check(check_run, &fork, check, &err);
        if (text_equal(check->name, quick->check))
            break;
    }
    run->verification = check_run->verification;
    run->answer = runs && r >= 0 ? answer_of(quick, check_run) : QUICK_UNCLEAR;
    if (run->answer >= QUICK_SAME && check_run_keep_recording(check_run, &fork, &err) < 0)
        run->answer = QUICK_UNCLEAR;
}

static void run_work(void *runs, size_t index) {
    SCOPED(check_run_release) CheckRun check_run = {0};
    QuickRun *run = (QuickRun *) runs + index;

    run->answer = QUICK_UNCLEAR;
    if (quick_check_is_usable(run->quick))
        quick_run_at(run, PLACED_AS_USUAL, &check_run);
}

void quick_runs(QuickRun *runs, size_t count, size_t width) {
    parallel_run(count, width, run_work, runs);
}

typedef struct Calibration {
    QuickRun run;
    CheckRun check_run;
} Calibration;

static void calibration_work(void *pair, size_t index) {
    Calibration *one = (Calibration *) pair + index;
    quick_run_at(&one->run, index == 0 ? PLACED_AS_USUAL : PLACED_ALL_COMMITTED, &one->check_run);
}

/* Without the other tests, the output around a failure may differ. */
static bool shows_failure(const QuickCheck *quick, const Calibration *one) {
    const TestResults *tests = &one->check_run.evidence.tests;

    FOR_EACH_STRING (id, &quick->tests) {
        const TestCase *test = results_find(tests, id);
        if (!test || test->outcome != TEST_FAILED)
            return false;
    }
    return one->run.answer >= QUICK_SAME;
}

bool quick_check_calibrate(QuickCheck *quick, Recording **ret_recording) {
    const ObjectId *commit = &quick->left.workspace->spec.commit;
    /* With a linter's failure, or fewer tests, these cost no more than full ones, however long they take. */
    bool unhurried = quick->full.steady || quick->focus.wrapper.count > 0;
    Calibration pair[] = {
        {{quick, commit, "rerun 1", .unhurried = unhurried}, {.ret_recording = ret_recording}},
        {{quick, commit, "rerun 2", .unhurried = unhurried}, {0}},
    };
    const CheckRun *plain = &pair[1].check_run;

    parallel_run(COUNT_OF(pair), COUNT_OF(pair), calibration_work, pair);
    quick->counted = shows_failure(quick, &pair[0]) && shows_failure(quick, &pair[1]);
    quick->usable =
        quick->counted && (plain->evidence.duration_usec <= quick->budget_usec || quick->focus.wrapper.count > 0);
    quick->budget_usec = MAX(quick->budget_usec, 2 * plain->evidence.duration_usec);
    FailureDigest digest = evidence_summary(&plain->evidence, &plain->verification);
    memcpy(quick->fingerprint, digest.fingerprint, sizeof quick->fingerprint);
    if (quick->usable)
        job_note("A rerun %s takes %s, against %s for the whole check.",
                 quick->focus.wrapper.count > 0 ? "of the tests that failed" : "on what the first run built",
                 duration_text(plain->evidence.duration_usec).text, duration_text(quick->full_usec).text);
    else if (!quick->counted)
        job_note("A rerun on what the first run left took too long or ended otherwise, so all runs are full ones.");
    if (ret_recording && *ret_recording && quick->counted) {
        strings_extend(&(*ret_recording)->written, &quick->written);
        strings_sort(&(*ret_recording)->written);
    } else if (ret_recording) {
        recording_release(ret_recording);
    }
    if (!quick->usable)
        fork_release(&quick->left);
    for (size_t i = 0; i < COUNT_OF(pair); i++)
        check_run_release(&pair[i].check_run);
    return quick->counted;
}
