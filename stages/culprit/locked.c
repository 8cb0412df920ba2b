#include "stages/culprit/locked.h"

#include "base/quantity.h"
#include "git/content/normal.h"
#include "stages/common/lockfiles.h"
#include "stages/common/paths.h"
#include "stages/common/requirements.h"
#include "stages/guard/proposal.h"

#define FILE_LIMIT (64 * MIB)

static bool hunk_changes_requirements(const Hunk *hunk) {
    SCOPED(patch_release) Patch alone = {0};
    Hunks one = {&(Patch){(PatchFile *) hunk->file, 1}, (Hunk *) hunk, 1};

    hunks_select(&one, &(bool){true}, &alone);
    return alone.count > 0 && requirements_differ(alone.files, OWN_VERSION_COUNTS);
}

/* A group goes by its first hunk. */
static void groups_join(size_t *groups, size_t count, size_t a, size_t b) {
    size_t first = a < b ? a : b, second = a < b ? b : a;

    for (size_t i = second; first != second && i < count; i++)
        if (groups[i] == second)
            groups[i] = first;
}

size_t locked_group(const Hunks *hunks, size_t *ret_groups) {
    const Hunk *items = hunks->items;
    size_t count = 0;

    for (size_t i = 0; i < hunks->count; i++)
        ret_groups[i] = i > 0 && items[i].file == items[i - 1].file && path_is_lockfile(items[i].file->path)
                            ? ret_groups[i - 1]
                            : i;
    for (size_t lock = 0; lock < hunks->count; lock++) {
        const PatchFile *file = items[lock].file;
        if ((lock > 0 && items[lock - 1].file == file) || !path_is_lockfile(file->path))
            continue;
        for (size_t i = 0; i < hunks->count; i++)
            if (items[i].file != file && lockfile_covers(file->path, items[i].file->path) &&
                hunk_changes_requirements(&items[i]))
                groups_join(ret_groups, hunks->count, ret_groups[lock], ret_groups[i]);
    }
    for (size_t i = 0; i < hunks->count; i++)
        ret_groups[i] = ret_groups[i] == i ? count++ : ret_groups[ret_groups[i]];
    return count;
}

static int current_read(void *userdata, const char *path, Entry *ret_entry, Error *err) {
    const Carry *carry = userdata;
    const PatchFile *laid = carry->laid ? patch_find(carry->laid, path) : NULL;

    if (!laid)
        return repo_read(carry->repo, carry->onto, path, FILE_LIMIT, ret_entry, err);
    *ret_entry = entry_copy(&laid->after);
    return 0;
}

static bool file_is_locked(const char *lockfile, const PatchFile *file) {
    return lockfile_covers(lockfile, file->path) && requirements_differ(file, OWN_VERSION_COUNTS);
}

/* Returns 1 if the lockfile and its manifests' requirements are as the patch expects, or as it leaves them. */
static int lock_is_undisturbed(const Carry *carry, const Patch *patch, const char *lockfile, Error *err) {
    SCOPED(strings_release) Strings paths = {0};
    bool as_before = true, as_after = true;

    int r = repo_changes(carry->repo, carry->from, carry->onto, &paths, err);
    for (size_t i = 0; carry->laid && i < carry->laid->count; i++)
        strings_add(&paths, carry->laid->files[i].path);
    for (size_t i = 0; i < patch->count; i++)
        strings_add(&paths, patch->files[i].path);
    strings_sort(&paths);
    for (size_t i = 0; r >= 0 && i < paths.count; i++) {
        SCOPED(entry_release) Entry expected = {0}, current = {0};
        char *path = paths.items[i];
        const PatchFile *own = patch_find(patch, path);

        if (!lockfile_covers(lockfile, path))
            continue;
        r = repo_read(carry->repo, carry->from, path, FILE_LIMIT, &expected, err);
        if (r >= 0)
            r = current_read((void *) carry, path, &current, err);
        PatchFile before = {path, expected, current}, after = {path, own ? own->after : expected, current};
        as_before = as_before && !file_is_locked(lockfile, &before);
        as_after = as_after && !file_is_locked(lockfile, &after);
    }
    return r < 0 ? r : as_before || as_after;
}

static int lockfiles_concerned(const Carry *carry, const Patch *patch, Strings *out, Error *err) {
    int r = 0;

    for (const PatchFile *file = patch->files; r >= 0 && file < patch->files + patch->count; file++)
        if (path_is_lockfile(file->path))
            strings_add(out, file->path);
        else if (path_is_manifest(file->path) && requirements_differ(file, OWN_VERSION_COUNTS))
            r = lockfiles_above(carry->repo, carry->onto, file->path, out, err);
    strings_sort(out);
    return r;
}

static int conflicts_find(const Carry *carry, const Patch *patch, Strings *out, Error *err) {
    for (size_t i = 0; i < patch->count; i++) {
        SCOPED(patch_release) Patch merged = {0};
        Error cause = {0};

        int r = patch_merge(&(Patch){&patch->files[i], 1}, current_read, (void *) carry, &merged, &cause);
        if (r == PATCH_CONFLICT)
            strings_add(out, patch->files[i].path);
        else if (r < 0)
            return error_set(err, r, "%s", cause.message);
    }
    return 0;
}

/* Two lockfiles may share a manifest, so one that is held back can hold back another. */
static int conflicts_spread(const Carry *carry, const Patch *patch, Strings *conflicts, Error *err) {
    SCOPED(strings_release) Strings lockfiles = {0};

    int r = lockfiles_concerned(carry, patch, &lockfiles, err);
    for (size_t known = SIZE_MAX; r >= 0 && known != conflicts->count;) {
        known = conflicts->count;
        for (size_t i = 0; r >= 0 && i < lockfiles.count; i++) {
            SCOPED(strings_release) Strings members = {0};
            bool held = (r = lock_is_undisturbed(carry, patch, lockfiles.items[i], err)) == 0;

            for (const PatchFile *file = patch->files; file < patch->files + patch->count; file++)
                if (file_is_locked(lockfiles.items[i], file)) {
                    strings_add(&members, file->path);
                    held = held || strings_contain(conflicts, file->path);
                }
            for (size_t j = 0; held && j < members.count; j++)
                strings_add(conflicts, members.items[j]);
        }
        strings_sort(conflicts);
    }
    return r;
}

static bool is_absent_from(const void *sorted, const PatchFile *file) {
    return !strings_search(sorted, file->path);
}

int locked_carry(const Carry *carry, const Patch *patch, Patch *ret_patch, Strings *out_conflicts, Error *err) {
    SCOPED(strings_release) Strings conflicts = {0};
    SCOPED(patch_release) Patch merged = {0}, rest = {0};
    int r = 0;

    if (patch_merge(patch, current_read, (void *) carry, &merged, IGNORE_ERROR("each file is tried next")) < 0)
        r = conflicts_find(carry, patch, &conflicts, err);
    /* A checkout has the real content where a commit has an LFS pointer or an encrypted file. */
    for (size_t i = 0; i < patch->count; i++)
        if (normal_is_stand_in(&patch->files[i].after) && content_is_raw(carry->repo, carry->onto))
            strings_add(&conflicts, patch->files[i].path);
    if (r >= 0)
        r = conflicts_spread(carry, patch, &conflicts, err);
    if (r < 0)
        return r;
    strings_extend(out_conflicts, &conflicts);
    patch_select(patch, is_absent_from, &conflicts, &rest);
    return patch_merge(&rest, current_read, (void *) carry, ret_patch, err);
}
