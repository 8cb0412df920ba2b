/* What a linter or a compiler objects to, and the edits that it offers. All of it is untrusted. */
#pragma once

#include "base/buffer.h"

/* Past these, a report's further findings are left out, and a finding loses its edits. */
enum { FINDING_LIMIT = 5000, FINDING_EDIT_LIMIT = 256 };

/* How a tool counts. Lines and columns start at 1, and offsets at 0. */
typedef enum Counting {
    COUNT_BYTES,
    COUNT_LINE_BYTES, /* From after any byte order mark. */
} Counting;

typedef struct Position {
    int64_t line; /* Unused with an offset. */
    int64_t at;
} Position;

typedef struct Edit {
    Position start, end;
    char *text;
} Edit;

typedef struct Finding {
    char *path; /* Of the file that the edits are for. */
    char *rule;
    bool fatal; /* An error, and no mere warning. */
    Counting counting;
    Edit *edits; /* To be made all or not at all. None if the tool has no safe fix. */
    size_t edit_count;
    bool spoilt; /* Its edits were dropped, and it takes no more. */
    bool applied;
} Finding;

/* Starts zeroed. */
typedef struct Findings {
    Finding *items;
    size_t count;
} Findings;

/* The result holds until the next call. NULL past the limit. */
Finding *findings_add(Findings *findings, const char *rule, bool fatal, Counting counting);
/* A finding with edits in two files, or with too many, loses them all. 'finding' may be NULL. */
void finding_edit(Finding *finding, const char *path, Position start, Position end, const char *text);
void finding_spoil(Finding *finding);
void findings_release(Findings *findings);

/* Appends 'content' with the edits of the findings for 'path', and marks those `applied`. It skips one that points
 * outside the file or into a character, changes nothing, or touches an earlier one's place. New lines end as the
 * file's first does. */
void findings_apply(Findings *findings, const char *path, const Buffer *content, Buffer *out);
