/* One line per message on standard error, with a priority prefix when that is the journal. Safe from threads. */
#pragma once

#include <syslog.h>

#include "base/memory.h"

PRINTF_LIKE(2, 3) void log_at(int priority, const char *format, ...);

#define log_info(...) log_at(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_at(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_at(LOG_ERR, __VA_ARGS__)
