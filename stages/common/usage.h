/* What sandboxes consumed. In a sum, the peak is that of the largest sandbox. */
#pragma once

#include "base/json.h"

/* Starts zeroed. */
typedef struct Usage {
    uint64_t cpu_usec, peak_memory, disk_bytes, network_bytes;
} Usage;

/* Adds a finished sandbox to the process's total, and to this thread's account. */
void usage_record(const Usage *usage);
/* Names the account of the calling thread; NULL closes it. */
void usage_account(Usage *account);

/* {"cpu_seconds", "peak_memory", "disk_bytes", "network_bytes"}. The caller owns each result. */
json_t *usage_to_json(const Usage *usage);
/* The same, of every fork that this process has released. */
json_t *usage_total_json(void);
/* Adds one such object, which may be NULL, to another, which may be empty. */
void usage_json_add(json_t *sum, const json_t *part);
