#include "stages/promote/release/releases.h"

#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <mntent.h>

#include "base/fs.h"
#include "base/quantity.h"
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

#define START_MARK ".darn-start"

DEFINE_RELEASE(table_release, FILE, endmntent)

/* Appends a table's mount points. With 'out_binds', those of bind mounts go there. */
static void table_read(const char *file, Strings *out, Strings *out_binds) {
    SCOPED(table_release) FILE *table = setmntent(file, "re");

    for (const struct mntent *entry; table && (entry = getmntent(table));)
        if (entry->mnt_dir[0] == '/')
            strings_adopt(out_binds && strstr(entry->mnt_opts, "bind") ? out_binds : out,
                          path_absolute(entry->mnt_dir));
}

static void units_read(Strings *out, Strings *out_binds) {
    SCOPED(globfree) glob_t units = {0};

    (void) glob("/etc/systemd/system/*.mount", 0, NULL, &units);
    for (size_t i = 0; i < units.gl_pathc; i++) {
        SCOPED(buffer_release) Buffer text = {0};
        SCOPED(strings_release) Strings lines = {0};
        (void) file_read(AT_FDCWD, units.gl_pathv[i], MIB, &text, IGNORE_ERROR("it names no mount then"));
        strings_split(&lines, buffer_text(&text), text.size, '\n');
        FOR_EACH_STRING (line, &lines)
            if (text_after(line, "Where=/"))
                strings_adopt(strstr(text.data, "bind") ? out_binds : out, path_absolute(text_after(line, "Where=")));
    }
}

static char *mount_note(const char *state, const char *path) {
    SCOPED(memory_release) char *notes = releases_notes(state, path);
    return xformat("%s/mount", notes);
}

/* 'real' is 'path' as the mount table would spell it. The note is only a further guard, so it may be lost. */
static void mount_remember(const char *state, const char *path, const char *real) {
    SCOPED(memory_release) char *file = mount_note(state, path), *notes = path_parent(file);
    SCOPED(strings_release) Strings mounted = {0};
    SCOPED(buffer_release) Buffer known = {0};
    const char *deepest = "/";

    table_read("/proc/self/mounts", &mounted, NULL);
    FOR_EACH_STRING (point, &mounted)
        if (path_is_within(real, point) && strlen(point) > strlen(deepest))
            deepest = point;
    (void) file_read(AT_FDCWD, file, PATH_MAX, &known, IGNORE_ERROR("there may be none yet"));
    if (strlen(deepest) > 1 && strlen(deepest) > known.size &&
        directory_create(AT_FDCWD, notes, 0700, IGNORE_ERROR("the note may be lost")) >= 0)
        (void) file_replace(AT_FDCWD, file, deepest, strlen(deepest), 0600, IGNORE_ERROR("the note may be lost"));
}

void volume_remember(const char *state, const char *path) {
    mount_remember(state, path, path);
}

/* The path without links, as far as it exists. */
static char *path_resolve(const char *path) {
    char *real = realpath(path, NULL);
    if (real || text_equal(path, "/") || text_equal(path, "."))
        return real ?: xstrdup(path);

    SCOPED(memory_release) char *parent = path_parent(path), *above = path_resolve(parent);
    return xformat("%s/%s", text_equal(above, "/") ? "" : above, path_name(path));
}

static bool has_parents_device(const char *folder) {
    SCOPED(memory_release) char *parent = path_parent(folder);
    struct stat own, above;

    return stat(folder, &own) == 0 && stat(parent, &above) == 0 && own.st_dev == above.st_dev;
}

/* The first of the mount points above 'real' that has nothing mounted, or NULL. systemd's ReadWritePaths= binds a bare
 * folder onto itself, so that of a disk must also be on another device. */
static const char *unmounted_find(const char *real, const Strings *points, bool are_disks) {
    SCOPED(strings_release) Strings mounted = {0};

    table_read("/proc/self/mounts", &mounted, NULL);
    FOR_EACH_STRING (point, points) {
        /* Another volume's server may be down, so one that is mounted is not touched. */
        SCOPED(memory_release) char *resolved = strings_contain(&mounted, point) ? xstrdup(point) : path_resolve(point);
        if (mounted.count > 0 && !text_equal(resolved, "/") && path_is_within(real, resolved) &&
            (!strings_contain(&mounted, resolved) || (are_disks && has_parents_device(resolved))))
            return point;
    }
    return NULL;
}

/* A later one counts too: the state may have been restored from a backup. */
static bool releases_remain(const char *path, const Strings *known) {
    SCOPED(memory_release) char *folder = xformat("%s/releases", path);
    SCOPED(strings_release) Strings names = {0};

    (void) directory_list(AT_FDCWD, folder, &names, IGNORE_ERROR("unreadable counts as empty"));
    FOR_EACH_STRING (name, &names)
        FOR_EACH_STRING (link, known)
            if (releases_step_of(name) >= releases_step_of(path_name(link)))
                return true;
    return false;
}

static int presence_check(const char *state, const char *path, const char *real, const Strings *known, Error *err) {
    SCOPED(memory_release) char *note = mount_note(state, path);
    SCOPED(strings_release) Strings disks = {0}, points = {0};
    SCOPED(buffer_release) Buffer remembered = {0};
    bool found = releases_remain(path, known);

    /* As mount(8) finds it. */
    table_read(getenv("LIBMOUNT_FSTAB") ?: "/etc/fstab", &disks, &points);
    units_read(&disks, &points);
    /* Releases that are still there have moved with the path. */
    if (!found && file_read(AT_FDCWD, note, PATH_MAX, &remembered, IGNORE_ERROR("there may be none")) >= 0)
        strings_add(&points, buffer_text(&remembered));

    const char *point = unmounted_find(real, &disks, true) ?: unmounted_find(real, &points, false);
    if (point)
        return error_set(err, -ENODEV, "the volume at '%s' is not mounted", point);
    if (!found && known->count > 0)
        return error_set(err, -ENODEV,
                         "the releases that darn made in '%s' have vanished, or their volume is not mounted", path);
    return 0;
}

int volume_check(const char *state, const char *path, const Strings *known, Error *err) {
    SCOPED(memory_release) char *mark = xformat("%s/" START_MARK, path), *parent = path_parent(path);
    /* Looking for the mark also wakes an automounter. */
    bool overridden = access(mark, F_OK) == 0;
    SCOPED(memory_release) char *real = path_resolve(path);
    Error cause = {0};

    if (!overridden && presence_check(state, path, real, known, &cause) < 0)
        return error_set(err, cause.code, "%s, so nothing was written; to release there as it is, create '%s'",
                         cause.message, mark);
    const char *folder = access(path, F_OK) == 0 ? path : parent;
    if (access(folder, W_OK) < 0)
        return errno == ENOENT ? error_set(err, -ENODEV, "'%s' is missing: mount its volume, or create it", folder)
                               : error_add(err, -errno, "cannot write to '%s'", folder);
    mount_remember(state, path, real);
    return 0;
}

void volume_settle(const char *path) {
    SCOPED(memory_release) char *mark = xformat("%s/" START_MARK, path);
    (void) unlink(mark);
}
