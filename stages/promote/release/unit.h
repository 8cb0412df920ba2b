/* systemd units, over D-Bus. */
#pragma once

#include <systemd/sd-id128.h>

#include "base/error.h"

typedef struct Unit {
    const char *name;
    bool of_user; /* It belongs to our user's service manager, not the system's. */
    uint64_t timeout_usec;
} Unit;

/* systemd did not take the request, so the unit was not touched. */
#define UNIT_REFUSED (-ECONNREFUSED)

/* Both block until systemd's job has ended, and fail unless it succeeded. */
int unit_restart(const Unit *unit, Error *err);
int unit_stop(const Unit *unit, Error *err);

/* Tells one run of a unit from the next. Starts zeroed. */
typedef struct UnitRun {
    sd_id128_t id;
} UnitRun;

/* Fails unless the unit is active, and still in the run that an earlier call left in 'run'. */
int unit_check(const Unit *unit, UnitRun *run, Error *err);
