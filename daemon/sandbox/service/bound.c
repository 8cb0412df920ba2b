#include "sandbox/service/bound.h"

#include "sandbox/service/policy.h"
#include "sandbox/service/storage/layout.h"
#include "sandbox/source.h"

/* An empty sandbox has its project here, and a commit from darnd one folder below. */
#define NO_FOLDER_ROOT "/work"

static void policy_narrow(json_t *policy, const json_t *limits, const json_t *network) {
    policy_clamp(policy, limits);
    if (json_object_get(policy, "network"))
        json_object_set_new(policy, "network", policy_network_within(json_object_get(policy, "network"), network));
}

int bound_policy(const json_t *profile, const json_t *wanted, json_t *policy, Error *err) {
    const json_t *limits = json_object_get(profile, "limits"), *network = json_object_get(profile, "network");
    const char *name = json_get_label(profile, "name");

    if (!profile)
        return 0;
    SCOPED(memory_release) char *whose = xformat("the limit of the profile '%s'", name);
    int r = policy_check_within(wanted, limits, whose, err);
    if (r < 0)
        return r;
    SCOPED(json_release) json_t *allowed = policy_network_within(json_object_get(wanted, "network"), network);
    FOR_EACH_ITEM (entry, json_object_get(wanted, "network"))
        if (!json_has_string(allowed, json_string_value(entry)))
            return error_set(err, -EPERM, "the `network` of the profile '%s' does not allow '%s'", name,
                             json_string_value(entry));
    policy_narrow(policy, limits, network);
    return policy_check(policy, err);
}

int bound_check_root(const json_t *profile, const char *root, Error *err) {
    const json_t *folders = json_object_get(profile, "folders");
    const char *below = path_inside(root, NO_FOLDER_ROOT);

    if (json_array_size(folders) == 0 || (below && !strchr(below, '/')) || source_is_within(root, folders))
        return 0;
    return error_set(err, -EPERM, "'%.300s' is not within the `folders` of the profile '%s'", root,
                     json_get_label(profile, "name"));
}

/* A lower time to live is left out, as it would delete work at once. */
static int sandbox_narrow(Sandbox *sandbox, const json_t *profile, Error *err) {
    SCOPED(json_release) json_t *limits = json_deep_copy(json_object_get(profile, "limits"));
    SCOPED(json_release) json_t *policy = json_deep_copy(sandbox->policy);
    Error why = {0};

    json_object_del(limits, "ttl");
    policy_narrow(policy, limits, json_object_get(profile, "network"));
    /* Before its user was bound, they may have been given its listener. */
    if (json_equal(policy, sandbox->policy) && (sandbox->profile || sandbox->gateway_socket.listen_fd < 0))
        return 0;
    (void) error_set(&why, -EPERM, "the sandbox was stopped to hold it to the profile '%s'",
                     json_get_label(profile, "name"));
    sandbox_halt(sandbox, &why);
    gateway_socket_release(&sandbox->gateway_socket);
    return sandbox_replace_policy(sandbox, policy, err);
}

int bound_tend(Sandbox *sandbox, bool settled, Error *err) {
    TermsCache *terms = sandbox->host->terms;
    SCOPED(json_release) json_t *profile = NULL;
    Error spent = {0};

    int r = terms_cache_profile(terms, sandbox->uid, &profile, err);
    if (r >= 0 && !profile && !sandbox->profile)
        return 0;

    HOLD(&sandbox->mutex);
    sandbox_charge(sandbox, settled);
    if (r >= 0 && profile)
        r = sandbox_narrow(sandbox, profile, err);
    if (r < 0) {
        sandbox_halt(sandbox, err);
        return r;
    }
    json_decref(sandbox->profile);
    sandbox->profile = json_incref(profile);
    if (profile)
        sandbox->spares_wanted = 0;
    if (profile && terms_cache_check_budget(terms, profile, &spent) < 0)
        sandbox_halt(sandbox, &spent);
    return 0;
}
