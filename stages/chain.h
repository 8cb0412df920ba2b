/* One failure may hide another. A patch that gets past the first is a foothold, on which other fixers can work. */
#pragma once

#include "stages/proposal.h"
#include "stages/reproduce.h"
#include "stages/trial.h"

/* What a fixer works on. All is borrowed. */
typedef struct Ground {
    const Workspace *workspace;
    const Failure *failure;
    Trials *trials;
} Ground;

/* The failing commit plus a patch, and how that fails. */
typedef struct Foothold Foothold;

/* NULL unless the trial failed with fewer failed tests than 'before', or unlike both 'before' and the first failure.
 * It makes no sandbox. The first ground and the trial must outlive the result. */
Foothold *foothold_find(const Ground *first, const Failure *before, const Trial *trial);
void foothold_free(Foothold *foothold);
DEFINE_RELEASE(foothold_release, Foothold, foothold_free)

/* Its workspace can be forked only between foothold_open() and foothold_close(). */
Ground foothold_ground(const Foothold *foothold);
/* Makes its sandboxes, running `setup` again if the patch changes its inputs. Close it also after a failure. */
int foothold_open(Foothold *foothold, Error *err);
void foothold_close(Foothold *foothold);

/* Turns a proposal made on top of 'earlier' into one that has both changes. */
void proposal_prepend(Proposal *proposal, const Patch *earlier);
