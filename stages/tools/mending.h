/* Repeats the recorded calls of tools in their fixing forms, and keeps the changes to the files complained of. */
#pragma once

#include "stages/tools/recording.h"

/* A change that its tool does not vouch for. */
typedef struct Guess {
    char *path, *reason;
    bool only_in_code; /* It is none in prose or a comment. */
} Guess;

/* Starts zeroed, but for the first three members. */
typedef struct Mending {
    const Recording *recording;
    FixKind kind;
    const char *part; /* The name under which to report output. May be NULL. */

    Fork fork;       /* Has the changes. */
    Strings changed; /* Sorted. */
    Strings rules;   /* "TOOL RULE" or "TOOL", for what was fixed. */
    Guess *guesses;
    size_t guess_count;
    bool by_project; /* A tool that changed something is one of the commit's own files. */
    ForkRun trouble; /* The last run of a fixing form that did not pass, if 'troubled' names its tool. */
    const char *troubled;
} Mending;

/* Whether any tool has a fix of this kind for the failure. It asks no sandbox. */
bool mending_applies(const Recording *recording, FixKind kind);
/* 'source' is a sandbox with the recorded commit's files. It stops at a tool that meets one of the sandbox's limits. */
int mending_run(Mending *mending, const char *source, Error *err);
void mending_release(Mending *mending);
