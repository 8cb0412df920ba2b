/* The calls that hand people something from a mirror, which they may not read themselves. */
#pragma once

#include "web/calls/calls.h"

/* A verified candidate's patch, for `darn apply`. */
int call_patch(Call *call, IncidentTxn *txn, Error *err);

/* The incident's failing state, as the spec of job_shell(). Its folder stays until call_unexport(), or a sweep. */
int call_export(Call *call, IncidentTxn *txn, Error *err);
/* The same for the tip of a project's branch. */
int call_export_project(Call *call, Error *err);
int call_unexport(Call *call, Error *err);
