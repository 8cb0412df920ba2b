/* A profile's credential routes. Their secrets are darnd's, so darnd runs the gateway: once the call is answered, the
 * caller's connection belongs to a gateway job, to which it speaks as gateway/gateway.c does to one of its own. */
#pragma once

#include "web/calls/calls.h"

/* The request's "allow" must be part of the profile's network. */
int call_gateway(Call *call, Error *err);

/* Ends the gateways whose profile is no longer as it was in the configuration; with NULL, all. */
void lent_gateways_revoke(LentGateway **list, const json_t *config);
