/* Whether the live release of a `release` stage works: its unit is active, and its `health` URL or command passes. */
#pragma once

#include "stages/promote/release/unit.h"
#include "stages/promote/stage.h"

/* The stage's unit; its name is NULL if there is none. */
Unit health_unit(const StageRun *run);

/* The command could not be run, which says nothing about the release. */
#define HEALTH_UNKNOWN (-ENOEXEC)

/* Each blocks, and an unhealthy release is any other error, which says why. */
int health_probe(const StageRun *run, Error *err);
/* Waits for the first good probe for as long as `startup` allows, then probes throughout 'soak_usec' and at its end. */
int health_watch(const StageRun *run, uint64_t soak_usec, Error *err);
