#include "stages/verify/proof.h"

#include "base/text.h"
#include "stages/common/job_events.h"
#include "stages/prepare/workspace.h"
#include "stages/verify/reproduce.h"

static void fingerprint_take(const Verification *verification, const Evidence *evidence, char fingerprint[17]) {
    Failure borrowed = {.verification = *verification, .evidence = *evidence};

    failure_describe(&borrowed);
    free(borrowed.excerpt);
    memcpy(fingerprint, borrowed.fingerprint, sizeof borrowed.fingerprint);
}

int proof_control(const Workspace *workspace, const char *part, Verification *ret_verification, Error *err) {
    ControlRun *control = &workspace->git->control;
    SCOPED(evidence_release) Evidence evidence = {0};

    int r = verify_placed(workspace, &workspace->spec.commit, PLACED_ALL_COMMITTED, part, ret_verification,
                          workspace->git->managed ? &evidence : NULL, err);
    if (r < 0)
        return r;
    strings_release(&control->written);
    *control = (ControlRun){.done = true, .passed = ret_verification->verdict == VERDICT_PASSED};
    FOR_EACH_STRING (path, &evidence.written)
        strings_add(&control->written, path);
    if (!control->passed)
        fingerprint_take(ret_verification, &evidence, control->fingerprint);
    return 0;
}

typedef struct Attempt {
    const Workspace *workspace;
    const ObjectId *commit;
    const char *part;
    Evidence evidence; /* Of the run with everything committed. */
    Error *err;
    int error;
} Attempt;

static void attempt_release(Attempt *attempt) {
    evidence_release(&attempt->evidence);
}

/* After an error nothing more runs, and the answer means nothing. */
static bool passes(Attempt *attempt, Placement placement) {
    Verification verification = {.verdict = VERDICT_ERROR};

    if (attempt->error >= 0)
        attempt->error = verify_placed(attempt->workspace, attempt->commit, placement, attempt->part, &verification,
                                       placement == PLACED_ALL_COMMITTED ? &attempt->evidence : NULL, attempt->err);
    return verification.verdict == VERDICT_PASSED;
}

/* Returns 1 if the patch changes a file that the check generates. */
static int patch_regenerates(const Workspace *workspace, const ObjectId *commit, Error *err) {
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(strings_release) Strings changed = {0};

    int r = repo_open(repo_path(workspace->spec.repo), &repo, err);
    if (r >= 0)
        r = repo_changes(repo, &workspace->git->snapshot, commit, &changed, err);
    FOR_EACH_STRING (path, &changed)
        if (r >= 0 && strings_search(&workspace->git->control.written, path))
            return 1;
    return r;
}

static int control_ensure(const Workspace *workspace, const char *part, Error *err) {
    GitState *state = workspace->git;

    pthread_mutex_lock(&state->lock);
    int r = state->control.done ? 0 : proof_control(workspace, part, &(Verification){0}, err);
    pthread_mutex_unlock(&state->lock);
    return r;
}

int proof_uncommitted(const Workspace *workspace, const ObjectId *commit, const char *part, Evidence *evidence,
                      Error *err) {
    SCOPED(attempt_release) Attempt attempt = {workspace, commit, part, .err = err};
    SCOPED(evidence_release) Evidence seen = {0};
    Verification uncommitted;
    char fingerprint[17];

    int r = verify_placed(workspace, commit, PLACED_UNCOMMITTED, part, &uncommitted, &seen, err);
    if (r < 0 || uncommitted.verdict == VERDICT_PASSED || (r = control_ensure(workspace, part, err)) < 0)
        return r;
    fingerprint_take(&uncommitted, &seen, fingerprint);
    /* A check may want generated files committed, or any change, or it may read the fault from HEAD itself. */
    if ((r = patch_regenerates(workspace, commit, err)) != 0)
        return r < 0 ? r : 0;
    if (text_equal(fingerprint, workspace->git->control.fingerprint) || !passes(&attempt, PLACED_WITH_STAGED_PROBE))
        return attempt.error;
    evidence->until_committed = xstrdup(uncommitted.reason);
    return 0;
}

int proof_reconsider(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *verification,
                     Evidence *evidence, Error *err) {
    SCOPED(attempt_release) Attempt attempt = {workspace, commit, part, .err = err};
    GitState *state = workspace->git;
    char fingerprint[17];

    int r = control_ensure(workspace, part, err);
    /* If committing is enough, a pass after it says nothing about the patch. */
    if (r < 0 || state->control.passed)
        return r;
    int regenerates = patch_regenerates(workspace, commit, err);
    fingerprint_take(verification, evidence, fingerprint);
    bool unmoved = !regenerates && text_equal(fingerprint, state->control.fingerprint);
    if (regenerates < 0 || (unmoved && !evidence->git.exports))
        return regenerates;

    /* Committing hides nothing from a check that would refuse any uncommitted change, nor staging from one that would
     * refuse any unstaged change. */
    bool holds = passes(&attempt, PLACED_ALL_COMMITTED) &&
                 (unmoved || (regenerates && passes(&attempt, PLACED_OUTPUT_COMMITTED)) ||
                  !passes(&attempt, PLACED_WITH_STAGED_PROBE) ||
                  (passes(&attempt, PLACED_ALL_STAGED) && !passes(&attempt, PLACED_WITH_UNSTAGED_PROBE)));
    if (attempt.error < 0 || !holds)
        return attempt.error;
    /* A check that takes its files from HEAD sees no other patch, but the commit may hide the person's work from it. */
    if (unmoved)
        attempt.evidence.until_committed = xstrdup(verification->reason);
    else
        job_note("%s: the check refuses uncommitted changes, so it passes only once they are committed.", part);
    *verification = (Verification){.verdict = VERDICT_PASSED};
    Evidence failed = *evidence;
    *evidence = attempt.evidence;
    attempt.evidence = failed;
    return 0;
}
