#include "stages/guard/links.h"

#include <limits.h>
#include <strings.h>

#include "base/text.h"
#include "git/survey.h"
#include "stages/common/paths.h"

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

int links_find_escape(Repo *repo, const ObjectId *base, const Patch *patch, char **ret_path, Error *err) {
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

int links_find_aliases(Repo *repo, const ObjectId *base, const Patch *patch, Strings *out_paths, Strings *out_aliases,
                       Error *err) {
    SCOPED(links_release) Links links = {0};

    int r = links_read(repo, base, &links, err);
    for (size_t i = 0; r >= 0 && i < links.paths.count; i++)
        aliases_add(&links, links.paths.items[i], patch, out_paths, out_aliases);
    return r;
}
