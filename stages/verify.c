#include "stages/verify.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "stages/transfer.h"
#include "stages/workspace.h"

const char *verdict_name(Verdict verdict) {
    static const char *const names[] = {
        [VERDICT_PASSED] = "passed",          [VERDICT_FAILED] = "failed",
        [VERDICT_REFUSED] = "refused",        [VERDICT_EMPTY] = "empty",
        [VERDICT_TIMEOUT] = "timeout",        [VERDICT_OOM] = "oom",
        [VERDICT_DISK_FULL] = "disk-full",    [VERDICT_ERROR] = "error",
        [VERDICT_CANCELLED] = "cancelled",    [VERDICT_PIDS] = "too-many-processes",
        [VERDICT_OUTPUT] = "too-much-output", [VERDICT_EXPIRED] = "expired",
    };
    return names[verdict];
}

Verdict verdict_of_end(SandboxEnd end) {
    static const Verdict verdicts[] = {
        [SANDBOX_EXITED] = VERDICT_FAILED,       [SANDBOX_TIMEOUT] = VERDICT_TIMEOUT, [SANDBOX_OOM] = VERDICT_OOM,
        [SANDBOX_DISK_FULL] = VERDICT_DISK_FULL, [SANDBOX_PIDS] = VERDICT_PIDS,       [SANDBOX_OUTPUT] = VERDICT_OUTPUT,
        [SANDBOX_EXPIRED] = VERDICT_EXPIRED,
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
}

typedef struct Verifier {
    Fork fork;
    const char *part;
    bool observes;
    Verification verification;
    ForkRun last;
} Verifier;

static void verifier_release(Verifier *verifier) {
    fork_release(&verifier->fork);
    fork_run_release(&verifier->last);
}

/* Does nothing once a step has failed. */
static int step_run(Verifier *verifier, const char *label, const char *script, const json_t *env, Error *err) {
    ForkCommand command = {.script = script, .env = env, .part = verifier->part};

    if (verifier->verification.verdict != VERDICT_PASSED)
        return 0;
    fork_run_release(&verifier->last);
    int r = fork_run(&verifier->fork, &command, &verifier->last, err);
    if (r < 0 || fork_run_passed(&verifier->last))
        return r;
    SCOPED(memory_release) char *how = fork_run_describe(&verifier->fork, &verifier->last);
    verification_set(&verifier->verification, verdict_of_end(verifier->last.result.end), "%s %s", label, how);
    return 0;
}

static int checks_run(Verifier *verifier, const json_t *checks, Error *err) {
    if (json_array_size(checks) == 0)
        return error_set(err, -EINVAL, "there is no check to run");
    FOR_EACH_ITEM (check, checks) {
        const char *name = json_get_label(check, "name");
        SCOPED(memory_release)
        char *label = text_equal(name, "check") ? xstrdup("the check") : xformat("check '%s'", name);
        int r = step_run(verifier, label, json_get_label(check, "run"), json_object_get(check, "env"), err);
        if (r < 0)
            return r;
    }
    return 0;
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
static int verifier_refork(Verifier *verifier, Error *err) {
    SCOPED(fork_release) Fork patched = verifier->fork;
    return fork_open(patched.workspace, patched.name.text, &verifier->fork, err);
}

/* A `setup` that has to run again starts from before its first run, as it does in CI: it need not be repeatable. */
static int verifier_open(Verifier *verifier, const Workspace *workspace, const ObjectId *commit, Error *err) {
    const WorkspaceSpec *spec = &workspace->spec;
    SCOPED(strings_release) Strings changed = {0};
    bool adds = false;

    if (text_equal(commit->hex, spec->commit.hex))
        return fork_open(workspace, workspace_base(workspace), &verifier->fork, err);
    int r = changes_list(spec, commit, &changed, &adds, err);
    if (r < 0)
        return r;
    bool again = workspace_setup_reads(workspace, &changed);
    r = fork_open(workspace, again ? workspace->pristine.name.text : workspace_base(workspace), &verifier->fork, err);
    if (r >= 0)
        r = transfer_commit(&verifier->fork, &spec->commit, commit, err);
    if (r >= 0 && adds && verifier->observes)
        r = verifier_refork(verifier, err);
    if (r >= 0 && again)
        r = step_run(verifier, "setup", json_get_label(spec->project, "setup"), NULL, err);
    return r;
}

int verify_observe(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                   Evidence *ret_evidence, Error *err) {
    SCOPED(verifier_release)
    Verifier verifier = {.part = part, .observes = ret_evidence, .verification.verdict = VERDICT_PASSED};

    int r = verifier_open(&verifier, workspace, commit, err);
    if (r >= 0)
        r = checks_run(&verifier, json_object_get(workspace->spec.project, "checks"), err);
    if (r < 0)
        return r;
    *ret_verification = verifier.verification;
    if (ret_evidence) {
        ret_evidence->result = verifier.last.result;
        buffer_append(&ret_evidence->log, verifier.last.log.data, verifier.last.log.size);
        /* The verdict stands without this list: all that is lost is the tidying of patches. */
        if (fork_changes(&verifier.fork, &ret_evidence->written, &(Error){0}) < 0)
            strings_release(&ret_evidence->written);
    }
    return 0;
}

int verify_commit(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                  Error *err) {
    return verify_observe(workspace, commit, part, ret_verification, NULL, err);
}
