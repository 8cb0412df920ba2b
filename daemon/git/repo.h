/* A bare repository that only darn writes: a project's mirror, or the scratch one of `darn fix`. Every state under
 * test is a commit in one. Nothing here converts a file: content.h does. Calls block; a Repo serves
 * one thread, and several threads and processes may open the same path. */
#pragma once

#include "base/entry.h"

/* 40 lower-case hex digits, or "" for none. */
typedef struct ObjectId {
    char hex[41];
} ObjectId;

/* Copies up to 40 characters, and checks nothing. NULL gives "". */
ObjectId object_id_of(const char *hex);

typedef struct Repo Repo;

/* Adds the variables that git needs for the URL. A secret goes into REMOTE_SECRET (remote.h), and nowhere else. */
typedef int (*RemoteAccess)(const void *userdata, const char *url, Strings *out_env, Error *err);

/* Opens the repository at 'path', creating it and its parent folders if need be. */
int repo_open(const char *path, Repo **ret_repo, Error *err);
void repo_close(Repo *repo);
DEFINE_RELEASE(repo_release, Repo, repo_close)
const char *repo_path(const Repo *repo);

typedef struct CommitInfo {
    ObjectId id, tree, parent; /* The first parent, or "". */
    uint64_t time_usec;
    char subject[128];
} CommitInfo;

/* 'name' is a full commit id or a full ref. -ENOENT if there is no such commit. */
int repo_commit(Repo *repo, const char *name, CommitInfo *ret_info, Error *err);

/* One file of a commit; ENTRY_ABSENT if it has none there. -EFBIG past 'limit'. */
int repo_read(Repo *repo, const ObjectId *commit, const char *path, size_t limit, Entry *ret_entry, Error *err);

/* Appends the names in a folder of a commit; none if it has no such folder. */
void repo_folder_list(Repo *repo, const ObjectId *commit, const char *path, Strings *out);

/* Appends, sorted, the files that differ between two commits; with 'from' NULL, all of 'to'. The cost follows the
 * difference. A tree with a path that is not clean or that names ".git" is -EINVAL. */
int repo_changes(Repo *repo, const ObjectId *from, const ObjectId *to, Strings *out_paths, Error *err);

/* The number of commits in from..to. It is 0 exactly when 'from' contains 'to'. */
int repo_count(Repo *repo, const ObjectId *from, const ObjectId *to, int64_t *ret_count, Error *err);

/* Points a ref at a commit, durably, so that it is kept. */
int repo_pin(Repo *repo, const char *ref, const ObjectId *commit, Error *err);

/* Writes into the existing folder 'git_dir' the files of a ".git" whose HEAD is 'commit' on 'branch' (a full ref;
 * NULL or one outside refs/heads/ detaches): history, the tags in it, and a plain configuration with no remote.
 * It writes no index. With 'have', only what must be laid over the ".git" that was
 * written for that commit. */
int repo_export_git(Repo *repo, const ObjectId *have, const ObjectId *commit, const char *branch, const char *git_dir,
                    Error *err);

/* Whether a commit or a patch may hold a file there: the path is clean, and no part of it is ".git" in any case. */
bool repo_path_is_valid(const char *path);

/* The subject of a snapshot of a checkout. That and darn's commits on top of it are "raw" (content/content.h). */
#define SNAPSHOT_MESSAGE "Uncommitted work"
bool content_is_raw(Repo *repo, const ObjectId *commit);
/* The message of the snapshot that a raw commit is or rests on; NULL for any other. The caller frees it. */
char *content_snapshot_message(Repo *repo, const ObjectId *commit);
