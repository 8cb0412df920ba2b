/* Git LFS. The git-lfs program fetches, into a store inside the repository that holds the pointers. */
#pragma once

#include "git/content/content.h"

typedef struct LfsPointer {
    char oid[65];
    uint64_t size;
} LfsPointer;

/* False if the blob is no pointer, which LFS leaves as it is. */
bool lfs_pointer_parse(const Buffer *blob, LfsPointer *ret_pointer);

/* One repository of a work tree, at a commit. */
typedef struct LfsOwner {
    Repo *top, *repo;
    const ContentSource *source;
    const ObjectId *commit;
    const char *address; /* May be NULL. */
    const char *store;   /* A checkout's "lfs" folder, which is only read. May be NULL. */
} LfsOwner;

bool lfs_has(const LfsOwner *owner, const LfsPointer *pointer);

/* If the blob is a pointer, content_keep() for its object. */
int lfs_keep(Repo *repo, const ObjectId *blob, Error *err);

/* Fetches them all at once, if the source has a remote. */
int lfs_fetch(const LfsOwner *owner, const LfsPointer *pointers, size_t count, Error *err);

/* Appends the content. -ENOENT if it was not fetched. */
int lfs_read(const LfsOwner *owner, const LfsPointer *pointer, Buffer *out, Error *err);
