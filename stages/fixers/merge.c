/* Brings in the fix from the branch that this one is behind. Only a patch travels, so it takes the hunks that the
 * checks need and makes no merge commit. */
#include "base/ref.h"
#include "base/text.h"
#include "git/history.h"
#include "git/mirror.h"
#include "stages/culprit/hint.h"
#include "stages/fixers/fixer.h"
#include "stages/paths.h"
#include "stages/proposal.h"
#include "stages/shrink_patch.h"
#include "stages/workspace.h"

enum { COMMITS_SEARCHED = 1024, COMMITS_NAMED = 20 };

typedef struct Base {
    const char *name;
    ObjectId tip, fork_point;
} Base;

static bool base_is_ahead(const Fork *fork, Base *base) {
    return history_fork_point(fork->repo, &fork->workspace->spec.commit, &base->tip, &base->fork_point, &(Error){0}) >=
               0 &&
           !text_equal(base->fork_point.hex, base->tip.hex);
}

/* Counts and gives the branches that have commits which the failing one lacks, the nearest first. */
static size_t bases_find(const Attempt *attempt, Base ret_bases[static 2]) {
    static const char *const defaults[] = {"origin/HEAD", "origin/main", "origin/master", "main", "master"};
    const WorkspaceSpec *spec = &attempt->fork->workspace->spec;
    const char *ref = json_get_text(attempt->memory, "base_ref");
    Base base = {.name = "the upstream branch"};
    size_t count = 0;

    if (spec->checkout && checkout_resolve(spec->checkout, "@{upstream}", &base.tip) &&
        base_is_ahead(attempt->fork, &base))
        ret_bases[count++] = base;
    base = (Base){0};
    if (ref && mirror_tip(attempt->fork->repo, ref, &base.tip, &(Error){0}) >= 0)
        base.name = text_after(ref, REF_BRANCH_PREFIX) ?: ref;
    for (size_t i = 0; spec->checkout && !base.name && i < COUNT_OF(defaults); i++)
        if (checkout_resolve(spec->checkout, defaults[i], &base.tip))
            base.name = defaults[i];
    if (base.name && (count == 0 || !text_equal(base.tip.hex, ret_bases->tip.hex)) &&
        base_is_ahead(attempt->fork, &base))
        ret_bases[count++] = base;
    return count;
}

static bool is_in_folder(const void *prefix, const PatchFile *file) {
    return path_below(file->path, prefix);
}

static int incoming_read(Fork *fork, const Base *base, Patch *ret_patch, Strings *out_conflicts, Error *err) {
    SCOPED(patch_release) Patch all = {0}, ours = {0};

    int r = history_patch(fork->repo, &base->fork_point, &base->tip, &all, err);
    if (r < 0)
        return error_add(err, r, "cannot read what is new on %s", base->name);
    patch_select(&all, is_in_folder, fork->workspace->prefix, &ours);
    return history_carry(fork->repo, &ours, &fork->workspace->spec.commit, ret_patch, out_conflicts, err);
}

static void source_describe(Attempt *attempt, const Base *base, const Patch *patch) {
    SCOPED(history_release) History history = {0};
    SCOPED(buffer_release) Buffer summary = {0};
    json_t *commits = json_array();
    Repo *repo = attempt->fork->repo;

    buffer_printf(&summary, "it takes the fix from %s", base->name);
    (void) history_read(repo, &base->tip, &base->fork_point, HISTORY_NO_MERGES, COMMITS_SEARCHED, &history,
                        &(Error){0});
    for (size_t i = history.count; i-- > 0 && json_array_size(commits) < COMMITS_NAMED;) {
        const CommitInfo *commit = &history.items[i].info;
        if (!commit_shares_change(repo, &history.items[i], patch))
            continue;
        buffer_printf(&summary, "%s %.12s", json_array_size(commits) > 0 ? "," : ":", commit->id.hex);
        json_array_append_new(commits,
                              json_pack("{s:s, s:o}", "commit", commit->id.hex, "subject", json_text(commit->subject)));
    }
    json_set_text(attempt->details, "summary", summary.data);
    json_set_text(attempt->details, "base", base->name);
    json_object_set_new(attempt->details, "commits", commits);
}

static bool is_mentioned(const void *failure, const PatchFile *file) {
    return failure_mentions(failure, file->path) != MENTION_NONE;
}

/* The base may be red for a reason of its own, in files that this failure has nothing to do with. */
static int incoming_try(const PatchShrink *shrink, Patch *patch, Error *err) {
    Patch mentioned = {0};

    int r = patch_try(shrink, patch, err);
    if (r != 0)
        return r;
    patch_select(patch, is_mentioned, shrink->failure, &mentioned);
    patch_release(patch);
    *patch = mentioned;
    return patch_try(shrink, patch, err);
}

/* Returns 1 if the base had the fix. */
static int base_try(Attempt *attempt, const Base *base, Error *err) {
    PatchShrink shrink = {attempt->fork->workspace, attempt->failure, attempt->trials,
                          json_get_label(attempt->options, "name"), NULL};
    SCOPED(patch_release) Patch patch = {0};
    SCOPED(strings_release) Strings conflicts = {0};

    int r = incoming_read(attempt->fork, base, &patch, &conflicts, err);
    if (r >= 0)
        r = incoming_try(&shrink, &patch, err);
    if (r == 0) {
        SCOPED(memory_release) char *names = strings_join(&conflicts, ", ");
        verification_set(&attempt->end, VERDICT_EMPTY, "%s %s%s", base->name,
                         *names ? "conflicts in " : "does not have the fix", names);
    }
    if (r <= 0)
        return r;
    r = patch_shrink(&shrink, &patch, NULL, err);
    if (r >= 0)
        r = patch_place(attempt->fork, &patch, err);
    if (r < 0)
        return r;
    source_describe(attempt, base, &patch);
    return 1;
}

static int merge_run(Attempt *attempt, Error *err) {
    Base bases[2];
    size_t count = bases_find(attempt, bases);
    int r = 0;

    verification_set(&attempt->end, VERDICT_EMPTY, "this commit is behind no base branch");
    for (size_t i = 0; r == 0 && i < count; i++)
        r = base_try(attempt, &bases[i], err);
    return r < 0 ? r : 0;
}

static bool merge_applies(const Attempt *attempt) {
    Base bases[2];
    return !attempt->chained && bases_find(attempt, bases) > 0;
}

const Fixer fixer_merge = {.kind = {"merge", (const Option[]){{0}}}, .run = merge_run, .applies = merge_applies};
