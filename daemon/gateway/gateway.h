/* A sandbox's one way to the network: an HTTP proxy on 127.0.0.1:3128 inside, served from outside by a `darnd` job.
 * That job reads untrusted bytes, so it gives up root, and it ends when we do. This side needs only the clients'
 * libraries. A gateway is used by one thread at a time, which need not be the one that started it. */
#pragma once

#include "base/allow.h"
#include "sandbox/client.h"

#define GATEWAY_HOST "127.0.0.1"
#define GATEWAY_PORT SANDBOX_PROXY_PORT
#define GATEWAY_URL "http://127.0.0.1:3128"

typedef struct Gateway Gateway;

typedef struct GatewaySpec {
    /* An array of entries as base/allow.h has them. NULL or empty denies everything, and still reports denials. */
    const json_t *allow;
    /* NULL, or an array of {"name", "url", "secret_file", "header"?: "Authorization", "prefix"?: "Bearer " for that
     * header, else ""}. A request for GATEWAY_URL/NAME/PATH goes to URL/PATH with the secret added.
     * One may lead to a model. It then needs no secret, and has "meter": {"paths": all that may be called, by POST,
     * "turns", "tokens", "micros"?: what may be spent before calls are refused, "price"?: as in config/models.h}. */
    const json_t *routes;
    /* NULL, or {"private"?: [as routes, which may be read], "credentials"?: as in gateway/mirrors.h, "as_of"?: the
     * moment after which releases are hidden, "authority": its folder, which those need, "trusted": [files with the
     * authorities of servers]}. The host's mirrors of the presets in 'allow' can be reached in any case. */
    const json_t *registries;
    /* How the user allows a host, in words that the host follows: "--allow" (the default) or "network:". */
    const char *remedy;
    /* With a profile's name, the darnd of 'state' runs the gateway, with that profile's routes in place of 'routes', so
     * their secrets never come here. It refuses an 'allow' that is wider than the profile's network. */
    const char *profile, *state;
} GatewaySpec;

/* Serves the sandbox until the gateway is freed. 'client' is used only during this call. Without routes the job
 * starts at the first connection, so an unused gateway costs a thread. -EINVAL for a bad entry or route.
 * For a user who is bound to a profile, the sandbox service starts the job, and 'routes' are refused. */
int gateway_start(SandboxClient *client, const char *sandbox, const GatewaySpec *spec, Gateway **ret_gateway,
                  Error *err);

/* Adds what a command needs to find the gateway to 'env', a list of "NAME=value". Call it last: it extends the
 * NODE_OPTIONS and JAVA_TOOL_OPTIONS that are there, keeps the names in no_proxy, and replaces the other proxy
 * variables. */
void gateway_environment(const Gateway *gateway, Strings *env);
/* The same from its parts. 'node_ready' says that the sandbox has Node's preload script. */
void environment_extend(const AllowList *allow, bool node_ready, Strings *env);

/* Whether an unnamed sandbox reaches all that is allowed without those variables: only names on the web's ports are. */
bool gateway_is_transparent(const Gateway *gateway);

/* What happened since the start or the previous report, which the caller owns:
 *   {"sent": bytes, "received": bytes, "denied": count of all refused requests,
 *    "denials": [at most 32 of {"host", "port", "count", "message": one printable line with the remedy}]}
 * It fails if the job could not start or died, which makes a command's failure the sandbox's. */
int gateway_report(Gateway *gateway, json_t **ret_report, Error *err);

/* The model's route since the start, which the caller owns. It may be read from any thread while a command runs.
 *   {"turns", "input", "output", "cache_read", "cache_write": tokens, "exhausted"?: the limit that refused a call,
 *    "refusal"?: what the provider said if it turned the key or the account down} */
int gateway_meter(Gateway *gateway, json_t **ret_reading, Error *err);

/* Stops it and closes its connections. */
void gateway_free(Gateway *gateway);
DEFINE_RELEASE(gateway_release, Gateway, gateway_free)
