/* Most verifications are one run of the checks. The rest of this file is for a checkout whose checks look at git, and
 * so give another verdict when the patch is committed than when it is not (stages/prepare/placement.h).
 *
 * In a clean checkout the patch is committed for the run, but the person will get it uncommitted. So a pass is tried
 * again in that form: pass_reconsider().
 *
 * Beside uncommitted work the patch is not committed, and a check that demands an empty diff then fails whatever the
 * patch does. So a failure is tried again with everything committed: failure_reconsider(). Committing also hides the
 * changes from a check that reads only changed files, so the pass counts only if no such thing can have happened. A
 * probe tells the two kinds apart: it is a harmless change, to which only a demand for an empty diff objects. */
#include "stages/verify/verify.h"

#include "stages/common/job_events.h"
#include "stages/common/parallel.h"
#include "stages/prepare/workspace.h"
#include "stages/verify/check.h"

/* The patch that is being verified. */
typedef struct Subject {
    const Workspace *workspace;
    const ObjectId *commit;
    const char *part;
} Subject;

int verify_control(const Workspace *workspace, const char *part, Verification *ret_verification, Error *err) {
    ControlRun *control = &workspace->git->control;
    SCOPED(evidence_release) Evidence evidence = {0};

    int r = checks_run(workspace, &workspace->spec.commit, PLACED_ALL_COMMITTED, part, ret_verification,
                       workspace->git->managed ? &evidence : NULL, err);
    if (r < 0)
        return r;
    strings_release(&control->written);
    *control = (ControlRun){
        .done = true, .passed = ret_verification->verdict == VERDICT_PASSED, .written = MOVE(evidence.written)};
    if (!control->passed) {
        FailureDigest digest = evidence_summary(&evidence, ret_verification);
        memcpy(control->fingerprint, digest.fingerprint, sizeof control->fingerprint);
    }
    return 0;
}

static int control_ensure(const Subject *subject, Error *err) {
    GitState *state = subject->workspace->git;

    HOLD(&state->lock);
    return state->control.done ? 0 : verify_control(subject->workspace, subject->part, &(Verification){0}, err);
}

/* Returns 1 if the patch passes when it is placed so. */
static int passes(const Subject *subject, Placement placement, Evidence *ret_evidence, Error *err) {
    Verification verification;

    int r = checks_run(subject->workspace, subject->commit, placement, subject->part, &verification, ret_evidence, err);
    return r < 0 ? r : verification.verdict == VERDICT_PASSED;
}

/* Returns 1 if the patch changes a file that the check wrote in the control. */
static int changes_generated_file(const Subject *subject, Error *err) {
    const GitState *state = subject->workspace->git;
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(strings_release) Strings changed = {0};

    int r = repo_open(repo_path(subject->workspace->spec.repo), &repo, err);
    if (r < 0 || (r = repo_changes(repo, &state->snapshot, subject->commit, &changed, err)) < 0)
        return r;
    FOR_EACH_STRING (path, &changed)
        if (strings_search(&state->control.written, path))
            return 1;
    return 0;
}

/* The pass stands in any case. But if the check finds fault with the uncommitted patch itself, the evidence says so. */
static int pass_reconsider(const Subject *subject, Evidence *evidence, Error *err) {
    SCOPED(evidence_release) Evidence seen = {0};
    Verification uncommitted;

    int r =
        checks_run(subject->workspace, subject->commit, PLACED_UNCOMMITTED, subject->part, &uncommitted, &seen, err);
    if (r < 0 || uncommitted.verdict == VERDICT_PASSED || (r = control_ensure(subject, err)) < 0)
        return r;
    /* It is no fault of the patch if the check wants generated files committed, */
    r = changes_generated_file(subject, err);
    if (r != 0)
        return r < 0 ? r : 0;
    /* or reads the old fault from HEAD, */
    if (evidence_has_fingerprint(&seen, &uncommitted, subject->workspace->git->control.fingerprint))
        return 0;
    /* or refuses any uncommitted change. */
    r = passes(subject, PLACED_WITH_STAGED_PROBE, NULL, err);
    if (r > 0)
        evidence->until_committed = xstrdup(uncommitted.reason);
    return r < 0 ? r : 0;
}

