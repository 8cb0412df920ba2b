#include "git/patch.h"

#include <limits.h>

#include "base/text.h"
#include "git/objects.h"

size_t path_position(const void *items, size_t count, size_t item_size, const char *path) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (strcmp(*(char *const *) ((const char *) items + middle * item_size), path) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

const PatchFile *patch_find(const Patch *patch, const char *path) {
    size_t at = path_position(patch->files, patch->count, sizeof(PatchFile), path);
    return at < patch->count && text_equal(patch->files[at].path, path) ? &patch->files[at] : NULL;
}

bool patch_reaches_into(const Patch *patch, const char *folder) {
    SCOPED(memory_release) char *prefix = xformat("%s/", folder);
    size_t at = path_position(patch->files, patch->count, sizeof(PatchFile), prefix);
    return at < patch->count && text_after(patch->files[at].path, prefix);
}

void patch_add(Patch *patch, const char *path, Entry *before, Entry *after) {
    if (entry_equal(before, after)) {
        entry_release(before);
        entry_release(after);
        return;
    }
    size_t at = path_position(patch->files, patch->count, sizeof(PatchFile), path);
    (void) ARRAY_PUSH(patch->files, patch->count);
    memmove(patch->files + at + 1, patch->files + at, (patch->count - 1 - at) * sizeof *patch->files);
    patch->files[at] = (PatchFile){xstrdup(path), *before, *after};
    *before = *after = (Entry){0};
}

void patch_release(Patch *patch) {
    for (size_t i = 0; i < patch->count; i++) {
        free(patch->files[i].path);
        entry_release(&patch->files[i].before);
        entry_release(&patch->files[i].after);
    }
    free(patch->files);
    *patch = (Patch){0};
}

bool entry_is_binary(const Entry *entry) {
    return memchr(buffer_text(&entry->content), '\0', entry->content.size < 8000 ? entry->content.size : 8000);
}

int side_read(Repo *repo, const ObjectId *commit, const char *path, size_t limit, Entry *ret_entry, Error *err) {
    int r = repo_read(repo, commit, path, limit, ret_entry, err);
    if (ret_entry->mode == ENTRY_DIRECTORY)
        entry_release(ret_entry);
    return r;
}

int patch_between(Repo *repo, const ObjectId *base, const ObjectId *head, Patch *ret_patch, Error *err) {
    SCOPED(strings_release) Strings paths = {0};
    SCOPED(patch_release) Patch patch = {0};

    int r = repo_changes(repo, base, head, &paths, err);
    if (r < 0)
        return r;
    FOR_EACH_STRING (path, &paths) {
        SCOPED(entry_release) Entry before = {0}, after = {0};
        if ((r = side_read(repo, base, path, FILE_SIZE_LIMIT, &before, err)) < 0 ||
            (r = side_read(repo, head, path, FILE_SIZE_LIMIT, &after, err)) < 0)
            return r;
        if (before.mode == ENTRY_OTHER || after.mode == ENTRY_OTHER)
            return error_set(err, -ENOTSUP, "a patch cannot change the submodule '%s'", path);
        patch_add(&patch, path, &before, &after);
    }
    *ret_patch = MOVE(patch);
    return 0;
}

static int edit_prepare(Repo *repo, const ObjectId *base, const PatchFile *file, TreeEdit *ret_edit, Error *err) {
    SCOPED(entry_release) Entry found = {0};

    if (!repo_path_is_valid(file->path))
        return error_set(err, -EINVAL, "the patch has the forbidden path '%s'", file->path);
    int r = side_read(repo, base, file->path, FILE_SIZE_LIMIT, &found, err);
    if (r < 0)
        return r;
    if (!entry_equal(&found, &file->before))
        return error_set(err, PATCH_CONFLICT, "the patch was made for another version of '%s'", file->path);
    *ret_edit = (TreeEdit){.path = file->path, .mode = file->after.mode};
    if (file->after.mode == ENTRY_ABSENT)
        return 0;
    return blob_write(repo, &file->after.content, &ret_edit->oid, err);
}

int patch_commit(Repo *repo, const ObjectId *base, const Patch *patch, const char *message, ObjectId *ret_commit,
                 Error *err) {
    SCOPED(memory_release) TreeEdit *edits = xalloc(patch->count * sizeof *edits);
    SCOPED(tree_release) git_tree *tree = NULL;
    git_oid oid;

    int r = commit_tree(repo, base, &tree, err);
    for (size_t i = 0; r >= 0 && i < patch->count; i++)
        r = edit_prepare(repo, base, &patch->files[i], &edits[i], err);
    if (r >= 0)
        r = tree_write(repo, tree, edits, patch->count, &oid, err);
    return r < 0 ? r : commit_write(repo, &oid, WORDS(base->hex), realtime_usec(), message, ret_commit, err);
}

static json_t *side_to_json(const Entry *entry) {
    if (entry->mode == ENTRY_ABSENT)
        return json_null();
    return json_pack("{s:i, s:o}", "mode", (int) entry->mode, "content",
                     json_bytes(entry->content.data, entry->content.size));
}

json_t *patch_to_json(const Patch *patch) {
    json_t *files = json_array();

    for (size_t i = 0; i < patch->count; i++) {
        const PatchFile *file = &patch->files[i];
        json_array_append_new(files,
                              json_pack("{s:o, s:o, s:o}", "path", json_bytes(file->path, strlen(file->path)), "before",
                                        side_to_json(&file->before), "after", side_to_json(&file->after)));
    }
    return files;
}

static bool side_from_json(const json_t *value, Entry *ret_entry) {
    int64_t mode = json_get_int(value, "mode");
    const json_t *content = json_object_get(value, "content");

    if (json_is_null(value))
        return true;
    if (!json_is_string(content) || (mode != ENTRY_FILE && mode != ENTRY_EXECUTABLE && mode != ENTRY_LINK))
        return false;
    ret_entry->mode = (EntryMode) mode;
    json_bytes_read(content, &ret_entry->content);
    size_t size = ret_entry->content.size;
    return mode != ENTRY_LINK || (size > 0 && size < PATH_MAX && strlen(ret_entry->content.data) == size);
}

int patch_from_json(const json_t *value, Patch *ret_patch, Error *err) {
    SCOPED(patch_release) Patch patch = {0};

    if (!json_is_array(value))
        return error_set(err, -EINVAL, "the patch is not a list of files");
    FOR_EACH_ITEM (item, value) {
        SCOPED(entry_release) Entry before = {0}, after = {0};
        SCOPED(buffer_release) Buffer bytes = {0};

        json_bytes_read(json_object_get(item, "path"), &bytes);
        const char *path = buffer_text(&bytes);
        if (strlen(path) != bytes.size || !repo_path_is_valid(path))
            return error_set(err, -EINVAL, "the patch has the forbidden path '%s'", path);
        if (patch_find(&patch, path))
            return error_set(err, -EINVAL, "the patch has '%s' twice", path);
        if (!side_from_json(json_object_get(item, "before"), &before) ||
            !side_from_json(json_object_get(item, "after"), &after))
            return error_set(err, -EINVAL, "the patch has no valid mode and content for '%s'", path);
        patch_add(&patch, path, &before, &after);
    }
    *ret_patch = MOVE(patch);
    return 0;
}
