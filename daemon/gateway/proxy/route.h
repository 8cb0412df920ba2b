/* Credential routes: a name inside the sandbox for a URL outside, with a secret that the sandbox never sees. */
#pragma once

#include "gateway/proxy/meter.h"

#define ROUTE_LIMIT 64

typedef struct CredentialRoute {
    char *name;
    char *url;    /* With no final slash. */
    char *header; /* "Name:" */
    Buffer secret;
    Buffer credential; /* The whole header line; empty for a model that takes no key. */
    Meter *meter;      /* NULL unless it leads to a model. */
} CredentialRoute;

/* Checks one of GatewaySpec's routes or credentials and reads its secret, or fails with -EINVAL. Release the route
 * either way. */
int route_load(const json_t *spec, CredentialRoute *route, Error *err);
void route_release(CredentialRoute *route);

/* What follows "/NAME" in a request's path, or NULL if the path is not this route's. */
const char *route_match(const CredentialRoute *route, const char *path);
/* False if a server could take the path out of its prefix, however often it decodes it. */
bool route_path_is_confined(const char *path);
/* Whether a client's header is withheld: a credential, or a way to steer the request elsewhere. */
bool route_drops_header(const CredentialRoute *route, const char *header);

/* Overwrites each copy of the secret in 'text'. Returns how many bytes at its end could begin another. */
size_t route_mask(const CredentialRoute *route, Buffer *text);
