/* GitLab's variables, and the `rules`, `only` and `except` that go by them. */
#pragma once

#include "stages/ci/reader.h"

/* Adds the variables that a file or a job writes, each expanded with those before it. */
void variables_add(json_t *variables, const json_t *written);
/* With $NAME and ${NAME} filled in; one that is not known is empty. The caller frees it. */
char *variables_expand(const json_t *variables, const char *text);

/* Gives the first of the rules that holds, or NULL. `changes` always holds. */
int rules_choose(CiReader *reader, const json_t *rules, const json_t *variables, const json_t **ret_rule, Error *err);

/* Returns 1 if a job's `only` or `except` fits the pipeline. */
int filter_fits(const json_t *filter, const json_t *variables, Error *err);
