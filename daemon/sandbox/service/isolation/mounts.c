/* The root is a read-only tmpfs. On it go the volume's own folders, an overlay for each system directory, and last
 * the project and what is exposed. Earlier commands may have left links anywhere below, so every target is reached by
 * descriptor.
 *
 * A system directory is stacked in three steps. The host's is cloned with shifted owners, so that the sandbox's root
 * can install packages; that alone would let it read the host's secrets. So the clone is seen through a read-only
 * overlay mounted as "nobody": overlayfs checks each access again as its mounter. The writable layer goes on top.
 * Without root there is one step: read-only binds.
 *
 * An image is an exposed folder under one writable layer. It takes the place of the system directories, or lies beside
 * them for a service. */
#include "sandbox/service/isolation/mounts.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/embed.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/client.h"
#include "sandbox/init/protocol.h"
#include "sandbox/service/isolation/expose.h"
#include "sandbox/service/isolation/image_tree.h"
#include "sandbox/service/isolation/mask.h"
#include "sandbox/service/isolation/rootfs.h"
#include "sandbox/service/isolation/tree.h"
#include "sandbox/service/storage/layout.h"
#include "sandbox/service/storage/pool.h"

#define NOBODY 65534
#define STAGE_MASK STAGE "/mask"
#define STAGE_IMAGE STAGE "/image"

EMBED_BYTES(init_bytes, INIT_PROGRAM);

static const char *const own_folders[] = {"home", "root", "tmp", "var"};
static const char *const empty_folders[] = {"proc", "sys", "mnt", "media", "srv"};

/* Most of /var is the host's data, so only the parts that belong to installed software appear. */
static const char *const system_folders[] = {
    "usr",         "etc",          "opt",         "bin",           "sbin",
    "lib",         "lib32",        "lib64",       "libx32",        "var/lib/dpkg",
    "var/lib/apt", "var/lib/gems", "var/lib/ghc", "var/lib/texmf", "var/cache/debconf"};

/* The descriptors of one assembly. */
typedef struct Assembly {
    const MountPlan *plan;
    int source_fd, volume_fd, root_fd, mask_fd;
    int *exposed_fds; /* One for each of the plan's records; negative where the source is gone. */
    size_t exposed_count;
    Strings folders, files; /* Where the project and the exposed things go. */
} Assembly;

