/* The calls of `darn report` and `darn notify`. */
#pragma once

#include "web/calls/calls.h"

/* In a transaction. The "report" call's result as {"text"}: plain, or with "markdown". */
int call_report_text(Call *call, Error *err);
/* In a transaction. */
int call_channels(Call *call, Error *err);
/* Replies once the "channel" has taken a test message, or has not. */
int call_channel_test(Call *call, Error *err);
