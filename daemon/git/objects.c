#include "git/objects.h"

#include <dlfcn.h>
#include <git2/sys/odb_backend.h>
#include <inttypes.h>

#include "base/fs.h"
#include "base/text.h"

/* Past this many objects, one sync of the file system is cheaper than one for each. */
#define SYNCED_OBJECTS 256

/* Starts libgit2, for local repositories only. */

static _Thread_local bool starting;

/* Built with Mbed TLS, as in Debian 12, libgit2 parses all of the system's certificates as it starts, which takes
 * longer than most jobs. It has no option against that, and fetching is left to git. Any other caller is passed on. */
int mbedtls_x509_crt_parse_file(void *chain, const char *path);
int mbedtls_x509_crt_parse_file(void *chain, const char *path) {
    if (starting)
        return 0;
    int (*parse)(void *, const char *) = dlsym(RTLD_NEXT, __func__);
    return parse ? parse(chain, path) : -1;
}

static void library_configure(void) {
    starting = true;
    git_libgit2_init();
    starting = false;
    git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
    /* By default a folder of more than about 100 files is parsed again at each look-up. */
    git_libgit2_opts(GIT_OPT_SET_CACHE_OBJECT_LIMIT, GIT_OBJECT_TREE, (size_t) (32 * MIB));
    git_libgit2_opts(GIT_OPT_SET_CACHE_MAX_SIZE, (ssize_t) (64 * MIB));
    git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, GIT_CONFIG_LEVEL_SYSTEM, "");
    git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, GIT_CONFIG_LEVEL_XDG, "");
    git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, GIT_CONFIG_LEVEL_GLOBAL, "");
}

void library_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, library_configure);
}

int library_error(Error *err, const char *doing) {
    const git_error *cause = git_error_last();
    return error_set(err, -EIO, "%s: %s", doing, cause ? cause->message : "libgit2 gave no reason");
}

ObjectId id_from_oid(const git_oid *oid) {
    ObjectId id;
    git_oid_tostr(id.hex, sizeof id.hex, oid);
    return id;
}

git_oid id_to_oid(const ObjectId *id) {
    git_oid oid = {0};
    if (id_is_valid(id->hex))
        (void) git_oid_fromstr(&oid, id->hex);
    return oid;
}

ObjectId id_of_blob(const char *data, size_t size) {
    git_oid oid = {0};

    library_start();
    (void) git_odb_hash(&oid, data, size, GIT_OBJECT_BLOB);
    return id_from_oid(&oid);
}

bool id_is_valid(const char *hex) {
    return strspn(hex, "0123456789abcdef") == GIT_OID_HEXSZ && !hex[GIT_OID_HEXSZ];
}

bool ref_is_valid(const char *ref) {
    int valid = 0;
    library_start();
    return text_after(ref, "refs/") && git_reference_name_is_valid(&valid, ref) == 0 && valid;
}

/* git_odb_write() is not used because it touches an object that exists, also in a borrowed store. */
int object_write(Repo *repo, git_object_t type, const void *data, size_t size, git_oid *ret_oid, Error *err) {
    if (git_odb_hash(ret_oid, data, size, type) < 0)
        return library_error(err, "cannot hash an object");
    if (git_odb_exists_ext(repo->odb, ret_oid, GIT_ODB_LOOKUP_NO_REFRESH))
        return 0;

    git_odb_backend *writer =
        repo->written++ < SYNCED_OBJECTS && repo->synced_writer ? repo->synced_writer : repo->bulk_writer;
    return writer->write(writer, ret_oid, data, size, type) < 0 ? library_error(err, "cannot store an object") : 0;
}

int blob_write(Repo *repo, const Buffer *content, git_oid *ret_oid, Error *err) {
    return object_write(repo, GIT_OBJECT_BLOB, buffer_text(content), content->size, ret_oid, err);
}

DEFINE_RELEASE(odb_stream_release, git_odb_stream, git_odb_stream_free)