int mounts_install_init(Error *err) {
    SCOPED(fd_release) int fd = open(POOL_INIT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
    int r = fd < 0 ? -errno : fd_write_all(fd, init_bytes, EMBEDDED_SIZE(init_bytes));
    return r < 0 ? error_add(err, r, "cannot write to the sandbox pool") : 0;
}

/* A host's path as the plan's root file system has it, if it lies in a system directory. The caller frees it. */
static char *system_path(const MountPlan *plan, const char *path) {
    SCOPED(memory_release) char *top = plan->rootfs_path ? realpath(plan->rootfs_path, NULL) : NULL;
    const char *inner = !plan->rootfs_path ? path + 1 : top ? path_inside(path, top) : NULL;

    for (size_t i = 0; inner && i < COUNT_OF(system_folders); i++)
        if (path_inside(inner, system_folders[i]))
            return xformat("/%s", inner);
    return NULL;
}

bool mounts_would_show(const MountPlan *plan, const char *path) {
    if (path_inside(path, plan->host->state) || path_inside(path, HOST_SECRETS))
        return false;
    FOR_EACH_ITEM (record, plan->expose)
        if (path_inside(path, json_get_label(record, "source")))
            return true;
    SCOPED(memory_release) char *shown = system_path(plan, path);
    return shown;
}

/* These helpers return 0 or a negative errno. */
static int folder_bind(int volume_fd, const char *source, int base_fd, const char *target) {
    SCOPED(fd_release) int target_fd = folder_force(base_fd, target, 0755, HOST_ROOT_ID);
    if (target_fd < 0)
        return target_fd;
    SCOPED(fd_release) int tree_fd = open_tree(volume_fd, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return tree_fd < 0 ? -errno : tree_attach(tree_fd, target_fd);
}

static int tmpfs_mount(const char *path, mode_t mode) {
    SCOPED(memory_release) char *options = xformat("mode=%o,uid=%u,gid=%u", mode, HOST_ROOT_ID, HOST_ROOT_ID);
    return mkdir(path, 0755) < 0 || mount("tmpfs", path, "tmpfs", MOUNT_SAFE, options) < 0 ? -errno : 0;
}

/* Leaves at 'view' the folder as an ordinary user sees it, under the mask. Where owners cannot be shifted, its files
 * belong to nobody inside: as safe, but not even root writes them. Returns the layers to put under the writable one. */
static char *view_mount(const MountPlan *plan, int folder_fd, const char *path, const char *view) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    SCOPED(memory_release) char *mask = xformat(STAGE_MASK "%s", path);
    SCOPED(fd_release) int tree_fd = plan->no_system_packages ? -EPERM : tree_clone(folder_fd, plan->host->idmap_fd);
    int r = tree_fd < 0 ? tree_fd : tree_attach_new(tree_fd, view);
    if (r >= 0 && (r = tree_overlay_as(NOBODY, NOBODY, mask, view)) >= 0)
        return xstrdup(view);
    if (!plan->no_system_packages && !atomic_flag_test_and_set(&warned))
        log_warning("cannot make an idmapped view of '%s' (%s), so sandboxes cannot install system packages", path,
                    strerror(-r));
    return xformat("%s:/proc/self/fd/%d", mask, folder_fd);
}

/* Mounts on 'target_fd' the volume's writable layer 'key', over the layers 'lower'. */
static int layer_mount(const Assembly *assembly, const char *key, const char *lower, int target_fd) {
    SCOPED(memory_release) char *upper = xformat("upper/%s", key), *work = xformat("work/%s", key);
    SCOPED(fd_release) int upper_fd = folder_force(assembly->volume_fd, upper, 0755, HOST_ROOT_ID);
    SCOPED(fd_release) int work_fd = folder_force(assembly->volume_fd, work, 0755, HOST_ROOT_ID);
    if (upper_fd < 0 || work_fd < 0)
        return upper_fd < 0 ? upper_fd : work_fd;

    /* Without "volatile", unmounting would sync the whole pool. */
    const char *id = assembly->plan->volume_id;
    SCOPED(memory_release) char *target = xformat("/proc/self/fd/%d", target_fd);
    SCOPED(memory_release)
    char *options = xformat("lowerdir=%s,upperdir=" POOL_VOLUMES "/%s/%s,workdir=" POOL_VOLUMES
                            "/%s/%s,volatile,index=off,metacopy=off%s",
                            lower, id, upper, id, work, rootless_active() ? ",userxattr" : "");
    return mount("overlay", target, "overlay", MOUNT_SAFE | MS_NOATIME, options) < 0 ? -errno : 0;
}

static int system_overlay(const Assembly *assembly, const char *path, int folder_fd, int target_fd) {
    SCOPED(memory_release) char *key = xstrdup(path + 1);
    for (char *slash; (slash = strchr(key, '/'));)
        *slash = '-';
    SCOPED(memory_release) char *view = xformat(STAGE "/view-%s", key);
    SCOPED(memory_release) char *lower = view_mount(assembly->plan, folder_fd, path, view);
    return layer_mount(assembly, key, lower, target_fd);
}

static int system_bind(int mask_fd, int folder_fd, int target_fd) {
    int r = tree_merge(mask_fd, folder_fd);
    SCOPED(fd_release) int tree_fd = r < 0 ? r : tree_clone(mask_fd, -1);
    return tree_fd < 0 ? tree_fd : tree_attach(tree_fd, target_fd);
}

static int system_mount(const Assembly *assembly, const char *folder) {
    SCOPED(memory_release) char *path = xformat("/%s", folder);
    char link[PATH_MAX] = "";
    struct stat status;

    if (!strchr(folder, '/') && readlinkat(assembly->source_fd, folder, link, sizeof link - 1) > 0 &&
        text_after(link + (*link == '/'), "usr/"))
        return symlinkat(link, assembly->root_fd, folder) < 0 ? -errno : 0;
    SCOPED(fd_release) int folder_fd = tree_open(assembly->source_fd, path, O_DIRECTORY);
    if (folder_fd < 0 || fstat(folder_fd, &status) < 0 || !(status.st_mode & S_IXOTH))
        return 0;
    bool masked = fstatat(assembly->mask_fd, folder, &status, 0) == 0;
    if (masked ? !S_ISDIR(status.st_mode) : errno == ENOTDIR)
        return 0; /* Hidden as a whole. */

    SCOPED(fd_release) int mask_fd = folder_force(assembly->mask_fd, folder, 0755, HOST_ROOT_ID);
    SCOPED(fd_release) int target_fd = folder_force(assembly->root_fd, folder, 0755, HOST_ROOT_ID);
    if (mask_fd < 0 || target_fd < 0)
        return mask_fd < 0 ? mask_fd : target_fd;
    return rootless_active() ? system_bind(mask_fd, folder_fd, target_fd)
                             : system_overlay(assembly, path, folder_fd, target_fd);
}

static int pool_bind(const char *source, const char *target) {
    SCOPED(fd_release) int fd = open(source, O_PATH | O_CLOEXEC);
    return fd < 0 ? -errno : tree_bind_new(fd, AT_FDCWD, target);
}

static int stage_create(const MountPlan *plan) {
    if (mount("tmpfs", STAGE, "tmpfs", MOUNT_SAFE, "mode=755") < 0 || mkdir(STAGE_MASK, 0755) < 0)
        return -errno;
    int r = tmpfs_mount(STAGE_ROOT, 0755);
    if (r < 0 || (r = tmpfs_mount(STAGE_ROOT "/dev", 0755)) < 0 ||
        (r = tmpfs_mount(STAGE_ROOT "/dev/shm", 01777)) < 0 || (r = tmpfs_mount(STAGE_ROOT "/run", 0755)) < 0)
        return r;
    if (mkdir(STAGE_ROOT "/run/lock", 0755) < 0 || chmod(STAGE_ROOT "/run/lock", 01777) < 0)
        return -errno;
    r = pool_bind(POOL_INIT, STAGE_ROOT INIT_PATH);
    return r >= 0 && plan->gateway_socket ? pool_bind(plan->gateway_socket, STAGE_ROOT INIT_GATEWAY_FOLDER) : r;
}

/* Opens a place to mount on, making it if need be. Returns the descriptor. */
static int point_force(int base_fd, const char *path, bool is_folder) {
    if (is_folder)
        return folder_force(base_fd, path + 1, 0755, HOST_ROOT_ID);

    SCOPED(memory_release) char *parent = path_parent(path + 1);
    SCOPED(fd_release) int parent_fd = folder_force(base_fd, parent, 0755, HOST_ROOT_ID);
    const char *name = path_name(path);
    struct stat status;
    if (parent_fd < 0)
        return parent_fd;
    if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode)) {
        int r = tree_remove(parent_fd, name, IGNORE_ERROR("the errno is enough"));
        if (r < 0 || mknodat(parent_fd, name, S_IFREG | 0644, 0) < 0)
            return r < 0 ? r : -errno;
    }
    return open_beneath(parent_fd, name, O_PATH, 0);
}

