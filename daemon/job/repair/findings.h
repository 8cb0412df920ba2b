/* What a repair learnt besides its patches, as the fields of its result that stages/common/repair_history.h lists. */
#pragma once

#include "stages/culprit/culprit.h"

void findings_add_failure(json_t *result, const Failure *failure);

/* These two go by the outcome, the candidates and the "versions" in the result. 'green_versions' may be NULL. */
void findings_add_drift(json_t *result, const json_t *green_versions);
/* Searches only if the failure is left to a person. Otherwise the culprit is there if a fixer asked for it. */
void findings_add_culprit(json_t *result, CulpritSearch *culprit_search);
