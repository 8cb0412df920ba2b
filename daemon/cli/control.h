/* The client of darnd's control socket: one JSON line each way. */
#pragma once

#include "cli/command.h"
#include "cli/table.h"

/* Sends {"call": name, ...fields}; 'fields' may be NULL. The caller owns *ret_result. The daemon's refusal comes back
 * as command_error_for() its exit status. */
int control_call(const Invocation *call, const char *name, const json_t *fields, json_t **ret_result, Error *err);

/* Makes a call that answers with an array, and prints that. */
int control_list(const Invocation *call, const char *name, const json_t *fields, const RowList *list, Error *err);

/* The newest 'limit' rows under 'key', oldest first, asked for a page at a time so that darnd is never held up. It
 * changes 'fields'. The caller owns *ret_rows. */
int control_call_pages(const Invocation *call, const char *name, const char *key, json_t *fields, int64_t limit,
                       json_t **ret_rows, Error *err);

/* The fields of a call on one incident: "id" from the first operand, and each of the command's options that was given
 * and is named in 'options', which ends with NULL and may be NULL. The caller owns *ret_fields. */
int control_incident_fields(const Invocation *call, const char *const *options, json_t **ret_fields, Error *err);

/* control_call() with those fields. */
int control_incident_call(const Invocation *call, const char *name, const char *const *options, json_t **ret_result,
                          Error *err);
