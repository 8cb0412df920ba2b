/* Names of git refs. */
#pragma once

#include "base/error.h"

#define REF_BRANCH_PREFIX "refs/heads/"

/* Makes a full ref of a branch name or a full ref, by git's rules and at most 255 bytes. The caller frees it. */
int ref_parse(const char *text, char **ret_ref, Error *err);
