#include "stages/links.h"

#include <strings.h>

#include "base/text.h"
#include "stages/paths.h"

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

static int link_collect(void *links, const char *path, const Entry *entry, Error *err) {
    (void) err;
    if (entry->mode == ENTRY_LINK)
        links_add(links, path, buffer_text(&entry->content));
    return 0;
}

typedef struct Walk {
    const Links *links;
    int (*compare)(const char *, const char *);
    Buffer place; /* Where the walk stands: a path with no link in it. */
    unsigned hops;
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
        (void) link_collect(&after, file->path, &file->after, err);
    }
    if (touched.count == 0)
        return 0;
    int r = repo_visit(repo, NULL, base, link_collect, &before, err);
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
