/* What models have cost, and which of them rest. Models are shared by all projects, and so are their totals.
 *
 * A job is told the totals when it starts. Since others spend meanwhile, they are also kept in a file, which jobs read
 * before each request. Call all but ledger_path() inside a transaction. */
#pragma once

#include "incident/engine.h"

/* Stores a job's "spend" event. */
void ledger_spend(Turn *turn, const json_t *event);
/* Stores a job's "breaker" event. It raises one alert, and no other until the model has answered or a person resumed.
 */
void ledger_trip(Turn *turn, const json_t *event);
/* Closes every breaker, and its alert. Returns how many there were. */
int64_t ledger_resume(Db *db);

/* The "models" of stages/memory.h. The caller owns it. */
json_t *ledger_models(const Turn *turn);
/* The open alerts: [{"id", "time", "kind", "subject", "incident", "text", "until"}]. The caller owns them. */
json_t *ledger_alerts(Db *db);

/* The caller frees it. */
char *ledger_path(const char *state);
/* Brings the file up to date. */
void ledger_publish(const Engine *engine);
