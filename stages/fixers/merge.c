/* Brings in the fix from the branch that this one is behind. Only a patch travels, so it takes the commits that the
 * checks need, each of them whole, and makes no merge commit. */
#include "base/ref.h"
#include "base/text.h"
#include "git/history.h"
#include "git/remote/mirror.h"
#include "stages/common/lockfiles.h"
#include "stages/common/paths.h"
#include "stages/culprit/cut.h"
#include "stages/culprit/locked.h"
#include "stages/culprit/reversal.h"
#include "stages/fixers/fixer.h"
#include "stages/guard/proposal.h"
#include "stages/prepare/workspace.h"

enum { COMMITS_SEARCHED = 1024, COMMITS_NAMED = 20 };

typedef struct Base {
    const char *name;
    ObjectId tip, fork_point;
} Base;

static bool base_is_ahead(const Fork *fork, Base *base) {
    return history_fork_point(fork->repo, &fork->workspace->spec.commit, &base->tip, &base->fork_point,
                              IGNORE_ERROR("unrelated history is no base")) >= 0 &&
           !text_equal(base->fork_point.hex, base->tip.hex);
}

/* Counts and gives the branches that have commits which the failing one lacks, the nearest first. */
static size_t bases_find(const Attempt *attempt, Base ret_bases[static 2]) {
    const WorkspaceSpec *spec = &attempt->fork->workspace->spec;
    const char *ref = attempt->history->base_ref;
    Base base = {.name = "the upstream branch"};
    size_t count = 0;

    if (spec->checkout && checkout_resolve(spec->checkout, "@{upstream}", &base.tip) &&
        base_is_ahead(attempt->fork, &base))
        ret_bases[count++] = base;
    base = (Base){0};
    if (ref && mirror_tip(attempt->fork->repo, ref, &base.tip, IGNORE_ERROR("the mirror may lack that branch")) >= 0)
        base.name = text_after(ref, REF_BRANCH_PREFIX) ?: ref;
    if (spec->checkout && !base.name)
        base.name = checkout_default_branch(spec->checkout, &base.tip);
    if (base.name && (count == 0 || !text_equal(base.tip.hex, ret_bases->tip.hex)) &&
        base_is_ahead(attempt->fork, &base))
        ret_bases[count++] = base;
    return count;
}

/* What is new on a base, by its first parents: a merged branch is one commit. */
typedef struct Incoming {
    const PatchShrink *shrink;
    const Base *base;
    History commits;
} Incoming;

static void incoming_release(Incoming *incoming) {
    history_release(&incoming->commits);
}

/* Returns 1 if it added all of the commit to 'laid', and 0 if it has nothing new or cannot be taken whole. */
static int commit_lay(const Workspace *workspace, Repo *repo, const CommitInfo *commit, Patch *laid, Error *err) {
    SCOPED(strings_release) Strings paths = {0}, conflicts = {0};
    SCOPED(patch_release) Patch own = {0}, carried = {0};
    Error cause = {0};

    int r = *commit->parent.hex ? repo_changes(repo, &commit->parent, &commit->id, &paths, &cause) : 0;
    FOR_EACH_STRING (path, &paths)
        if (!path_below(path, workspace->prefix))
            return 0;
    if (r >= 0 && paths.count > 0)
        r = history_patch(repo, &commit->parent, &commit->id, &own, &cause);
    /* A submodule is not among the patch's files. */
    if (r >= 0 && own.count == paths.count)
        r = locked_carry(&(Carry){repo, &commit->parent, &workspace->spec.commit, laid}, &own, &carried, &conflicts,
                         &cause);
    if (r < 0 && r != -EFBIG && r != PATCH_CONFLICT)
        return error_set(err, r, "cannot read %.12s: %s", commit->id.hex, cause.message);
    if (conflicts.count > 0)
        return 0;
    for (PatchFile *file = carried.files; file < carried.files + carried.count; file++) {
        PatchFile *earlier = (PatchFile *) patch_find(laid, file->path);
        if (earlier) {
            entry_release(&earlier->after);
            earlier->after = entry_copy(&file->after);
        } else {
            patch_add(laid, file->path, &file->before, &file->after);
        }
    }
    return carried.count > 0;
}

