#pragma once

#include "base/json.h"

/* Prints a result's "left_out" (stages/prepare/left_out.h) on standard output, if there is any. */
void left_out_print(const json_t *result);