static int exposed_mount(const Assembly *assembly, size_t index, Error *err) {
    const json_t *record = json_array_get(assembly->plan->expose, index);
    const char *path = json_get_label(record, "path");
    SCOPED(memory_release) char *scratch = xformat(STAGE "/expose-%zu", index);
    SCOPED(fd_release) int tree_fd = -1, target_fd = -1;
    int r = expose_prepare(assembly->plan->host, assembly->plan->secrets, record, assembly->exposed_fds[index], scratch,
                           &assembly->folders, &assembly->files, &tree_fd, err);
    if (r >= 0 && (r = target_fd = point_force(assembly->root_fd, path, json_get_bool(record, "folder"))) >= 0)
        r = tree_attach(tree_fd, target_fd);
    return r < 0 ? error_add(err, r, "cannot expose '%s'", path) : 0;
}

/* Sorted, so that an outer mount comes before those inside it. The project wins a tie, and then the first record. */
static int places_mount(const Assembly *assembly, const Strings *places, Error *err) {
    const MountPlan *plan = assembly->plan;
    FOR_EACH_STRING (place, places) {
        int r = 0;
        if (text_equal(place, plan->root)) {
            if ((r = folder_bind(assembly->volume_fd, LAYOUT_PROJECT, assembly->root_fd, place + 1)) < 0)
                return error_add(err, r, "cannot mount the project at '%s'", place);
            continue;
        }
        size_t i = 0;
        while (assembly->exposed_fds[i] < 0 ||
               !text_equal(place, json_get_text(json_array_get(plan->expose, i), "path")))
            i++;
        if ((r = exposed_mount(assembly, i, err)) < 0)
            return r;
    }
    return 0;
}

/* Read-only system directories get their mount points beforehand, from the mask. A whiteout that is in the way
 * becomes a folder which stays hidden, by its sticky bit. */
static int points_create(int mask_fd, const Strings *points, bool are_folders, Error *err) {
    FOR_EACH_STRING (point, points) {
        SCOPED(memory_release) char *prefix = xformat("%s%s", point + 1, are_folders ? "/" : "");
        struct stat status;
        for (char *end = prefix; (end = strchr(end, '/')); *end++ = '/') {
            *end = '\0';
            if (fstatat(mask_fd, prefix, &status, 0) == 0 && S_ISCHR(status.st_mode) &&
                (unlinkat(mask_fd, prefix, 0) < 0 || mkdirat(mask_fd, prefix, S_ISVTX | 0755) < 0))
                return error_add(err, -errno, "cannot make room for '%s'", point);
        }
        SCOPED(fd_release) int fd = point_force(mask_fd, point, are_folders);
        if (fd < 0)
            return error_add(err, fd, "cannot make room for '%s'", point);
    }
    return 0;
}

