/* Package registries whose requests the gateway reads: to add a credential, or to hide releases. */
#pragma once

#include "gateway/proxy/authority.h"
#include "gateway/proxy/dated.h"
#include "gateway/proxy/request.h"
#include "gateway/proxy/route.h"

typedef struct PackageRegistry {
    Endpoint endpoint;
    bool secure;
    char *path;                                /* With no final slash. */
    char *format;                              /* NULL unless its releases are hidden. */
    CredentialRoute route;                     /* Zeroed if it has no credential. */
    bool open;                                 /* All of its host may be reached, at any address. */
    bool named;                                /* The operator named it, so it may be read, at any address. */
    gnutls_certificate_credentials_t identity; /* NULL unless the gateway ends TLS for it. */
} PackageRegistry;

/* Starts zeroed. */
typedef struct Registries {
    PackageRegistry *items;
    size_t count;
    char *as_of;
} Registries;

/* From a job's "registries": GatewaySpec's, with the "indexes" and "credentials" of gateway/mirrors.h. Release them
 * also after a failure. */
int registries_load(const json_t *spec, Registries *registries, Error *err);
void registries_release(Registries *registries);

/* What they mean for one request. */
typedef struct Treatment {
    bool reachable;                            /* Whatever the allow-list says. */
    bool reads;                                /* It is a tunnel whose request the gateway must read. */
    gnutls_certificate_credentials_t identity; /* For that, unless the registry is plain. */
    const CredentialRoute *route;
    const IndexFormat *format;
} Treatment;

/* 'secure' says that the request came under TLS that the gateway ended. */
Treatment registries_treat(const Registries *registries, const ProxyRequest *request, bool secure);