/* Lays the chosen commits on the failing one, oldest first, and clears the flags of those that it cannot take. */
static int commits_lay(const Incoming *incoming, bool *chosen, Patch *ret_patch, Error *err) {
    const Workspace *workspace = incoming->shrink->workspace;
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(patch_release) Patch laid = {0};

    int r = repo_open(repo_path(workspace->spec.repo), &repo, err);
    for (size_t i = incoming->commits.count; r >= 0 && i-- > 0;)
        if (chosen[i])
            chosen[i] = (r = commit_lay(workspace, repo, &incoming->commits.items[i].info, &laid, err)) > 0;
    /* The copy leaves out a file that one commit changed and another put back. */
    patch_select(&laid, NULL, NULL, ret_patch);
    return r;
}

static int commits_pass(void *userdata, const bool *keep, Error *err) {
    const Incoming *incoming = userdata;
    SCOPED(memory_release) bool *chosen = xalloc(incoming->commits.count + 1);
    SCOPED(patch_release) Patch patch = {0};
    Error cause = {0};

    memcpy(chosen, keep, incoming->commits.count);
    int r = commits_lay(incoming, chosen, &patch, &cause);
    if (r >= 0)
        r = patch_try(incoming->shrink, &patch, &cause);
    if (r == PATCH_CONFLICT)
        return 0;
    return r < 0 ? error_set(err, r, "%s", cause.message) : r;
}

static bool commit_is_mentioned(const Failure *failure, Repo *repo, const CommitInfo *commit) {
    SCOPED(strings_release) Strings paths = {0};

    (void) repo_changes(repo, &commit->parent, &commit->id, &paths, IGNORE_ERROR("it is only a hint"));
    FOR_EACH_STRING (path, &paths)
        if (failure_mentions(failure, path) != MENTION_NONE)
            return true;
    return false;
}

/* Chooses few whole commits that pass, and returns 1 if there are any. The base may be red for a reason of its own, in
 * files that this failure has nothing to do with. */
static int commits_choose(Incoming *incoming, Repo *repo, bool *chosen, Patch *ret_patch, Error *err) {
    size_t count = incoming->commits.count;
    SCOPED(memory_release) bool *mentioned = xalloc(count + 1);

    for (size_t i = 0; i < count; i++) {
        chosen[i] = true;
        mentioned[i] = commit_is_mentioned(incoming->shrink->failure, repo, &incoming->commits.items[i].info);
    }
    int r = commits_pass(incoming, chosen, err);
    if (r == 0)
        r = commits_pass(incoming, memcpy(chosen, mentioned, count), err);
    if (r <= 0)
        return r;
    r = parts_cut(incoming->shrink, (Shrink){count, commits_pass, incoming, .hint = mentioned}, chosen, NULL, err);
    if (r >= 0)
        r = commits_lay(incoming, chosen, ret_patch, err);
    return r < 0 ? r : 1;
}

/* The base may have corrected or taken back a part of the commit that no check looks at. */
static int amendment_flag(Attempt *attempt, const Incoming *incoming, const bool *chosen, Error *err) {
    const Base *base = incoming->base;
    SCOPED(strings_release) Strings paths = {0};
    Repo *repo = attempt->fork->repo;
    size_t oldest = incoming->commits.count;

    while (oldest > 0 && !chosen[oldest - 1])
        oldest--;
    for (size_t i = 0; i < oldest; i++) {
        const CommitInfo *later = &incoming->commits.items[i].info;
        SCOPED(patch_release) Patch own = {0};

        int r = chosen[i] ? history_patch(repo, &later->parent, &later->id, &own, err) : 0;
        if (r < 0)
            return r;
        for (PatchFile *file = own.files; file < own.files + own.count; file++) {
            SCOPED(patch_release) Patch missing = {0};

            /* The newest chosen commit has the last word on a file. */
            if (strings_contain(&paths, file->path) || path_is_prose(file->path) || path_is_lockfile(file->path))
                continue;
            strings_add(&paths, file->path);
            if (patch_rebase(repo, &(Patch){file, 1}, &base->tip, &missing, IGNORE_ERROR("a conflict is flagged")) <
                    0 ||
                missing.count > 0)
                flag_set_add(&attempt->raised, FLAG_GUESS, file->path,
                             "it takes %.12s, whose lines in '%.200s' %s has changed again since", later->id.hex,
                             file->path, base->name);
        }
    }
    return 0;
}

static bool is_mentioned(const void *failure, const PatchFile *file) {
    return failure_mentions(failure, file->path) != MENTION_NONE && !path_is_manifest(file->path);
}

typedef struct Reachable {
    const char *prefix;
    const Patch *patch;
} Reachable;

