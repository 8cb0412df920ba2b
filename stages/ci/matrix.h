/* The entries of a job's `strategy.matrix`. */
#pragma once

#include "base/json.h"

enum { MATRIX_LIMIT = 256 };

/* Gives [{"values": the entry, "shown": [the values that the forge puts in its name]}]; with no matrix, one empty
 * entry. The matrix has no expressions left. The caller owns the array. */
int matrix_expand(const json_t *matrix, json_t **ret_entries, Error *err);
