#include "stages/race/chain.h"

#include "base/text.h"
#include "stages/prepare/setup.h"
#include "stages/prepare/transfer/transfer.h"
#include "stages/prepare/workspace.h"

struct PartialFix {
    const Workspace *parent;
    Workspace workspace; /* Owns its two forks and 'setup_paths', and shares the rest with the parent. */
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

    SCOPED(partial_fix_release) PartialFix *partial_fix = xalloc(sizeof *partial_fix);
    Workspace *workspace = &partial_fix->workspace;

    partial_fix->parent = first->workspace;
    *workspace = *first->workspace;
    workspace->spec.commit = trial->commit;
    workspace->pristine = workspace->base = (Fork){0};
    workspace->setup_paths = (Strings){0};
    partial_fix->trials = trials_new(workspace);
    partial_fix->failure =
        (Failure){.verification = trial->verification, .evidence = trial->evidence, .known = first->failure->known};
    failure_describe(&partial_fix->failure);
    return is_progress(first->failure, before, &partial_fix->failure) ? MOVE(partial_fix) : NULL;
}

void partial_fix_free(PartialFix *partial_fix) {
    partial_fix_close(partial_fix);
    trials_free(partial_fix->trials);
    free(partial_fix->failure.excerpt);
    free(partial_fix);
}

FailingState partial_fix_state(const PartialFix *partial_fix) {
    return (FailingState){&partial_fix->workspace, &partial_fix->failure, partial_fix->trials};
}

static int fork_advance(const PartialFix *partial_fix, const Fork *from, Fork *ret_fork, Error *err) {
    int r = fork_open(&partial_fix->workspace, from->name.text, ret_fork, err);
    return r < 0
               ? r
               : transfer_commit(ret_fork, &partial_fix->parent->spec.commit, &partial_fix->workspace.spec.commit, err);
}

int partial_fix_open(PartialFix *partial_fix, Error *err) {
    const Workspace *parent = partial_fix->parent;
    Workspace *workspace = &partial_fix->workspace;
    SCOPED(strings_release) Strings changed = {0};

    int r = fork_advance(partial_fix, &parent->pristine, &workspace->pristine, err);
    if (r < 0 || !parent->base.client)
        return r;
    r = repo_changes(workspace->pristine.repo, &parent->spec.commit, &workspace->spec.commit, &changed, err);
    if (r < 0)
        return r;
    if (workspace_setup_reads(parent, &changed))
        return setup_run(workspace, err);
    FOR_EACH_STRING (path, &parent->setup_paths)
        strings_add(&workspace->setup_paths, path);
    return fork_advance(partial_fix, &parent->base, &workspace->base, err);
}

void partial_fix_close(PartialFix *partial_fix) {
    fork_release(&partial_fix->workspace.base);
    fork_release(&partial_fix->workspace.pristine);
    strings_release(&partial_fix->workspace.setup_paths);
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
