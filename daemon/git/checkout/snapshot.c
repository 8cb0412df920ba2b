/* Git is never asked whether a file changed, because it would run the checkout's filters to find out. The index only
 * spares reading a file whose stamp still matches and whose blob, of the same size, the repository has. */
#include "base/fs.h"
#include "base/redact.h"
#include "base/text.h"
#include "git/checkout/listing.h"
#include "git/content/attributes.h"
#include "git/content/content.h"
#include "git/objects.h"

#define SNAPSHOT_EPOCH_USEC (946684800 * USEC_PER_SEC)

/* Leaves 'ret_head' empty if there is no history to be had: none yet, SHA-256, or a partial clone that lacks some. */
static int history_take(const View *view, Repo *repo, CheckoutHistory history, CommitInfo *ret_head, Error *err) {
    SCOPED(memory_release) char *hex = NULL, *objects = NULL;

    int r = view_head(view, &hex, err);
    if (r < 0 || !hex || !id_is_valid(hex))
        return r;
    ObjectId head = object_id_of(hex);
    r = view_git_path(view, "objects", &objects, err);
    if (r < 0)
        return r;

    bool partial = store_is_partial(objects);
    if (history == CHECKOUT_BORROW && store_can_be_borrowed(objects))
        r = history_borrow(view, repo, objects, err);
    else
        r = mirror_copy(repo, view->git_dir, &head, err);
    if (r == -EPROTO && partial) {
        *err = (Error){0};
        return 0;
    }
    return r < 0 ? r : repo_commit(repo, head.hex, ret_head, err);
}

typedef struct Reader {
    Repo *repo;
    int top_fd;
    char *folder;  /* Of the last file, since neighbours follow each other. */
    int folder_fd; /* Or a negative errno. */
} Reader;

static void reader_release(Reader *reader) {
    fd_release(&reader->top_fd);
    fd_release(&reader->folder_fd);
    free(reader->folder);
}

