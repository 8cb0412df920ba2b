/* Turns wishes for versions into a patch of manifests and lockfiles. */
#pragma once

#include "stages/fixers/fixer.h"

/* Starts zeroed. */
typedef struct Offer {
    Patch patch;       /* Empty if there is no way to ask for any of it. */
    bool undoes;       /* It goes back on a version that a commit asked for. */
    char stale[256];   /* A lockfile that it leaves out of step, or "". */
    char problem[512]; /* Why a tool left it empty, or "". */
} Offer;

/* Each wish is {"ecosystem", "name", "to": what is installed, "want", "several": whether other versions are too}.
 * Committed lockfiles follow their manifests; that of the ecosystem 'relock', which may be NULL, is renewed in any
 * case. One whose tool is missing, or that lies above the project's folder, is 'stale'. Tools run in a fork of their
 * own. Release the offer also after a failure. */
int offer_build(const Attempt *attempt, const json_t *wishes, const char *relock, Offer *ret_offer, Error *err);
/* Writes it into the attempt's fork. */
int offer_deliver(Attempt *attempt, const Offer *offer, Error *err);
void offer_release(Offer *offer);
