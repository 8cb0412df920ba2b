/* Three-way merges: of a patch into files that have moved on, and of two commits. */
#include "base/fs.h"
#include "git/objects.h"

typedef enum LineEnds { ENDS_NONE = 0, ENDS_LF = 1, ENDS_CRLF = 2, ENDS_MIXED = 3 } LineEnds;

static bool entry_is_text(const Entry *entry) {
    return S_ISREG(entry->mode) && !entry_is_binary(entry);
}

static LineEnds line_ends(const Entry *entry) {
    const Buffer *text = &entry->content;
    unsigned found = ENDS_NONE;

    if (!entry_is_text(entry))
        return ENDS_NONE;
    for (size_t i = 0; i < text->size; i++)
        if (text->data[i] == '\n')
            found |= i > 0 && text->data[i - 1] == '\r' ? ENDS_CRLF : ENDS_LF;
    return (LineEnds) found;
}

static Entry entry_with_ends(const Entry *entry, LineEnds ends) {
    if (ends == ENDS_NONE || line_ends(entry) == ENDS_NONE)
        return entry_copy(entry);

    Entry result = {.mode = entry->mode};
    const char *at = entry->content.data, *end = at + entry->content.size;
    for (const char *newline; (newline = memchr(at, '\n', (size_t) (end - at))); at = newline + 1) {
        buffer_append(&result.content, at, (size_t) (newline - at) - (newline > at && newline[-1] == '\r'));
        buffer_puts(&result.content, ends == ENDS_CRLF ? "\r\n" : "\n");
    }
    buffer_append(&result.content, at, (size_t) (end - at));
    return result;
}

static git_merge_file_input merge_input(const Entry *entry) {
    return (git_merge_file_input){
        .version = GIT_MERGE_FILE_INPUT_VERSION, .ptr = buffer_text(&entry->content), .size = entry->content.size};
}

/* The merging functions return 1 for a clean merge and 0 for a conflict. */
static int content_merge(const Entry *before, const Entry *after, const Entry *current, Buffer *out, Error *err) {
    const Entry *whole =
        buffer_equal(&before->content, &current->content)                                                     ? after
        : buffer_equal(&before->content, &after->content) || buffer_equal(&after->content, &current->content) ? current
                                                                                                              : NULL;
    if (whole) {
        buffer_append(out, whole->content.data, whole->content.size);
        return 1;
    }
    if (!entry_is_text(before) || !entry_is_text(after) || !entry_is_text(current))
        return 0;

    git_merge_file_input base = merge_input(before), ours = merge_input(current), theirs = merge_input(after);
    git_merge_file_result result = {0};
    library_start();
    if (git_merge_file(&result, &base, &ours, &theirs, NULL) < 0)
        return library_error(err, "cannot merge");
    int clean = result.automergeable != 0;
    buffer_append(out, result.ptr, result.len);
    git_merge_file_result_free(&result);
    return clean;
}

static int file_merge(const PatchFile *file, const Entry *current, Entry *ret_merged, Error *err) {
    LineEnds had = line_ends(&file->before), has = line_ends(current);
    LineEnds ends = (had == ENDS_LF && has == ENDS_CRLF) || (had == ENDS_CRLF && has == ENDS_LF) ? has : ENDS_NONE;
    SCOPED(entry_release)
    Entry before = entry_with_ends(&file->before, ends), after = entry_with_ends(&file->after, ends);

    if (entry_equal(current, &before) || entry_equal(current, &after)) {
        *ret_merged = entry_copy(&after);
        return 1;
    }
    if (!S_ISREG(before.mode) || !S_ISREG(after.mode) || !S_ISREG(current->mode))
        return 0;
    ret_merged->mode = before.mode == after.mode ? current->mode : after.mode;
    return content_merge(&before, &after, current, &ret_merged->content, err);
}

/* Whether each part of the way to a new file is a folder, or is free to become one. */
static int way_is_open(const Patch *patch, const char *path, PatchReader read, void *userdata, Error *err) {
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        SCOPED(memory_release) char *folder = xstrndup(path, (size_t) (slash - path));
        SCOPED(entry_release) Entry found = {0};

        const PatchFile *own = patch_find(patch, folder);
        if (own && own->after.mode != ENTRY_ABSENT)
            return 0;
        int r = own ? 0 : read(userdata, folder, &found, err);
        if (r < 0 || (found.mode != ENTRY_ABSENT && found.mode != ENTRY_DIRECTORY))
            return r < 0 ? r : 0;
    }
    return 1;
}

