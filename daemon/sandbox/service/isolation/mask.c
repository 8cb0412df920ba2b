#include "sandbox/service/isolation/mask.h"

#include <limits.h>
#include <sys/xattr.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/client.h"
#include "sandbox/service/isolation/tree.h"
#include "sandbox/service/storage/layout.h"

#define ACCOUNTS_LIMIT (16 * MIB)

/* A sandbox cannot read these, so package tools could not rewrite them; they can create them. */
static const char *const unreadable[] = {
    "/etc/.pwd.lock",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/passwd-",
    "/etc/group-",
    "/var/lib/dpkg/lock",
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/triggers/Lock",
    "/var/lib/apt/lists/lock",
    "/var/lib/apt/lists/partial",
    "/var/cache/debconf/passwords.dat",
    NULL,
};

static const struct {
    const char *name, *content;
} supplied[] = {
    {"hostname", SANDBOX_HOSTNAME "\n"},
    {"resolv.conf", "nameserver " SANDBOX_NAME_SERVER "\n"},
    {"gitconfig", "[safe]\n\tdirectory = *\n[user]\n\tname = darn\n\temail = darn@localhost\n"},
};

/* Whites out the path, or the first folder on the way that is closed to ordinary users: the sandbox can then make
 * its own folders there. The folders before it take the host's mode and owner, since the top layer decides those. */
static int path_hide(int mask_fd, int source_fd, const char *path) {
    SCOPED(memory_release) char *prefix = xstrdup(path);

    for (char *end = prefix + 1;; *end++ = '/') {
        end += strcspn(end, "/");
        bool last = *end == '\0';
        struct stat host;
        *end = '\0';
        if (fstatat(source_fd, prefix + 1, &host, AT_SYMLINK_NOFOLLOW) < 0)
            return errno == ENOENT || errno == ENOTDIR || errno == EACCES ? 0 : -errno;

        const char *name = prefix + 1;
        if (last || !S_ISDIR(host.st_mode) || !(host.st_mode & S_IXOTH)) {
            struct stat ours;
            if (fstatat(mask_fd, name, &ours, 0) == 0 && S_ISREG(ours.st_mode))
                return 0; /* Replaced already. */
            int r = tree_remove(mask_fd, name, IGNORE_ERROR("the errno is enough"));
            return r >= 0 && mknodat(mask_fd, name, S_IFCHR, 0) < 0 ? -errno : r == -ENOTDIR ? 0 : r;
        }
        if (mkdirat(mask_fd, name, 0755) < 0 && errno != EEXIST)
            return errno == ENOTDIR ? 0 : -errno;
        if (fchownat(mask_fd, name, HOST_ID(host.st_uid % ID_COUNT), HOST_ID(host.st_gid % ID_COUNT), 0) < 0 ||
            fchmodat(mask_fd, name, host.st_mode & (rootless_active() ? 0777 : 07777), 0) < 0)
            return -errno;
    }
}

