/* What all parts of the daemon share: the database, the configuration, the incidents' jobs and the wake-ups; and the
 * transaction in which one incident is read and changed. incident/scheduler.h drives it. */
#pragma once

#include "config/project.h"
#include "hooks/source.h"
#include "incident/core/runner.h"
#include "store/incident.h"

typedef struct Engine Engine;
typedef struct IncidentTxn IncidentTxn;
typedef struct Task Task;
typedef struct Feed Feed;
typedef struct Triage Triage;
typedef struct Housekeeping Housekeeping;
typedef struct Warming Warming;
typedef struct Posting Posting;
typedef struct Sending Sending;
typedef struct NomadSync NomadSync;

/* Stores the end of a job, in a transaction of its own. */
typedef void (*JobDone)(IncidentTxn *txn, const JobEnd *end);

typedef enum TaskKind {
    TASK_PLAIN,
    TASK_UNDO,  /* It is never cancelled. */
    TASK_ASIDE, /* It verifies a submission while its incident waits, and is cancelled once that goes on. */
} TaskKind;

/* The job that runs for an incident, which has one at most. */
struct Task {
    Task *next;
    Engine *engine;
    int64_t incident;
    TaskKind kind;
    Runner *runner;
    JobDone done;
    bool cancelled;
};

/* One incident inside one transaction. */
struct IncidentTxn {
    Engine *engine;
    Db *db;
    Incident incident;
    const Project *project; /* Empty if the configuration no longer has it. */
    bool may_start;         /* There is room for one more job. An undo needs none. */

    bool changed;      /* Set by the commit. */
    uint64_t again_at; /* When the incident is to be planned again, or 0. */
    json_t *spec;      /* The job to start after the commit. */
    TaskKind task_kind;
    JobDone done;
};

typedef struct EngineHandlers {
    void (*ready)(void *userdata);   /* Every watcher is in place. */
    void (*changed)(void *userdata); /* The scheduler has made a round. */
    void *userdata;
} EngineHandlers;

struct Engine {
    sd_event *event;
    Db *db;
    json_t *config;
    Project **projects; /* Ends with NULL. */
    Project *no_project;
    const char *state;
    EngineHandlers handlers;
    bool stopping, undo_postponed;

    Task *tasks;     /* The incidents' jobs, as a list. */
    Feed *feeds;     /* One per project, as a list. */
    Triage *triages; /* One per project with a forge, as a list. */
    Housekeeping *housekeeping;
    Warming *warming;      /* NULL until it is first wanted. */
    Posting *postings;     /* The comments being written, as a list. */
    Sending *sendings;     /* The notifications being sent, as a list. */
    NomadSync *nomad_sync; /* NULL without workers. */
    sd_event_source *on_wake, *on_timer;
};

/* Takes a reference to the configuration in place of the old one. NULL only releases that. */
void engine_configure(Engine *engine, json_t *config);
/* An empty one if the configuration has none of that name. It lasts until the next reload. */
const Project *engine_project(const Engine *engine, const char *name) __attribute__((returns_nonnull));

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument. */
#define FOR_EACH_PROJECT(name, engine)                                                                                 \
    for (const Project *const *name##_at = (const Project *const *) (engine)->projects, *name; (name = *name##_at);    \
         name##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Asks the scheduler for a round: soon, or at a time of the real-time clock. */
void engine_wake(Engine *engine);
void engine_wake_at(Engine *engine, uint64_t usec);
/* NULL if the incident has no job. */
Task *engine_task(const Engine *engine, int64_t incident);
/* Kills the incident's job, unless that is an undo, and discards its result. */
void engine_cancel(Engine *engine, int64_t incident);
/* The start of a job's spec; 'project' may be NULL. The caller owns it. */
json_t *engine_spec(const Engine *engine, const char *job, const Project *project);

/* Loads the incident inside a transaction that the caller ends. The caller also saves and releases txn->incident. */
bool txn_load(Engine *engine, int64_t id, IncidentTxn *ret_txn);
/* Begins a transaction and loads the incident. If there is none it returns false, and must still be ended. */
bool txn_begin(Engine *engine, int64_t id, IncidentTxn *ret_txn);
/* Saves the incident, commits, asks for the rounds that it needs, and releases it. */
int txn_end(IncidentTxn *txn, Error *err);
/* The parts of that, for the scheduler to start a job in between. Alone, the last one changes nothing. */
int txn_commit(IncidentTxn *txn, Error *err);
void txn_wake(const IncidentTxn *txn);
void txn_abandon(IncidentTxn *txn);

/* Asks for a job, and returns its spec to fill in. Only what scheduler_plan() calls may do so. */
json_t *txn_job(IncidentTxn *txn, const char *job, JobDone done);
/* Adds what the job consumed to the incident, and calls 'done'. */
void txn_job_ended(IncidentTxn *txn, JobDone done, const JobEnd *end);
/* Counts a lost job. True once so many were lost in a row that trying again is pointless. */
bool txn_keeps_crashing(IncidentTxn *txn);