int patch_merge(const Patch *patch, PatchReader read, void *userdata, Patch *ret_patch, Error *err) {
    SCOPED(strings_release) Strings conflicts = {0};
    SCOPED(patch_release) Patch result = {0};

    for (size_t i = 0; i < patch->count; i++) {
        const PatchFile *file = &patch->files[i];
        SCOPED(entry_release) Entry current = {0}, merged = {0};

        int r = read(userdata, file->path, &current, err);
        if (r < 0)
            return r;
        /* The patch itself trades this folder for a file, or the file for this folder. */
        if (current.mode == ENTRY_DIRECTORY && patch_reaches_into(patch, file->path))
            entry_release(&current);
        r = file_merge(file, &current, &merged, err);
        if (r > 0 && current.mode == ENTRY_ABSENT && merged.mode != ENTRY_ABSENT)
            r = way_is_open(patch, file->path, read, userdata, err);
        if (r < 0)
            return error_add(err, r, "cannot apply the patch to '%s'", file->path);
        if (r == 0)
            strings_add(&conflicts, file->path);
        else
            patch_add(&result, file->path, &current, &merged);
    }
    if (conflicts.count > 0) {
        SCOPED(memory_release) char *names = strings_join(&conflicts, ", ");
        return error_set(err, PATCH_CONFLICT, "the patch conflicts with changes to %s", names);
    }
    *ret_patch = MOVE(result);
    return 0;
}

typedef struct CommitFiles {
    Repo *repo;
    const ObjectId *commit;
} CommitFiles;

static int commit_file_read(void *userdata, const char *path, Entry *ret_entry, Error *err) {
    const CommitFiles *files = userdata;
    return repo_read(files->repo, files->commit, path, FILE_SIZE_LIMIT, ret_entry, err);
}

int patch_rebase(Repo *repo, const Patch *patch, const ObjectId *onto, Patch *ret_patch, Error *err) {
    SCOPED(tree_release) git_tree *tree = NULL;
    SCOPED(patch_release) Patch result = {0};

    int r = commit_tree(repo, onto, &tree, err);
    if (r >= 0)
        r = patch_merge(patch, commit_file_read, &(CommitFiles){repo, onto}, &result, err);
    if (r < 0)
        return r;

    /* A folder that the patch replaces may have gained files. */
    SCOPED(memory_release) TreeEdit *edits = xalloc(result.count * sizeof *edits);
    for (size_t i = 0; i < result.count; i++)
        edits[i] = (TreeEdit){.path = result.files[i].path, .mode = result.files[i].after.mode};
    r = tree_write(repo, tree, edits, result.count, NULL, err);
    if (r < 0)
        return r;
    *ret_patch = MOVE(result);
    return 0;
}

DEFINE_RELEASE(index_release, git_index, git_index_free)

int trial_merge(Repo *repo, const ObjectId *head, const ObjectId *base, ObjectId *ret_commit, Error *err) {
    SCOPED(commit_release) git_commit *ours = NULL, *theirs = NULL;
    SCOPED(index_release) git_index *index = NULL;
    git_oid head_oid = id_to_oid(head), base_oid = id_to_oid(base), tree;
    int64_t missing = 0;

    int r = repo_count(repo, head, base, &missing, err);
    if (r < 0 || missing == 0) {
        *ret_commit = *head;
        return r;
    }
    if (git_commit_lookup(&ours, repo->git, &head_oid) < 0 || git_commit_lookup(&theirs, repo->git, &base_oid) < 0 ||
        git_merge_commits(&index, repo->git, ours, theirs, NULL) < 0)
        return library_error(err, "cannot merge");
    if (git_index_has_conflicts(index))
        return error_set(err, PATCH_CONFLICT, "%.12s conflicts with %.12s", head->hex, base->hex);
    if (git_index_write_tree_to(&tree, index, repo->git) < 0)
        return library_error(err, "cannot store the merge");

    int64_t time = git_commit_time(ours) > git_commit_time(theirs) ? git_commit_time(ours) : git_commit_time(theirs);
    SCOPED(memory_release) char *message = xformat("Merge %.12s, as CI did", base->hex);
    return commit_write(repo, &tree, WORDS(head->hex, base->hex), time > 0 ? (uint64_t) time * USEC_PER_SEC : 0,
                        message, ret_commit, err);
}
