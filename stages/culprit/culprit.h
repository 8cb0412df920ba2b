/* Which change broke the check. One search serves all of a repair. */
#pragma once

#include "stages/common/repair_history.h"
#include "stages/verify/trial.h"

typedef struct CulpritSearch CulpritSearch;

/* Runs nothing yet. Everything is borrowed and must outlive the search. */
CulpritSearch *culprit_search_new(const FailingState *state, const RepairHistory *history);
void culprit_search_free(CulpritSearch *search);
DEFINE_RELEASE(culprit_search_release, CulpritSearch, culprit_search_free)

/* The first call searches, within limits on runs and time, and the others wait for it. Safe from several threads.
 * Never NULL; the result lives as long as the search. It is one of:
 *   {"commit" (null if the change is uncommitted), "subject", "author", "last_green", "files", "diff", "reversal"}
 *   {"reason": why there is no culprit, "drift": true if the last green commit fails too}
 * and both have "runs" and "bisect_msec". "diff" is the guilty hunks as their author made them, cut at 16 KiB.
 * "reversal" is true if undoing them passes; if not, "diff" is the whole commit's. A "note" says why not, or what else
 * had to be undone. */
const json_t *culprit_search_culprit(CulpritSearch *search);

/* The same without searching or waiting: NULL unless a search has ended. */
const json_t *culprit_search_peek(CulpritSearch *search);

/* Searches likewise, and gives the patch that undoes the guilty hunks on the failing commit. It has passed, unless it
 * is empty. */
const Patch *culprit_search_reversal(CulpritSearch *search);

/* A culprit that was found, for a sentence: "0123456789ab (its subject)" or "an uncommitted change". The caller frees
 * it. */
char *culprit_label(const json_t *culprit);
