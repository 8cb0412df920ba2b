/* What models have cost, and which of them rest. Models are shared by all projects, and so are their totals.
 *
 * A job is told the totals when it starts. Since others spend meanwhile, they are also kept in a file, which jobs read
 * before each request. Call all but model_costs_path() inside a transaction. */
#pragma once

#include "incident/core/engine.h"

/* Stores a job's "spend" event. */
void model_costs_spend(IncidentTxn *txn, const json_t *event);
/* Stores a job's "breaker" event. It raises one alert, and no other until the model has answered or a person resumed.
 */
void model_costs_trip(IncidentTxn *txn, const json_t *event);
/* Closes every breaker, and its alert. Returns how many there were. */
int64_t model_costs_resume(Db *db);

/* The "models" of stages/common/repair_history.h. The caller owns it. */
json_t *model_costs_models(const IncidentTxn *txn);
/* The open alerts: [{"id", "time", "kind", "subject", "incident", "text", "until"}]. The caller owns them. */
json_t *model_costs_alerts(Db *db);

/* The caller frees it. */
char *model_costs_path(const char *state);
/* Brings the file up to date. */
void model_costs_publish(const Engine *engine);
