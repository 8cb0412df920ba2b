/* Who takes part in a race, and in which round. */
#pragma once

#include "stages/common/repair_history.h"
#include "stages/fixers/fixer.h"
#include "stages/guard/candidate.h"

/* One attempt of one fixer. */
typedef struct PlannedFixer {
    const Fixer *fixer;
    json_t *options;    /* Its configuration, under a name that no other in the plan has. */
    const char *source; /* Its name in the configuration. */
    size_t index;       /* Among its `count`. */
    int64_t round;      /* A paid fixer's comes after every free one's. */
    bool optional;      /* A default, which takes part only where it applies. */
} PlannedFixer;

/* Starts zeroed. The default fixers if the project has "default_fixers", then those of its "fixers", in order. */
typedef struct FixerPlan {
    PlannedFixer *items;
    size_t count;
} FixerPlan;

/* The project must outlive the plan. Release it also after a failure. */
int fixer_plan_build(const Project *project, FixerPlan *ret_plan, Error *err);
void fixer_plan_release(FixerPlan *plan);

/* The fixer that gives its candidate this name, or NULL. */
const PlannedFixer *fixer_plan_find(const FixerPlan *plan, const char *name);

/* Which fixers made a candidate that this host raced for the resolved 'project', as `auto` needs to know it. A name
 * says nothing, since a repository may give it to any command. So a MAKER is {"name": in the configuration,
 * "definition": a digest of its options}. A replay's include the earlier patch's. NULL if any is unknown. The caller
 * owns the array. */
json_t *makers_of(const Project *project, const RepairHistory *history, const Candidate *candidate);

/* Whether the operator's project, with no .darn.yaml, has this very fixer: its own, or else a default one. */
bool maker_is_configured(const Project *project, const json_t *maker);
