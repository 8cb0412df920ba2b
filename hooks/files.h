/* File events: tells when the files of a checkout have come to rest. Only files that git would count matter; ignored
 * ones neither end a wait nor prolong it. Calls block, so this runs in a job. */
#pragma once

#include "git/checkout/checkout.h"

typedef struct FileWatch FileWatch;

/* Watches the checkout that holds 'directory'. No later change is missed. -ENOSPC, naming the setting to raise, if the
 * kernel allows too few watches. */
int files_watch(const char *directory, uint64_t idle_usec, FileWatch **ret_watch, Error *err);
void files_free(FileWatch *watch);
DEFINE_RELEASE(files_release, FileWatch, files_free)

/* Waits until the files may differ from what they were when this last returned, none has changed for the idle time, and
 * no rebase or merge is under way. The first call needs no change. Gives the checkout as it is then. */
int files_wait(FileWatch *watch, Checkout *ret_checkout, Error *err);

/* Returns 1 if a file has changed since files_wait() returned, so that what was read since may be half of an edit. */
int files_disturbed(FileWatch *watch, Error *err);

/* Who has changed the files, as far as the events show. */
typedef struct FileAuthors {
    bool darn;        /* darn wrote some: a stage, `darn apply` or `darn undo`. */
    bool others_last; /* The last change was someone else's. */
} FileAuthors;

/* Since the last call. */
FileAuthors files_authors(FileWatch *watch);

/* Returns 1 if a change at this absolute path would count. */
int files_cover(const FileWatch *watch, const char *path, Error *err);
