#include "stages/verify/verify.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/fields.h"
#include "base/text.h"
#include "stages/prepare/transfer/transfer.h"
#include "stages/prepare/workspace.h"
#include "stages/verify/check.h"
#include "stages/verify/proof.h"

static const char *const verdict_names[] = {
    [VERDICT_PASSED] = "passed",
    [VERDICT_FAILED] = "failed",
    [VERDICT_REFUSED] = "refused",
    [VERDICT_EMPTY] = "empty",
    [VERDICT_TIMEOUT] = "timeout",
    [VERDICT_OOM] = "oom",
    [VERDICT_DISK_FULL] = "disk-full",
    [VERDICT_ERROR] = "error",
    [VERDICT_CANCELLED] = "cancelled",
    [VERDICT_PIDS] = "too-many-processes",
    [VERDICT_OUTPUT] = "too-much-output",
    [VERDICT_EXPIRED] = "expired",
    NULL,
};

const char *verdict_name(Verdict verdict) {
    return verdict_names[verdict];
}

Verdict verdict_from_name(const char *name) {
    int found = enum_from_name(verdict_names, name);
    return found < 0 ? VERDICT_ERROR : (Verdict) found;
}

Verdict verdict_of_end(SandboxEnd end) {
    static const Verdict verdicts[] = {
        [SANDBOX_EXITED] = VERDICT_FAILED,       [SANDBOX_TIMEOUT] = VERDICT_TIMEOUT, [SANDBOX_OOM] = VERDICT_OOM,
        [SANDBOX_DISK_FULL] = VERDICT_DISK_FULL, [SANDBOX_PIDS] = VERDICT_PIDS,       [SANDBOX_OUTPUT] = VERDICT_OUTPUT,
        [SANDBOX_EXPIRED] = VERDICT_EXPIRED,     [SANDBOX_SERVICE] = VERDICT_FAILED,
    };
    return verdicts[end];
}

void verification_set(Verification *verification, Verdict verdict, const char *format, ...) {
    va_list args;

    verification->verdict = verdict;
    va_start(args, format);
    vsnprintf(verification->reason, sizeof verification->reason, format, args);
    va_end(args);
}

void evidence_release(Evidence *evidence) {
    buffer_release(&evidence->log);
    strings_release(&evidence->written);
    results_release(&evidence->tests);
    strings_release(&evidence->known);
    free(MOVE(evidence->until_committed));
}

