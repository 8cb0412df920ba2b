/* Retention, a look for damage in the database, and a look at upstream for projects that have no `poll`. It runs at
 * start-up and then every five minutes, or as often as the shortest retention. */
#pragma once

#include "incident/core/engine.h"

int housekeeping_start(Engine *engine, Error *err);
void housekeeping_stop(Engine *engine);
