#include "sandbox/service/isolation/expose.h"

#include <limits.h>
#include <linux/magic.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/text.h"
#include "sandbox/client.h"
#include "sandbox/service/isolation/mask.h"
#include "sandbox/service/isolation/tree.h"
#include "sandbox/service/storage/layout.h"

#define HIDE_LIMIT 256
#define GROUP_LIMIT 1024

/* Hidden in every exposed folder, whether or not they exist when the sandbox starts. */
static const char *const credentials[] = {
    "credentials",
    "credentials.toml",
    "credentials.json",
    "auth.json",
    ".credentials.json",
    ".git-credentials",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".env",
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    "etc/npmrc",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
    ".config/gh",
    ".config/gcloud",
    ".config/git/credentials",
    ".config/darn",
};

static bool place_is_image(const char *path) {
    return text_equal(path, SANDBOX_ROOT_IMAGE) || text_is_name(text_after(path, SANDBOX_IMAGES) ?: "");
}

bool expose_is_image(const json_t *record) {
    return place_is_image(json_get_label(record, "path"));
}

int expose_open(const json_t *record) {
    SCOPED(fd_release) int top_fd = open("/", O_PATH | O_CLOEXEC);
    const char *source = json_get_label(record, "source") + 1;
    uid_t uid = (uid_t) json_get_int(record, "uid");
    if (uid == 0)
        return open_beneath(top_fd, source, O_PATH, 0);

    gid_t groups[GROUP_LIMIT], gid = (gid_t) json_get_int(record, "gid");
    size_t count = 0;
    FOR_EACH_ITEM (group, json_object_get(record, "groups"))
        if (count < GROUP_LIMIT)
            groups[count++] = (gid_t) json_integer_value(group);

    /* The C library's setgroups() would change every thread. */
    int fd = -EPERM;
    setfsgid(gid);
    setfsuid(uid);
    if (syscall(SYS_setgroups, count, groups) == 0 && (uid_t) setfsuid((uid_t) -1) == uid &&
        (gid_t) setfsgid((gid_t) -1) == gid)
        fd = open_beneath(top_fd, source, O_PATH, 0);
    if (fd >= 0 && syscall(SYS_faccessat2, fd, "", R_OK, AT_EMPTY_PATH | AT_EACCESS) < 0) {
        fd_release(&fd);
        fd = -EACCES;
    }
    (void) syscall(SYS_setgroups, 0, NULL);
    setfsuid(0);
    setfsgid(0);
    return fd;
}

