/* One failure may hide another. A patch that gets past the first is a partial fix, on which other fixers can work. */
#pragma once

#include "stages/guard/proposal.h"
#include "stages/verify/reproduce.h"
#include "stages/verify/trial.h"

/* The failing commit plus a patch, and how that fails. */
typedef struct PartialFix PartialFix;

/* NULL unless the trial failed with fewer failed tests than 'before', or unlike both 'before' and the first failure.
 * It makes no sandbox. 'first' and the trial must outlive the result. */
PartialFix *partial_fix_find(const FailingState *first, const Failure *before, const Trial *trial);
void partial_fix_free(PartialFix *fix);
DEFINE_RELEASE(partial_fix_release, PartialFix, partial_fix_free)

/* Its workspace can be forked only between partial_fix_open() and partial_fix_close(). */
FailingState partial_fix_state(const PartialFix *fix);
/* Makes its sandboxes, running `setup` again if the patch changes its inputs. Close it also after a failure. */
int partial_fix_open(PartialFix *fix, Error *err);
void partial_fix_close(PartialFix *fix);

/* Turns a proposal made on top of 'earlier' into one that has both changes. */
void proposal_prepend(Proposal *proposal, const Patch *earlier);
