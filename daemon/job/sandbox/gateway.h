#pragma once

#include "job/job.h"

/* Serves one sandbox's network for gateway/gateway.h. Standard output is a socket, which brings the listener. */
int job_gateway(const Job *job, json_t *result, Error *err);
