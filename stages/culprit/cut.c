#include "stages/culprit/cut.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "stages/common/parallel.h"
#include "stages/culprit/locked.h"
#include "stages/prepare/transfer/transfer.h"
#include "stages/prepare/workspace.h"
#include <ctype.h>
#include <sys/param.h>

#define TIME_LIMIT_USEC (10 * USEC_PER_MINUTE)

enum { RUN_LIMIT = 40, WIDTH_LIMIT = 8 };

static bool text_has_word(const char *text, const char *word) {
    for (const char *at = text; (at = strcasestr(at, word)); at++)
        if ((at == text || !isalnum((unsigned char) at[-1])) && !isalnum((unsigned char) at[strlen(word)]))
            return true;
    return false;
}

Mention failure_mentions(const Failure *failure, const char *path) {
    const char *excerpt = failure->excerpt ?: "", *name = path_name(path);
    SCOPED(memory_release) char *stem = xstrndup(name, strcspn(name, "."));

    if (text_has_word(excerpt, name))
        return MENTION_NAME;
    return strlen(stem) >= 3 && text_has_word(excerpt, stem) ? MENTION_STEM : MENTION_NONE;
}

size_t checks_width(const Failure *failure) {
    const SandboxResult *run = &failure->evidence.result;

    /* In a short run, the sandbox's own start outweighs the check. */
    size_t used =
        run->duration_usec > USEC_PER_SEC ? (run->usage.cpu_usec + run->duration_usec / 3) / run->duration_usec : 1;
    size_t width = MIN(machine_width(0) / (quick_check_is_usable(failure->quick) ? 1 : used ?: 1),
                       machine_width(run->usage.peak_memory));
    return width < 1 ? 1 : width > WIDTH_LIMIT ? WIDTH_LIMIT : width;
}

static int patch_test(const PatchShrink *shrink, const Patch *patch, bool quickly, Error *err) {
    SCOPED(repo_release) Repo *repo = NULL;
    const Trial *trial = NULL;

    if (patch->count == 0)
        return 0;
    int r = repo_open(repo_path(shrink->workspace->spec.repo), &repo, err);
    if (r < 0)
        return r;
    QuickAnswer answer = quickly ? trials_try_quickly(shrink->trials, repo, patch, shrink->name, NULL) : QUICK_UNCLEAR;
    if (answer != QUICK_UNCLEAR)
        return answer == QUICK_PASSED;
    r = trials_run(shrink->trials, repo, patch, shrink->name, &trial, err);
    return r < 0 ? r : trial_passed(trial);
}

int patch_try(const PatchShrink *shrink, const Patch *patch, Error *err) {
    return patch_test(shrink, patch, shrink->quickly, err);
}

int patch_prove(const PatchShrink *shrink, const Patch *patch, Error *err) {
    return patch_test(shrink, patch, false, err);
}

int patch_place(Fork *fork, const Patch *patch, Error *err) {
    const ObjectId *base = &fork->workspace->spec.commit;
    ObjectId commit;

    int r = patch_commit(fork->repo, base, patch, "Mend the failing check\n", &commit, err);
    return r < 0 ? r : transfer_commit(fork, base, &commit, err);
}

int parts_cut(const PatchShrink *shrink, Shrink search, bool *keep, Shrunk *ret_shrunk, Error *err) {
    search.width = checks_width(shrink->failure);
    search.run_limit = RUN_LIMIT;
    search.deadline_usec = monotonic_usec() + TIME_LIMIT_USEC;
    return shrink_run(&search, keep, ret_shrunk, err);
}

typedef struct Cut {
    const PatchShrink *shrink;
    const Hunks *hunks;
    const size_t *groups;
} Cut;

static void cut_select(const Cut *cut, const bool *kept_groups, Patch *out) {
    SCOPED(memory_release) bool *keep = xalloc(cut->hunks->count + 1);

    for (size_t i = 0; i < cut->hunks->count; i++)
        keep[i] = kept_groups[cut->groups[i]];
    hunks_select(cut->hunks, keep, out);
}

static int cut_passes(void *userdata, const bool *keep, Error *err) {
    const Cut *cut = userdata;
    SCOPED(patch_release) Patch part = {0};

    cut_select(cut, keep, &part);
    return patch_try(cut->shrink, &part, err);
}

int patch_cut(const PatchShrink *shrink, Patch *patch, Shrunk *ret_shrunk, Error *err) {
    SCOPED(hunks_release) Hunks hunks = {0};
    Patch smaller = {0};

    int r = hunks_split(patch, &hunks, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) bool *keep = xalloc(hunks.count + 1), *hint = xalloc(hunks.count + 1);
    SCOPED(memory_release) size_t *groups = xalloc((hunks.count + 1) * sizeof *groups);
    Cut cut = {shrink, &hunks, groups};
    size_t count = locked_group(&hunks, groups);

    for (size_t i = 0; i < hunks.count; i++) {
        const char *path = hunks.items[i].file->path;
        keep[groups[i]] = true;
        hint[groups[i]] |=
            shrink->hint ? strings_search(shrink->hint, path) : failure_mentions(shrink->failure, path) != MENTION_NONE;
    }
    r = parts_cut(shrink, (Shrink){count, cut_passes, &cut, .hint = hint}, keep, ret_shrunk, err);
    if (r < 0)
        return r;
    cut_select(&cut, keep, &smaller);
    patch_release(patch);
    *patch = smaller;
    return 0;
}
