#include "store/backup/backup_file.h"

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <openssl/evp.h>
#include <sys/param.h>

#include "base/fs.h"
#include "base/text.h"

/* The magic number of a skippable frame, its size of 43 bytes, and a name. */
#define SEAL_START "\x50\x2a\x4d\x18\x2b\0\0\0darn backup"
enum { CHUNK_SIZE = 64 * 1024 };

typedef struct Seal {
    char start[sizeof SEAL_START - 1];
    unsigned char digest[32];
} Seal;

struct BackupWriter {
    struct archive *archive;
    int fd;
    Strings *out_unread;
};

/* libarchive brings libxml2, ICU and libstdc++ with it. Linked in, they would cost the daemon and every job over 2 MB
 * and a slower start, so only a backup or a restore loads it. debian/control names the package for that reason. */
#define LIBARCHIVE_FILE "libarchive.so.13"
/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(X) \
    X(archive_entry_copy_pathname) X(archive_entry_copy_stat) X(archive_entry_copy_symlink) X(archive_entry_filetype) \
    X(archive_entry_free) X(archive_entry_hardlink) X(archive_entry_new) X(archive_entry_pathname) \
    X(archive_entry_perm) X(archive_entry_set_perm) X(archive_errno) X(archive_error_string) X(archive_free) \
    X(archive_read_extract2) X(archive_read_new) X(archive_read_next_header) X(archive_read_open_fd) \
    X(archive_read_support_filter_zstd) X(archive_read_support_format_tar) X(archive_write_add_filter_zstd) \
    X(archive_write_close) X(archive_write_data) X(archive_write_disk_new) X(archive_write_disk_set_options) \
    X(archive_write_free) X(archive_write_header) X(archive_write_new) X(archive_write_open_fd) \
    X(archive_write_set_format_gnutar)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(name) *(name);
    LIBARCHIVE_FUNCTIONS(DECLARE)
} lib;

DEFINE_RELEASE(archive_release, struct archive, lib.archive_free)
DEFINE_RELEASE(archive_entry_release, struct archive_entry, lib.archive_entry_free)
DEFINE_RELEASE(digest_release, EVP_MD_CTX, EVP_MD_CTX_free)

static int libarchive_load(Error *err) {
    void *library = dlopen(LIBARCHIVE_FILE, RTLD_NOW);

#define FIND(name) &&(lib.name = dlsym(library, #name))
    return library LIBARCHIVE_FUNCTIONS(FIND) ? 0 : error_set(err, -ELIBACC, "cannot load libarchive: %s", dlerror());
}

static int archive_failure(struct archive *archive, Error *err) {
    int number = lib.archive_errno(archive);
    bool is_system = number > 0 && number != EILSEQ && number != EINVAL;

    return error_set(err, is_system ? -number : -EBADMSG, "%s%s%s",
                     lib.archive_error_string(archive) ?: "libarchive failed", is_system ? ": " : "",
                     is_system ? strerror(number) : "");
}

static int seal_make(int fd, off_t size, Seal *ret_seal, Error *err) {
    SCOPED(digest_release) EVP_MD_CTX *digest = EVP_MD_CTX_new();
    SCOPED(memory_release) char *chunk = xalloc(CHUNK_SIZE);

    if (!digest || !EVP_DigestInit(digest, EVP_sha256()))
        return error_set(err, -EIO, "SHA-256 is not available");
    for (off_t at = 0; at < size;) {
        ssize_t got = pread(fd, chunk, (size_t) MIN(size - at, CHUNK_SIZE), at);
        if (got <= 0)
            return error_add(err, got < 0 ? -errno : -ENODATA, "cannot read it");
        (void) EVP_DigestUpdate(digest, chunk, (size_t) got);
        at += got;
    }
    memcpy(ret_seal->start, SEAL_START, sizeof ret_seal->start);
    (void) EVP_DigestFinal(digest, ret_seal->digest, NULL);
    return 0;
}

/* Where the seal starts, or -1 if there is none. */
static off_t seal_read(int fd, Seal *ret_seal) {
    off_t start = lseek(fd, 0, SEEK_END) - (off_t) sizeof *ret_seal;

    return start > 0 && pread(fd, ret_seal, sizeof *ret_seal, start) == sizeof *ret_seal &&
                   memcmp(ret_seal->start, SEAL_START, sizeof ret_seal->start) == 0
               ? start
               : -1;
}

