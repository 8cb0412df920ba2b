#include "git/history.h"

#include "base/text.h"
#include "git/content/normal.h"
#include "git/objects.h"

#define PATCH_SIZE_LIMIT (128 * MIB)
#define ONE_FILE_LIMIT (8 * MIB)
#define PATCH_FILE_LIMIT 5000

/* A line of rev-list: a commit, and those of its parents that the history has. */
static int commit_describe(Repo *repo, const char *line, HistoryCommit *ret_commit, Error *err) {
    SCOPED(commit_release) git_commit *commit = NULL;
    ObjectId id = {0}, parent = {0};

    (void) sscanf(line, "%40s %40s %40s", id.hex, parent.hex, ret_commit->merged.hex);
    int r = repo_commit(repo, id.hex, &ret_commit->info, err);
    if (r < 0)
        return r;
    git_oid oid = id_to_oid(&id);
    if (git_commit_lookup(&commit, repo->git, &oid) < 0)
        return library_error(err, "cannot read a commit");

    const git_signature *author = git_commit_author(commit);
    snprintf(ret_commit->author, sizeof ret_commit->author, "%s", author->name);
    ret_commit->uncommitted =
        text_equal(author->email, "darn@localhost") && text_equal(ret_commit->info.subject, SNAPSHOT_MESSAGE);
    ret_commit->cut = *ret_commit->info.parent.hex && !*parent.hex;
    ret_commit->info.parent = parent;
    return 0;
}

int history_read(Repo *repo, const ObjectId *tip, const ObjectId *stop, HistoryWalk walk, size_t limit, History *out,
                 Error *err) {
    SCOPED(memory_release) char *most = xformat("--max-count=%zu", limit);
    SCOPED(memory_release) char *range = stop ? xformat("%s..%s", stop->hex, tip->hex) : xstrdup(tip->hex);

    SCOPED(strings_release) Strings lines = {0};
    const char *choice = walk == HISTORY_FIRST_PARENTS ? "--first-parent" : "--no-merges";

    int r = program_split(REPO_CALL(repo, "rev-list", "--parents", choice, most, range, "--"), '\n', &lines, err);
    for (size_t i = 0; r >= 0 && i < lines.count; i++)
        r = commit_describe(repo, lines.items[i], ARRAY_PUSH(out->items, out->count), err);
    return r < 0 ? error_add(err, r, "cannot read the history of %.12s", tip->hex) : 0;
}

void history_release(History *history) {
    free(history->items);
    *history = (History){0};
}

int history_fork_point(Repo *repo, const ObjectId *a, const ObjectId *b, ObjectId *ret_commit, Error *err) {
    SCOPED(memory_release) char *hex = NULL;
    GitCall call = {.git_dir = repo->path, .words = WORDS("merge-base", a->hex, b->hex), .asks = true};

    int r = program_line(&call, &hex, err);
    if (r < 0)
        return r;
    if (!hex || !id_is_valid(hex))
        return error_set(err, -ENOENT, "%.12s and %.12s have no history in common", a->hex, b->hex);
    *ret_commit = object_id_of(hex);
    return 0;
}

/* Fills the empty 'out'. Between a snapshot and a commit, what git made of the commit's files is no change. */
static int changes_read(Repo *repo, const ObjectId *from, const ObjectId *to, Strings *paths, size_t room, Patch *out,
                        Error *err) {
    bool raw = content_is_raw(repo, from);
    const ObjectId *stored = raw == content_is_raw(repo, to) ? NULL : raw ? to : from;

    int r = stored ? normal_drop_brought(repo, stored, raw ? from : to, paths, err) : 0;
    if (paths->count > PATCH_FILE_LIMIT)
        r = -EFBIG;
    for (size_t i = 0; r >= 0 && i < paths->count; i++) {
        SCOPED(entry_release) Entry before = {0}, after = {0};
        r = side_read(repo, from, paths->items[i], room, &before, err);
        if (r >= 0)
            r = side_read(repo, to, paths->items[i], room - before.content.size, &after, err);
        room -= before.content.size + after.content.size;
        if (r >= 0 && before.mode != ENTRY_OTHER && after.mode != ENTRY_OTHER)
            patch_add(out, paths->items[i], &before, &after);
    }
    return r < 0 || !stored ? r : normal_side_check_out(repo, stored, raw ? from : to, raw, out, err);
}

int history_patch(Repo *repo, const ObjectId *from, const ObjectId *to, Patch *ret_patch, Error *err) {
    SCOPED(strings_release) Strings paths = {0};
    SCOPED(patch_release) Patch patch = {0};

    int r = repo_changes(repo, from, to, &paths, err);
    if (r >= 0)
        r = changes_read(repo, from, to, &paths, PATCH_SIZE_LIMIT, &patch, err);
    if (r == -EFBIG)
        return error_set(err, r, "the change is past the limit of %d files or %s", PATCH_FILE_LIMIT,
                         size_text(PATCH_SIZE_LIMIT).text);
    if (r < 0)
        return r;
    *ret_patch = MOVE(patch);
    return 0;
}

/* The mode is negative if the commit cannot be read. */
static git_oid file_id(Repo *repo, const ObjectId *commit, const char *path, int *ret_mode) {
    SCOPED(tree_release) git_tree *tree = NULL;
    git_oid oid = {0};

    *ret_mode = commit_tree(repo, commit, &tree, IGNORE_ERROR("reading the change reports it")) < 0
                    ? -1
                    : tree_find(tree, path, &oid, IGNORE_ERROR("reading the change reports it"));
    return oid;
}

int history_file_change(Repo *repo, const HistoryCommit *commit, const char *path, Patch *out, Error *err) {
    const CommitInfo *info = &commit->info;
    SCOPED(strings_release) Strings paths = {0};
    SCOPED(patch_release) Patch change = {0};
    int old_mode, new_mode;

    if (!*info->parent.hex)
        return 0;
    git_oid old = file_id(repo, &info->parent, path, &old_mode), new = file_id(repo, &info->id, path, &new_mode);
    if (old_mode == new_mode && git_oid_equal(&old, &new))
        return 0;
    strings_add(&paths, path);
    int r = changes_read(repo, &info->parent, &info->id, &paths, 2 * ONE_FILE_LIMIT, &change, err);
    if (r >= 0 && change.count > 0)
        patch_add(out, path, &change.files->before, &change.files->after);
    return r;
}
