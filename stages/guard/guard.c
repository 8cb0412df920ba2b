#include "stages/guard/guard.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/content/normal.h"
#include "git/survey.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include <limits.h>
#include <strings.h>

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

enum { HOP_LIMIT = 40 }; /* The kernel's. */

/* Two lists in step. */
typedef struct Links {
    Strings paths, targets;
} Links;

static void links_release(Links *links) {
    strings_release(&links->paths);
    strings_release(&links->targets);
}

static void links_add(Links *links, const char *path, const char *target) {
    strings_add(&links->paths, path);
    strings_add(&links->targets, target);
}

static void link_collect(Links *links, const char *path, const Entry *entry) {
    if (entry->mode == ENTRY_LINK)
        links_add(links, path, buffer_text(&entry->content));
}

static int links_read(Repo *repo, const ObjectId *commit, Links *links, Error *err) {
    SCOPED(strings_release) Strings paths = {0};

    int r = repo_links(repo, commit, &paths, err);
    for (size_t i = 0; r >= 0 && i < paths.count; i++) {
        SCOPED(entry_release) Entry entry = {0};
        if ((r = repo_read(repo, commit, paths.items[i], PATH_MAX, &entry, err)) >= 0)
            link_collect(links, paths.items[i], &entry);
    }
    return r;
}

typedef struct Walk {
    const Links *links;
    int (*compare)(const char *, const char *);
    Buffer place; /* Where the walk stands: a path with no link in it. */
    unsigned hops;
    Strings *crossed; /* Gets the links on the way. May be NULL. */
} Walk;

static void walk_up(Walk *walk) {
    char *slash = strrchr(walk->place.data, '/');

    walk->place.size = slash ? (size_t) (slash - walk->place.data) : 0;
    walk->place.data[walk->place.size] = '\0';
}

static const char *walk_target(const Walk *walk) {
    for (size_t i = 0; i < walk->links->paths.count; i++)
        if (walk->compare(walk->links->paths.items[i], walk->place.data) == 0)
            return walk->links->targets.items[i];
    return NULL;
}

/* Follows 'path' as the kernel would, and says whether it stayed inside. */
static bool walk_follow(Walk *walk, const char *path) {
    SCOPED(strings_release) Strings parts = {0};

    if (!*path || *path == '/' || walk->hops++ > HOP_LIMIT)
        return false;
    strings_split(&parts, path, strlen(path), '/');
    FOR_EACH_STRING (part, &parts) {
        if (text_equal(part, "."))
            continue;
        if (text_equal(part, "..")) {
            if (walk->place.size == 0)
                return false;
            walk_up(walk);
            continue;
        }
        /* Installed packages hold links of their own, which no commit shows. */
        if (path_is_gits_own(part) || path_is_installed(part))
            return false;
        buffer_printf(&walk->place, "%s%s", walk->place.size > 0 ? "/" : "", part);
        const char *target = walk_target(walk);
        if (!target)
            continue;
        if (walk->crossed)
            strings_add(walk->crossed, walk->place.data);
        walk_up(walk);
        if (!walk_follow(walk, target))
            return false;
    }
    return true;
}

/* The patch may end up on a file system that ignores letter case. */
static bool link_escapes(const Links *links, const char *path) {
    Walk exact = {.links = links, .compare = strcmp}, folded = {.links = links, .compare = strcasecmp};
    bool stays = walk_follow(&exact, path) && walk_follow(&folded, path);

    buffer_release(&exact.place);
    buffer_release(&folded.place);
    return !stays;
}

/* Gives a link that the patch adds, or that it redirects through another, and that leads out of the tree, into ".git"
 * or installed packages, or in a circle; or NULL. The caller frees it. */
static int links_find_escape(Repo *repo, const ObjectId *base, const Patch *patch, char **ret_path, Error *err) {
    SCOPED(links_release) Links before = {0}, after = {0};
    SCOPED(strings_release) Strings touched = {0};

    *ret_path = NULL;
    for (const PatchFile *file = patch->files; file < patch->files + patch->count; file++) {
        if (file->before.mode == ENTRY_LINK || file->after.mode == ENTRY_LINK)
            strings_add(&touched, file->path);
        link_collect(&after, file->path, &file->after);
    }
    if (touched.count == 0)
        return 0;
    int r = links_read(repo, base, &before, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < before.paths.count; i++)
        if (!strings_contain(&touched, before.paths.items[i]))
            links_add(&after, before.paths.items[i], before.targets.items[i]);

    FOR_EACH_STRING (path, &after.paths) {
        if (link_escapes(&after, path) && (strings_contain(&touched, path) || !link_escapes(&before, path))) {
            *ret_path = xstrdup(path);
            break;
        }
    }
    return 0;
}

/* Changing a link on the way changes what the first one shows, as much as changing the file at its end. */
static void aliases_add(const Links *links, const char *link, const Patch *patch, Strings *out_paths,
                        Strings *out_aliases) {
    SCOPED(strings_release) Strings reached = {0};
    Walk walk = {.links = links, .compare = strcmp, .crossed = &reached};
    bool stays = walk_follow(&walk, link);
    SCOPED(memory_release) char *end = buffer_take(&walk.place);

    for (const PatchFile *file = patch->files; file < patch->files + patch->count; file++) {
        const char *below = stays ? path_below(file->path, end) : NULL;
        if (!below && !(stays && text_equal(file->path, end)) && !strings_contain(&reached, file->path))
            continue;
        strings_add(out_paths, file->path);
        strings_adopt(out_aliases, below ? path_within(link, below) : xstrdup(link));
    }
}

/* Appends, in step, files of the patch and the other names that the base's links give them. */
static int links_find_aliases(Repo *repo, const ObjectId *base, const Patch *patch, Strings *out_paths,
                              Strings *out_aliases, Error *err) {
    SCOPED(links_release) Links links = {0};

    int r = links_read(repo, base, &links, err);
    for (size_t i = 0; r >= 0 && i < links.paths.count; i++)
        aliases_add(&links, links.paths.items[i], patch, out_paths, out_aliases);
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
