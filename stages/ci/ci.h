/* The jobs of a project's own CI, read from the workflow files of one commit. Reading runs nothing.
 *
 * A job travels as JSON, and CiJob is its typed view. Its "program" is described in runner/runner.h. */
#pragma once

#include "base/json.h"
#include "git/repo.h"

typedef enum CiJobRole {
    CI_JOB_UNSUPPORTED, /* It checks the code on Linux, and darn cannot run it. So the commit is never called green. */
    CI_JOB_CHECK,
    CI_JOB_WAITING,   /* It cannot be read before the job that it 'awaits' has given its outputs. */
    CI_JOB_UNRELATED, /* It is for another system, deploys, or is a service of the forge. */
} CiJobRole;

/* Borrows from 'json'. */
typedef struct CiJob {
    json_t *json;
    const char *key;      /* Unique among a commit's jobs. */
    const char *group;    /* The same for all entries of one matrix. */
    const char *id;       /* Its key in the file. */
    const char *name;     /* As the forge shows it, with its matrix entry: "test (3.12)". */
    const char *title;    /* The same without that entry, where the forge adds it. */
    const char *workflow; /* As the forge shows it. */
    const char *file;
    int64_t line; /* Of the job; for one that is unsupported, of the cause. */
    CiJobRole role;
    const char *reason; /* Why it is no check or is optional, as in "it runs on Windows". Else "". */
    bool optional;      /* It may fail, or a commit does not start it. It counts only if it is asked for by name. */
    const char *awaits; /* A group. */

    /* The rest is for a check. */
    bool secret;   /* Its variables hold one, which is empty here. */
    bool mismatch; /* It runs with another toolchain than it asks for. */
    bool autofix;  /* It rewrites files, so it is a fixer too. */
    int64_t cost;  /* A guess: 1 for linters and formatters, 2 for type checks, 3 for tests and builds, 4 for that. */
    int64_t timeout_minutes;
    json_t *program;
    /* The commands of its set-up and of the rest, as plain shell text, for those who read what a job runs. */
    const char *setup_text, *check_text;
    const char *setup_key; /* The same for jobs whose set-ups do the same. */
    const char *image;     /* Its container's, or NULL. */
    /* [{"name", "image", "env", "ports": [{"host", "container"}], "command"?, "entrypoint"?, "health"?, "aliases"?,
     *   "file", "line"}] */
    json_t *services;
    json_t *notes;  /* [TEXT] on what darn does otherwise than CI, each with its file and line. */
    json_t *doubts; /* The same, where that may change the verdict. */
} CiJob;

CiJob ci_job_read(const json_t *json);

/* A project's "job_choice" has any of:
 *   "only"     [names]: `darn fix --job`
 *   "failed"   [{"name", "workflow"?}]: the jobs that the forge saw fail
 *   "pull"     {"number", "base_ref"}
 *   "lead"     the key of the job that a repair mended
 *   "red"      [the keys of other jobs that were red with and without its patch]
 *   "left"     the jobs or checks that a partial fix leaves red, as in stages/guard/candidate.h
 *   "outputs"  {GROUP: {NAME: value}}: of the jobs that others await */

typedef struct CiSource {
    Repo *repo;
    const ObjectId *commit;
    const char *base;           /* The commit that it is compared with; may be "". */
    const char *root;           /* Where the repository's top lies in a sandbox. */
    const char *ref;            /* In full; may be NULL. */
    const char *default_branch; /* May be "". */
    const char *repository;     /* "owner/name"; may be NULL. */
    const char *forge;          /* Its type; may be NULL. */
    const json_t *choice;       /* May be NULL. */
} CiSource;

/* Gives every job of one CI system: the forge's own, or else the first that has files. A file that cannot be read gives
 * one unsupported job that is named after it. The caller owns the array. */
json_t *ci_jobs_read(const CiSource *source);

/* The type of forge whose files those are, or NULL. */
const char *ci_system_of(const CiSource *source);

/* The commit's file for a CI system that darn does not read, or NULL. */
const char *ci_unread_file(Repo *repo, const ObjectId *commit);

/* Whether any of the jobs is a check, or should be one. */
bool ci_jobs_check(const json_t *jobs);

/* Appends the jobs that a person or a forge means by a name: that of an entry, of a whole job, "WORKFLOW / NAME", or a
 * pattern. 'workflow' may be NULL. */
void ci_jobs_named(const json_t *jobs, const char *name, const char *workflow, json_t *out);

/* The files in config/ci. They live as long as the process, and are safe from threads. */
typedef enum CiData { CI_ACTIONS, CI_COMMANDS, CI_TOOLS } CiData;
const json_t *ci_data(CiData kind);
/* Whether the text has a match of that pattern of config/ci/commands.yml. */
bool ci_text_is(const char *kind, const char *text);
