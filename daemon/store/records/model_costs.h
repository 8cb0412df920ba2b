/* What models have cost, and which have an open breaker. Models are shared by all projects, and so are their totals.
 *
 * A job is told the totals when it starts. Since others spend meanwhile, they are also kept in a file, which jobs read
 * before each request. Call all but model_costs_path() inside a transaction. */
#pragma once

#include "store/incident.h"

/* Stores a job's "spend" event. */
void model_costs_spend(Db *db, const Incident *incident, const json_t *event);
/* Stores a job's "breaker" event. It raises one alert, and no other until the model answers or a person resumes. */
void model_costs_trip(Db *db, const Incident *incident, const json_t *event);
/* Closes every breaker, and its alert. Returns how many there were. */
int64_t model_costs_resume(Db *db);

/* The "models" of stages/common/repair_history.h: each that was charged for within a day or in this incident's chain,
 * or that has an alert. An 'incident' of 0 leaves out "spent_incident". The caller owns the object. */
json_t *model_costs_models(Db *db, int64_t incident);

/* The caller frees it. */
char *model_costs_path(const char *state);
/* Brings the file up to date. */
void model_costs_publish(Db *db, const char *state);
