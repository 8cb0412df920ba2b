/* A daily window in local time, as in "22:00-06:00". */
#pragma once

#include "base/json.h"

/* For Option.check. */
int hours_check(const json_t *value, Error *err);

/* 0 if 'now_usec' lies in the window, or there is none; else when it opens next. */
uint64_t hours_opening(const char *hours, uint64_t now_usec);
