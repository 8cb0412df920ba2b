/* Checks default branches while no incident has a job, so that their warm bases are current and have filled caches.
 * One project runs at a time, and gives way to any incident. Nothing is stored: a restart forgets what was wanted. */
#pragma once

#include "incident/core/engine.h"

/* Does nothing unless 'ref' is the project's default branch. */
void warming_want(Engine *engine, const char *project, const char *ref);
/* For each of the scheduler's rounds. */
void warming_advance(Engine *engine);
void warming_stop(Engine *engine);