static int mask_fill(const Assembly *assembly, const char *preload, Error *err) {
    const MountPlan *plan = assembly->plan;
    SCOPED(strings_release) Strings hidden = {0};
    if (!plan->rootfs_path) {
        strings_extend(&hidden, &plan->host->private_files);
        strings_add(&hidden, plan->host->state);
        strings_add(&hidden, HOST_SECRETS);
    }
    for (size_t i = 0; plan->secrets && i < plan->secrets->count; i++) {
        char *path = system_path(plan, plan->secrets->items[i]);
        if (path)
            strings_adopt(&hidden, path);
    }
    strings_add(&hidden, plan->root);
    int r = mask_create(assembly->mask_fd, assembly->source_fd,
                        &(MaskSpec){.hidden = &hidden, .preload = preload, .services = plan->services}, err);
    if (r < 0 || !rootless_active())
        return r;
    r = points_create(assembly->mask_fd, &assembly->folders, true, err);
    return r < 0 ? r : points_create(assembly->mask_fd, &assembly->files, false, err);
}

static int own_mount(const Assembly *assembly, const char *folder, Error *err) {
    SCOPED(memory_release) char *source = xformat("own/%s", folder);
    SCOPED(fd_release) int fd = folder_force(assembly->volume_fd, source, 0755, HOST_ROOT_ID);
    int r = fd < 0 ? fd : folder_bind(fd, ".", assembly->root_fd, folder);
    return r < 0 ? error_add(err, r, "cannot mount /%s", folder) : 0;
}

static int system_fill(const Assembly *assembly, const char *preload, Error *err) {
    int r = mask_fill(assembly, preload, err);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(empty_folders); i++)
        if (mkdirat(assembly->root_fd, empty_folders[i], 0755) < 0)
            return error_add(err, -errno, "cannot create /%s", empty_folders[i]);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(own_folders); i++)
        r = own_mount(assembly, own_folders[i], err);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(system_folders); i++)
        if ((r = system_mount(assembly, system_folders[i])) < 0)
            return error_add(err, r, "cannot mount /%s", system_folders[i]);
    return r;
}

/* Stacks the exposed image, a mask and a writable layer on the new folder 'target'. The image is hostile, and its owner
 * can change it meanwhile, so all that is read of it is read through the exposure, with that owner's rights. */
static int image_stack(const Assembly *assembly, size_t index, const char *preload, const char *target, Error *err) {
    const MountPlan *plan = assembly->plan;
    const json_t *record = json_array_get(plan->expose, index);
    SCOPED(memory_release) char *scratch = xformat(STAGE "/expose-%zu", index), *view = xformat("%s/image", scratch);
    SCOPED(memory_release) char *mask = xformat("%s/supplied", scratch), *lower = xformat("%s:%s", mask, view);
    SCOPED(memory_release) char *key = xformat("image-%s", path_name(json_get_label(record, "path")));
    SCOPED(fd_release) int tree_fd = -1;

    int r = expose_prepare(plan->host, plan->secrets, record, assembly->exposed_fds[index], scratch, &(Strings){0},
                           &(Strings){0}, &tree_fd, err);
    if (r < 0)
        return r;
    SCOPED(fd_release) int top_fd = open("/", O_PATH | O_CLOEXEC);
    SCOPED(fd_release) int mask_fd = folder_force(top_fd, mask + 1, 0755, HOST_ROOT_ID);
    SCOPED(fd_release) int target_fd = folder_force(top_fd, target + 1, 0755, HOST_ROOT_ID);
    if ((r = mask_fd) < 0 || (r = target_fd) < 0 || (r = tree_attach_new(tree_fd, view)) < 0)
        return error_add(err, r, "cannot prepare its layers");
    r = mask_create(mask_fd, tree_fd, &(MaskSpec){.preload = preload, .services = plan->services, .is_image = true},
                    err);
    if (r >= 0 && (r = layer_mount(assembly, key, lower, target_fd)) < 0)
        return error_add(err, r, "cannot make it writable (neither it nor the state directory may be on overlayfs)");
    return r;
}

