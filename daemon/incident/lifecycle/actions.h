/* What a person can do to an incident. Each works inside the caller's transaction, which must be abandoned after an
 * error. -EALREADY means that the incident is in the wrong state. */
#pragma once

#include "incident/core/engine.h"
#include "store/lifecycle/candidates.h"

/* 'request' may name "patch" (a digest or its first seven or more digits), "stage" and "candidate". */
int action_approve(IncidentTxn *txn, const json_t *request, const char *person, Error *err);
/* These three refuse if the request has a "patch" (a digest, or "none") or a "state" that the incident has not. The
 * first also takes a "reason". */
int action_reject(IncidentTxn *txn, const json_t *request, const char *person, Error *err);
int action_rollback(IncidentTxn *txn, const json_t *request, const char *person, Error *err);
int action_retry(IncidentTxn *txn, const json_t *request, const char *person, Error *err);

/* The candidate that 'request' names, or else the current one. The caller releases it. */
int action_pick_candidate(const IncidentTxn *txn, const json_t *request, StoredCandidate *ret_candidate, Error *err);
