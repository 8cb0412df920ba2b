/* Hands a named sandbox's changes to darnd. */
#pragma once

#include "cli/command.h"

/* 'fields' is {"profile"?, "title"?, and "id" or else "project", "ref"? and "base"?}; the base defaults to the commit
 * that the sandbox's source had checked out. Only the state of 'call' is used. It returns once the patch is stored:
 * {"submission", "incident", "candidate", "duplicate", "state", "verdict", "reason", "message"}, the caller's. */
int sandbox_submit(const Invocation *call, const char *sandbox, const json_t *fields, json_t **ret_result, Error *err);
