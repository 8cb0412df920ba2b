#include "stages/race/chain.h"

#include "base/text.h"
#include "stages/prepare/setup.h"
#include "stages/prepare/transfer/transfer.h"
#include "stages/prepare/workspace.h"

struct PartialFix {
    const Workspace *parent;
    Workspace workspace; /* Derived from the parent. */
    Failure failure;     /* Owns only its excerpt. */
    Trials *trials;
};

static bool is_progress(const Failure *first, const Failure *before, const Failure *now) {
    size_t failed = now->evidence.tests.failed;

    if (failed > 0 && failed < before->evidence.tests.failed)
        return true;
    return !text_equal(now->fingerprint, before->fingerprint) && !text_equal(now->fingerprint, first->fingerprint);
}

PartialFix *partial_fix_find(const FailingState *first, const Failure *before, const Trial *trial) {
    if (trial->verification.verdict != VERDICT_FAILED)
        return NULL;

    SCOPED(partial_fix_release) PartialFix *fix = xalloc(sizeof *fix);
    Workspace *workspace = &fix->workspace;

    fix->parent = first->workspace;
    *workspace = workspace_derive(first->workspace);
    workspace->spec.commit = trial->commit;
    fix->trials = trials_new(workspace);
    fix->failure =
        (Failure){.verification = trial->verification, .evidence = trial->evidence, .known = first->failure->known};
    failure_describe(&fix->failure);
    return is_progress(first->failure, before, &fix->failure) ? MOVE(fix) : NULL;
}

void partial_fix_free(PartialFix *fix) {
    partial_fix_close(fix);
    trials_free(fix->trials);
    free(fix->failure.excerpt);
    free(fix);
}

FailingState partial_fix_state(const PartialFix *fix) {
    return (FailingState){&fix->workspace, &fix->failure, fix->trials};
}

static int fork_advance(const PartialFix *fix, const Fork *from, Fork *ret_fork, Error *err) {
    int r = fork_open(&fix->workspace, from->name.text, ret_fork, err);
    return r < 0 ? r : transfer_commit(ret_fork, &fix->parent->spec.commit, &fix->workspace.spec.commit, err);
}

int partial_fix_open(PartialFix *fix, Error *err) {
    const Workspace *parent = fix->parent;
    Workspace *workspace = &fix->workspace;
    SCOPED(strings_release) Strings changed = {0};

    int r = fork_advance(fix, &parent->pristine, &workspace->pristine, err);
    if (r < 0 || !parent->base.client)
        return r;
    r = repo_changes(workspace->pristine.repo, &parent->spec.commit, &workspace->spec.commit, &changed, err);
    if (r < 0)
        return r;
    if (workspace_setup_reads(parent, &changed))
        return setup_run(workspace, err);
    FOR_EACH_STRING (path, &parent->setup_paths)
        strings_add(&workspace->setup_paths, path);
    return fork_advance(fix, &parent->base, &workspace->base, err);
}

void partial_fix_close(PartialFix *fix) {
    workspace_close(&fix->workspace);
}

static bool is_absent_from(const void *patch, const PatchFile *file) {
    return !patch_find(patch, file->path);
}

void proposal_prepend(Proposal *proposal, const Patch *earlier) {
    SCOPED(patch_release) Patch later = proposal->patch, litter = proposal->litter;

    proposal->patch = proposal->litter = (Patch){0};
    patch_select(&litter, is_absent_from, earlier, &proposal->litter);
    patch_select(&later, is_absent_from, earlier, &proposal->patch);
    for (size_t i = 0; i < earlier->count; i++) {
        const PatchFile *file = &earlier->files[i], *again = patch_find(&later, file->path);
        SCOPED(entry_release)
        Entry before = entry_copy(&file->before), after = entry_copy(again ? &again->after : &file->after);
        patch_add(&proposal->patch, file->path, &before, &after);
    }
}
