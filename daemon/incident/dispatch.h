/* When an incident's race goes to a worker, and when darn gives up on that. It only writes rows: incident/dispatcher.h
 * explains them, and tells Nomad. Call all of these inside a transaction. */
#pragma once

#include "incident/engine.h"

/* Whether the incident's races run on workers. */
bool dispatch_applies(const Turn *turn);

/* For a queued incident that no brake holds. True once a worker waits for its race; until then the reason says why. */
bool dispatch_plan(Turn *turn);
/* Gives that worker the race that the turn asked for. */
void dispatch_begin(Turn *turn);
/* Takes back a queued incident's offer, if it has one. */
void dispatch_withdraw(Turn *turn, const char *reason);

/* The turn of a `repairing` incident; 'done' gets the end of its race. False if that race was not a worker's. */
bool dispatch_follow(Turn *turn, void (*done)(Turn *turn, const JobEnd *end));

/* Forgets the workers that were lost, for an incident that starts over. */
void dispatch_forgive(Db *db, const Incident *incident);

/* {"node", "job", "trouble"}, each of which may be null, for the latest race; NULL unless that went to a worker. */
json_t *dispatch_view(const Turn *turn);
