#include "stages/verify/shrink_patch.h"

#include <sched.h>

#include "base/quantity.h"
#include "stages/prepare/transfer/transfer.h"
#include "stages/prepare/workspace.h"

enum { WIDTH_LIMIT = 4 };

size_t checks_width(const Failure *failure) {
    const SandboxResult *run = &failure->evidence.result;
    cpu_set_t set;

    size_t cores = sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t) CPU_COUNT(&set) : 1;
    /* In a short run, the sandbox's own start outweighs the check. */
    size_t used =
        run->duration_usec > USEC_PER_SEC ? (run->usage.cpu_usec + run->duration_usec / 3) / run->duration_usec : 1;
    size_t width = cores / (used ?: 1);
    return width < 1 ? 1 : width > WIDTH_LIMIT ? WIDTH_LIMIT : width;
}

int patch_try(const PatchShrink *shrink, const Patch *patch, Error *err) {
    SCOPED(repo_release) Repo *repo = NULL;
    const Trial *trial = NULL;

    if (patch->count == 0)
        return 0;
    int r = repo_open(repo_path(shrink->workspace->spec.repo), &repo, err);
    if (r >= 0)
        r = trials_run(shrink->trials, repo, patch, shrink->name, &trial, err);
    return r < 0 ? r : trial_passed(trial);
}

int patch_place(Fork *fork, const Patch *patch, Error *err) {
    const ObjectId *base = &fork->workspace->spec.commit;
    ObjectId commit;

    int r = patch_commit(fork->repo, base, patch, "Mend the failing check\n", &commit, err);
    return r < 0 ? r : transfer_commit(fork, base, &commit, err);
}
