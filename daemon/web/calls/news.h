/* The calls that wait for news, until the call's 'patience' is over. */
#pragma once

#include "web/calls/calls.h"

/* {"after"?}. The cursor is a hash of what the caller may see, so it says nothing of other projects, does not move with
 * them, and holds across restarts. */
int call_events(Call *call, Error *err);
/* {"offset"?, "transcript"?} */
int call_logs(Call *call, IncidentTxn *txn, Error *err);