/* Like lstat(), but through no link. */
static int reader_stat(Reader *reader, const char *path, struct stat *ret_status) {
    SCOPED(memory_release) char *folder = path_parent(path);

    if (!text_equal(folder, reader->folder)) {
        fd_release(&reader->folder_fd);
        reader->folder_fd = open_beneath(reader->top_fd, folder, O_PATH | O_DIRECTORY, 0);
        free(reader->folder);
        reader->folder = MOVE(folder);
    }
    if (reader->folder_fd < 0)
        return reader->folder_fd;
    return fstatat(reader->folder_fd, path_name(path), ret_status, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static bool index_is_right(Repo *repo, const ListedFile *file, const struct stat *status) {
    FileStamp stamp = {
        (uint32_t) status->st_ctim.tv_sec,  (uint32_t) status->st_ctim.tv_nsec, (uint32_t) status->st_mtim.tv_sec,
        (uint32_t) status->st_mtim.tv_nsec, (uint32_t) status->st_ino,          (uint32_t) status->st_size,
    };
    git_oid oid = id_to_oid(&file->id);
    git_object_t type = GIT_OBJECT_INVALID;
    size_t size = 0;

    /* The size gives away converted line ends and expanded keywords. */
    return *file->id.hex && memcmp(&stamp, &file->stamp, sizeof stamp) == 0 &&
           git_odb_read_header(&size, &type, repo->odb, &oid) == 0 && type == GIT_OBJECT_BLOB &&
           size == (size_t) status->st_size;
}

static int file_store(Reader *reader, const ListedFile *file, TreeEdit *ret_edit, Error *err) {
    SCOPED(entry_release) Entry entry = {0};
    struct stat status = {0};

    *ret_edit = (TreeEdit){.path = file->path, .oid = id_to_oid(&file->id)};
    int r = reader_stat(reader, file->path, &status);
    if (r < 0)
        return r == -ENOENT || r == -ENOTDIR || r == -ELOOP ? 0 : error_add(err, r, "cannot read '%s'", file->path);
    if (S_ISDIR(status.st_mode) && file->mode == ENTRY_OTHER && *file->id.hex)
        ret_edit->mode = ENTRY_OTHER;
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return 0;
    if (index_is_right(reader->repo, file, &status)) {
        ret_edit->mode = entry_mode_of(status.st_mode);
        return 0;
    }

    if (S_ISREG(status.st_mode) && (uint64_t) status.st_size > LARGE_FILE_SIZE &&
        (uint64_t) status.st_size <= FILE_SIZE_LIMIT) {
        SCOPED(fd_release) int fd = open_beneath(reader->top_fd, file->path, O_RDONLY | O_NONBLOCK, 0);
        ret_edit->mode = entry_mode_of(status.st_mode);
        return fd < 0 ? error_add(err, fd, "cannot read '%s'", file->path)
                      : blob_write_from(reader->repo, fd, (uint64_t) status.st_size, &ret_edit->oid, err);
    }
    r = entry_read(reader->top_fd, file->path, FILE_SIZE_LIMIT, &entry, err);
    if (r == -EFBIG)
        return error_set(err, r, "'%s' is larger than the limit of %s; add it to .gitignore", file->path,
                         size_text(FILE_SIZE_LIMIT).text);
    if (r < 0 || (!S_ISREG(entry.mode) && entry.mode != ENTRY_LINK))
        return r;
    ret_edit->mode = entry.mode;
    return blob_write(reader->repo, &entry.content, &ret_edit->oid, err);
}

static int files_store(const char *top, const Listing *listing, Repo *repo, git_oid *ret_tree, Error *err) {
    SCOPED(memory_release) TreeEdit *edits = xalloc(listing->count * sizeof *edits);
    SCOPED(reader_release) Reader reader = {repo, open(top, O_PATH | O_DIRECTORY | O_CLOEXEC), NULL, -1};

    int r = reader.top_fd < 0 ? error_add(err, -errno, "cannot open it") : 0;
    for (size_t i = 0; r >= 0 && i < listing->count; i++) {
        const ListedFile *file = &listing->files[i];
        if (file->mode == ENTRY_ABSENT && withheld_has(top, file->path))
            edits[i] = (TreeEdit){.path = file->path};
        else
            r = file_store(&reader, file, &edits[i], err);
    }
    return r < 0 ? r : tree_write(repo, NULL, edits, listing->count, ret_tree, err);
}

int checkout_snapshot(const Checkout *checkout, Repo *repo, CheckoutHistory history, CommitInfo *ret_commit,
                      Error *err) {
    SCOPED(listing_release) Listing listing = {0};
    SCOPED(buffer_release) Buffer rules = {0};
    CommitInfo head = {.time_usec = SNAPSHOT_EPOCH_USEC};
    git_oid tree = {0};

    int r = listing_read(checkout, &listing, err);
    if (r < 0)
        return r;
    if (checkout->managed)
        r = history_take(&listing.repositories[0].view, repo, history, &head, err);
    if (r >= 0)
        r = files_store(checkout->top, &listing, repo, &tree, err);

    ObjectId commit = head.id;
    if (r >= 0)
        r = text_equal(id_from_oid(&tree).hex, head.tree.hex) ? content_is_converted(repo, &head.id, err) : 1;
    if (r > 0 &&
        (!checkout->managed || (r = attributes_local_describe(&listing.repositories[0].view, &rules, err)) >= 0)) {
        SCOPED(memory_release)
        char *message = xformat(SNAPSHOT_MESSAGE "\n%s%s", rules.size > 0 ? "\n" : "", buffer_text(&rules));
        r = commit_write(repo, &tree, WORDS(*head.id.hex ? head.id.hex : NULL), head.time_usec, message, &commit, err);
    }
    if (r >= 0)
        r = repo_commit(repo, commit.hex, ret_commit, err);
    return r < 0 ? error_add(err, r, "cannot take a snapshot of '%s'", checkout->top) : 0;
}
