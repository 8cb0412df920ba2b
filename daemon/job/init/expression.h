/* The part of GitHub Actions' ${{ }} that is known without a run: values of `matrix`, `env` and `runner`. */
#pragma once

#include "base/json.h"

/* One combination of a matrix that runs on Linux; {} if there is no matrix, NULL if there is no such combination. */
json_t *matrix_choose(const json_t *matrix);

/* 'scope' is {"matrix", "whole_matrix": no part of it is computed, "env", "runner"}. Each expression that it cannot
 * answer becomes 'unknown', or with NULL makes the result NULL. So does a result past 64 KiB. The caller frees it. */
char *expression_expand(const json_t *scope, const char *text, const char *unknown);

typedef enum Truth { TRUTH_NO, TRUTH_UNKNOWN, TRUTH_YES } Truth;

/* The value of an `if:`, while all goes well. */
Truth expression_truth(const json_t *scope, const char *condition);
