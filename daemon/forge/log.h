/* CI logs, made fit for a person or a model. Plain functions over any bytes, in time linear in their size. */
#pragma once

#include "base/json.h"

/* The last 'limit' bytes or fewer, from the start of a line where there is one. It is valid UTF-8 with no control
 * character but newline and tab. Gone are timestamps, colours, group and section markers, text that a carriage return
 * overwrote, GitHub's cleaning up after an error, and what redact() finds. The caller frees it. */
char *joblog_clean(const char *data, size_t size, size_t limit, const char *const *secrets, bool *ret_cut);

/* {"sha" (may be abbreviated), "head", "base"}, if the start of a log shows actions/checkout taking a trial merge. */
json_t *joblog_merge(const char *data, size_t size);
