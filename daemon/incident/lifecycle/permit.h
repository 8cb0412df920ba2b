/* Whether a candidate may enter a stage: approvals, holds, brakes and leases. */
#pragma once

#include "incident/core/engine.h"

/* Why it may not, as the incident's reason; NULL if it may. The caller frees it. */
char *permit_obstacle(IncidentTxn *txn, const json_t *stage, const json_t *candidate);

/* Whether an approval would bring it nearer to the stage. */
bool permit_wants_approval(const IncidentTxn *txn, const json_t *stage, const json_t *candidate);

/* Whether this patch has an approval for the stage that has not expired. */
bool permit_is_approved(const IncidentTxn *txn, const json_t *stage, const json_t *candidate);

/* Stores an approval of this patch for this stage. */
void permit_approve(IncidentTxn *txn, const json_t *stage, const json_t *candidate, const char *person);

/* Holds every target that the incident's last race touched. Approvals given before a hold do not lift it. */
void permit_hold_targets(IncidentTxn *txn);
/* Called on passing a stage, which a held target allows only after an approval. */
void permit_lift_hold(IncidentTxn *txn, const char *target);
