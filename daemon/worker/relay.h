/* Runs a worker's job, and passes its events on to darnd. */
#pragma once

#include "worker/link.h"

/* Blocks until the job has ended and darnd has heard all. It keeps the file "ledger" of the spec's folder current. If a
 * call fails, the job is killed. */
int relay_run(const Link *link, const json_t *spec, Error *err);
