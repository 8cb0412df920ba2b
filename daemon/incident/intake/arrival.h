/* One event on its way through the inbox, and the incident that its FINDING (job/forge/triage.h) is about. Call these
 * inside a transaction. */
#pragma once

#include "incident/core/engine.h"

/* Where an incident is while nobody knows whose commit it is. */
#define UNKNOWN_REF_PREFIX "refs/unknown/"

typedef struct Arrival {
    Engine *engine;
    const Project *project;
    const json_t *event, *finding;
    const char *source;

    const char *result; /* "stored", "duplicate" or "ignored" */
    char *reason;       /* Owned. */
    int64_t incident;
} Arrival;

void arrival_release(Arrival *arrival);
/* Says what became of it, and returns 0. */
PRINTF_LIKE(3, 4) int arrival_end(Arrival *arrival, const char *result, const char *format, ...);

static inline const char *arrival_project(const Arrival *arrival) {
    return arrival->project->name;
}

/* The incident of the finding's commit and ref, or 0. */
int64_t arrival_incident_find(const Arrival *arrival);
/* The incident that made that commit, or 0. Anyone can open a pull from a fork with one of darn's commits, and that
 * inherits nothing. */
int64_t arrival_parent_find(const Arrival *arrival);
/* Sets 'incident', and ends the arrival. -EBUSY when too many are open. */
int arrival_incident_open(Arrival *arrival, Error *err);

/* Adds to the incident's log. What is stored before the race begins is copied there by the race. */
void arrival_log_keep(const Arrival *arrival, const Incident *incident, const char *title, const char *text);
/* Cancels the incident's work, and queues it again. */
void arrival_start_over(const Arrival *arrival, Incident *incident, const char *reason);
