/* What darn found out about a failure, and what a person can do about it. */
#pragma once

#include "cli/output.h"

/* The failure, the culprit and the fixers' own accounts, from an incident as `darn show --json` has it. */
void findings_print(const json_t *incident);
void advice_print(const json_t *advice);
void alerts_print(FILE *stream, const json_t *alerts);
