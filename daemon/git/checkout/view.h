/* One folder as the git program sees it: through its own ".git", or through an empty one made for the purpose. */
#pragma once

#include "git/program.h"

typedef struct View {
    char *top;
    char *git_dir;  /* NULL if git does not manage the folder: each call then makes an empty one for its own length. */
    char *excludes; /* The setting that names the owner's global excludes, if the owner is someone else. */
    char *scratch;  /* The folder that goes away with the view, if there is one. */
} View;

/* Whether the folder has something that looks like a ".git". */
bool view_has_git(const char *top);

/* Whether git can use it: a copied submodule may still point at a git folder that is gone. */
bool view_is_repository(const char *top);

/* With 'top' NULL, the folder is a new, empty one that goes away with the view. Release also after a failure. */
int view_open(const char *top, bool managed, View *ret_view, Error *err);
void view_release(View *view);

/* For a view with a git folder: a call to complete and run. It borrows from the view. */
GitCall view_call(const View *view, const char *const *words);

/* Runs a command that prints names that each end in NUL, and appends them. */
int view_list(const View *view, const char *const *words, Strings *out, Error *err);

/* For a view with a git folder: the absolute path of a file in it, such as "index". The caller frees it. */
int view_git_path(const View *view, const char *name, char **ret_path, Error *err);

/* For a view with a git folder: the id of HEAD's commit, which the caller frees, or NULL if there is none. */
int view_head(const View *view, char **ret_id, Error *err);

/* Opens a view of the repository at 'top', and gives the path of its folder of objects, which the caller frees. That
 * stays NULL if git can use no repository there. */
int view_open_objects(const char *top, View *ret_view, char **ret_objects, Error *err);

/* The file that a setting names for the folder's owner, or else 'name' among their git files. It need not exist. The
 * caller frees it. */
int view_user_file(const View *view, const char *key, const char *name, char **ret_path, Error *err);
/* That of the global excludes. */
int view_excludes_path(const View *view, char **ret_path, Error *err);

/* Appends such a file, or one of the git folder, if there is one. It may be a link, but not to a secret of darn's. */
int view_read_optional(const char *path, size_t limit, Buffer *out, Error *err);

/* Appends those of the paths that an ignore rule covers, tracked or not. */
int view_ignored(const View *view, const Strings *paths, Strings *out, Error *err);

/* file_write_below(), for this user alone. */
int view_put(const char *folder, const char *name, const Buffer *content, Error *err);
