/* One line per message on standard error, with a priority prefix when that is the journal. Secrets are
 * masked. Safe from threads. */
#pragma once

#include <syslog.h>

#include "base/error.h"

/* What a message is about. The journal gets each as a field, unless it is NULL, empty or 0. */
typedef struct LogFields {
    const char *message_id; /* One of the below. */
    const char *project, *state, *stage;
    int64_t incident;
} LogFields;

/* People's filters name these, so they never change. */
#define LOG_ID_STATE "6f1d3c52a8e04b7d9c41e7b20a5d8f36"   /* An incident entered a state. */
#define LOG_ID_HISTORY "b94e07a1d2c648f3a57b1e6c90d4f282" /* Any other line of its history. */
#define LOG_ID_FIXER "2c8a5f90e3b1476e8d02c7a4f61b59d3"   /* A fixer started or ended. */
#define LOG_ID_ALERT "e07b4d19c65a42f8b3e98a2d51c7f604"   /* An alert was opened. */

/* 'fields' may be NULL. */
PRINTF_LIKE(3, 4) void log_about(int priority, const LogFields *fields, const char *format, ...);

#define log_at(priority, ...) log_about(priority, NULL, __VA_ARGS__)
#define log_info(...) log_at(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_at(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_at(LOG_ERR, __VA_ARGS__)

/* Calls a function whose last parameter is an Error, logs its failure after 'doing', and yields its result. */
#define LOG_FAILURE(doing, function, ...)                                                                              \
    ({                                                                                                                 \
        Error cause_ = {0};                                                                                            \
        int result_ = function(__VA_ARGS__, &cause_);                                                                  \
        if (result_ < 0)                                                                                               \
            log_warning("%s: %s", (doing), cause_.message);                                                            \
        result_;                                                                                                       \
    })
