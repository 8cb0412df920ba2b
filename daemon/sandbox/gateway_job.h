/* Starting the `darnd` job that serves a sandbox's listener, for gateway/gateway.h and for the service.
 *
 * The job's standard output is a socket, whose other end is the control. We send one byte that carries the listener,
 * and it answers {"event": "ready"}. Each further byte asks for a report, or unless it is 0 for the meter. The end of
 * the stream stops the job, so it cannot miss our death. The caller closes *ret_control, also after a failure. */
#pragma once

#include <sys/types.h>

#include "base/json.h"

/* The caller reaps *ret_pid if it was set. */
int gateway_job_start(const json_t *spec, int listener, int *ret_control, pid_t *ret_pid, Error *err);

/* These two have the darnd of 'state' run the job, with a profile's routes. Once darnd has answered, the connection to
 * it is the control. */
int gateway_job_connect(const char *state, int *ret_control, Error *err);
int gateway_job_borrow(int control, const char *profile, const json_t *allow, int listener, Error *err);

/* The job's next line. The caller owns it. */
int gateway_job_read(int control, json_t **ret_reply, Error *err);
