/* What is live where. */
#pragma once

#include "incident/core/engine.h"

/* A Target of config/openapi.json for each configured stage that has one place, and for each other hold. 'projects' is
 * an array of names, or NULL for all. Call it inside a transaction; the caller owns the array. */
json_t *targets_list(const Engine *engine, const json_t *projects);
