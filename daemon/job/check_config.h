/* The operator's file, checked against every stage type, fixer and source that darn has. */
#pragma once

#include "base/json.h"

/* As config_load(). */
int operator_config_load(const char *path, json_t **ret_config, Error *err);
