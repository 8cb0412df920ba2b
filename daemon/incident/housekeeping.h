/* Retention, a look for damage in the database, and a look at upstream for projects that have no `poll`. It runs at
 * start-up and then every five minutes, or as often as the shortest retention. */
#pragma once

#include "incident/core/engine.h"

int housekeeping_start(Engine *engine, Housekeeping **ret_housekeeping, Error *err);
void housekeeping_free(Housekeeping *housekeeping);
DEFINE_RELEASE(housekeeping_release, Housekeeping, housekeeping_free)
