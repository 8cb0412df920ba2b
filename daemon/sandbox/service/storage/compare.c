/* The Comparison of backend.h. */
#include <limits.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/storage/backend.h"

#define COMPARE_PATH_LIMIT 1000000
#define PATH_BYTES_LIMIT (256 * MIB)

typedef struct Item {
    char *name;
    ino_t inode;
    bool is_folder;
} Item;

typedef struct Listing {
    Item *items;
    size_t count;
} Listing;

static void listing_release(Listing *listing) {
    for (size_t i = 0; i < listing->count; i++)
        free(listing->items[i].name);
    free(listing->items);
}

static int item_order(const void *a, const void *b) {
    return strcmp(((const Item *) a)->name, ((const Item *) b)->name);
}

/* Whatever is not a folder lists as empty. */
static int listing_read(int top_fd, const char *path, Listing *out, Error *err) {
    SCOPED(fd_release)
    int fd = top_fd < 0 ? -ENOENT : open_beneath(top_fd, *path ? path : ".", O_RDONLY | O_DIRECTORY, 0);
    if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
        return 0;
    SCOPED(dir_release) DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return error_add(err, fd < 0 ? fd : -errno, "cannot list '%s'", path);
    fd = -1;

    for (struct dirent *entry; (errno = 0, entry = readdir(dir));) {
        struct stat status;
        if (entry->d_type == DT_UNKNOWN && fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            entry->d_type = IFTODT(status.st_mode);
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            *ARRAY_PUSH(out->items, out->count) = (Item){xstrdup(entry->d_name), entry->d_ino, entry->d_type == DT_DIR};
    }
    if (errno != 0)
        return error_add(err, -errno, "cannot list '%s'", path);
    if (out->count > 0)
        qsort(out->items, out->count, sizeof *out->items, item_order);
    return 0;
}

int comparison_add(Comparison *comparison, const char *path, Error *err) {
    if (path_is_within(path, ".git"))
        return 0;
    comparison->path_bytes += strlen(path);
    if (comparison->paths.count >= COMPARE_PATH_LIMIT || comparison->path_bytes > PATH_BYTES_LIMIT)
        return error_set(err, -E2BIG, "more than %d paths, or %s of their names, have changed", COMPARE_PATH_LIMIT,
                         size_text(PATH_BYTES_LIMIT).text);
    strings_add(&comparison->paths, path);
    return 0;
}

/* Skips the holes that both files have. */
static bool contents_equal(int old_fd, int new_fd, off_t size) {
    char old[32 * KIB], new[sizeof old];
    for (off_t at = 0; at < size;) {
        ssize_t length = pread(old_fd, old, sizeof old, at);
        if (length <= 0 || pread(new_fd, new, sizeof new, at) != length || memcmp(old, new, (size_t) length) != 0)
            return false;
        if ((at += length) < size) {
            off_t old_data = lseek(old_fd, at, SEEK_DATA), new_data = lseek(new_fd, at, SEEK_DATA);
            at = old_data < 0                          ? (new_data < 0 ? size : new_data)
                 : new_data < 0 || old_data < new_data ? old_data
                                                       : new_data;
        }
    }
    return true;
}

/* Equal times prove nothing, since a command can set them; a new one tells of a write, even of the same bytes.
 * What cannot be read counts as changed. */
static bool files_equal(const Comparison *comparison, const char *path) {
    struct stat old, new;
    if (fstatat(comparison->old_fd, path, &old, AT_SYMLINK_NOFOLLOW) < 0 ||
        fstatat(comparison->new_fd, path, &new, AT_SYMLINK_NOFOLLOW) < 0 || old.st_mode != new.st_mode ||
        old.st_size != new.st_size || old.st_mtim.tv_sec != new.st_mtim.tv_sec ||
        old.st_mtim.tv_nsec != new.st_mtim.tv_nsec)
        return false;
    if (S_ISLNK(old.st_mode)) {
        char old_target[PATH_MAX] = "", new_target[PATH_MAX] = "";
        return readlinkat(comparison->old_fd, path, old_target, PATH_MAX - 1) > 0 &&
               readlinkat(comparison->new_fd, path, new_target, PATH_MAX - 1) > 0 && text_equal(old_target, new_target);
    }
    if (!S_ISREG(old.st_mode))
        return true;
    SCOPED(fd_release) int old_fd = open_beneath(comparison->old_fd, path, O_RDONLY, 0);
    SCOPED(fd_release) int new_fd = open_beneath(comparison->new_fd, path, O_RDONLY, 0);
    return contents_equal(old_fd, new_fd, old.st_size);
}

static int folder_compare(Comparison *comparison, const char *path, bool replaced, Error *err);

static int items_compare(Comparison *comparison, const char *folder, const Item *old, const Item *new, bool replaced,
                         Error *err) {
    const Item *item = new ?: old;
    replaced = replaced || !old || !new || old->is_folder != new->is_folder ||
               (!comparison->by_content && old->inode != new->inode);
    if (!replaced && !comparison->by_content &&
        !(comparison->touched && (item->is_folder || comparison->touched(comparison->userdata, item->inode))))
        return 0;

    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): at least one side has the item. */
    SCOPED(memory_release) char *path = xformat("%s%s%s", folder, *folder ? "/" : "", item->name);
    if (strlen(path) >= PATH_MAX)
        return error_set(err, -ENAMETOOLONG, "a path under '%.200s' is longer than %d bytes", path, PATH_MAX - 1);
    if (!replaced && comparison->by_content && !item->is_folder && files_equal(comparison, path))
        return 0;
    int r = 0;
    if ((old && !old->is_folder) || (new && !new->is_folder))
        r = comparison_add(comparison, path, err);
    if (r >= 0 && ((old && old->is_folder) || (new &&new->is_folder)))
        r = folder_compare(comparison, path, replaced, err);
    return r;
}

static int folder_compare(Comparison *comparison, const char *path, bool replaced, Error *err) {
    SCOPED(listing_release) Listing old = {0}, new = {0};
    if (path_is_within(path, ".git"))
        return 0;

    int r = listing_read(comparison->old_fd, path, &old, err);
    if (r >= 0)
        r = listing_read(comparison->new_fd, path, &new, err);
    for (size_t i = 0, j = 0; r >= 0 && (i < old.count || j < new.count);) {
        int order = i == old.count ? 1 : j == new.count ? -1 : item_order(&old.items[i], &new.items[j]);
        const Item *old_item = order <= 0 ? &old.items[i++] : NULL, *new_item = order >= 0 ? &new.items[j++] : NULL;
        r = items_compare(comparison, path, old_item, new_item, replaced, err);
    }
    return r;
}

int comparison_add_folder(Comparison *comparison, const char *path, Error *err) {
    return folder_compare(comparison, path, false, err);
}

int comparison_finish(Comparison *comparison, int result, Strings *out_paths) {
    for (size_t i = 0; result >= 0 && i < comparison->paths.count; i++)
        strings_add(out_paths, comparison->paths.items[i]);
    strings_release(&comparison->paths);
    strings_sort(out_paths);
    return result;
}
