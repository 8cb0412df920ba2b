/* The client of darnd's control socket: one JSON line each way. */
#pragma once

#include "cli/command.h"

/* Sends {"call": name, ...fields}; 'fields' may be NULL. The caller owns *ret_result. The daemon's refusal comes back
 * as command_error_for() its exit status. */
int control_call(const Invocation *call, const char *name, const json_t *fields, json_t **ret_result, Error *err);

/* The fields of a call on one incident: "id" from the first operand, and each of the command's options that was given
 * and is named in 'options', which ends with NULL and may be NULL. The caller owns *ret_fields. */
int control_incident_fields(const Invocation *call, const char *const *options, json_t **ret_fields, Error *err);

/* Both of the above. */
int control_incident_call(const Invocation *call, const char *name, const char *const *options, json_t **ret_result,
                          Error *err);