static int caller_record(int connection_fd, json_t *record, Error *err) {
    struct ucred peer;
    gid_t groups[GROUP_LIMIT];
    socklen_t size = sizeof groups;
    if (getsockopt(connection_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return error_add(err, -errno, "cannot identify the caller");
    if (getsockopt(connection_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        size = 0;

    json_t *list = json_array();
    for (size_t i = 0; i < size / sizeof *groups; i++)
        json_array_append_new(list, json_integer(groups[i]));
    json_object_set_new(record, "groups", list);
    json_set_int(record, "uid", peer.uid);
    json_set_int(record, "gid", peer.gid);
    return 0;
}

static int source_record(const Host *host, int fd, json_t *record, Error *err) {
    SCOPED(memory_release) char *link = xformat("/proc/self/fd/%d", fd);
    char source[PATH_MAX] = "";
    struct stat theirs, ours;
    struct statfs system;
    if (fstat(fd, &theirs) < 0 || fstatfs(fd, &system) < 0 || readlink(link, source, sizeof source - 1) < 0)
        return error_add(err, -errno, "cannot examine its descriptor");
    if ((!S_ISDIR(theirs.st_mode) && !S_ISREG(theirs.st_mode)) || system.f_type == PROC_SUPER_MAGIC ||
        system.f_type == SYSFS_MAGIC || source[0] != '/' || !source[1])
        return error_set(err, -EINVAL, "only ordinary folders and files below / can be exposed");
    if (path_inside(source, host->state) || path_inside(source, HOST_SECRETS))
        return error_set(err, -EPERM, "'%s' holds darn's own state or secrets", source);
    if (expose_is_image(record) && (!S_ISDIR(theirs.st_mode) || theirs.st_uid != json_get_int(record, "uid")))
        return error_set(err, -EPERM, "an image must be a folder of the caller's own");
    if (json_object_set_new(record, "source", json_string(source)) < 0)
        return error_set(err, -EINVAL, "its path on the host is not UTF-8");
    json_object_set_new(record, "folder", json_boolean(S_ISDIR(theirs.st_mode)));

    SCOPED(fd_release) int again_fd = expose_open(record);
    if (again_fd == -EACCES)
        return error_set(err, -EACCES, "the caller may not read '%s'", source);
    if (again_fd < 0 || fstat(again_fd, &ours) < 0 || ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino)
        return error_set(err, -ESTALE, "the sandbox service does not see the caller's '%s'; is it on a private mount?",
                         source);
    return 0;
}

static int record_fill(const char *path, const json_t *asked, json_t *record, Error *err) {
    const json_t *hide = json_object_get(asked, "hide");
    SCOPED(memory_release) char *tidy = place_is_image(path) ? xstrdup(path) : NULL;
    if (tidy)
        json_set_int(record, "owner", (uint16_t) json_get_int(asked, "owner"));
    if ((!tidy && layout_check_root(path, &tidy, IGNORE_ERROR("it is reworded below")) < 0) ||
        json_object_set_new(record, "path", json_string(tidy)) < 0)
        return error_set(err, -EINVAL, "the path must be absolute, UTF-8 and not a system directory");
    if (json_array_size(hide) > HIDE_LIMIT)
        return error_set(err, -E2BIG, "more than %d paths are to be hidden", HIDE_LIMIT);

    json_t *hidden = json_array();
    json_object_set_new(record, "hide", hidden);
    FOR_EACH_ITEM (item, hide) {
        SCOPED(buffer_release) Buffer name = {0};
        json_bytes_read(item, &name);
        if (!path_is_clean(buffer_text(&name)) || json_array_append_new(hidden, json_string(name.data)) < 0)
            return error_set(err, -EINVAL, "'%s' is not a path below it", buffer_text(&name));
    }
    return 0;
}

int expose_admit(const Host *host, int connection_fd, const json_t *list, const int *fds, json_t **ret_records,
                 Error *err) {
    SCOPED(json_release) json_t *records = json_array();
    FOR_EACH_ITEM (item, list) {
        SCOPED(buffer_release) Buffer path = {0};
        json_t *record = json_object();
        json_array_append_new(records, record);
        json_bytes_read(json_object_get(item, "path"), &path);
        int r = record_fill(buffer_text(&path), item, record, err);
        if (r < 0 || (r = caller_record(connection_fd, record, err)) < 0 ||
            (r = source_record(host, *fds++, record, err)) < 0)
            return error_add(err, r, "cannot expose '%s'", buffer_text(&path));
    }
    *ret_records = MOVE(records);
    return 0;
}

/* Whites out the path, or the first link on the way to it. */
static int path_white_out(int mask_fd, int source_fd, const char *path) {
    SCOPED(memory_release) char *prefix = xstrdup(path);
    struct stat status;

    for (char *end = prefix; (end = strchr(end, '/')); *end++ = '/') {
        *end = '\0';
        if (fstatat(source_fd, prefix, &status, AT_SYMLINK_NOFOLLOW) < 0 || S_ISREG(status.st_mode))
            return 0;
        if (!S_ISDIR(status.st_mode))
            break;
        if (mkdirat(mask_fd, prefix, 0755) < 0 && errno != EEXIST)
            return errno == ENOTDIR ? 0 : -errno;
    }
    int r = tree_remove(mask_fd, prefix, IGNORE_ERROR("the errno is enough"));
    if (r >= 0 && mknodat(mask_fd, prefix, S_IFCHR, 0) < 0)
        r = -errno;
    return r == -ENOTDIR ? 0 : r;
}

static int mask_fill(const Host *host, const Strings *secrets, const json_t *record, int mask_fd, int source_fd) {
    SCOPED(strings_release) Strings hidden = {0};
    json_to_strings(json_object_get(record, "hide"), &hidden);
    for (size_t i = 0; i < COUNT_OF(credentials) && !expose_is_image(record); i++)
        strings_add(&hidden, credentials[i]);
    for (const char *const *own = (const char *[]){host->state, HOST_SECRETS, NULL}; *own; own++) {
        const char *inner = path_inside(*own, json_get_label(record, "source"));
        if (!text_empty(inner))
            strings_add(&hidden, inner);
    }
    for (size_t i = 0; secrets && i < secrets->count; i++) {
        const char *inner = path_inside(secrets->items[i], json_get_label(record, "source"));
        if (!text_empty(inner))
            strings_add(&hidden, inner);
    }

    int r = 0;
    FOR_EACH_STRING (path, &hidden)
        if ((r = path_white_out(mask_fd, source_fd, path)) < 0)
            break;
    return r;
}

/* Turning a whiteout into a folder would show what it hides, so a mount point cannot lie in a hidden place. */
static int points_create(const char *path, int mask_fd, const Strings *points, bool folders, Error *err) {
    FOR_EACH_STRING (point, points) {
        const char *inner = path_inside(point, path);
        if (text_empty(inner))
            continue;
        SCOPED(memory_release) char *parent = path_parent(inner);
        if (directory_create(mask_fd, parent, 0755, IGNORE_ERROR("it is reworded below")) < 0 ||
            ((folders ? mkdirat(mask_fd, inner, 0755) : mknodat(mask_fd, inner, S_IFREG, 0)) < 0 && errno != EEXIST))
            return error_set(err, -EINVAL, "'%s' lies in a hidden part of it", point);
        struct stat status;
        if (fstatat(mask_fd, inner, &status, 0) == 0 && S_ISCHR(status.st_mode))
            return error_set(err, -EINVAL, "'%s' is a hidden part of it", point);
    }
    return 0;
}

/* Making one takes a process, so each caller's is kept for the life of the service. Returns -1 if there is none. */
static int caller_idmap(uid_t uid, gid_t gid, uid_t owner) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        uid_t uid, owner;
        gid_t gid;
        int fd;
    } * known;
    static size_t count;
    HOLD(&mutex);
    for (size_t i = 0; i < count; i++)
        if (known[i].uid == uid && known[i].gid == gid && known[i].owner == owner)
            return known[i].fd;

    SCOPED(memory_release)
    char *users = xformat("%u %u 1", uid, owner), *groups = xformat("%u %u 1", gid, owner);
    int fd = -1;
    if (idmap_open(users, groups, &fd, IGNORE_ERROR("the owners then stay unshifted")) >= 0)
        *ARRAY_PUSH(known, count) = (__typeof__(*known)){uid, owner, gid, fd};
    return fd;
}

/* The caller's files become the sandbox user's, and all others nobody's. Where the file system cannot shift owners,
 * everything is nobody's, which will not do for an image. Sets the ids under which the caller's rights apply to the
 * result. */
static int source_clone(const json_t *record, int source_fd, uid_t *ret_uid, gid_t *ret_gid) {
    *ret_uid = (uid_t) json_get_int(record, "uid");
    *ret_gid = (gid_t) json_get_int(record, "gid");
    bool is_image = expose_is_image(record) && !rootless_active();
    uid_t owner = is_image ? HOST_ID((uid_t) json_get_int(record, "owner")) : HOST_USER_ID;
    int idmap_fd = rootless_active() ? -1 : caller_idmap(*ret_uid, *ret_gid, owner);
    int fd = idmap_fd < 0 ? -1 : tree_clone(source_fd, idmap_fd);
    if (fd < 0)
        return is_image ? -ENOTSUP : tree_clone(source_fd, -1);
    *ret_uid = *ret_gid = owner;
    return fd;
}

int expose_prepare(const Host *host, const Strings *secrets, const json_t *record, int source_fd, const char *scratch,
                   const Strings *folders, const Strings *files, int *ret_tree_fd, Error *err) {
    struct stat status;
    bool is_folder = json_get_bool(record, "folder");
    if (fstat(source_fd, &status) < 0 || !(is_folder ? S_ISDIR(status.st_mode) : S_ISREG(status.st_mode)))
        return error_set(err, -ESTALE, "it is no longer a %s", is_folder ? "folder" : "file");

    uid_t uid;
    gid_t gid;
    SCOPED(fd_release) int tree_fd = source_clone(record, source_fd, &uid, &gid), mask_fd = -1;
    if (tree_fd == -ENOTSUP)
        return error_set(err, tree_fd, "its file system has no idmapped mounts; keep it on ext4, XFS or btrfs");
    if (tree_fd < 0)
        return error_add(err, tree_fd, "cannot copy its mount");
    if (!is_folder) {
        *ret_tree_fd = fd_move(&tree_fd);
        return 0;
    }

    const char *path = json_get_label(record, "path");
    SCOPED(memory_release) char *mask = xformat("%s/mask", scratch), *view = xformat("%s/view", scratch);
    if (mkdir(scratch, 0755) < 0 || mkdir(mask, 0755) < 0 || (mask_fd = open(mask, O_PATH | O_CLOEXEC)) < 0)
        return error_add(err, -errno, "cannot create its mask");
    int r = mask_cover_mounts(mask_fd, source_fd, (const char *[]){"", NULL}, path_white_out, err);
    if (r < 0 || (r = mask_fill(host, secrets, record, mask_fd, source_fd)) < 0 ||
        (r = points_create(path, mask_fd, folders, true, err)) < 0 ||
        (r = points_create(path, mask_fd, files, false, err)) < 0)
        return error_add(err, r, "cannot create its mask");
    if ((r = tree_attach_new(tree_fd, view)) < 0 || (r = tree_overlay_as(uid, gid, mask, view)) < 0)
        return error_add(err, r, "cannot mount an overlay on it%s",
                         rootless_active() ? " (without root, it must have no mount below it)" : "");
    *ret_tree_fd = open_tree(AT_FDCWD, view, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return *ret_tree_fd < 0 ? error_add(err, -errno, "cannot copy its overlay") : 0;
}
