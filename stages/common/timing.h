/* Where this process's time goes. Commands that run side by side share it evenly, so the parts add up to the whole.
 * Safe from threads. */
#pragma once

#include "base/json.h"

/* Starts the clock. */
void timing_start(void);
/* Brackets a command whose output is reported under 'part', which may be NULL for darn's own. */
void timing_enter(const char *part);
void timing_leave(const char *part);

/* {"seconds", "parts": [{"name", "seconds", "runs"}]}, without the parts that took no time. The caller owns it. */
json_t *timing_to_json(void);
