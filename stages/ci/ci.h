/* The jobs of a project's own CI, read from the workflow files of one commit. Reading runs nothing.
 *
 * A job travels as JSON, and CiJob is its typed view. Its "program" is what stages/ci/runner carries out in a sandbox:
 *
 * PROGRAM: {"contexts": {"github", "runner", "matrix", "strategy", "inputs", "vars", "needs"}, for expressions,
 *   "env": [layers of {NAME: TEXT}, outermost first], "steps": [STEP], "setup_steps": how many leading steps are
 * set-up, "tools": [TOOL], "root"?: all steps run as the sandbox's root, as in a container} STEP: {"name", "file",
 * "line", "id"?, "if"?: an expression, "env"?: {NAME: TEXT}, "continue-on-error"?: TEXT} with one of "run": TEXT,
 * "shell": a command line with {0}, "working-directory"?: TEXT, "literal"?: "run" and "env" hold no expressions, and
 * the values of "env" have their $NAME expanded, as on GitLab; "steps": [STEP], "with": {INPUT: TEXT}, "outputs"?:
 * {NAME: TEXT}, "action_path"?: a composite action; "tool": an index into "tools", which puts that tool on the PATH of
 * later steps. TOOL: as in stages/prepare/tools.h. TEXT is a string that may hold ${{ expressions }}. */
#pragma once

#include "base/json.h"
#include "git/repo.h"

typedef enum CiJobRole {
    CI_JOB_UNSUPPORTED, /* It checks the code on Linux, and darn cannot run it. So the commit is never called green. */
    CI_JOB_CHECK,
    CI_JOB_VARIANT,   /* A further entry of a matrix. It is a check only when it is asked for by name. */
    CI_JOB_AUTOFIX,   /* It rewrites files and commits them. */
    CI_JOB_UNRELATED, /* It is for another system or event, may fail, deploys, or only gathers others' results. */
} CiJobRole;

/* Borrows from 'json'. */
typedef struct CiJob {
    const json_t *json;
    const char *id;       /* Its key in the file. */
    const char *name;     /* As the forge shows it, with its matrix entry: "test (3.12)". */
    const char *workflow; /* The workflow's name, as the forge shows it. */
    const char *file;
    int64_t line; /* Of the job; for one that is unsupported, of the cause. */
    CiJobRole role;
    const char *reason; /* Why it is not a check, to follow its name: "runs on Windows". Else "". */
    int64_t cost;       /* A guess: 1 for linters and formatters, 2 for type checks, 3 for tests and builds. */

    /* The rest is for a check, a variant and an autofix job. */
    const json_t *program;
    /* The commands of its set-up and of the rest, as plain shell text, for those who read what a job runs. */
    const char *setup_text, *check_text;
    const char *image;      /* Its container's, or NULL. */
    const json_t *services; /* [{"name", "image", "env", "ports": ["HOST:CONTAINER"], "file", "line"}], or NULL. */
    const json_t *notes;    /* [TEXT], for people: each step that is left out, with its file and line, and why. */
} CiJob;

CiJob ci_job_read(const json_t *json);

typedef struct CiSource {
    Repo *repo;
    const ObjectId *commit;
    const char *root;       /* Where the repository's top lies in a sandbox. */
    const char *ref;        /* In full; may be NULL. */
    const char *repository; /* "owner/name"; may be NULL. */
    int64_t pull;           /* Its number, or 0. */
    const char *base_ref;   /* The branch that the pull is for; may be NULL. */
} CiSource;

/* Gives every job of every workflow, in the files' order; none if there is no workflow. A file that cannot be read
 * gives one unsupported job that is named after it. The caller owns the array. */
int ci_jobs_read(const CiSource *source, json_t **ret_jobs, Error *err);

/* Whether a name that a person or a forge gives means this job: its id, its name, "WORKFLOW / NAME", or a pattern. */
bool ci_job_is_named(const CiJob *job, const char *name);
