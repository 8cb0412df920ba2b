/* The calls that only read, for the review of fixes. config/openapi.json describes their results. */
#pragma once

#include "web/calls/calls.h"

int call_project_list(Call *call, Error *err);
int call_queue(Call *call, Error *err);
int call_alerts(Call *call, Error *err);
int call_targets(Call *call, Error *err);
int call_report(Call *call, Error *err);
/* The result is a string. */
int call_metrics(Call *call, Error *err);
/* Newest first, a page at a time. */
int call_incidents(Call *call, Error *err);

int call_show(Call *call, IncidentTxn *txn, Error *err);
int call_diff(Call *call, IncidentTxn *txn, Error *err);
int call_checks(Call *call, IncidentTxn *txn, Error *err);
