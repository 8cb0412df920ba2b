/* The test runners that darn knows: config/runners.json. Each has a "name", the keys of TestRunner, and some of:
 *   "stopped", "crashed", "unloaded", "other_failure"
 *               regular expressions for the start of a line which shows that its results are incomplete
 *   "settings"  patterns, between spaces, for the names of the files that steer it
 *   "packages"  a regular expression for the names of the packages and modules that it consists of
 *   "clues"     when it is a project's usual check: a list of Detection, which inherit its "tool" (or else its
 *               "name"), "check" and "ecosystem" */
#pragma once

#include "stages/common/pattern.h"
#include "stages/common/presets.h"

typedef struct Detection {
    const char *tool;      /* As in "npm". */
    const char *run;       /* Its key is "check". */
    const char *ecosystem; /* Whose "launchers" the check needs. May be NULL. */
    int64_t rank;          /* From 1 to DETECTION_RANK_LIMIT. Of the clues that hold, the lowest wins. */
    /* The file must be there, and have any of these that is given: this text, make's target, or npm's script. */
    const char *file, *text, *target, *script;
    const char *tests, *suffix; /* Or else, a file of the project's own must match these patterns, and end so. */
} Detection;

enum { DETECTION_RANK_LIMIT = 9 };

typedef struct TestRunner {
    const char *name;
    int64_t status;     /* With which it says that tests failed; 0 if that is their number, and -1 for any. */
    const char *naming; /* Arguments that make it run all its tests, and name those that pass. */
    bool needs_naming;  /* Without them it stops at a failure. */
    json_t *bail_files; /* Where it can be told to stop at a failure, if its output would not say so. */
    Pattern call;       /* The file has only its program and subcommand. No source if darn cannot tell its calls. */
    Pattern log;        /* A line that shows the output to be its own. No source if darn cannot read that. */
    Detection *clues;
    size_t clue_count;
} TestRunner;

/* All of them, ending with a NULL name. They live as long as the process. Safe from threads. */
TestRunner *test_runners(void);
