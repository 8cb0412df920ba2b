/* What a repair may spend on a model, and the breaker that stops it calling one. A job is one repair, so there is one
 * account for each model in a process, which all its fixers share. Safe from threads.
 *
 * 'history' says what was spent before this job, and names the file in
 * which the daemon keeps what all jobs spend. */
#pragma once

#include "config/models.h"
#include "stages/common/repair_history.h"

/* What the tokens cost at the model's prices, rounded up. Absurd counts are clamped. */
Spend spend_of(const Model *model, Tokens tokens, int64_t turns);
Spend spend_sum(Spend a, Spend b);
/* Sets "model", "tokens", "micros" and "turns". */
void spend_describe(const Model *model, Spend spend, json_t *out);

/* Sets aside the most that the next piece of work can cost, waiting while others' reservations are in the way.
 * -EDQUOT, naming the budget, if that much is not left; -ECANCELED, with the reason, if the breaker is open. */
int budget_reserve(const Model *model, const RepairHistory *history, Spend most, Error *err);
/* Ends a reservation, and charges what the work did cost. Sends {"event": "spend"} unless that is nothing. */
void budget_settle(const Model *model, Spend reserved, Spend spent);

/* What is neither spent nor reserved under the tighter of the two budgets. 'micros' is INT64_MAX with no price. */
Spend budget_left(const Model *model, const RepairHistory *history);

/* Stops every fixer that uses the model. The first call sends {"event": "breaker"}. Keep the key out of 'reason'. */
void breaker_open(const Model *model, const char *reason);
/* -ECANCELED, with the reason, if it is open. */
int breaker_check(const Model *model, const RepairHistory *history, Error *err);
