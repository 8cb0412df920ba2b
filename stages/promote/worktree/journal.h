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

/* Changing one path of a folder in which a person may be saving files at the same moment. */

/* Returns 1 if the path holds exactly that entry, and 0 if not. */
int swap_holds(int top_fd, const char *path, const Entry *entry, Error *err);

/* Whether a program has the file open for writing, as far as the kernel tells us. */
bool swap_is_contested(int top_fd, const char *path);

/* 'token' names the temporary files, and must be the step's own.
 *
 * Durably turns 'from' into 'to'. WRITER_MOVED, with the person's version in place, if the path holds something else
 * or a program has it open for writing. A folder that is not empty stays, and that is no error. */
int swap_path(int top_fd, const char *token, const char *path, const Version *from, const Version *to, Error *err);

/* Clears away what a swap_path() for the step left when it was cut short, in either direction. */
int swap_recover(int top_fd, const char *token, const JournalStep *step, Error *err);
