/* A sandbox's policy: the JSON object that SandboxSpec describes. A number that is absent means no limit. */
#pragma once

#include "base/json.h"

/* Refuses an unknown key or a bad value with -EINVAL, naming the key. */
int policy_check(const json_t *policy, Error *err);

/* Turns sizes and durations as people write them ("2G", "1h") into numbers, and "cpus" from CPUs into thousandths. */
int policy_convert(json_t *policy, Error *err);

/* Lays the checked 'wanted' over 'policy'. */
void policy_merge(json_t *policy, const json_t *wanted);

/* -EPERM if the checked 'wanted' allows more than 'bound', whose owner is 'whose' in the message. */
int policy_check_within(const json_t *wanted, const json_t *bound, const char *whose, Error *err);

/* Lowers the numbers and the runtime to the ceilings, also where they are absent. */
void policy_clamp(json_t *policy, const json_t *ceilings);

/* The entries of 'network' that 'bound' allows whole. Either may be NULL. The caller owns the list. */
json_t *policy_network_within(const json_t *network, const json_t *bound);

/* Whether a container that was started under one policy serves the other too. */
bool policy_starts_alike(const json_t *a, const json_t *b);

typedef enum PolicyNumber {
    POLICY_MEMORY,
    POLICY_DISK,
    POLICY_OUTPUT,
    POLICY_PIDS,
    POLICY_CPUS,
    POLICY_TTL,
    POLICY_HIBERNATE
} PolicyNumber;

/* 0 if it is absent. */
uint64_t policy_number(const json_t *policy, PolicyNumber which);
