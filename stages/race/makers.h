/* Which fixers made a patch, as `auto` needs to know it. A name says nothing, since a repository may give it to any
 * command. So a MAKER is {"name": in the configuration, "definition": a digest of the options that it ran with}. */
#pragma once

#include "config/project.h"
#include "stages/common/repair_history.h"
#include "stages/guard/candidate.h"
#include "stages/race/fixer_plan.h"

/* The fixer that gives its candidate this name, or NULL. */
const PlannedFixer *fixer_plan_find(const FixerPlan *plan, const char *name);

/* The MAKERs of a candidate that this host raced for the resolved 'project'. Those of a replay include the earlier
 * patch's. NULL if any is unknown. The caller owns them. */
json_t *makers_of(const Project *project, const RepairHistory *history, const Candidate *candidate);

/* Whether the operator's project, with no .darn.yaml, has this very fixer: its own, or else a default one. */
bool maker_is_configured(const Project *project, const json_t *maker);
