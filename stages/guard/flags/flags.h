/* Reasons not to trust a patch that passed. Each file in this folder finds one kind. */
#pragma once

#include "stages/guard/guard.h"
#include "stages/results/results.h"

/* Starts zeroed. */
typedef struct FlagSet {
    unsigned flags;
    json_t *reasons; /* [{"flag", "file", "reason"}]: the first for each flag and file, and at most 50. Or NULL. */
} FlagSet;

/* 'path' may be NULL. The reason is made printable. */
PRINTF_LIKE(4, 5) void flag_set_add(FlagSet *flag_set, Flag flag, const char *path, const char *format, ...);
/* Adds reasons in the form of Doubts.reasons, which may be NULL or untrusted. Those of unknown flags are passed over.
 */
void flag_set_merge(FlagSet *flag_set, const json_t *reasons);
void flag_set_release(FlagSet *flag_set);

/* Starts zeroed. What `setup` and the checks use, also by way of other scripts, Makefiles and package.json. */
typedef struct Reach {
    Strings scripts;  /* The files that they run or take settings from. */
    Strings expected; /* The files that they compare output with. */
    Strings goals;    /* What they ask make for. */
    Strings modules;  /* What they give to `python -m`. */
    Buffer runners;   /* The text of the scripts that are not shell. */
} Reach;

/* Reads the base commit: at most 64 scripts. */
void reach_find(const Guard *guard, Reach *ret_reach);
void reach_release(Reach *reach);

/* Everything that can be told from one file's change. */
void flag_set_find(const Guard *guard, const Reach *reach, const PatchFile *file, FlagSet *flag_set);

/* Added text that silences a check, skips a test, ends the run early or looks for the test runner. */
void suppressions_flag(const PatchFile *file, FlagSet *flag_set);
/* An added branch that returns the answer which one of the base commit's tests expects. */
void answers_flag(const Guard *guard, const PatchFile *file, FlagSet *flag_set);

/* Changes to the tests and assertions inside a source file. */
void inline_tests_flag(const PatchFile *file, FlagSet *flag_set);
bool inline_tests_exist(const char *path, const Buffer *content);

/* For a file that declares dependencies or sources: adds a doubt unless only those changed, and none that the check
 * consists of was dropped or swapped. False, adding nothing, if it is no such file. */
bool manifest_flag(const PatchFile *file, FlagSet *flag_set);
/* Whether a package or module of this name runs tests or checks code. */
bool name_is_checker(const char *name);

/* A patch whose code only loses statements, or only gains the names that a compiler suggests in 'log'; and removed
 * imports that may act. It reads the languages of source.h. */
int guesses_flag(const Guard *guard, const Patch *patch, const Buffer *log, FlagSet *flag_set, Error *err);

/* Tests of the failing run that the passing one lost or skipped. */
void lost_tests_flag(const TestResults *before, const TestResults *after, FlagSet *flag_set);
