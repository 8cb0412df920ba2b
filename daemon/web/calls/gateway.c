/* A profile's credential routes. Their secrets are darnd's, so darnd runs the gateway: once the call is answered, the
 * caller's connection belongs to a gateway job, to which it speaks as gateway/gateway.c does to one of its own. */
#include <fcntl.h>

#include "base/allow.h"
#include "base/quantity.h"
#include "config/profiles.h"
#include "web/calls/handlers.h"

#define MOST_PER_PROFILE 32
#define LONGEST_LOAN USEC_PER_DAY

struct LentGateway {
    LentGateway *next, **list;
    json_t *profile;
    Runner *runner;
};

static void gateway_end(LentGateway *gateway) {
    LIST_UNLINK(gateway->list, gateway);
    runner_release(&gateway->runner);
    json_decref(gateway->profile);
    free(gateway);
}

static void on_job_end(void *gateway, const JobEnd *end) {
    (void) end;
    gateway_end(gateway);
}

void lent_gateways_revoke(LentGateway **list, const json_t *config) {
    for (LentGateway *gateway = *list, *next; gateway; gateway = next) {
        next = gateway->next;
        if (!json_equal(gateway->profile, profile_named(config, json_get_label(gateway->profile, "name"))))
            gateway_end(gateway);
    }
}

static int loan_check(const Call *call, const json_t *allow, Error *err) {
    const char *name = json_get_label(call->profile, "name");
    size_t lent = 0;

    if (!call->gateways || (allow && !json_is_array(allow)))
        return error_set(err, -EINVAL, "a gateway needs the control socket, and a list as 'allow'");
    if (allow_check_narrower(json_object_get(call->profile, "network"), allow, err) < 0)
        return error_add(err, CALL_FORBIDDEN, "the `network` of the profile '%s' is narrower", name);
    for (const LentGateway *gateway = *call->gateways; gateway; gateway = gateway->next)
        lent += json_equal(gateway->profile, call->profile);
    if (lent >= MOST_PER_PROFILE)
        return error_set(err, -EALREADY, "the profile '%s' has %d gateways open already", name, MOST_PER_PROFILE);
    return call_budget_require(call, err);
}

int call_gateway(Call *call, Error *err) {
    json_t *allow = json_object_get(call->request, "allow");

    int r = call_profile_require(call, err);
    if (r < 0 || (r = loan_check(call, allow, err)) < 0)
        return r;
    /* The job waits on it, and the control socket asks for no waiting at each call. */
    if (fcntl(call->connection, F_SETFL, 0) < 0)
        return error_add(err, -errno, "cannot hand the connection over");

    SCOPED(json_release)
    json_t *spec =
        json_pack("{s:s, s:O*, s:O*, s:s, s:b}", "job", "gateway", "allow", allow, "routes",
                  json_object_get(call->profile, "routes"), "remedy", "the profile's network:", "shares", true);
    LentGateway *gateway = xalloc(sizeof *gateway);
    *gateway = (LentGateway){.next = *call->gateways, .list = call->gateways, .profile = json_incref(call->profile)};
    *call->gateways = gateway;
    r = runner_start_on(call->engine->event, spec, call->connection, LONGEST_LOAN,
                        (JobListener){NULL, on_job_end, gateway}, &gateway->runner, err);
    if (r < 0)
        gateway_end(gateway);
    return r;
}
