/* Who takes part in a race, and in which round. */
#pragma once

#include "config/project.h"
#include "stages/fixers/fixer.h"

/* One attempt of one fixer. */
typedef struct PlannedFixer {
    const Fixer *fixer;
    json_t *options;    /* Its configuration, under a name that no other entrant has. */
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

/* The project must outlive the lineup. Release it also after a failure. */
int fixer_plan_build(const Project *project, FixerPlan *ret_plan, Error *err);
void fixer_plan_release(FixerPlan *plan);
