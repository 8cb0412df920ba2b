/* A patch in its smallest parts, any of which can be left out. */
#pragma once

#include "git/patch.h"

typedef enum HunkKind {
    HUNK_LINES, /* Neighbouring changed lines of a text file, with no context. */
    HUNK_MODE,  /* The executable bit. */
    HUNK_FILE,  /* All of an addition or a removal, or of the change to a link or a binary file. */
} HunkKind;

/* Bytes of one side's content. */
typedef struct Span {
    size_t start, size;
} Span;

typedef struct Hunk {
    const PatchFile *file;
    HunkKind kind;
    Span before, after; /* Empty for HUNK_MODE. */
} Hunk;

/* Starts zeroed. In the order of files and lines. It borrows the patch, which must outlive it unchanged. */
typedef struct Hunks {
    const Patch *patch;
    Hunk *items;
    size_t count;
} Hunks;

int hunks_split(const Patch *patch, Hunks *ret_hunks, Error *err);
void hunks_release(Hunks *hunks);

/* Fills the empty 'out' with the hunks whose flag in 'keep' is set. It applies wherever the whole patch does: a new
 * file brings along the removal of a file or folder that is in its way. */
void hunks_select(const Hunks *hunks, const bool *keep, Patch *out);

/* Fills the empty 'out' with the patch that undoes this one. */
void patch_reverse(const Patch *patch, Patch *out);
