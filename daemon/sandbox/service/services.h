/* The "services" of a sandbox's policy. Supervisors inside the sandbox run them (init/service_protocol.h); this is
 * what the outside knows of them. What it reads of their files is untrusted. */
#pragma once

#include "sandbox/service/sandbox.h"

/* Refuses a bad list with -EINVAL, naming the service and the key. */
int services_check(const json_t *services, Error *err);

/* An "exec" request that starts or stops one service. The caller owns it. */
json_t *service_request(const json_t *service, bool starts);

/* Hold the sandbox's lock. The "services" of sandbox_describe(); the caller owns them. */
json_t *services_describe(const Sandbox *sandbox);

/* Appends what is kept of the service's log. */
void service_log_read(const Volume *volume, const char *name, Buffer *out);
