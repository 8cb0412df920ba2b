/* What makes a sandbox's programs use the gateway, also those that ignore the proxy variables. */
#pragma once

#include "gateway/gateway.h"

/* Writes Node's preload script into the sandbox. One that cannot take it, being full, must stay usable: that is a
 * warning and leaves *ret_installed false. */
int environment_install(SandboxClient *client, const char *sandbox, bool *ret_installed, Error *err);

/* As gateway_environment(). */
void environment_extend(const AllowList *allow, bool node_ready, Strings *env);
