/* Whether an incident may go on: the brakes (pauses, active hours and daily caps), approvals, holds and leases.
 *
 * Each call that returns text gives the reason to wait, which the caller frees, or NULL if there is none. If time alone
 * will end the wait, it sets txn->again_at. */
#pragma once

#include "incident/core/engine.h"
#include "store/lifecycle/candidates.h"

char *permit_pause(const IncidentTxn *txn);
/* Before a race. Only an incident's first waits for more than a pause, and not if a person asked for it. */
char *permit_race_obstacle(IncidentTxn *txn);
/* Before a stage. It does not look for a pause. */
char *permit_stage_obstacle(IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate);

/* Whether an approval would bring it nearer to the stage. */
bool permit_wants_approval(const IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate);
/* Whether this patch has an approval for the stage that has not expired. */
bool permit_is_approved(const IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate);
/* Stores an approval of this patch for this stage. */
void permit_approve(IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate, const char *person);
