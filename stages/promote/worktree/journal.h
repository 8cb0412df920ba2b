/* What an apply is about to do, and how far it got. */
#pragma once

#include "base/entry.h"
#include "base/quantity.h"

#define WRITER_FILE_LIMIT (256 * MIB)

/* What is at a path: nothing, a file, a link or a folder. */
typedef struct Version {
    Entry entry;
    mode_t permissions;
    uid_t owner;
    gid_t group;
} Version;

/* A step on a folder has nothing on its other side. */
typedef struct JournalStep {
    char *path;
    Version before, after;
} JournalStep;

typedef enum Phase { PHASE_APPLYING, PHASE_APPLIED, PHASE_UNDOING, PHASE_UNDONE, PHASE_COUNT } Phase;

typedef struct Journal {
    char *directory;
    char token[17]; /* Makes the names of its temporary files its own. */
    JournalStep *steps;
    size_t count;
    Phase phase;
    size_t started;  /* Only this many steps can have had an effect. */
    int progress_fd; /* Starts as -1. */
} Journal;

/* Stores the directory and the steps durably in 'folder', which must hold no journal, and chooses the token. */
int journal_create(Journal *journal, const char *folder, Error *err);
/* Returns 1, or 0 if there is none. */
int journal_load(Journal *journal, const char *folder, Error *err);
/* Durable when it returns. It overwrites in place, so that it works on a full disk. */
int journal_advance(Journal *journal, Phase phase, size_t started, Error *err);
void journal_release(Journal *journal);
