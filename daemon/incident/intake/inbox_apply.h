/* What follows from an EVENT and its FINDING (job/forge/triage.h). Call these inside a transaction. */
#pragma once

#include "incident/intake/arrival.h"

/* -EBUSY, with no incident opened, when too many are open. */
int arrival_apply(Arrival *arrival, Error *err);
/* Its part for a FINDING with "ci". */
int inbox_ci_apply(Arrival *arrival, Error *err);

/* The FINDING of a project without `forge:`, from this event and the stored ones alone. The caller owns it. */
json_t *finding_from_payload(const Arrival *arrival);
