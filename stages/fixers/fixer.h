/* A fixer proposes a change by editing files in a fork of the failing state. A new one is a file with a Fixer, and a
 * row in fixer.c. */
#pragma once

#include "config/option.h"
#include "stages/culprit/culprit.h"
#include "stages/guard/flags/flags.h"
#include "stages/prepare/fork.h"
#include "stages/verify/reproduce.h"
#include "stages/verify/trial.h"

/* One run of a fixer. It has a thread of its own, beside the others. In a chain, the fork's workspace, the failure
 * and the trials are those of the failing commit plus the earlier links' patch. */
typedef struct Attempt {
    const json_t *options; /* Its "name" is the candidate's. */
    size_t index;          /* Which of the fixer's `count` attempts this is, from 0. */
    bool chained;          /* It works on top of another fixer's patch. */
    const Failure *failure;
    Fork *fork;
    Trials *trials;                /* For trying patches on the way. The judge tries the final one. */
    CulpritSearch *culprit_search; /* For the culprit of the repair's own failure (stages/culprit/culprit.h). */
    const json_t *rejected;        /* Digests that a person has turned down. May be NULL. */
    const char *part;              /* The name under which to report output. */
    const RepairHistory *history;
    const json_t *earlier; /* The candidates that have ended, as in a repair's result. May be NULL. */
    json_t *details;       /* An object for the fixer's own account of its work, which its candidate carries. */
    unsigned flags;        /* Flags that its patch has by its nature. */
    FlagSet raised;        /* More of them, with their reasons: see flag_set_add(). The race releases it. */

    /* What to say if the fork turns out unchanged. Any verdict but VERDICT_EMPTY is final, and discards the changes. */
    Verification end;
    bool only_formats; /* Set if every change is the work of a formatter that the project does not supply. */
} Attempt;

typedef struct Fixer {
    ConfigKind kind;
    /* Leaves its change in the fork. An error is the verdict `error`. */
    int (*run)(Attempt *attempt, Error *err);
    /* Whether it is worth a place among the default fixers, or in a chain of them. It must be quick: the fork has its
     * workspace and repository, and no sandbox. With NULL it runs only where the configuration names it. */
    bool (*applies)(const Attempt *attempt);
    bool reads_calls; /* It needs the failure's recording. */
    int64_t round;    /* Among the default fixers, counted from 0. The dearer ones wait for the cheaper to fail. */
    bool paid;        /* It runs only if no free fixer has an unflagged pass. */
} Fixer;

/* NULL if there is none of that name. */
const Fixer *fixer_find(const char *name);
/* Walks the fixer kinds, for the configuration loader. */
const ConfigKind *fixer_kind_at(size_t index);

/* Notes in 'end' how a command in the fork went, unless it passed. */
void attempt_note_run(Attempt *attempt, const char *label, const ForkRun *run);
/* trials_run() under the attempt's name. */
int attempt_try(Attempt *attempt, const Patch *patch, const Trial **ret_trial, Error *err);
