#include "stages/promote/release/releases.h"

#include <limits.h>

#include "base/fs.h"
#include "base/text.h"
#include "stages/common/job_events.h"

#define SHARED_LIMIT 64

/* Without the slash that marks a folder. */
static char *name_of(const json_t *item) {
    const char *text = json_string_value(item) ?: "";
    return xstrndup(text, strlen(text) - text_ends_with(text, "/"));
}

int shared_check(const json_t *paths, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    if (json_array_size(paths) > SHARED_LIMIT)
        return error_set(err, -EINVAL, "at most %d paths can be shared", SHARED_LIMIT);
    FOR_EACH_ITEM (item, paths) {
        SCOPED(memory_release) char *name = name_of(item);
        if (!path_is_clean(name))
            return error_set(err, -EINVAL, "'%.200s' must be a path below the release's folder, with no '.' or '..'",
                             json_string_value(item));
        FOR_EACH_STRING (other, &names)
            if (path_is_within(other, name) || path_is_within(name, other))
                return error_set(err, -EINVAL, "'%.200s' and '%.200s' overlap; list only the outer one", other, name);
        strings_add(&names, name);
    }
    return 0;
}

int shared_refuse_patch(const StageRun *run, StageResult *result, Error *err) {
    const json_t *paths = json_object_get(run->options, "shared");
    SCOPED(strings_release) Strings changed = {0};

    int r = json_array_size(paths) > 0 ? repo_changes(run->repo, &run->base, &run->head, &changed, err) : 0;
    FOR_EACH_ITEM (item, paths) {
        SCOPED(memory_release) char *name = name_of(item);
        FOR_EACH_STRING (path, &changed)
            if (path_is_within(path, name))
                return stage_end(result, STAGE_FAILED, "the patch changes '%s', which is shared, so no release gets it",
                                 path);
    }
    return r;
}

/* Opens the folder that holds 'name' in a release. Its commit chose the links on the way, so none is followed. */
static int holder_open(int top_fd, const char *name, bool create) {
    SCOPED(memory_release) char *folder = path_parent(name);

    int fd = open_beneath(top_fd, folder, O_RDONLY | O_DIRECTORY, 0);
    if (fd != -ENOENT || !create || text_equal(folder, "."))
        return fd;
    SCOPED(fd_release) int above_fd = holder_open(top_fd, folder, true);
    if (above_fd < 0)
        return above_fd;
    return mkdirat(above_fd, path_name(folder), 0777) < 0 ? -errno : holder_open(top_fd, name, false);
}

static bool holds_data(int dir_fd, const char *name) {
    struct stat status;
    return fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISLNK(status.st_mode);
}

/* A link to 'place' is made at 'place' itself, and then exchanged with the data. So the service never misses it, and a
 * crash leaves only that link, which the next call clears away. */
static int live_adopt(const char *path, const char *name, const char *place, Error *err) {
    SCOPED(memory_release) char *current = xformat("%s/current", path);
    SCOPED(fd_release) int top_fd = open(current, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SCOPED(fd_release) int dir_fd = top_fd < 0 ? -1 : holder_open(top_fd, name, false);
    char target[PATH_MAX] = "";

    if (readlink(place, target, sizeof target - 1) > 0 && text_equal(target, place))
        (void) unlink(place);
    if (!holds_data(dir_fd, path_name(name)))
        return 0;
    if (symlink(place, place) < 0) {
        if (errno != EEXIST)
            return error_add(err, -errno, "cannot create '%s'", place);
        job_event("warning", json_pack("{s:o}", "text",
                                       json_sprintf("the last release has its own %s, which stays there; the new one "
                                                    "uses the shared one",
                                                    name)));
        return 0;
    }
    if (renameat2(dir_fd, path_name(name), AT_FDCWD, place, RENAME_EXCHANGE) < 0) {
        int r = error_add(err, -errno, "move '%s/%s' to '%s' yourself, as darn cannot", current, name, place);
        (void) unlink(place);
        return r;
    }
    job_note("moved %s/%s to %s, and left a link", current, name, place);
    return 0;
}

static int one_link(const char *path, const json_t *item, int top_fd, Error *err) {
    SCOPED(memory_release) char *name = name_of(item), *place = xformat("%s/shared/%s", path, name);
    SCOPED(memory_release) char *above = path_parent(place);
    SCOPED(fd_release) int dir_fd = holder_open(top_fd, name, true);
    const char *leaf = path_name(name);

    if (dir_fd < 0)
        return error_add(err, dir_fd, "the commit has no plain folder for it");
    int r = directory_create(AT_FDCWD, above, 0777, err);
    if (r >= 0)
        r = live_adopt(path, name, place, err);
    if (r < 0)
        return r;

    /* A file that is nowhere yet is left to the service, which creates it through the link. */
    bool is_folder = text_ends_with(json_string_value(item), "/") || !strchr(leaf, '.');
    if (faccessat(AT_FDCWD, place, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
        (holds_data(dir_fd, leaf) ? renameat(dir_fd, leaf, AT_FDCWD, place) < 0 : is_folder && mkdir(place, 0777) < 0))
        return error_add(err, -errno, "cannot create '%s'", place);

    /* Relative, so that it holds wherever PATH is mounted, unless `releases` is itself a link. */
    SCOPED(memory_release) char *releases = xformat("%s/releases", path);
    SCOPED(buffer_release) Buffer target = {0};
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
        buffer_puts(&target, "../");
    buffer_printf(&target, "../../shared/%s", name);
    r = tree_remove(dir_fd, leaf, err);
    if (r >= 0 && symlinkat(holds_data(AT_FDCWD, releases) ? buffer_text(&target) : place, dir_fd, leaf) < 0)
        return error_add(err, -errno, "cannot make its link");
    return r;
}

int shared_link(const char *path, const json_t *paths, const char *folder, Error *err) {
    SCOPED(fd_release) int top_fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (top_fd < 0)
        return error_add(err, -errno, "cannot open '%s'", folder);

    FOR_EACH_ITEM (item, paths) {
        int r = one_link(path, item, top_fd, err);
        if (r < 0)
            return error_add(err, r, "cannot share '%s'", json_string_value(item));
    }
    return 0;
}