static int changes_list(const WorkspaceSpec *spec, const ObjectId *commit, Strings *out, bool *ret_adds, Error *err) {
    SCOPED(repo_release) Repo *repo = NULL;

    int r = repo_open(repo_path(spec->repo), &repo, err);
    if (r >= 0)
        r = repo_changes(repo, &spec->commit, commit, out, err);
    for (size_t i = 0; r >= 0 && i < out->count && !*ret_adds; i++) {
        SCOPED(entry_release) Entry before = {0};
        *ret_adds = repo_read(repo, &spec->commit, out->items[i], 0, &before, &(Error){0}) >= 0 &&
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
static int commit_open(const Workspace *workspace, CheckRun *check_run, Placement placement, Fork *ret_fork,
                       Error *err) {
    const WorkspaceSpec *spec = &workspace->spec;
    SCOPED(strings_release) Strings changed = {0};
    bool adds = false;

    if (text_equal(check_run->commit->hex, spec->commit.hex) && !workspace->setup_failed) {
        int r = fork_open(workspace, workspace_base(workspace), ret_fork, err);
        return r < 0 ? r : placement_change(ret_fork, placement, err);
    }
    int r = changes_list(spec, check_run->commit, &changed, &adds, err);
    if (r < 0)
        return r;
    bool again = workspace_setup_reads(workspace, &changed);
    r = fork_open(workspace, again ? workspace->pristine.name.text : workspace_base(workspace), ret_fork, err);
    if (r >= 0)
        r = transfer_commit(ret_fork, &spec->commit, check_run->commit, err);
    if (r >= 0)
        r = placement_change(ret_fork, placement, err);
    if (r >= 0 && adds && check_run->observes)
        r = fork_renew(ret_fork, err);
    return r >= 0 && again ? check_run_setup(check_run, ret_fork, err) : r;
}

static bool check_is_apart(const Project *project, const Check *check) {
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
        r = transfer_ignored(&fork, spec->checkout, err);
    if (r >= 0)
        r = transfer_commit(&fork, NULL, first, err);
    if (r >= 0)
        r = transfer_commit(&fork, first, check_run->commit, err);
    if (r >= 0)
        r = placement_change(&fork, placement, err);
    if (r >= 0 && *project->setup)
        r = check_run_setup(check_run, &fork, err);
    return r < 0 ? r : check_run_check(check_run, &fork, check, err);
}

/* Runs the first 'count' checks in a fresh fork. */
static int round_run(const Workspace *workspace, size_t count, CheckRun *check_run, Placement placement, Error *err) {
    const Project *project = workspace->spec.project;
    SCOPED(fork_release) Fork fork = {0};

    if (count == 0)
        return error_set(err, -EINVAL, "there is no check to run");
    int r = commit_open(workspace, check_run, placement, &fork, err);
    for (size_t i = 0; r >= 0 && i < count && check_run->verification.verdict == VERDICT_PASSED; i++) {
        const Check *check = &project->checks[i];
        r = check_is_apart(project, check) ? check_run_apart(workspace, check_run, placement, check, err)
                                           : check_run_check(check_run, &fork, check, err);
    }
    if (r >= 0 && check_run->traces)
        check_run->evidence.git = placement_use(&fork);
    /* The verdict stands without this list: all that is lost is the tidying of patches. */
    if (r >= 0 && check_run->observes && fork_changes(&fork, &check_run->evidence.written, &(Error){0}) < 0)
        strings_release(&check_run->evidence.written);
    return r;
}

/* A check that is repeated may need what those before it built. Rounds count from 1. */
static size_t checks_in_round(const Project *project, int64_t round) {
    size_t count = 0;

    FOR_EACH_CHECK (check, project)
        if (round == 1 || (check->repeat ?: project->repeat) >= round)
            count = check - project->checks + 1;
    return count;
}

static void check_run_release(CheckRun *check_run) {
    evidence_release(&check_run->evidence);
}

int verify_placed(const Workspace *workspace, const ObjectId *commit, Placement placement, const char *part,
                  Verification *ret_verification, Evidence *ret_evidence, Error *err) {
    const Project *project = workspace->spec.project;
    bool traces = ret_evidence && placement == PLACED_AS_USUAL && workspace->git->managed &&
                  placement_is_patch(workspace, commit);
    bool passed = true;

    for (int64_t round = 1; passed && (round == 1 || checks_in_round(project, round) > 0); round++) {
        SCOPED(check_run_release)
        CheckRun check_run = {commit, part, .observes = ret_evidence, .traces = traces,
                              .verification.verdict = VERDICT_PASSED};

        int r = round_run(workspace, checks_in_round(project, round), &check_run, placement, err);
        if (r < 0)
            return r;
        passed = check_run.verification.verdict == VERDICT_PASSED;
        *ret_verification = check_run.verification;
        if (ret_evidence && (round == 1 || !passed)) {
            Evidence earlier = *ret_evidence;
            *ret_evidence = check_run.evidence;
            check_run.evidence = earlier;
        }
    }
    return 0;
}

int verify_observe(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                   Evidence *ret_evidence, Error *err) {
    SCOPED(evidence_release) Evidence own = {0};
    Evidence *evidence = ret_evidence ?: &own;

    if (!workspace->git->uncommitted || !placement_is_patch(workspace, commit)) {
        int r = verify_placed(workspace, commit, PLACED_AS_USUAL, part, ret_verification, ret_evidence, err);
        if (r < 0 || ret_verification->verdict != VERDICT_PASSED || !evidence->git.compares ||
            workspace->git->commit_passes)
            return r;
        return proof_uncommitted(workspace, commit, part, evidence, err);
    }
    int r = verify_placed(workspace, commit, PLACED_AS_USUAL, part, ret_verification, evidence, err);
    if (r < 0 || ret_verification->verdict != VERDICT_FAILED)
        return r;
    return proof_reconsider(workspace, commit, part, ret_verification, evidence, err);
}

int verify_commit(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                  Error *err) {
    return verify_observe(workspace, commit, part, ret_verification, NULL, err);
}

int verify_survey(const Workspace *workspace, const ObjectId *commit, const char *part, json_t *survey, Error *err) {
    SCOPED(check_run_release)
    CheckRun check_run = {commit, part, .observes = true, .survey = survey, .verification.verdict = VERDICT_PASSED};

    return round_run(workspace, checks_in_round(workspace->spec.project, 1), &check_run, PLACED_AS_USUAL, err);
}