/* In the project's folder, and not bound to a lockfile that changes outside it. */
static bool is_within_reach(const void *userdata, const PatchFile *file) {
    const Reachable *reachable = userdata;
    const Patch *patch = reachable->patch;

    if (!path_below(file->path, reachable->prefix))
        return false;
    for (size_t i = path_is_manifest(file->path) ? 0 : patch->count; i < patch->count; i++)
        if (!path_below(patch->files[i].path, reachable->prefix) && lockfile_covers(patch->files[i].path, file->path))
            return false;
    return true;
}

/* The last resort, when the commit with the fix conflicts or reaches beyond the project. Returns 1 if hunks pass. */
static int hunks_choose(const Incoming *incoming, Repo *repo, Patch *ret_patch, Strings *out_conflicts, Error *err) {
    const Workspace *workspace = incoming->shrink->workspace;
    const Base *base = incoming->base;
    SCOPED(patch_release) Patch all = {0}, carried = {0};

    int r = history_patch(repo, &base->fork_point, &base->tip, &all, err);
    if (r < 0)
        return error_add(err, r, "cannot read what is new on %s", base->name);
    r = locked_carry(&(Carry){repo, &base->fork_point, &workspace->spec.commit, NULL}, &all, &carried, out_conflicts,
                     err);
    patch_select(&carried, is_within_reach, &(Reachable){workspace->prefix, &carried}, ret_patch);
    if (r >= 0 && (r = patch_try(incoming->shrink, ret_patch, err)) == 0) {
        patch_release(&carried);
        carried = MOVE(*ret_patch);
        patch_select(&carried, is_mentioned, incoming->shrink->failure, ret_patch);
        r = patch_try(incoming->shrink, ret_patch, err);
    }
    if (r <= 0)
        return r;
    r = patch_cut(incoming->shrink, ret_patch, NULL, err);
    return r < 0 ? r : 1;
}

static void source_describe(Attempt *attempt, const Incoming *incoming, const bool *chosen) {
    SCOPED(buffer_release) Buffer summary = {0};
    json_t *commits = json_array();

    buffer_printf(&summary, "it takes the fix from %s", incoming->base->name);
    for (size_t i = incoming->commits.count; i-- > 0 && json_array_size(commits) < COMMITS_NAMED;) {
        const CommitInfo *commit = &incoming->commits.items[i].info;
        if (!chosen[i])
            continue;
        buffer_printf(&summary, "%s %.12s", json_array_size(commits) > 0 ? "," : ":", commit->id.hex);
        json_array_append_new(commits,
                              json_pack("{s:s, s:o}", "commit", commit->id.hex, "subject", json_text(commit->subject)));
    }
    json_set_text(attempt->details, "summary", summary.data);
    json_set_text(attempt->details, "base", incoming->base->name);
    json_object_set_new(attempt->details, "commits", commits);
}

/* Returns 1 if the base had the fix. */
static int base_try(Attempt *attempt, const Base *base, Error *err) {
    PatchShrink shrink = {attempt->fork->workspace, attempt->failure, attempt->trials,
                          .name = json_get_label(attempt->options, "name")};
    SCOPED(incoming_release) Incoming incoming = {.shrink = &shrink, .base = base};
    SCOPED(patch_release) Patch patch = {0};
    SCOPED(strings_release) Strings conflicts = {0};
    Repo *repo = attempt->fork->repo;
    bool chosen[COMMITS_SEARCHED] = {0};

    int r = history_read(repo, &base->tip, &shrink.workspace->spec.commit, HISTORY_FIRST_PARENTS, COMMITS_SEARCHED,
                         &incoming.commits, err);
    if (r >= 0)
        r = commits_choose(&incoming, repo, chosen, &patch, err);
    if (r > 0) {
        r = amendment_flag(attempt, &incoming, chosen, err);
    } else if (r == 0 && (r = hunks_choose(&incoming, repo, &patch, &conflicts, err)) > 0) {
        for (size_t i = 0; i < incoming.commits.count; i++)
            chosen[i] = commit_shares_change(repo, &incoming.commits.items[i], &patch);
        flag_set_add(&attempt->raised, FLAG_GUESS, NULL,
                     "no whole commits of %s pass here, so it takes only the hunks that the check needs", base->name);
    } else if (r == 0) {
        SCOPED(memory_release) char *names = strings_join(&conflicts, ", ");
        verification_set(&attempt->end, VERDICT_EMPTY, "%s %s%s", base->name,
                         *names ? "conflicts in " : "does not have the fix", names);
        return 0;
    }
    if (r >= 0)
        r = patch_place(attempt->fork, &patch, err);
    if (r < 0)
        return r;
    source_describe(attempt, &incoming, chosen);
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
