/* Sending one notification, and the words of notifications and reports. */
#pragma once

#include "base/json.h"

/* Spec: {"channel": CHANNEL, "message": {"id", "event", "time", and one of "incident" (a report's ENTRY), "alert" and
 *   "report", unless it is a test}}
 * Result: {} once it was taken; else {"error", "wait"?: usec that the receiver asked for, "hopeless"?: it refused this
 *   message for good} */
int job_notify(const json_t *spec, json_t *result, Error *err);

typedef enum MessageFormat {
    DIALECT_PLAIN, /* Safe for a terminal. Only headings start in the first column. */
    DIALECT_MARKDOWN,
    DIALECT_SLACK,
} MessageFormat;

/* The caller frees each. */
char *notify_message_text(const json_t *message, MessageFormat dialect);
char *notify_report_text(const json_t *report, MessageFormat dialect);
