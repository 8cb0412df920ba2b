/* A file as git sees one: a mode and bytes. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

typedef enum EntryMode {
    ENTRY_ABSENT = 0,
    ENTRY_FILE = 0100644,
    ENTRY_EXECUTABLE = 0100755,
    ENTRY_LINK = 0120000,      /* The content is the link's target. */
    ENTRY_DIRECTORY = 0040000, /* No content. */
    ENTRY_OTHER = 0160000,     /* A submodule, socket, pipe or device. No content. */
} EntryMode;

/* Starts zeroed, which is an absent file. */
typedef struct Entry {
    EntryMode mode;
    Buffer content;
} Entry;

EntryMode entry_mode_of(mode_t mode);

/* Reads the clean relative 'path' below dir_fd, following no link. A path that leads through a link or a file is
 * absent. -EFBIG past 'limit'. */
int entry_read(int dir_fd, const char *path, size_t limit, Entry *ret_entry, Error *err);

bool entry_equal(const Entry *a, const Entry *b);
Entry entry_copy(const Entry *entry);
void entry_release(Entry *entry);
