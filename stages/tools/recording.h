/* A run of the checks that failed, with the programs that it started and the sandbox that it left. A traced run is no
 * evidence: fixers learn from it how the project calls its tools. All of it is untrusted. */
#pragma once

#include "stages/prepare/workspace.h"
#include "stages/tools/tool.h"

#define RECORDING_FILE "/tmp/.darn-calls"

typedef struct ProgramCall {
    int64_t number, parent; /* In the order of starting, from 1. The parent is the nearest above it that was kept. */
    bool decisive;          /* It failed, and so did every program above it. */
    char *folder;
    Strings words;
    Strings env; /* Empty for a call that darn made up, which gets the project's own. */
} ProgramCall;

/* Starts zeroed. In the order of starting. */
typedef struct ProgramCalls {
    ProgramCall *items;
    size_t count;
} ProgramCalls;

/* Appends what SANDBOX_HELPER's `record` wrote, as far as that is whole. */
void program_calls_read(const Buffer *record, ProgramCalls *out);
void program_calls_release(ProgramCalls *calls);
/* NULL if it has no parent among the calls. */
const ProgramCall *program_call_parent(const ProgramCalls *calls, const ProgramCall *call);

/* It does not change once made, so threads share it. */
typedef struct Recording {
    Workspace workspace; /* That of the run, at the commit that ran. It owns nothing. */
    Fork fork;           /* As the run left it. */
    ProgramCalls calls;  /* Those that failed the check, and every call of a formatter. */
    char *output;        /* Of the check that failed, printable. */
    Strings files;       /* Sorted: all of the commit's. */
    Strings written;     /* Sorted: those that the run may have changed or added, ignored ones aside. */
} Recording;

/* Appends the words that record a command, for its ForkCommand's 'wrapper'. */
void recording_wrapper(Strings *out);
/* Takes the fork in which a recorded command has just failed. */
int recording_take(Fork *fork, const ObjectId *commit, const Buffer *log, Recording **ret_recording, Error *err);
void recording_free(Recording *recording);
DEFINE_RELEASE(recording_release, Recording, recording_free)

/* The commit's file that a program in 'folder' means by 'name', or NULL. The caller frees it. */
char *recording_file(const Recording *recording, const char *folder, const char *name);
/* Drops the paths that the output does not name, unless it names none of them. */
void recording_keep_named(const Recording *recording, Strings *paths);
/* The last program to start of those that failed the check, or NULL. */
const ProgramCall *recording_last_failure(const Recording *recording);
