#include "stages/promote/release/releases.h"

#include <fnmatch.h>
#include <limits.h>
#include <openssl/evp.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/sha256.h"
#include "base/text.h"

#define INVENTORY_LIMIT (1024 * MIB)
#define DEPTH_LIMIT 256
#define DIGEST_BYTES 16

DEFINE_RELEASE(digest_release, EVP_MD_CTX, EVP_MD_CTX_free)

typedef struct Walk {
    Strings *taken; /* Either this is filled, for the period, */
    ChangePeriod period;
    const Strings *listed; /* or the folder is compared with this. */
    bool remove;
    size_t foreign;
} Walk;

/* NULL if the file cannot be read. */
static char *content_digest(int dir_fd, const char *name) {
    SCOPED(fd_release) int fd = open_beneath(dir_fd, name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    SCOPED(digest_release) EVP_MD_CTX *context = EVP_MD_CTX_new();
    unsigned char bytes[64 * KIB];
    ssize_t size;

    if (fd < 0 || !context || !EVP_DigestInit_ex(context, EVP_sha256(), NULL))
        return NULL;
    while ((size = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof bytes))) > 0)
        if (!EVP_DigestUpdate(context, bytes, (size_t) size))
            return NULL;
    return size == 0 && EVP_DigestFinal_ex(context, bytes, NULL) ? text_hex(bytes, DIGEST_BYTES) : NULL;
}

/* NULL for what cannot be read, and for sockets and their like, so that they are never taken for listed. */
static char *line_of(int dir_fd, const char *name, mode_t mode, const char *path) {
    SCOPED(memory_release) char *digest = NULL;
    char target[PATH_MAX];

    if (S_ISDIR(mode))
        return xformat("folder - %s", path);
    ssize_t size = S_ISLNK(mode) ? readlinkat(dir_fd, name, target, sizeof target) : -1;
    if (size >= 0)
        digest = sha256_hex(target, (size_t) size, (size_t) 2 * DIGEST_BYTES);
    else if (S_ISREG(mode))
        digest = content_digest(dir_fd, name);
    return digest ? xformat("%s %s %s", S_ISREG(mode) ? "file" : "link", digest, path) : NULL;
}

static bool is_bytecode(const char *path, mode_t mode) {
    return S_ISDIR(mode) ? text_equal(path_name(path), "__pycache__")
                         : S_ISREG(mode) && fnmatch("*/__pycache__/*.pyc", path, 0) == 0;
}

static int folder_walk(Walk *walk, int parent_fd, const char *name, const char *path, unsigned depth, Error *err);

static int entry_visit(Walk *walk, int dir_fd, const char *name, const char *path, unsigned depth, Error *err) {
    struct stat status;

    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_add(err, -errno, "cannot read '%s'", path);
    SCOPED(memory_release) char *line = line_of(dir_fd, name, status.st_mode, path);
    bool is_folder = S_ISDIR(status.st_mode);

    if (walk->taken) {
        uint64_t changed = (uint64_t) status.st_ctim.tv_sec * USEC_PER_SEC + (uint64_t) status.st_ctim.tv_nsec / 1000;
        size_t count = walk->taken->count;
        int r = is_folder ? folder_walk(walk, dir_fd, name, path, depth + 1, err) : 0;
        if (line &&
            (walk->taken->count > count || (changed >= walk->period.from_usec && changed <= walk->period.to_usec)))
            strings_add(walk->taken, line);
        return r;
    }

    if (!is_bytecode(path, status.st_mode) && !(line && strings_search(walk->listed, line))) {
        walk->foreign++;
        return 0;
    }
    size_t foreign = walk->foreign;
    int r = is_folder ? folder_walk(walk, dir_fd, name, path, depth + 1, err) : 0;
    if (r >= 0 && walk->remove && walk->foreign == foreign && unlinkat(dir_fd, name, is_folder ? AT_REMOVEDIR : 0) < 0)
        return error_add(err, -errno, "cannot remove '%s'", path);
    return r;
}

/* A folder that darn may not read, such as a service's private one, stays as it is. */
static int folder_walk(Walk *walk, int parent_fd, const char *name, const char *path, unsigned depth, Error *err) {
    SCOPED(fd_release) int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    SCOPED(strings_release) Strings names = {0};
    struct stat status;

    if (depth > DEPTH_LIMIT || (fd < 0 && errno == EACCES)) {
        walk->foreign++;
        return 0;
    }
    if (fd < 0)
        return error_add(err, -errno, "cannot open '%s'", depth > 0 ? path : name);
    /* Go's module cache, for one, is read-only. */
    if (walk->remove && fstat(fd, &status) == 0 && !(status.st_mode & S_IWUSR))
        (void) fchmod(fd, status.st_mode | S_IWUSR);
    int r = directory_list(fd, ".", &names, err);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        SCOPED(memory_release) char *child = xformat("%s/%s", path, names.items[i]);
        r = entry_visit(walk, fd, names.items[i], child, depth, err);
    }
    return r;
}

int inventory_take(const char *folder, ChangePeriod period, Strings *out, Error *err) {
    int r = folder_walk(&(Walk){.taken = out, .period = period}, AT_FDCWD, folder, ".", 0, err);

    strings_sort(out);
    return r;
}

int inventory_compare(const char *folder, const Strings *inventory, bool remove, size_t *ret_foreign, Error *err) {
    Walk walk = {.listed = inventory, .remove = remove};

    int r = folder_walk(&walk, AT_FDCWD, folder, ".", 0, err);
    *ret_foreign = walk.foreign;
    return r;
}

int inventory_save(const char *file, const Strings *inventory, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};

    strings_pack(inventory, &text);
    return file_replace(AT_FDCWD, file, buffer_text(&text), text.size, 0600, err);
}

int inventory_load(const char *file, Strings *out, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};

    int r = file_read(AT_FDCWD, file, INVENTORY_LIMIT, &text, err);
    if (r >= 0)
        strings_split(out, buffer_text(&text), text.size, '\0');
    strings_sort(out);
    return r;
}
