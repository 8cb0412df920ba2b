/* The sections that bound unattended work. Private to the configuration loader. Each is filled in even if absent. */
#pragma once

#include "config/loader.h"

/* A project's "stale": {"commits", "age", "overlap", "environment"} and "daily": {"incidents"?, "promotions"?}. */
int brakes_load(const Loader *loader, const Node *map, json_t *project);
