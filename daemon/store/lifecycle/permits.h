/* What lets an incident go on, or stops it: approvals, holds, pauses, and what counts against the daily caps. */
#pragma once

#include "store/incident.h"

/* An approval is for one patch in one stage, while that stage changes this target. */
typedef struct Approval {
    int64_t incident;
    const char *stage, *target, *digest;
} Approval;

void approval_store(Db *db, const Approval *approval, const char *person);
/* When it expires; 0 if it was never given. */
uint64_t approval_expiry(Db *db, const Approval *approval, uint64_t lifetime_usec);

/* Holds every target where the incident's last race was undone or got stuck, and voids all approvals for them. */
void holds_place(Db *db, const Incident *incident);
/* The incident whose rollback holds the target, or 0. */
int64_t hold_incident(Db *db, const char *target);
/* False if there was none. */
bool hold_lift(Db *db, const char *target);

/* With 'project' NULL, for all projects. */
void pauses_add(Db *db, const char *project, const char *person);
/* Resuming all also ends each project's own pause. False if the project stays paused because all are. */
bool pauses_remove(Db *db, const char *project);
/* Who paused the project or all of them, which the caller frees; NULL if nobody did. */
char *pauses_person(Db *db, const char *project);

typedef enum DailyCap { CAP_INCIDENTS, CAP_PROMOTIONS } DailyCap;

/* Its key under `daily`. */
const char *cap_name(DailyCap cap);
/* Counts the incident, once, against its project's cap. */
void cap_spend(Db *db, const Incident *incident, DailyCap cap);
/* Takes that back, for one that turned out to need no work. */
void cap_refund(Db *db, const Incident *incident, DailyCap cap);
/* When the incident will fit under 'limit' in 24 hours; 0 if it does now, or has been counted already. */
uint64_t cap_full_until(Db *db, const Incident *incident, DailyCap cap, int64_t limit);
