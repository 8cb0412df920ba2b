/* systemd units, over D-Bus. */
#pragma once

#include "base/error.h"

typedef struct Unit {
    const char *name;
    bool of_user; /* It belongs to our user's service manager, not the system's. */
    uint64_t timeout_usec;
} Unit;

/* Both block until systemd's job has ended, and fail unless it succeeded. */
int unit_restart(const Unit *unit, Error *err);
int unit_stop(const Unit *unit, Error *err);

/* Fails unless the unit is active. */
int unit_check(const Unit *unit, Error *err);
