/* What the files of this folder share: libgit2, and reading and writing a Repo's objects. */
#pragma once

#include <git2.h>

#include "base/json.h"
#include "base/quantity.h"
#include "git/checkout/view.h"
#include "git/patch.h"
#include "git/program.h"
#include "git/remote/remote.h"

/* A larger file than the first is streamed, unless something converts or patches it. */
#define LARGE_FILE_SIZE (16 * MIB)
#define FILE_SIZE_LIMIT GIB

struct Repo {
    char *path;
    git_repository *git;
    git_odb *odb;
    git_odb_backend *synced_writer, *bulk_writer;
    size_t written; /* Objects since the last commit. */
    RemoteAccess access;
    const void *access_userdata;
    bool foreign; /* A commit chose its remote, so the user's protocol.*.allow decides what git may use. */
};

DEFINE_RELEASE(commit_release, git_commit, git_commit_free)
DEFINE_RELEASE(tree_release, git_tree, git_tree_free)

/* Opens a repository that is soon thrown away, so nothing is synced. */
int repo_open_scratch(const char *path, Repo **ret_repo, Error *err);

/* A call of the git program in the repository, with these words. */
#define REPO_CALL(repo, ...) (&(GitCall){.git_dir = (repo)->path, .words = WORDS(__VA_ARGS__)})
/* Has for-each-ref print lines of "ID REF". */
#define REF_LINES "--format=%(objectname) %(refname)"

/* Sets libgit2 up, once per process. */
void library_start(void);
/* Fills 'err' with libgit2's last message behind 'doing', and returns -EIO. */
int library_error(Error *err, const char *doing);

ObjectId id_from_oid(const git_oid *oid);
/* All zeroes if 'id' is not valid. */
git_oid id_to_oid(const ObjectId *id);
bool id_is_valid(const char *hex);
bool ref_is_valid(const char *ref);
/* The id that a blob of these bytes has. */
ObjectId id_of_blob(const char *data, size_t size);
/* Whether repo_commit() would succeed. */
bool repo_has_commit(Repo *repo, const char *name);

/* Stores an object unless it is there already. It is durable after the next commit_write(). */
int object_write(Repo *repo, git_object_t type, const void *data, size_t size, git_oid *ret_oid, Error *err);
int blob_write(Repo *repo, const Buffer *content, git_oid *ret_oid, Error *err);
/* Streams the first 'size' bytes of a file into a blob. -EAGAIN if it has fewer. */
int blob_write_from(Repo *repo, int fd, uint64_t size, git_oid *ret_oid, Error *err);

bool blob_is_large(Repo *repo, const git_oid *oid);
/* Streams a blob into a nameless file in 'folder', with this mode. The caller closes it. */
int blob_open(Repo *repo, const git_oid *oid, EntryMode mode, const char *folder, int *ret_fd, Error *err);
int blob_read(Repo *repo, const git_oid *oid, EntryMode mode, size_t limit, Entry *ret_entry, Error *err);

/* Commits a tree durably, as darn. 'parents' are ids and end with NULL, or are NULL. */
int commit_write(Repo *repo, const git_oid *tree, const char *const *parents, uint64_t time_usec, const char *message,
                 ObjectId *ret_commit, Error *err);

/* The caller frees *ret_tree. */
int commit_tree(Repo *repo, const ObjectId *commit, git_tree **ret_tree, Error *err);

/* The mode at 'path', with ENTRY_ABSENT for none, or a negative errno. 'ret_oid' may be NULL. */
int tree_find(const git_tree *tree, const char *path, git_oid *ret_oid, Error *err);

/* repo_read() for one side of a patch. A folder is absent there, since its files are the sides. */
int side_read(Repo *repo, const ObjectId *commit, const char *path, size_t limit, Entry *ret_entry, Error *err);

/* Compares two files as text. Either callback may be NULL. */
int lines_compare(const Entry *before, const Entry *after, unsigned context, git_diff_hunk_cb on_hunk,
                  git_diff_line_cb on_line, void *userdata, Error *err);

/* For structs that start with a path and are sorted by it: the index of the first that does not come before 'path'. */
size_t path_position(const void *items, size_t count, size_t item_size, const char *path);

/* Copies into the view the commit's 'file', such as ".gitignore", of each folder that leads to one of the paths. Those
 * that 'pending' changes count as changed; it may be NULL. A zeroed view is opened for the first such file. */
int rule_files_copy(Repo *repo, const ObjectId *commit, const Patch *pending, const Strings *paths, const char *file,
                    View *view, Error *err);

typedef struct TreeEdit {
    const char *path;
    EntryMode mode; /* ENTRY_ABSENT removes the file. */
    git_oid oid;
} TreeEdit;

/* Starts zeroed. */
typedef struct TreeChanges {
    Strings paths;
    TreeEdit *edits; /* One for each path. */
} TreeChanges;

/* repo_changes(), with what 'to' has at each path. */
int tree_changes(Repo *repo, const ObjectId *from, const ObjectId *to, TreeChanges *ret_changes, Error *err);
void tree_changes_release(TreeChanges *changes);

/* Stores 'base', which may be NULL, with the edits, which are sorted by path. It reads only the folders that they
 * touch. -EDOM if a file and a folder would have one name. With 'ret_oid' NULL it only checks that. */
int tree_write(Repo *repo, const git_tree *base, const TreeEdit *edits, size_t count, git_oid *ret_oid, Error *err);

bool store_is_partial(const char *objects);
/* Whether a checkout's folder of objects has all of its history, and can be named as an alternate. */
bool store_can_be_borrowed(const char *objects);
/* Lets the repository read that folder in place, and gives it the checkout's tags. */
int history_borrow(const View *view, Repo *repo, const char *objects, Error *err);

/* mirror_require() after a fetch of all branches and tags, as a clone makes. */
int mirror_require_tagged(Repo *repo, const char *remote, const ObjectId *commit, Error *err);
/* Copies a commit and its history from another repository on this host. */
int mirror_copy(Repo *repo, const char *git_dir, const ObjectId *commit, Error *err);
/* Waits for the lock under which git may write to a mirror. It lasts until *ret_fd, its folder, is closed. */
int mirror_lock(Repo *repo, int *ret_fd, Error *err);
/* Sets what mirror_tip() gives. */
int mirror_set_tip(Repo *repo, const char *ref, const ObjectId *commit, Error *err);

/* Appends the lines of "ID REF" for the tags that have a 'relation' to the commit: "--merged" or "--points-at". */
int tags_list(Repo *repo, const char *relation, const char *commit, Buffer *out, Error *err);

/* Appends the text in double quotes, as git reads it in settings and in lists of paths. */
void quoted_append(Buffer *out, const char *text, size_t size);

/* Packs what the lines of 'revisions' select into objects/pack of 'git_dir', an absolute path, unless that is nothing.
 */
int pack_export(Repo *repo, const Buffer *revisions, const char *git_dir, Error *err);
/* The same for the repository that 'source' would run in, whose folder of objects is 'store'. 'with_index' adds the
 * objects of the index in 'git_dir', and passes over those that a partial clone lacks. */
int pack_export_from(GitCall source, const char *store, bool with_index, const Buffer *revisions, const char *git_dir,
                     Error *err);