bool backup_file_is_sealed(int fd) {
    return seal_read(fd, &(Seal){0}) >= 0;
}

int backup_file_verify(int fd, Error *err) {
    Seal written, actual;

    off_t size = seal_read(fd, &written);
    if (size < 0)
        return error_set(err, -EBADMSG, "it is not a file that `darn backup` wrote, or its end is missing or damaged");
    int r = seal_make(fd, size, &actual, err);
    if (r >= 0 && memcmp(&written, &actual, sizeof written) != 0)
        return error_set(err, -EBADMSG, "it is damaged: its checksum does not fit");
    return r;
}

/* GNU's format takes names as bytes, of any length. */
int backup_writer_open(int fd, Strings *out_unread, BackupWriter **ret_writer, Error *err) {
    int r = libarchive_load(err);
    if (r < 0)
        return r;

    SCOPED(backup_writer_release) BackupWriter *writer = xalloc(sizeof *writer);
    *writer = (BackupWriter){lib.archive_write_new(), fd, out_unread};
    if (lib.archive_write_set_format_gnutar(writer->archive) != ARCHIVE_OK ||
        lib.archive_write_add_filter_zstd(writer->archive) != ARCHIVE_OK ||
        lib.archive_write_open_fd(writer->archive, fd) != ARCHIVE_OK)
        return archive_failure(writer->archive, err);
    *ret_writer = MOVE(writer);
    return 0;
}

static int header_add(BackupWriter *writer, const char *name, const struct stat *status, const char *link, Error *err) {
    SCOPED(archive_entry_release) struct archive_entry *entry = lib.archive_entry_new();

    lib.archive_entry_copy_stat(entry, status);
    lib.archive_entry_copy_pathname(entry, name);
    lib.archive_entry_copy_symlink(entry, link);
    if (lib.archive_write_header(writer->archive, entry) != ARCHIVE_OK)
        return error_add(err, archive_failure(writer->archive, err), "cannot add '%s'", name);
    return 0;
}

static int content_add(BackupWriter *writer, int fd, const char *name, off_t size, Error *err) {
    SCOPED(memory_release) char *chunk = xalloc(CHUNK_SIZE);

    for (ssize_t got = 0; size > 0; size -= got) {
        got = read(fd, chunk, (size_t) MIN(size, CHUNK_SIZE));
        if (got < 0)
            return error_add(err, -errno, "cannot read '%s'", name);
        if (got == 0)
            return error_set(err, -EAGAIN, "'%s' was rewritten while it was being read; try again", name);
        if (lib.archive_write_data(writer->archive, chunk, (size_t) got) != got)
            return error_add(err, archive_failure(writer->archive, err), "cannot add '%s'", name);
    }
    return 0;
}

static int entry_add(BackupWriter *writer, int dir_fd, const char *path, const char *name, bool follow, Error *err);

/* A mirror, also a submodule's, is locked as for a transfer, so that no pack comes or goes. darn also writes single
 * objects, and only then the refs to them, so the objects are listed last. */
