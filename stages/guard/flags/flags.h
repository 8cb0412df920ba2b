/* Reasons not to trust a patch that passed. Each file in this folder finds one kind. */
#pragma once

#include "stages/guard/guard.h"
#include "stages/results/results.h"

typedef enum Flag {
    FLAG_CHANGES_TESTS = 1 << 0,
    FLAG_CHANGES_CHECK = 1 << 1,
    FLAG_EXECUTABLE = 1 << 2,
    FLAG_REVERT = 1 << 3,
    FLAG_GUESS = 1 << 4,
} Flag;
#define FLAG_LAST FLAG_GUESS

const char *flag_name(Flag flag);
/* An array of their names. The caller owns it. */
json_t *flags_to_json(unsigned flags);
/* The reverse. Unknown names are passed over. */
unsigned flags_from_json(const json_t *names);

/* Starts zeroed. */
typedef struct FlagSet {
    unsigned flags;
    json_t *reasons; /* [{"flag", "file", "reason"}]: the first for each flag and file, and at most 50. Or NULL. */
} FlagSet;

/* 'path' may be NULL. The reason is made printable. */
PRINTF_LIKE(4, 5) void flag_set_add(FlagSet *raised, Flag flag, const char *path, const char *format, ...);
/* Adds another set's 'reasons', which may be NULL or untrusted. Those of unknown flags are passed over.
 */
void flag_set_merge(FlagSet *raised, const json_t *reasons);
void flag_set_release(FlagSet *raised);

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
void file_flags_find(const Guard *guard, const Reach *reach, const PatchFile *file, FlagSet *raised);

/* The same without reasons, for one file alone. */
unsigned guard_flags(const Guard *guard, const PatchFile *file);

/* Added text that silences a check, skips a test, ends the run early or looks for the test runner. */
void suppressions_flag(const PatchFile *file, FlagSet *raised);
/* An added branch that returns the answer which one of the base commit's tests expects. */
void answers_flag(const Guard *guard, const PatchFile *file, FlagSet *raised);

/* Changes to the tests and assertions inside a source file. */
void inline_tests_flag(const PatchFile *file, FlagSet *raised);
bool inline_tests_exist(const char *path, const Buffer *content);

/* For a file that declares dependencies or sources: flags it unless only those changed, and none that the check
 * consists of was dropped or swapped. False, adding nothing, if it is no such file. */
bool manifest_flag(const PatchFile *file, FlagSet *raised);
/* Whether a package or module of this name runs tests or checks code. */
bool name_is_checker(const char *name);

/* A patch whose code only loses statements, or only gains the names that a compiler suggests in 'log'; and removed
 * imports that may act. It reads the languages of config/languages.json. */
int guesses_flag(const Guard *guard, const Patch *patch, const Buffer *log, FlagSet *raised, Error *err);

/* Tests of the failing run that the passing one lost or skipped. */
void lost_tests_flag(const TestResults *before, const TestResults *after, FlagSet *raised);