/* For a patch that passes with everything committed. Returns 1 if that cannot have hidden a fault from the check. */
static int commit_hid_nothing(const Subject *subject, bool regenerates, Error *err) {
    /* It is enough to commit what the check generates. */
    int r = regenerates ? passes(subject, PLACED_OUTPUT_COMMITTED, NULL, err) : 0;
    if (r != 0)
        return r;
    /* Or the check refuses any uncommitted change, so it never looks at one. */
    r = passes(subject, PLACED_WITH_STAGED_PROBE, NULL, err);
    if (r <= 0)
        return r < 0 ? r : 1;
    /* Or it is enough to stage everything, and the check refuses any unstaged change. */
    r = passes(subject, PLACED_ALL_STAGED, NULL, err);
    if (r <= 0)
        return r;
    r = passes(subject, PLACED_WITH_UNSTAGED_PROBE, NULL, err);
    return r < 0 ? r : !r;
}

/* If all that stands in the patch's way is that something is uncommitted, replaces the verification and the evidence by
 * those of a run that passed. */
static int failure_reconsider(const Subject *subject, Verification *verification, Evidence *evidence, Error *err) {
    const ControlRun *control = &subject->workspace->git->control;
    SCOPED(evidence_release) Evidence committed = {0};

    /* If committing is enough, a pass after it says nothing about the patch. */
    int r = control_ensure(subject, err);
    if (r < 0 || control->passed || (r = changes_generated_file(subject, err)) < 0)
        return r;
    bool regenerates = r > 0;
    /* A patch that leaves the failure as it was deserves another run only if the check takes its files from HEAD. */
    bool unseen = !regenerates && evidence_has_fingerprint(evidence, verification, control->fingerprint);
    if (unseen && !evidence->git.exports)
        return 0;

    r = passes(subject, PLACED_ALL_COMMITTED, &committed, err);
    if (r > 0 && !unseen)
        r = commit_hid_nothing(subject, regenerates, err);
    if (r <= 0)
        return r;
    /* Such a check can see no uncommitted patch, but the commit may hide the person's work from it: that is flagged. */
    if (unseen)
        committed.until_committed = xstrdup(verification->reason);
    else
        job_note("%s: the check refuses uncommitted changes, so it passes only once they are committed.",
                 subject->part);
    *verification = (Verification){.verdict = VERDICT_PASSED};
    evidence_release(evidence);
    *evidence = MOVE(committed);
    return 0;
}

int verify_observe(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                   Evidence *ret_evidence, Error *err) {
    const Subject subject = {workspace, commit, part};
    bool beside_work = workspace->git->uncommitted && placement_is_patch(workspace, commit);
    SCOPED(evidence_release) Evidence own = {0};
    Evidence *evidence = ret_evidence ?: beside_work ? &own : NULL;

    int r = checks_run(workspace, commit, PLACED_AS_USUAL, part, ret_verification, evidence, err);
    if (r < 0)
        return r;
    if (beside_work)
        return ret_verification->verdict == VERDICT_FAILED
                   ? failure_reconsider(&subject, ret_verification, evidence, err)
                   : 0;
    if (ret_verification->verdict == VERDICT_PASSED && evidence && evidence->git.compares &&
        !workspace->git->commit_passes)
        return pass_reconsider(&subject, evidence, err);
    return 0;
}

int verify_commit(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                  Error *err) {
    return verify_observe(workspace, commit, part, ret_verification, NULL, err);
}

static void rerun_work(void *reruns, size_t index) {
    Rerun *run = (Rerun *) reruns + index;

    if (run->ret_recording)
        run->err.code =
            checks_record(run->workspace, run->commit, run->part, &run->verification, run->ret_recording, &run->err);
    else if (run->commit)
        run->err.code = verify_commit(run->workspace, run->commit, run->part, &run->verification, &run->err);
    else
        run->err.code = verify_control(run->workspace, run->part, &run->verification, &run->err);
}

void verify_together(Rerun *reruns, size_t count) {
    parallel_run(count, count, rerun_work, reruns);
}
