/* What each profile has used, by the day in UTC. Call these inside a transaction. */
#pragma once

#include "store/db.h"

typedef struct ProfileCharge {
    int64_t cpu_usec, network_bytes, disk_bytes, commands, sandboxes, submissions;
    int64_t peak_memory; /* The day keeps the largest, and the sum of each other. */
} ProfileCharge;

/* After a profile's name, this names the rows that copy darn-sandboxd's totals. */
#define PROFILE_BOUND_ROWS "/bound"

/* The most of each amount that one day holds, so that no sum overflows. */
#define PROFILE_CHARGE_LIMIT (INT64_C(1) << 48)

void profile_charge(Db *db, const char *name, const ProfileCharge *charge);

/* Takes in the CPU time that darn-sandboxd has counted for bound users. Safe to repeat. */
void profile_usage_import(Db *db, const char *state);
/* Today's CPU time without that. */
int64_t profile_cpu_charged_here(Db *db, const char *name);

/* Why the profile may start nothing more today, or NULL. The caller frees it. */
char *profile_exhaustion(Db *db, const json_t *profile);
int64_t profile_submissions_today(Db *db, const char *name);

/* The profile's settings and usage, as config/openapi.json describes them. Of a route it gives only the name. The
 * caller owns it. */
json_t *profile_view(Db *db, const json_t *profile);
