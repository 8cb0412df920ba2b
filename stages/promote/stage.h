/* Promotion stage types. Their functions run in a job, as darnd's user.
 *
 * The daemon stores a step before its job starts. The job then records, in the step's journal folder, what undoing
 * needs before each effect. So `undo` works after a kill at any point, does nothing where nothing was recorded, and is
 * safe to repeat. A type that `resumes` is not undone after a kill: its `apply` runs again on the same journal. */
#pragma once

#include "config/option.h"
#include "config/project.h"
#include "git/repo.h"

typedef struct StageRun {
    const char *state;
    const Project *project; /* A PROJECT of config.h. `undo` may rely on "name" and "timeout" alone. */
    const json_t *baseline; /* For a WorkspaceSpec. May be NULL. */
    const json_t *options;  /* The stage's, with its "name". */
    const json_t *incident; /* As `darn incidents --json` shows it. */
    /* {"pull", "jobs", "issue" (as in store/incident.h), "failure", "pushed": [the incident's own commits],
     *  "live": an earlier step of the incident has passed on this target} */
    const json_t *background;
    /* "file" and "secret_files" of the configuration, for commands not to see. */
    const json_t *config_file, *secret_files;
    /* The target's other steps that may yet be undone, latest first: [{"step", "head"}] */
    const json_t *earlier;
    int64_t step;
    Repo *repo;
    ObjectId base, head; /* 'head' is 'base' plus the patch, and was verified. */
    bool from_checkout;  /* The incident came from a file event. */
    const char *journal;
    /* The journal of the step whose "before" an undo brings back. It differs from 'journal' when this step
     * replaced others that are not to come back. */
    const char *oldest_journal;
} StageRun;

typedef enum StageOutcome {
    STAGE_PASSED,
    STAGE_FAILED,
    /* These promise that the target was not touched. */
    STAGE_BLOCKED,    /* Not now: try again later. */
    STAGE_SUPERSEDED, /* The failure is gone without the patch. */
    STAGE_CONFLICT,   /* The failing state moved on to 'moved_to', which the patch does not fit. */
    STAGE_MOVED,      /* Upstream moved after the gate, so that is due again. */
    STAGE_OFFERED,    /* The patch is not darn's to put there. It ends `verified`. */
    STAGE_REFUSED,    /* The target will not take it. It ends `needs-human`. */
    /* These two are for a type that `resumes`. */
    STAGE_PENDING, /* Not finished: keep the lease and the journal, and run again later. */
    STAGE_HALTED,  /* The patch stays in place, and must go no further. */
} StageOutcome;

/* Starts zeroed, which is a pass. */
typedef struct StageResult {
    StageOutcome outcome;
    char reason[768];
    ObjectId moved_to;
    uint64_t wait_usec; /* When blocked or pending; 0 is the usual time. When moved, the first of doubling pauses. */
} StageResult;

/* As the `stage` job's result holds it. Reading NULL, or an unknown outcome, gives STAGE_FAILED. */
void stage_result_write(const StageResult *from, json_t *result);
StageResult stage_result_read(const json_t *result);

typedef struct StageType {
    ConfigKind kind;
    /* It deploys the whole commit, so a later step replaces an earlier one, and a rebased candidate must pass it
     * again. Otherwise it applies the patch alone. */
    bool deploys_tree;
    bool resumes;        /* After a kill it goes on, and is not undone. */
    bool undoes_blindly; /* Its undo does not look at the target. */
    bool needs_tip;      /* The patch must be verified on upstream's very tip, whatever `stale` tolerates. */
    bool serves_forks;   /* It may take the fix for a fork's pull, since that stays in the fork. */
    bool opens_pull;     /* It needs a forge, and its target is a branch of the incident's own. */
    const char *verb;    /* Completes "Approving will ... TARGET". */
    /* The branch that it writes for an incident, which the caller frees. Only for a type that `publishes`. */
    char *(*branch)(int64_t incident, const char *ref, const char *sha);
    /* The daemon calls it for each configured stage when it starts or reloads. It must not block. May be NULL. */
    void (*configured)(const char *state, const json_t *options);
    /* Why a fix for this ref and PULL can only be offered, or NULL. The daemon calls it too. May be NULL. */
    const char *(*refusal)(const Project *project, const char *ref, const json_t *pull);
    int (*apply)(const StageRun *run, StageResult *result, Error *err);
    int (*check)(const StageRun *run, StageResult *result, Error *err); /* NULL if `apply` checks before it writes. */
    /* An error needs a person, so its message says what is live. */
    int (*undo)(const StageRun *run, Error *err);
    /* For each such replaced step, latest first, after the `undo` of the one on top. May be NULL. */
    int (*retire)(const StageRun *run, Error *err);
} StageType;

extern const StageType stage_worktree, stage_release, stage_command, stage_push, stage_pr;

/* Walks the stage types, for the configuration loader. */
const ConfigKind *stage_kind_at(size_t index);
/* The type that a stage's options name, or NULL. */
const StageType *stage_type(const json_t *options);

/* What a stage changes, and so what is leased and held: its path, else PROJECT/STAGE. The caller frees it. */
char *stage_target(const char *project, const json_t *options);

/* The same for an incident, for which that of a type that `publishes` is PROJECT:BRANCH. */
char *stage_target_of(const char *project, const json_t *options, int64_t incident, const char *ref, const char *sha);

/* The folder of a step's journal. The caller frees it. */
char *stage_journal(const char *state, int64_t step);
/* The one of run->earlier that this step came after, or NULL. */
const json_t *stage_previous(const StageRun *run);

/* Sets the result, and returns 0: a failed gate is no error. */
PRINTF_LIKE(3, 4) int stage_end(StageResult *result, StageOutcome outcome, const char *format, ...);

/* A durable record in a journal folder. Reading one that was never written gives NULL. */
int stage_record_write(const char *journal, const char *name, const json_t *record, Error *err);
int stage_record_read(const char *journal, const char *name, json_t **ret_record, Error *err);
