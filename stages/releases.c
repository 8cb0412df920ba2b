#include "stages/releases.h"

#include <fts.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"

#define SPARE_LINK ".darn-current"

char *releases_link_for(int64_t step, const ObjectId *commit) {
    return xformat("releases/darn-%08" PRId64 "-%.12s", step, commit->hex);
}

static int link_read(const char *path, const char *name, char **ret_link, Error *err) {
    SCOPED(memory_release) char *file = xformat("%s/%s", path, name);
    char link[PATH_MAX] = "";

    if (readlink(file, link, sizeof link - 1) < 0 && errno != ENOENT)
        return errno == EINVAL ? error_set(err, -EEXIST, "'%s' is not a symbolic link, so darn leaves it alone", file)
                               : error_add(err, -errno, "cannot read '%s'", file);
    *ret_link = xstrdup(link);
    return 0;
}

int releases_current(const char *path, char **ret_link, Error *err) {
    return link_read(path, "current", ret_link, err);
}

static bool link_is(const char *path, const char *name, const char *expected) {
    SCOPED(memory_release) char *link = NULL;
    return link_read(path, name, &link, &(Error){0}) >= 0 && text_equal(link, expected);
}

/* The old link is moved aside and then compared, so that a change that races ours is put back and not lost. */
static int swap_in(int fd, const char *path, const char *from, const char *to) {
    unsigned how = *from && *to ? RENAME_EXCHANGE : RENAME_NOREPLACE;

    if (!link_is(path, "current", from))
        return RELEASES_MOVED;
    if (*to && symlinkat(to, fd, SPARE_LINK) < 0)
        return -errno;
    const char *source = *from ? "current" : SPARE_LINK, *destination = *from ? SPARE_LINK : "current";
    if (renameat2(fd, source, fd, destination, how) < 0) {
        if (errno != EINVAL)
            return errno == EEXIST || errno == ENOENT ? RELEASES_MOVED : -errno;
        /* This file system has only the plain rename. */
        return (*to ? renameat(fd, SPARE_LINK, fd, "current") : unlinkat(fd, "current", 0)) < 0 ? -errno : 0;
    }
    if (!*from || link_is(path, SPARE_LINK, from))
        return 0;
    return renameat2(fd, SPARE_LINK, fd, "current", how) < 0 ? -errno : RELEASES_MOVED;
}

int releases_swap(const char *path, const char *from, const char *to, Error *err) {
    SCOPED(fd_release) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_add(err, -errno, "cannot open '%s'", path);

    (void) unlinkat(fd, SPARE_LINK, 0);
    int r = swap_in(fd, path, from, to);
    (void) unlinkat(fd, SPARE_LINK, 0);
    if (r == RELEASES_MOVED)
        return error_set(err, r, "someone else changed '%s/current'", path);
    if (r < 0 || fsync(fd) < 0)
        return error_add(err, r < 0 ? r : -errno, "cannot change '%s/current'", path);
    return 0;
}

bool releases_edited(const char *path, const char *link, uint64_t since_usec) {
    SCOPED(memory_release) char *folder = xformat("%s/%s", path, link);
    FTS *walk = fts_open((char *const[]){folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    bool edited = !walk;

    for (FTSENT *entry; !edited && (entry = fts_read(walk));) {
        const struct timespec *time = &entry->fts_statp->st_ctim;
        /* Python leaves these wherever it runs. */
        if (entry->fts_info == FTS_D && text_equal(entry->fts_name, "__pycache__"))
            (void) fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            edited = (uint64_t) time->tv_sec * USEC_PER_SEC + (uint64_t) time->tv_nsec / 1000 > since_usec;
    }
    if (walk)
        (void) fts_close(walk);
    return edited;
}

int releases_remove(const char *path, const char *link, Error *err) {
    SCOPED(memory_release) char *folder = xformat("%s/%s", path, link), *spare = xformat("%s/" SPARE_LINK, path);

    (void) unlink(spare);
    return tree_remove(AT_FDCWD, folder, err);
}

static bool name_is_ours(const char *name) {
    const char *rest = text_after(name, "darn-");
    return rest && strlen(rest) == 21 && strspn(rest, "0123456789") == 8 && strspn(rest + 9, "0123456789abcdef") == 12;
}

int releases_prune(const char *path, size_t keep, const Strings *spared, Error *err) {
    SCOPED(memory_release) char *folder = xformat("%s/releases", path);
    SCOPED(strings_release) Strings names = {0};

    int r = directory_list(AT_FDCWD, folder, &names, err);
    for (size_t i = names.count, seen = 0; r >= 0 && i-- > 0;) {
        if (!name_is_ours(names.items[i]) || seen++ < keep)
            continue;
        bool in_use = false;
        FOR_EACH_STRING (link, spared)
            in_use = in_use || strstr(link, names.items[i]);
        SCOPED(memory_release) char *link = xformat("releases/%s", names.items[i]);
        r = in_use ? 0 : releases_remove(path, link, err);
    }
    return r;
}