int blob_write_from(Repo *repo, int fd, uint64_t size, git_oid *ret_oid, Error *err) {
    SCOPED(odb_stream_release) git_odb_stream *stream = NULL;
    char chunk[65536];

    if (git_odb_open_wstream(&stream, repo->odb, size, GIT_OBJECT_BLOB) < 0)
        return library_error(err, "cannot store a file");
    for (ssize_t got; size > 0; size -= (uint64_t) got) {
        if ((got = read(fd, chunk, size < sizeof chunk ? size : sizeof chunk)) <= 0)
            return error_add(err, got < 0 ? -errno : -EAGAIN, "a file changed while it was read");
        if (git_odb_stream_write(stream, chunk, (size_t) got) < 0)
            return library_error(err, "cannot store a file");
    }
    return git_odb_stream_finalize_write(ret_oid, stream) < 0 ? library_error(err, "cannot store a file") : 0;
}

bool blob_is_large(Repo *repo, const git_oid *oid) {
    git_object_t type;
    size_t size = 0;

    return git_odb_read_header(&size, &type, repo->odb, oid) == 0 && size > LARGE_FILE_SIZE;
}

/* libgit2 cannot stream from a pack. */
int blob_open(Repo *repo, const git_oid *oid, EntryMode mode, const char *folder, int *ret_fd, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/blob-XXXXXX", folder);
    SCOPED(fd_release) int fd = mkostemp(path, O_CLOEXEC);
    ObjectId id = id_from_oid(oid);

    if (fd < 0 || unlink(path) < 0 || fchmod(fd, mode & 0777) < 0)
        return error_add(err, -errno, "cannot make a file in '%s'", folder);
    int r = program_run(&(GitCall){repo->path, .words = WORDS("cat-file", "blob", id.hex), .output_fd = fd}, NULL, err);
    if (r >= 0)
        *ret_fd = fd_move(&fd);
    return r;
}

int blob_read(Repo *repo, const git_oid *oid, EntryMode mode, size_t limit, Entry *ret_entry, Error *err) {
    *ret_entry = (Entry){0};
    if (S_ISREG(mode) || mode == ENTRY_LINK) {
        git_odb_object *blob = NULL;
        git_object_t type;
        size_t size = 0;

        if (git_odb_read_header(&size, &type, repo->odb, oid) < 0)
            return library_error(err, "the repository is damaged");
        if (size > limit)
            return error_set(err, -EFBIG, "it is larger than the limit of %s", size_text(limit).text);
        if (git_odb_read(&blob, repo->odb, oid) < 0)
            return library_error(err, "the repository is damaged");
        buffer_append(&ret_entry->content, git_odb_object_data(blob), git_odb_object_size(blob));
        git_odb_object_free(blob);
    }
    ret_entry->mode = mode;
    return 0;
}

int commit_write(Repo *repo, const git_oid *tree, const char *const *parents, uint64_t time_usec, const char *message,
                 ObjectId *ret_commit, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(memory_release) char *who = xformat("darn <darn@localhost> %" PRIu64 " +0000", time_usec / USEC_PER_SEC);
    git_oid oid;

    buffer_printf(&text, "tree %s\n", id_from_oid(tree).hex);
    for (; parents && *parents; parents++)
        buffer_printf(&text, "parent %s\n", *parents);
    buffer_printf(&text, "author %s\ncommitter %s\n\n%s%s", who, who, message,
                  text_ends_with(message, "\n") ? "" : "\n");

    int r = object_write(repo, GIT_OBJECT_COMMIT, text.data, text.size, &oid, err);
    if (r < 0)
        return r;
    *ret_commit = id_from_oid(&oid);
    if (repo->written == 0 || !repo->synced_writer)
        return 0;

    SCOPED(memory_release) char *objects = xformat("%s/objects", repo->path);
    SCOPED(fd_release) int fd = open(objects, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || (repo->written > SYNCED_OBJECTS ? syncfs(fd) : fsync(fd)) < 0)
        return error_add(err, -errno, "cannot sync '%s'", objects);
    repo->written = 0;
    return 0;
}
