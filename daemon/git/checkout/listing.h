/* The files of a checkout that count: those that are tracked, and those that are not ignored, also in submodules and
 * nested repositories. Only names and the index are read. */
#pragma once

#include <time.h>

#include "git/checkout/checkout.h"
#include "git/checkout/view.h"

/* What the index remembers of a file, in its 32-bit fields. */
typedef struct FileStamp {
    uint32_t changed_sec, changed_nsec, modified_sec, modified_nsec, inode, size;
} FileStamp;

typedef struct ListedFile {
    char *path;      /* Relative to the checkout's top. A tracked file may be missing on disk. */
    EntryMode mode;  /* In the index; ENTRY_ABSENT if untracked; ENTRY_OTHER for a submodule that has no files. */
    ObjectId id;     /* In the index; "" if it is of no use. */
    ObjectId staged; /* The same, also where it does not tell the file's bytes. */
    FileStamp stamp;
} ListedFile;

typedef struct ListedRepository {
    char *prefix; /* "" for the top; any other ends in '/'. */
    View view;
} ListedRepository;

typedef struct Listing {
    ListedFile *files; /* Sorted by path. */
    size_t count;
    ListedRepository *repositories; /* Each comes after the one that holds it. */
    size_t repository_count;
} Listing;

/* Release the listing also after a failure. */
int listing_read(const Checkout *checkout, Listing *ret_listing, Error *err);
void listing_release(Listing *listing);

/* NULL if the path is not a listed file. */
const ListedFile *listing_find(const Listing *listing, const char *path);

/* Whether the path is a listed file, or a folder that holds one. */
bool listing_has(const Listing *listing, const char *path);

/* Removes from 'paths' (files or folders) those that are not listed and that today's rules ignore. */
int listing_filter(const Listing *listing, Strings *paths, Error *err);
