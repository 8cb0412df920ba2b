#include "stages/chain.h"

#include "base/text.h"
#include "stages/setup.h"
#include "stages/transfer.h"
#include "stages/workspace.h"

struct Foothold {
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

Foothold *foothold_find(const Ground *first, const Failure *before, const Trial *trial) {
    if (trial->verification.verdict != VERDICT_FAILED)
        return NULL;

    SCOPED(foothold_release) Foothold *foothold = xalloc(sizeof *foothold);
    Workspace *workspace = &foothold->workspace;

    foothold->parent = first->workspace;
    *workspace = *first->workspace;
    workspace->spec.commit = trial->commit;
    workspace->pristine = workspace->base = (Fork){0};
    workspace->setup_paths = (Strings){0};
    foothold->trials = trials_new(workspace);
    foothold->failure =
        (Failure){.verification = trial->verification, .evidence = trial->evidence, .known = first->failure->known};
    failure_describe(&foothold->failure);
    return is_progress(first->failure, before, &foothold->failure) ? MOVE(foothold) : NULL;
}

void foothold_free(Foothold *foothold) {
    foothold_close(foothold);
    trials_free(foothold->trials);
    free(foothold->failure.excerpt);
    free(foothold);
}

Ground foothold_ground(const Foothold *foothold) {
    return (Ground){&foothold->workspace, &foothold->failure, foothold->trials};
}

static int fork_advance(const Foothold *foothold, const Fork *from, Fork *ret_fork, Error *err) {
    int r = fork_open(&foothold->workspace, from->name.text, ret_fork, err);
    return r < 0 ? r : transfer_commit(ret_fork, &foothold->parent->spec.commit, &foothold->workspace.spec.commit, err);
}

int foothold_open(Foothold *foothold, Error *err) {
    const Workspace *parent = foothold->parent;
    Workspace *workspace = &foothold->workspace;
    SCOPED(strings_release) Strings changed = {0};

    int r = fork_advance(foothold, &parent->pristine, &workspace->pristine, err);
    if (r < 0 || !parent->base.client)
        return r;
    r = repo_changes(workspace->pristine.repo, &parent->spec.commit, &workspace->spec.commit, &changed, err);
    if (r < 0)
        return r;
    if (workspace_setup_reads(parent, &changed))
        return setup_run(workspace, err);
    FOR_EACH_STRING (path, &parent->setup_paths)
        strings_add(&workspace->setup_paths, path);
    return fork_advance(foothold, &parent->base, &workspace->base, err);
}

void foothold_close(Foothold *foothold) {
    fork_release(&foothold->workspace.base);
    fork_release(&foothold->workspace.pristine);
    strings_release(&foothold->workspace.setup_paths);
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
