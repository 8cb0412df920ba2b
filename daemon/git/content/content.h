/* A commit's files as the work tree of a recursive clone has them, and the way back.
 *
 * A commit holds blobs as git stores them. The exception is a snapshot of a checkout, with darn's commits on top of it:
 * that is "raw", it holds the work tree's own bytes, and nothing converts them. */
#pragma once

#include "git/patch.h"

/* Where the content that a commit only names comes from. Everything is borrowed. */
typedef struct ContentSource {
    const char *remote; /* The project's. With NULL nothing is fetched. */
    RemoteAccess access;
    const void *access_userdata;
    const char *crypt_key; /* A key file of git-crypt. May be NULL. */
    /* A checkout's top, whose submodules, LFS objects and keys serve. Without a remote, what it has not checked out or
     * unlocked stays so. May be NULL. */
    const char *checkout;
    /* An untrusted commit gets nothing decrypted or filtered, and reaches only the addresses that 'trusted' names. */
    bool untrusted;
    ObjectId trusted;
    ObjectId supplement; /* If set, all comes from there (supplement.h). */
    /* Whether the submodule or the filtered file at the path is to stay as git stores it. May be NULL. */
    bool (*leaves_out)(const void *userdata, const char *path);
    const void *leaves_out_userdata;
} ContentSource;

/* A file whose content a filter gives. */
typedef struct FilteredFile {
    const char *repository; /* The folder of the submodule that it is in, or "". */
    const char *path;       /* From the top of all. */
    const char *filter;
    ObjectId stored, content; /* The ids of both as blobs. */
} FilteredFile;

/* Each may be NULL. A negative result stops the walk and is returned. */
typedef struct ContentVisitor {
    /* ENTRY_ABSENT removes a whole folder too. A submodule starts as ENTRY_DIRECTORY, or is ENTRY_OTHER if it stays
     * empty. */
    int (*file)(void *userdata, const char *path, const Entry *entry, Error *err);
    int (*filtered)(void *userdata, const FilteredFile *file, const Entry *content, Error *err);
    /* After the files of a submodule, whose history 'module' has. 'from' is NULL unless they were moved on from there.
     */
    int (*module)(void *userdata, const char *path, Repo *module, const ObjectId *from, const ObjectId *commit,
                  Error *err);
    void (*left_out)(void *userdata, const char *path);
    void *userdata;
    const Strings *only; /* Sorted: the only paths to visit. NULL for all. */
    /* If set, it gets a large file that nothing converts in place of 'file', as a descriptor with its mode. */
    int (*large)(void *userdata, const char *path, int fd, Error *err);
} ContentVisitor;

/* Visits what turns the work tree of 'from', or an empty one with NULL, into that of 'to'. The cost follows the
 * difference, unless the attributes differ. It may fetch. What cannot be brought is an error that names it. */
int content_visit(Repo *repo, const ContentSource *source, const ObjectId *from, const ObjectId *to,
                  const ContentVisitor *visitor, Error *err);

/* For a raw commit of the checkout at 'top', calls 'module' for the repositories inside it, and 'filtered', without
 * content, for the filtered files that have not changed since they were staged. */
int content_visit_checkout(Repo *repo, const char *top, const ObjectId *commit, const ContentVisitor *visitor,
                           Error *err);

/* Returns 1 if a work tree of the commit, or of a patch on it, may differ from its blobs. */
int content_is_converted(Repo *repo, const ObjectId *commit, Error *err);

/* Whether trusted commits may get content from this source that untrusted ones must not see. */
bool content_may_be_secret(const ContentSource *source);

/* Removes from a mirror the LFS objects and submodule commits that nothing needs. Each is a file whose time says when
 * it was last used, so a running job's stay. What a branch or a stored incident names stays for good, because a
 * rollback must not depend on a remote. */

/* Blocks. 'needed' has the ids of the mirror's commits whose content stays. If one cannot be read, nothing goes. */
int content_sweep(const char *mirror, const Strings *needed, Error *err);
