#include "stages/guard/unignored.h"

#include "base/fs.h"
#include "base/text.h"
#include "git/ignore.h"
#include "stages/common/paths.h"
#include "stages/guard/proposal.h"
#include "stages/prepare/workspace.h"

static bool is_rules(const void *unused, const PatchFile *file) {
    (void) unused;
    return text_equal(path_name(file->path), ".gitignore") && repo_path_is_valid(file->path) &&
           file->after.mode != ENTRY_LINK;
}

static int rules_reapply(Fork *fork, const Patch *patch, const Strings *ignored, Strings *out, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    SCOPED(patch_release) Patch rules = {0};
    SCOPED(strings_release) Strings paths = {0};
    ObjectId commit;

    patch_select(patch, is_rules, NULL, &rules);
    if (rules.count == 0)
        return 0;
    FOR_EACH_STRING (path, ignored)
        strings_add(&paths, path);
    int r = patch_commit(fork->repo, &spec->commit, &rules, "Change what is ignored\n", &commit, err);
    if (r >= 0)
        r = ignore_filter(fork->repo, &commit, spec->checkout ? spec->checkout->top : NULL, &paths, err);
    for (size_t i = 0; r >= 0 && i < paths.count; i++)
        strings_add(out, paths.items[i]);
    return r;
}

static bool share_folder(const char *a, const char *b) {
    return path_name(a) - a == path_name(b) - b && strncmp(a, b, (size_t) (path_name(a) - a)) == 0;
}

/* Returns 1 if the fork has the removed file at 'path': under the same name, or in the same folder and unchanged. */
static int is_moved_to(Fork *fork, const PatchFile *removed, const char *path, size_t *reads, Error *err) {
    bool same_name = text_equal(path_name(path), path_name(removed->path));
    SCOPED(entry_release) Entry entry = {0};
    Error cause = {0};

    if ((!same_name && !share_folder(path, removed->path)) || path_is_cache(path) || path_is_installed(path) ||
        ++*reads > GUARD_FILE_LIMIT)
        return 0;
    int r = sandbox_read(fork->client, fork->name.text, path, removed->before.content.size + GUARD_SIZE_LIMIT, &entry,
                         &cause);
    if (r < 0)
        return r == -EFBIG ? 0 : error_set(err, r, "%s", cause.message);
    return same_name ? entry.mode == removed->before.mode : entry_equal(&entry, &removed->before);
}

int unignored_find(Fork *fork, const Patch *patch, const Strings *ignored, Strings *out, FlagSet *flag_set,
                   Error *err) {
    size_t reads = 0;

    if (ignored->count == 0)
        return 0;
    int r = rules_reapply(fork, patch, ignored, out, err);
    for (size_t i = 0; r >= 0 && i < patch->count; i++) {
        const PatchFile *file = &patch->files[i];
        for (size_t j = 0; r >= 0 && file->after.mode == ENTRY_ABSENT && j < ignored->count; j++) {
            const char *path = ignored->items[j];
            if ((r = is_moved_to(fork, file, path, &reads, err)) <= 0)
                continue;
            strings_add(out, path);
            flag_set_add(flag_set, FLAG_GUESS, path, "it moves '%.200s' to '%.200s', which the project ignores",
                         file->path, path);
        }
    }
    strings_sort(out);
    return r < 0 ? r : 0;
}
