/* Flags for the releases that a patch chooses, whichever fixer made it. */
#pragma once

#include "stages/guard/flags/flags.h"
#include "stages/guard/judge.h"

/* Flags a verified candidate that moves a package to a deprecated, yanked or retracted release, or back to one that was
 * never seen green. It runs nothing unless the patch changes requirements, and then `setup` once more and a question
 * to the registry for each package. */
int pins_flag(const Judge *judge, const Candidate *candidate, FlagSet *raised, Error *err);
