#include "stages/guard/guard.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/content/normal.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/guard/links.h"

/* A rule that forbids holds in any letter case; one that permits holds only as written. */
static bool is_protected(const Guard *guard, const char *path) {
    return glob_match_array(guard->project->protect, path, GLOB_ANY_CASE);
}

static bool has_control_character(const char *path) {
    for (; *path; path++)
        if ((unsigned char) *path < ' ' || *path == 0x7f)
            return true;
    return false;
}

/* What is wrong with the file, to follow "is"; or NULL. */
static const char *file_objection(const Guard *guard, const PatchFile *file) {
    const char *path = file->path;

    if (!path_is_clean(path) || (file->before.mode == ENTRY_ABSENT && has_control_character(path)))
        return "not a plain file name";
    if (path_is_gits_own(path))
        return "one of git's own files";
    if (!path_below(path, guard->prefix))
        return "outside the folder being fixed";
    if (is_protected(guard, path))
        return "protected by the configuration";
    if (glob_match_array(guard->project->allow, path, GLOB_EXACT_CASE))
        return NULL;
    const char *protection = path_protection(path);
    if (protection)
        return protection;
    return entry_is_binary(&file->after) || entry_is_binary(&file->before) ? "binary" : NULL;
}

static int size_refusal(const Guard *guard, const Patch *patch, char **ret_reason, Error *err) {
    SCOPED(buffer_release) Buffer diff = {0};
    SCOPED(memory_release) PatchFile *borrowed = xalloc((patch->count + 1) * sizeof *borrowed);
    Patch counted = {.files = borrowed};
    size_t binary_size = 0;

    for (const PatchFile *file = patch->files; file < patch->files + patch->count; file++) {
        if (path_is_lockfile(file->path) || glob_match_array(guard->project->generated, file->path, GLOB_EXACT_CASE))
            continue;
        counted.files[counted.count++] = *file;
        binary_size += entry_is_binary(&file->after) ? file->after.content.size : 0;
    }
    if (counted.count > GUARD_FILE_LIMIT) {
        *ret_reason = xformat("it changes %zu files; the limit is %d", counted.count, GUARD_FILE_LIMIT);
        return 0;
    }
    int r = patch_format(&counted, &diff, err);
    if (r >= 0 && diff.size + binary_size > GUARD_SIZE_LIMIT)
        *ret_reason =
            xformat("its diff is too large: %s, and the limit is 1 MiB", size_text(diff.size + binary_size).text);
    return r;
}

static int alias_refusal(const Guard *guard, const Patch *patch, char **ret_reason, Error *err) {
    SCOPED(strings_release) Strings paths = {0}, aliases = {0};

    int r = links_find_aliases(guard->repo, guard->base, patch, &paths, &aliases, err);
    for (size_t i = 0; r >= 0 && i < paths.count && !*ret_reason; i++) {
        const char *path = paths.items[i], *alias = aliases.items[i], *what = NULL;
        if (path_is_gits_own(alias))
            what = "one of git's own files";
        else if (is_protected(guard, alias))
            what = "protected by the configuration";
        else if (!glob_match_array(guard->project->allow, alias, GLOB_EXACT_CASE) &&
                 !glob_match_array(guard->project->allow, path, GLOB_EXACT_CASE))
            what = path_protection(alias);
        if (what)
            *ret_reason = xformat("'%.200s' is linked from '%.200s', which is %s", path, alias, what);
    }
    return r;
}

int guard_refusal(const Guard *guard, const Patch *patch, char **ret_reason, Error *err) {
    SCOPED(memory_release) char *link = NULL;

    *ret_reason = NULL;
    for (size_t i = 0; i < patch->count; i++) {
        const char *objection = file_objection(guard, &patch->files[i]);
        if (objection) {
            *ret_reason = xformat("'%.300s' is %s", patch->files[i].path, objection);
            return 0;
        }
    }
    int r = links_find_escape(guard->repo, guard->base, patch, &link, err);
    if (r < 0)
        return r;
    if (link) {
        *ret_reason = xformat("'%.300s' is a link that leaves the tree", link);
        return 0;
    }
    r = alias_refusal(guard, patch, ret_reason, err);
    if (r >= 0 && !*ret_reason)
        r = normal_refusal(guard->repo, guard->base, patch, ret_reason, err);
    return r < 0 || *ret_reason ? r : size_refusal(guard, patch, ret_reason, err);
}

bool guard_is_generated(const Guard *guard, const char *path) {
    return glob_match_array(guard->project->generated, path, GLOB_EXACT_CASE);
}