static int image_root_fill(const Assembly *assembly, size_t index, const char *preload, Error *err) {
    /* The service reads the services' logs from the volume. */
    static const char *const kept[] = {"tmp", &USER_HOME[1], &SERVICE_LOGS[1]};

    int r = image_stack(assembly, index, preload, STAGE_IMAGE, err);
    if (r >= 0)
        r = image_spread(STAGE_IMAGE, assembly->root_fd, err);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(kept); i++)
        r = own_mount(assembly, kept[i], err);
    return r;
}

static int root_fill(const Assembly *assembly, const char *preload, Error *err) {
    bool has_system = false;
    int r = 0;

    FOR_EACH_ITEM (record, assembly->plan->expose) {
        const char *path = json_get_label(record, "path");
        SCOPED(memory_release) char *target = xformat(STAGE_ROOT "%s", path);
        if (!expose_is_image(record) || json_find(assembly->plan->expose, "path", path) != record)
            continue;
        if (text_equal(path, SANDBOX_ROOT_IMAGE)) {
            has_system = true;
            r = image_root_fill(assembly, record_index, preload, err);
        } else if ((r = image_stack(assembly, record_index, NULL, target, err)) >= 0)
            r = image_furnish(target, err);
        if (r < 0)
            return error_add(err, r, "cannot mount the image '%s'", json_get_label(record, "source"));
    }
    if (!has_system && (r = system_fill(assembly, preload, err)) < 0)
        return r;

    SCOPED(strings_release) Strings places = {0};
    strings_extend(&places, &assembly->folders);
    strings_extend(&places, &assembly->files);
    strings_sort(&places);
    return places_mount(assembly, &places, err);
}

/* A toolchain that was removed must not lock its owner out of a sandbox, so what is gone is left out. */
static int exposed_open(Assembly *assembly, Error *err) {
    FOR_EACH_ITEM (record, assembly->plan->expose) {
        const char *source = json_get_label(record, "source");
        bool secret = assembly->plan->secrets && strings_contain(assembly->plan->secrets, source);
        int fd = *ARRAY_PUSH(assembly->exposed_fds, assembly->exposed_count) = secret ? -EPERM : expose_open(record);
        if (expose_is_image(record) && fd < 0)
            return error_add(err, fd, "its image '%s' has left the cache; use that image again to bring it back",
                             source);
        if (expose_is_image(record)) {
            (void) utimensat(fd, ".", NULL, 0); /* The cache keeps what was used lately. */
            continue;
        }
        if (fd >= 0) {
            strings_add(json_get_bool(record, "folder") ? &assembly->folders : &assembly->files,
                        json_get_label(record, "path"));
            continue;
        }
        const char *why = secret ? "it is a secret file" : strerror(-fd);
        log_warning("a sandbox starts without '%s': %s", source, why);
        if (assembly->plan->notices)
            buffer_printf(assembly->plan->notices, "darn: the sandbox lacks the exposed '%s': %s\n", source, why);
    }
    return 0;
}

static void assembly_release(Assembly *assembly) {
    fd_release(&assembly->source_fd);
    fd_release(&assembly->volume_fd);
    fd_release(&assembly->root_fd);
    fd_release(&assembly->mask_fd);
    for (size_t i = 0; i < assembly->exposed_count; i++)
        fd_release(&assembly->exposed_fds[i]);
    free(assembly->exposed_fds);
    strings_release(&assembly->folders);
    strings_release(&assembly->files);
}

int mounts_assemble(const MountPlan *plan, const char *preload, Error *err) {
    SCOPED(assembly_release)
    Assembly assembly = {.plan = plan, .source_fd = -1, .volume_fd = -1, .root_fd = -1, .mask_fd = -1};
    if (unshare(CLONE_NEWNS) < 0)
        return error_add(err, -errno, "cannot create a mount namespace");

    /* Sources are opened before the stage covers any of them. */
    int r = rootfs_open(plan->rootfs_path, &assembly.source_fd, err);
    if (r < 0)
        return r;
    strings_add(&assembly.folders, plan->root);
    if ((r = exposed_open(&assembly, err)) < 0)
        return r;
    if ((r = stage_create(plan)) < 0)
        return error_add(err, r, "cannot prepare a mount namespace");

    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    SCOPED(memory_release) char *volume = xformat(POOL_VOLUMES "/%s", plan->volume_id);
    if ((assembly.volume_fd = open(volume, flags)) < 0 || (assembly.root_fd = open(STAGE_ROOT, flags)) < 0 ||
        (assembly.mask_fd = open(STAGE_MASK, flags)) < 0)
        return error_add(err, -errno, "cannot open the sandbox's volume");

    /* A volatile overlay refuses a work folder that was used before. */
    r = tree_remove(assembly.volume_fd, "work", err);
    return r < 0 ? r : root_fill(&assembly, preload, err);
}
