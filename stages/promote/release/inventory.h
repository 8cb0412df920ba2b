/* A list of what is in a folder, by content, from which to tell later what has been added or changed. It is a sorted
 * Strings. No call follows a link, and each reads every file. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Times of an inode's last change, which nobody can set, in microseconds since 1970. Both ends count. */
typedef struct ChangePeriod {
    uint64_t from_usec, to_usec;
} ChangePeriod;

#define PERIOD_ANY ((ChangePeriod){0, UINT64_MAX})

/* Lists the folders, files and links below 'folder' that last changed in the period, and the folders that hold them. */
int inventory_take(const char *folder, ChangePeriod period, Strings *out, Error *err);

/* Counts what is in the folder and not in the inventory. With 'remove', it removes all the rest, but not the folder
 * itself. Python's bytecode counts as listed, since Python leaves it wherever it runs. */
int inventory_compare(const char *folder, const Strings *inventory, bool remove, size_t *ret_foreign, Error *err);

int inventory_save(const char *file, const Strings *inventory, Error *err);
/* -ENOENT if there is none. */
int inventory_load(const char *file, Strings *out, Error *err);
