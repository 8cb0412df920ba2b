#include "stages/promote/release/releases.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/sha256.h"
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
    return link_read(path, name, &link, IGNORE_ERROR("unreadable is not the same")) >= 0 && text_equal(link, expected);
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

void releases_tidy(const char *path) {
    SCOPED(memory_release) char *spare = xformat("%s/" SPARE_LINK, path);
    (void) unlink(spare);
}

int64_t releases_step_of(const char *name) {
    const char *rest = text_after(name, "darn-");
    bool ours =
        rest && strlen(rest) == 21 && strspn(rest, "0123456789") == 8 && strspn(rest + 9, "0123456789abcdef") == 12;

    return ours ? strtoll(rest, NULL, 10) : 0;
}

char *releases_notes(const char *state, const char *path) {
    SCOPED(memory_release) char *digest = sha256_hex(path, strlen(path), 32);
    return xformat("%s/targets/%s", state, digest);
}
