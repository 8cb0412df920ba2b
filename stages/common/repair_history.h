/* What a repair is told of earlier ones. Jobs touch no database, so it travels as "memory" in the job's spec. */
#pragma once

#include "base/json.h"

/* How many patches `replay` tries. More need not be supplied for one fingerprint. */
enum { MEMORY_REPLAY_LIMIT = 8 };

/* Everything is borrowed, and may be NULL. */
typedef struct RepairHistory {
    const json_t *greens;         /* [commits on which the checks passed], the best first. */
    const char *last_green;       /* The one of those that the job chose. */
    const json_t *green_versions; /* What was installed then, as in stages/prepare/versions.h. */
    const char *base_ref;         /* The full ref of the branch that this ref would merge into. */
    const json_t *base_failures;  /* How that branch has failed, newest first: [{"incident", "sha", "fingerprint"}] */
    const json_t *elsewhere;      /* [the fingerprints of other refs' failures] */
    /* The patches that passed before and that nobody rejected, newest first: [{"fingerprint", "incident", "fixer",
     * "flags", "flag_reasons", "makers"?, "base", "head" (commits in the mirror)}]. `darn fix` gives "patch"
     * (patch_to_json) in place of "incident" and the two commits. */
    const json_t *replays;
    /* {NAME: {"spent_today": {"tokens", "micros", "turns"}, "spent_incident", "breaker": why it is open, or null}} */
    const json_t *models;
    const char *costs_file;  /* Has what the models have cost since the job began. */
    const char *transcripts; /* The folder for models' transcripts, which may not exist yet. */
    bool drift;              /* Set by the repair itself: the check passed on the warm base, and fails on a cold one. */
} RepairHistory;

/* Borrows from 'value', which may be NULL. */
RepairHistory repair_history_read(const json_t *value);
/* The caller owns it. */
json_t *repair_history_to_json(const RepairHistory *history);
