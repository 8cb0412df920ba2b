/* Acting as a profile, and the calls about profiles. */
#include <fcntl.h>

#include "base/allow.h"
#include "base/quantity.h"
#include "config/profiles.h"
#include "store/records/profile_usage.h"
#include "web/calls/handlers.h"

static bool may_use(const Call *call, const json_t *profile) {
    const char *user = json_get_text(call->peer, "name");

    return roles_in(call->roles, NULL) == ROLE_ADMIN ||
           (user && json_has_string(json_object_get(profile, "users"), user));
}

int call_assume_profile(Call *call, Error *err) {
    const json_t *config = call->engine->config, *given = json_object_get(call->request, "profile");
    const json_t *bound = profile_bound_to(config, json_get_text(call->peer, "name"));
    const char *name = json_string_value(given);

    if (given && !name && !json_is_null(given))
        return error_set(err, -EINVAL, "'profile' must be a name");
    const json_t *profile = name ? profile_named(config, name) : bound;
    if (bound && profile != bound)
        return error_set(err, CALL_FORBIDDEN, "%s is bound to the profile '%s', and can use no other", call->person,
                         json_get_label(bound, "name"));
    if (name && !profile)
        return error_set(err, -EINVAL, "there is no profile '%.64s'; `darn profiles` lists them", name);
    if (!profile)
        return 0;
    if (!bound && !may_use(call, profile))
        return error_set(err, CALL_FORBIDDEN, "%s is not among the `users` of the profile '%s'", call->person, name);

    SCOPED(json_release) json_t *own = call->roles;
    SCOPED(memory_release) char *user = call->person;
    call->roles = profile_narrow_roles(profile, own);
    call->person = xformat("profile:%s (%s)", json_get_label(profile, "name"), user);
    call->profile = json_incref((json_t *) profile);
    return 0;
}

int call_profile_require(const Call *call, Error *err) {
    return call->profile ? 0 : error_set(err, -EINVAL, "this call needs a 'profile'");
}

int call_budget_require(const Call *call, Error *err) {
    profile_usage_import(call->engine->db, call->engine->state);
    SCOPED(memory_release) char *exhaustion = profile_exhaustion(call->engine->db, call->profile);
    return exhaustion ? error_set(err, -EALREADY, "%s", exhaustion) : 0;
}

json_t *call_profile(const Call *call) {
    if (call->profile)
        profile_usage_import(call->engine->db, call->engine->state);
    return call->profile ? profile_view(call->engine->db, call->profile) : json_null();
}

json_t *call_profile_list(const Call *call) {
    json_t *rows = json_array();

    profile_usage_import(call->engine->db, call->engine->state);
    FOR_EACH_PAIR (name, profile, json_object_get(call->engine->config, "profiles"))
        if (call->profile ? profile == call->profile : may_use(call, profile) || roles_in(call->roles, NULL))
            json_array_append_new(rows, profile_view(call->engine->db, profile));
    return rows;
}

static int amount_read(const Call *call, const char *key, int64_t *ret_amount, Error *err) {
    const json_t *value = json_object_get(call->request, key);

    *ret_amount = json_integer_value(value);
    if (value && (!json_is_integer(value) || *ret_amount < 0 || *ret_amount > PROFILE_CHARGE_LIMIT))
        return error_set(err, -EINVAL, "'%s' must be a whole number from 0 to 2^48", key);
    return 0;
}

int call_charge(Call *call, Error *err) {
    ProfileCharge charge = {0};

    if (call_profile_require(call, err) < 0 || amount_read(call, "cpu_usec", &charge.cpu_usec, err) < 0 ||
        amount_read(call, "network_bytes", &charge.network_bytes, err) < 0 ||
        amount_read(call, "disk_bytes", &charge.disk_bytes, err) < 0 ||
        amount_read(call, "peak_memory", &charge.peak_memory, err) < 0 ||
        amount_read(call, "commands", &charge.commands, err) < 0 ||
        amount_read(call, "sandboxes", &charge.sandboxes, err) < 0)
        return -EINVAL;
    /* darn-sandboxd counts a bound user's CPU time itself. Anyone else's lowers what it leaves to them. */
    const char *user = json_get_text(call->peer, "name");
    if (profile_bound_to(call->engine->config, user) && json_get_int(call->peer, "uid") != geteuid())
        charge.cpu_usec = 0;
    else
        engine_wake(call->engine);
    profile_charge(call->engine->db, json_get_label(call->profile, "name"), &charge);
    call->result = call_profile(call);
    return 0;
}

/* A profile's credential routes. Their secrets are darnd's, so darnd runs the gateway: once the call is answered, the
 * caller's connection belongs to a gateway job, to which it speaks as gateway/gateway.c does to one of its own. */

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