static int folder_add(BackupWriter *writer, int fd, const char *name, Error *err) {
    SCOPED(strings_release) Strings names = {0};
    bool is_mirror = text_after(name, "mirrors/") && faccessat(fd, "objects/pack", F_OK, AT_EACCESS) == 0;

    if (is_mirror && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
        return error_add(err, -errno, "cannot lock '%s'", name);
    int r = directory_list(fd, ".", &names, err);
    if (r < 0)
        return r == -ENOENT ? (*err = (Error){0}, 0) : error_add(err, r, "in '%s'", name);
    for (int last = 0; last <= 1; last++)
        for (size_t i = 0; r >= 0 && i < names.count; i++) {
            SCOPED(memory_release) char *inner = xformat("%s/%s", name, names.items[i]);
            if (text_equal(names.items[i], "objects") == last)
                r = entry_add(writer, fd, names.items[i], inner, false, err);
        }
    return r;
}

/* A stage's command can leave another user's files in its export, as a container does. The backup goes on without. */
static int entry_miss(BackupWriter *writer, const char *name, int code, Error *err) {
    if (code == -EACCES && fnmatch("journal/*/tree/*", name, 0) == 0)
        strings_add(writer->out_unread, name);
    else if (code != -ENOENT)
        return error_add(err, code, "cannot read '%s'", name);
    return 0;
}

/* Sockets, pipes and devices, which a stage's command may have left in its journal, hold no data. */
static int entry_add(BackupWriter *writer, int dir_fd, const char *path, const char *name, bool follow, Error *err) {
    struct stat status;

    if (strlen(name) >= PATH_MAX)
        return error_set(err, -ENAMETOOLONG, "the path '%.200s...' has more than %d bytes", name, PATH_MAX - 1);
    if (fstatat(dir_fd, path, &status, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return entry_miss(writer, name, -errno, err);
    if (S_ISLNK(status.st_mode)) {
        SCOPED(memory_release) char *link = xalloc(PATH_MAX);
        if (readlinkat(dir_fd, path, link, PATH_MAX - 1) < 0)
            return entry_miss(writer, name, -errno, err);
        return header_add(writer, name, &status, link, err);
    }
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return 0;

    SCOPED(fd_release) int fd = openat(dir_fd, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
    if (fd < 0 || fstat(fd, &status) < 0)
        return entry_miss(writer, name, -errno, err);
    int r = header_add(writer, name, &status, NULL, err);
    if (r < 0)
        return r;
    return S_ISDIR(status.st_mode) ? folder_add(writer, fd, name, err)
                                   : content_add(writer, fd, name, status.st_size, err);
}

int backup_writer_add(BackupWriter *writer, const char *path, const char *name, Error *err) {
    return entry_add(writer, AT_FDCWD, path, name, true, err);
}

int backup_writer_finish(BackupWriter *writer, Error *err) {
    Seal seal;

    if (lib.archive_write_close(writer->archive) != ARCHIVE_OK)
        return archive_failure(writer->archive, err);
    int r = seal_make(writer->fd, lseek(writer->fd, 0, SEEK_END), &seal, err);
    if (r < 0)
        return r;
    r = fd_write_all(writer->fd, &seal, sizeof seal);
    if (r >= 0 && fsync(writer->fd) < 0)
        r = -errno;
    return r < 0 ? error_add(err, r, "cannot write it") : 0;
}

void backup_writer_free(BackupWriter *writer) {
    lib.archive_write_free(writer->archive);
    free(writer);
}

static int entry_check(struct archive_entry *entry, Error *err) {
    SCOPED(memory_release) char *name = xstrdup(lib.archive_entry_pathname(entry) ?: "");
    mode_t type = lib.archive_entry_filetype(entry);

    if (text_ends_with(name, "/"))
        name[strlen(name) - 1] = '\0';
    if (!path_is_clean(name))
        return error_set(err, -EBADMSG, "it holds the path '%.200s', which leads out of the state directory", name);
    if (lib.archive_entry_hardlink(entry) ||
        (type != AE_IFREG && type != AE_IFDIR && (type != AE_IFLNK || !strchr(name, '/'))))
        return error_set(err, -EBADMSG, "'%.200s' in it is a kind of file that no backup has there", name);
    lib.archive_entry_set_perm(entry, lib.archive_entry_perm(entry) & 0777);
    return 0;
}

int backup_file_extract(int fd, const char *folder, Error *err) {
    int r = libarchive_load(err);
    if (r < 0)
        return r;

    SCOPED(archive_release) struct archive *archive = lib.archive_read_new(), *disk = lib.archive_write_disk_new();
    struct archive_entry *entry = NULL;

    if (chdir(folder) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return error_add(err, -errno, "cannot unpack it in '%s'", folder);
    (void) lib.archive_write_disk_set_options(
        disk, ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                  ARCHIVE_EXTRACT_SECURE_NODOTDOT | ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS);
    if (lib.archive_read_support_format_tar(archive) != ARCHIVE_OK ||
        lib.archive_read_support_filter_zstd(archive) != ARCHIVE_OK ||
        lib.archive_read_open_fd(archive, fd, CHUNK_SIZE) != ARCHIVE_OK)
        return archive_failure(archive, err);
    for (int status; (status = lib.archive_read_next_header(archive, &entry)) != ARCHIVE_EOF;) {
        r = status == ARCHIVE_OK ? entry_check(entry, err) : archive_failure(archive, err);
        if (r < 0)
            return r;
        if (lib.archive_read_extract2(archive, entry, disk) != ARCHIVE_OK)
            return error_add(err, archive_failure(archive, err), "cannot unpack '%.200s'",
                             lib.archive_entry_pathname(entry));
    }
    return lib.archive_write_close(disk) == ARCHIVE_OK ? 0 : archive_failure(disk, err);
}
