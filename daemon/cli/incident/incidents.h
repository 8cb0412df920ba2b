#pragma once

#include "cli/output.h"

/* The open alerts, as `darn queue` and `darn show` print them first. */
void alerts_print(FILE *stream, const json_t *alerts);
