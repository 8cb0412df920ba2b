/* Volumes as btrfs subvolumes.
 *
 * Every inode records the last transaction that changed it, and a tree search skips the blocks that are older than a
 * given one. So the inodes touched since a fork are found without a walk. A touched file is listed under each of its
 * names; a touched folder is compared with the origin's, which finds what was removed or renamed. */
#include <btrfsutil.h>
#include <endian.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <sys/ioctl.h>

#include "base/fs.h"
#include "base/text.h"
#include "sandbox/service/storage/backend.h"
#include "sandbox/service/storage/layout.h"

typedef struct Inode {
    uint64_t number;
    bool is_folder;
} Inode;

/* Sorted by number. */
typedef struct Inodes {
    Inode *items;
    size_t count;
} Inodes;

int btrfs_counters_open(int fd, const char *name) {
    struct btrfs_ioctl_fs_info_args info = {0};
    if (ioctl(fd, BTRFS_IOC_FS_INFO, &info) < 0)
        return -1;
    SCOPED(memory_release) char *id = text_hex(info.fsid, sizeof info.fsid);
    SCOPED(memory_release)
    char *path = xformat("/sys/fs/btrfs/%.8s-%.4s-%.4s-%.4s-%s/%s", id, id + 8, id + 12, id + 16, id + 20, name);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

uint64_t btrfs_counter_read(int counters_fd, const char *path) {
    char text[32] = "";
    SCOPED(fd_release) int fd = openat(counters_fd, path, O_RDONLY | O_CLOEXEC);
    int64_t value = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? (int64_t) strtoull(text, NULL, 10) : 0;
    return value > 0 ? (uint64_t) value : 0;
}

static int btrfs_create(int dir_fd, const char *name, Error *err) {
    if (btrfs_util_create_subvolume_fd(dir_fd, name, 0, NULL, NULL) != BTRFS_UTIL_OK)
        return error_add(err, -errno, "cannot create a subvolume");
    return 0;
}

static int btrfs_copy(int dir_fd, const char *source, const char *name, bool frozen, const Room *room, Error *err) {
    (void) room;
    SCOPED(fd_release) int fd = open_beneath(dir_fd, source, O_RDONLY | O_DIRECTORY, 0);
    int flags = frozen ? BTRFS_UTIL_CREATE_SNAPSHOT_READ_ONLY : 0;
    if (fd < 0 || btrfs_util_create_snapshot_fd2(fd, dir_fd, name, flags, NULL, NULL) != BTRFS_UTIL_OK)
        return error_add(err, fd < 0 ? fd : -errno, "cannot take a snapshot");
    return 0;
}

static int btrfs_destroy(int dir_fd, const char *name, Error *err) {
    enum btrfs_util_error result = btrfs_util_delete_subvolume_fd(dir_fd, name, 0);
    if (result != BTRFS_UTIL_OK && errno == ENOTEMPTY)
        result = btrfs_util_delete_subvolume_fd(dir_fd, name, BTRFS_UTIL_DELETE_SUBVOLUME_RECURSIVE);
    if (result != BTRFS_UTIL_OK && errno != ENOENT)
        return error_add(err, -errno, "cannot delete the subvolume '%s'", name);
    return 0;
}

static int inodes_find(int volume_fd, uint64_t after_transaction, Inodes *out, Error *err) {
    struct btrfs_ioctl_search_args search = {.key = {
                                                 .min_objectid = BTRFS_FIRST_FREE_OBJECTID,
                                                 .max_objectid = BTRFS_LAST_FREE_OBJECTID,
                                                 .min_type = BTRFS_INODE_ITEM_KEY,
                                                 .max_type = BTRFS_INODE_ITEM_KEY,
                                                 .max_offset = UINT64_MAX,
                                                 .min_transid = after_transaction + 1,
                                                 .max_transid = UINT64_MAX,
                                             }};
    for (;;) {
        search.key.nr_items = UINT32_MAX;
        if (ioctl(volume_fd, BTRFS_IOC_TREE_SEARCH, &search) < 0) {
            /* An item too large for the buffer is no inode, and follows the inode that it belongs to. */
            if (errno != EOVERFLOW)
                return error_add(err, -errno, "cannot search the snapshot");
            search.key.min_objectid++;
            continue;
        }
        if (search.key.nr_items == 0)
            return 0;

        const char *at = search.buf;
        for (uint32_t i = 0; i < search.key.nr_items; i++) {
            struct btrfs_ioctl_search_header header;
            struct btrfs_inode_item item;
            memcpy(&header, at, sizeof header);
            if (header.type == BTRFS_INODE_ITEM_KEY && header.len >= sizeof item) {
                memcpy(&item, at + sizeof header, sizeof item);
                if (le64toh(item.transid) > after_transaction)
                    *ARRAY_PUSH(out->items, out->count) = (Inode){header.objectid, S_ISDIR(le32toh(item.mode))};
            }
            at += sizeof header + header.len;
            search.key.min_objectid = header.objectid + 1;
        }
    }
}

static int inode_order(const void *number, const void *inode) {
    uint64_t a = *(const uint64_t *) number, b = ((const Inode *) inode)->number;
    return (a > b) - (a < b);
}

static bool inodes_contain(void *userdata, ino_t inode) {
    const Inodes *inodes = userdata;
    return bsearch(&(uint64_t){inode}, inodes->items, inodes->count, sizeof *inodes->items, inode_order);
}

/* Returns 1 if the kernel's one page cannot hold all of the inode's names. */
static int inode_compare(int volume_fd, Inode inode, Comparison *comparison, Error *err) {
    _Alignas(struct btrfs_data_container) char page[4096] = {0};
    const struct btrfs_data_container *names = (const void *) page;
    struct btrfs_ioctl_ino_path_args query = {.inum = inode.number, .size = sizeof page, .fspath = (uintptr_t) page};

    if (inode.number == BTRFS_FIRST_FREE_OBJECTID)
        return 0;
    if (ioctl(volume_fd, BTRFS_IOC_INO_PATHS, &query) < 0)
        return errno == ENOENT ? 0 : errno == ENAMETOOLONG ? 1 : error_add(err, -errno, "cannot name a changed file");
    if (names->elem_missed > 0)
        return 1;

    int r = 0;
    for (uint32_t i = 0; r >= 0 && i < names->elem_cnt; i++) {
        const char *name = (const char *) names->val + names->val[i];
        const char *path = text_equal(name, LAYOUT_PROJECT) ? "" : text_after(name, LAYOUT_PROJECT "/");
        struct stat old;
        if (path && !inode.is_folder)
            r = comparison_add(comparison, path, err);
        else if (path) {
            /* A folder that is new at its path is listed whole when its parent is compared. */
            SCOPED(fd_release) int fd = open_beneath(comparison->old_fd, *path ? path : ".", O_PATH | O_DIRECTORY, 0);
            if (fd >= 0 ? fstat(fd, &old) < 0 || old.st_ino == inode.number : fd != -ENOENT)
                r = comparison_add_folder(comparison, path, err);
        }
    }
    return r;
}

static int touched_compare(int origin_fd, int current_fd, Comparison *comparison, Error *err) {
    struct btrfs_util_subvolume_info origin;
    if (btrfs_util_subvolume_info_fd(origin_fd, 0, &origin) != BTRFS_UTIL_OK)
        return error_add(err, -errno, "cannot examine the origin's snapshot");

    Inodes inodes = {0};
    int r = inodes_find(current_fd, origin.otransid, &inodes, err);
    for (size_t i = 0; r == 0 && i < inodes.count; i++)
        r = inode_compare(current_fd, inodes.items[i], comparison, err);
    if (r > 0) {
        strings_release(&comparison->paths);
        *comparison =
            (Comparison){comparison->old_fd, comparison->new_fd, .touched = inodes_contain, .userdata = &inodes};
        r = comparison_add_folder(comparison, "", err);
    }
    free(inodes.items);
    return r;
}

static int btrfs_changes(int dir_fd, const char *origin, const char *current, Strings *out_paths, Error *err) {
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    SCOPED(fd_release) int origin_fd = -1, current_fd = -1, old_fd = -1, new_fd = -1;

    if ((current_fd = openat(dir_fd, current, flags)) < 0 || (new_fd = openat(current_fd, LAYOUT_PROJECT, flags)) < 0)
        return error_add(err, -errno, "cannot open the snapshot");
    if (origin &&
        ((origin_fd = openat(dir_fd, origin, flags)) < 0 || (old_fd = openat(origin_fd, LAYOUT_PROJECT, flags)) < 0))
        return error_add(err, -errno, "cannot open the origin's snapshot");

    Comparison comparison = {.old_fd = old_fd, .new_fd = new_fd};
    int r =
        origin ? touched_compare(origin_fd, current_fd, &comparison, err) : comparison_add_folder(&comparison, "", err);
    return comparison_finish(&comparison, r, out_paths);
}

const Backend backend_btrfs = {"btrfs", btrfs_create, btrfs_copy, btrfs_destroy, btrfs_changes};
