#include "stages/culprit/reversal.h"

#include <stdio.h>

#include "base/text.h"
#include "git/hunks.h"
#include "stages/culprit/locked.h"
#include "stages/prepare/workspace.h"

enum { BLAME_LIMIT = 1024 };

void reversal_release(Reversal *reversal) {
    patch_release(&reversal->patch);
    patch_release(&reversal->guilty);
    strings_release(&reversal->submodules);
    *reversal = (Reversal){0};
}

static void reversal_adopt(Reversal *reversal, Patch *patch) {
    patch_release(&reversal->guilty);
    patch_reverse(patch, &reversal->guilty);
    reversal->patch = MOVE(*patch);
    reversal->passes = true;
}

static int submodules_list(Repo *repo, Reversal *reversal, Error *err) {
    const CommitInfo *commit = &reversal->commit.info;
    SCOPED(strings_release) Strings paths = {0};

    /* A checkout's snapshot has the files of every submodule in its place, moved or not. */
    int r = reversal->commit.uncommitted ? 0 : repo_changes(repo, &commit->parent, &commit->id, &paths, err);
    /* Between two commits, they are all that history_patch() leaves out. */
    FOR_EACH_STRING (path, &paths)
        if (!patch_find(&reversal->guilty, path))
            strings_add(&reversal->submodules, path);
    return r;
}

static int commit_undo(const PatchShrink *shrink, Repo *repo, Reversal *reversal, Error *err) {
    const CommitInfo *commit = &reversal->commit.info;
    SCOPED(patch_release) Patch opposite = {0}, patch = {0};
    SCOPED(strings_release) Strings conflicts = {0};

    int r = history_patch(repo, &commit->parent, &commit->id, &reversal->guilty, err);
    if (r >= 0)
        r = submodules_list(repo, reversal, err);
    if (r < 0)
        return r;
    patch_reverse(&reversal->guilty, &opposite);
    r = locked_carry(&(Carry){repo, &commit->id, &shrink->workspace->spec.commit, NULL}, &opposite, &patch, &conflicts,
                     err);
    if (r >= 0)
        r = patch_try(shrink, &patch, err) ?: patch_prove(shrink, &patch, err);
    if (r == 0 && reversal->submodules.count > 0)
        return error_set(err, -ENOTSUP, "it moves the submodule '%.300s', which a patch cannot undo",
                         reversal->submodules.items[0]);
    if (r == 0 && reversal->commit.uncommitted && reversal->guilty.count == 0)
        return error_set(err, -ENOTSUP, "it lies in a submodule or a filtered file, which a patch cannot undo");
    if (r == 0 && conflicts.count > 0)
        return error_set(err, PATCH_CONFLICT, "later commits conflict with undoing it in %s", conflicts.items[0]);
    if (r == 0)
        return error_set(err, -ENOENT, "the checks still fail without it");
    if (r > 0)
        r = patch_cut(shrink, &patch, NULL, err);
    if (r >= 0)
        reversal_adopt(reversal, &patch);
    return r;
}

void reversal_of_commit(const PatchShrink *shrink, Repo *repo, const HistoryCommit *commit, Reversal *reversal) {
    Error err = {0};

    reversal_release(reversal);
    reversal->commit = *commit;
    if (commit_undo(shrink, repo, reversal, &err) < 0)
        snprintf(reversal->note, sizeof reversal->note, "%.500s", err.message);
}

static void lines_add(char sign, const Entry *side, Span span, Strings *out) {
    SCOPED(strings_release) Strings lines = {0};

    strings_split(&lines, buffer_text(&side->content) + span.start, span.size, '\n');
    FOR_EACH_STRING (line, &lines)
        strings_adopt(out, xformat("%c%s", sign, line));
}

/* Appends, sorted, each changed line behind its sign. False if the file does not change by lines alone. */
static bool file_lines(PatchFile *file, Strings *out) {
    SCOPED(hunks_release) Hunks hunks = {0};
    Patch patch = {file, 1};
    bool by_lines = hunks_split(&patch, &hunks, IGNORE_ERROR("it is only a hint")) >= 0;

    for (size_t i = 0; i < hunks.count; i++) {
        by_lines = by_lines && hunks.items[i].kind == HUNK_LINES;
        lines_add('-', &file->before, hunks.items[i].before, out);
        lines_add('+', &file->after, hunks.items[i].after, out);
    }
    strings_sort(out);
    return by_lines;
}

bool commit_shares_change(Repo *repo, const HistoryCommit *commit, const Patch *patch) {
    for (size_t i = 0; i < patch->count; i++) {
        SCOPED(patch_release) Patch own = {0};
        SCOPED(strings_release) Strings wanted = {0}, changed = {0};

        if (history_file_change(repo, commit, patch->files[i].path, &own, IGNORE_ERROR("it is only a hint")) < 0 ||
            own.count == 0)
            continue;
        if (!file_lines(&patch->files[i], &wanted) || wanted.count == 0)
            return true;
        (void) file_lines(own.files, &changed);
        FOR_EACH_STRING (line, &changed)
            if (strings_search(&wanted, line))
                return true;
    }
    return false;
}

/* The blame stays with the commit if it made any of the guilty lines, and else goes to the oldest commit that did. */
static void blame_settle(const PatchShrink *shrink, Repo *repo, const ObjectId *green, Reversal *reversal) {
    const ObjectId *failing = &shrink->workspace->spec.commit;
    SCOPED(history_release) History since = {0};
    SCOPED(strings_release) Strings others = {0};
    bool settled = commit_shares_change(repo, &reversal->commit, &reversal->guilty);

    (void) history_read(repo, failing, green, HISTORY_NO_MERGES, BLAME_LIMIT, &since,
                        IGNORE_ERROR("the blame stays then"));
    for (size_t i = since.count; i-- > 0;) {
        const HistoryCommit *commit = &since.items[i];
        if (text_equal(commit->info.id.hex, reversal->commit.info.id.hex) ||
            !commit_shares_change(repo, commit, &reversal->guilty))
            continue;
        if (settled)
            strings_adopt(&others,
                          commit->uncommitted ? xstrdup("uncommitted work") : xstrndup(commit->info.id.hex, 12));
        else
            reversal->commit = *commit;
        settled = true;
    }
    SCOPED(memory_release) char *names = strings_join(&others, ", ");
    snprintf(reversal->note, sizeof reversal->note, "%s%.400s", *names ? "it also undoes lines of " : "", names);
}

void reversal_widen(const PatchShrink *shrink, Repo *repo, const ObjectId *green, Reversal *reversal) {
    SCOPED(patch_release) Patch patch = {0};
    SCOPED(strings_release) Strings files = {0};
    PatchShrink hinted = *shrink;
    Shrunk shrunk;
    Error err = {0};

    for (size_t i = 0; i < reversal->guilty.count; i++)
        strings_add(&files, reversal->guilty.files[i].path);
    hinted.hint = &files;
    /* All of it gives the green commit's files. A large rest that merely ran out of runs would accuse the innocent. */
    if (history_patch(repo, &shrink->workspace->spec.commit, green, &patch, &err) < 0 ||
        patch_cut(&hinted, &patch, &shrunk, &err) < 0 || !shrunk.minimal || patch_try(shrink, &patch, &err) <= 0)
        return;
    reversal_adopt(reversal, &patch);
    blame_settle(shrink, repo, green, reversal);
}