/* The fifth field of a line of mountinfo, which has spaces and the like as octal escapes. The caller frees it. */
static char *mount_point(const char *line) {
    SCOPED(strings_release) Strings fields = {0};
    strings_split(&fields, line, strlen(line), ' ');
    char *point = xstrdup(fields.count > 4 ? fields.items[4] : ""), *out = point;
    for (const char *in = point; *in;) {
        bool escape = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out++ = escape ? (char) ((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0')) : *in;
        in += escape ? 4 : 1;
    }
    *out = '\0';
    return point;
}

int mount_points_list(const char *table, Strings *out) {
    SCOPED(strings_release) Strings lines = {0};

    int r = file_read_split(AT_FDCWD, table, '\n', &lines);
    FOR_EACH_STRING (line, &lines)
        strings_adopt(out, mount_point(line));
    return r;
}

/* A folder stays as an empty one, so that a project or an exposed path can still lie in it. */
static int point_cover(int mask_fd, int source_fd, const char *name, MaskHide hide) {
    struct statx theirs;
    bool known =
        statx(source_fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, STATX_TYPE, &theirs) == 0;
    if (known ? !(theirs.stx_attributes & STATX_ATTR_MOUNT_ROOT) : errno == ENOENT || errno == ENOTDIR)
        return 0; /* A mount that lies under another. */

    struct stat ours;
    int r = hide(mask_fd, source_fd, name);
    if (r < 0 || !known || !S_ISDIR(theirs.stx_mode) || fstatat(mask_fd, name, &ours, 0) < 0 || !S_ISCHR(ours.st_mode))
        return r;
    if (unlinkat(mask_fd, name, 0) < 0 || mkdirat(mask_fd, name, 0755) < 0)
        return -errno;
    SCOPED(fd_release) int fd = openat(mask_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || fchown(fd, HOST_ROOT_ID, HOST_ROOT_ID) < 0 ||
                   fsetxattr(fd, "trusted.overlay.opaque", "y", 1, 0) < 0
               ? -errno
               : 0;
}

int mask_cover_mounts(int mask_fd, int source_fd, const char *const *folders, MaskHide hide, Error *err) {
    if (rootless_active())
        return 0; /* Its copies keep the mounts below them. */

    SCOPED(memory_release) char *link = xformat("/proc/self/fd/%d", source_fd);
    SCOPED(strings_release) Strings points = {0}, names = {0};
    char source[PATH_MAX] = "";
    int r = readlink(link, source, sizeof source - 1) < 0 ? -errno
                                                          : mount_points_list("/proc/thread-self/mountinfo", &points);
    if (r < 0)
        return error_add(err, r, "cannot list the host's mounts");

    FOR_EACH_STRING (point, &points) {
        const char *name = source[1] ? path_inside(point, source) : text_after(point, "/");
        for (const char *const *folder = folders; !text_empty(name) && *folder; folder++)
            if (text_after(name, *folder))
                strings_add(&names, name);
    }

    /* Inner mounts come first, so that covering an outer one removes every trace of them. */
    strings_sort(&names);
    for (size_t i = names.count; i-- > 0;)
        if ((r = point_cover(mask_fd, source_fd, names.items[i], hide)) < 0)
            return error_add(err, r, "cannot hide what lies under the mount '%s'", names.items[i]);
    return 0;
}

static int name_hide(int mask_fd, int source_fd, const char *name) {
    SCOPED(memory_release) char *path = xformat("/%s", name);
    return path_hide(mask_fd, source_fd, path);
}

static int file_supply(int etc_fd, const char *name, const char *content, Error *err) {
    SCOPED(fd_release) int fd = openat(etc_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    int r = fd < 0 || fchown(fd, HOST_ROOT_ID, HOST_ROOT_ID) < 0 ? -errno : fd_write_all(fd, content, strlen(content));
    return r < 0 ? error_add(err, r, "cannot write the sandbox's /etc/%s", name) : 0;
}

static int hosts_supply(int etc_fd, const json_t *services, Error *err) {
    SCOPED(buffer_release) Buffer content = {0};

    buffer_puts(&content, "127.0.0.1 localhost " SANDBOX_HOSTNAME "\n::1 localhost ip6-localhost ip6-loopback\n");
    FOR_EACH_ITEM (service, services)
        FOR_EACH_ITEM (name, json_object_get(service, "hosts"))
            buffer_printf(&content, SANDBOX_SERVICE_ADDRESS " %s\n", service_index + 1, json_string_value(name));
    return file_supply(etc_fd, "hosts", content.data, err);
}

/* The host's system accounts, which installed packages refer to, and ours in place of its people. */
static int accounts_supply(int etc_fd, int source_fd, const char *name, const char *our_line, bool keep_all,
                           Error *err) {
    SCOPED(memory_release) char *path = xformat("/etc/%s", name);
    SCOPED(buffer_release) Buffer host = {0}, content = {0};
    SCOPED(strings_release) Strings lines = {0};
    SCOPED(fd_release) int fd = tree_open(source_fd, path, 0);
    SCOPED(memory_release) char *link = xformat("/proc/self/fd/%d", fd);
    struct stat status;
    /* Opening a named pipe would wait for ever. */
    int r = fd < 0 ? fd
            : fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)
                ? -ENOENT
                : file_read(AT_FDCWD, link, ACCOUNTS_LIMIT, &host, err);
    if (r < 0 && r != -ENOENT && r != -ELOOP && r != -ENOTDIR)
        return error_add(err, r, "cannot read '%s'", path);

    strings_split(&lines, buffer_text(&host), host.size, '\n');
    FOR_EACH_STRING (line, &lines) {
        const char *password = strchr(line, ':'), *rest = password ? strchr(password + 1, ':') : NULL;
        unsigned long id = rest ? strtoul(rest + 1, NULL, 10) : USER_ID;
        if ((keep_all || id < USER_ID || id == 65534) && !text_after(line, USER_NAME ":"))
            buffer_printf(&content, "%s\n", line);
    }
    buffer_puts(&content, our_line);
    return file_supply(etc_fd, name, content.data, err);
}

static int paths_hide(int mask_fd, int source_fd, const char *const *paths, Error *err) {
    for (; paths && *paths; paths++) {
        int r = path_hide(mask_fd, source_fd, *paths);
        if (r < 0)
            return error_add(err, r, "cannot hide '%s'", *paths);
    }
    return 0;
}

int mask_create(int mask_fd, int source_fd, const MaskSpec *spec, Error *err) {
    SCOPED(fd_release) int etc_fd = folder_force(mask_fd, "etc", 0755, HOST_ROOT_ID);
    if (etc_fd < 0)
        return error_add(err, etc_fd, "cannot create the sandbox's /etc");

    SCOPED(memory_release) char *user = xformat(USER_NAME ":x:%u:%u::" USER_HOME ":/bin/sh\n", USER_ID, USER_ID);
    SCOPED(memory_release) char *group = xformat(USER_NAME ":x:%u:\n", USER_ID);
    int r = accounts_supply(etc_fd, source_fd, "passwd", user, spec->is_image, err);
    if (r >= 0)
        r = accounts_supply(etc_fd, source_fd, "group", group, spec->is_image, err);
    if (r >= 0)
        r = hosts_supply(etc_fd, spec->services, err);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(supplied); i++)
        r = file_supply(etc_fd, supplied[i].name, supplied[i].content, err);
    if (r >= 0 && spec->preload)
        r = file_supply(etc_fd, "ld.so.preload", spec->preload, err);
    if (r < 0 || spec->is_image)
        return r;
    r = mask_cover_mounts(mask_fd, source_fd, (const char *[]){"usr/", "etc/", "opt/", NULL}, name_hide, err);
    if (r >= 0)
        r = paths_hide(mask_fd, source_fd, unreadable, err);
    return r < 0 ? r : paths_hide(mask_fd, source_fd, (const char *const *) spec->hidden->items, err);
}
