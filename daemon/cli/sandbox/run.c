#include "cli/sandbox/run.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "cli/sandbox/sandbox.h"

int sandbox_run_open(SandboxClient *client, const char *name, GatewaySpec network, SandboxRun *run, Error *err) {
    int r = sandbox_describe(client, name, &run->sandbox, err);
    if (r < 0)
        return r;
    network.allow = json_object_get(json_object_get(run->sandbox, "policy"), "network");
    return gateway_start(client, name, &network, &run->gateway, err);
}

/* The sandbox's own variables are repeated, because the gateway extends some. */
static void environment_build(const SandboxRun *run, const json_t *env, Strings *out) {
    SCOPED(json_release) json_t *merged = json_object();

    json_object_update(merged, json_object_get(json_object_get(run->sandbox, "policy"), "env"));
    json_object_update(merged, (json_t *) env);
    FOR_EACH_PAIR (name, value, merged)
        strings_adopt(out, xformat("%s=%s", name, json_get_label(merged, name)));
    gateway_environment(run->gateway, out);
}

int64_t sandbox_run_bytes(const SandboxRun *run) {
    return json_get_int(run->traffic, "sent") + json_get_int(run->traffic, "received");
}

static void traffic_record(SandboxClient *client, const char *name, int64_t bytes) {
    SCOPED(json_release) json_t *current = NULL;

    if (bytes > 0 && sandbox_describe(client, name, &current, IGNORE_ERROR("the sandbox may have expired")) >= 0)
        (void) sandbox_traffic_store(client, current, sandbox_traffic(current) + bytes,
                                     IGNORE_ERROR("the count is only shown"));
}

int sandbox_run_command(SandboxClient *client, SandboxRun *run, SandboxCommand command, const json_t *env, Error *err) {
    const char *name = json_get_label(run->sandbox, "name");
    SCOPED(strings_release) Strings variables = {0};

    environment_build(run, env, &variables);
    command.env = (const char *const *) variables.items;
    run->timeout_usec = command.timeout_usec;
    int r = sandbox_exec(client, name, &command, &run->result, err);
    int reported =
        gateway_report(run->gateway, &run->traffic, r < 0 ? IGNORE_ERROR("the first error is the cause") : err);
    traffic_record(client, name, sandbox_run_bytes(run));
    return r < 0 ? r : reported;
}

static const char *end_name(const SandboxResult *result) {
    static const char *const names[] = {
        [SANDBOX_TIMEOUT] = "timeout",        [SANDBOX_OOM] = "oom",
        [SANDBOX_DISK_FULL] = "disk-full",    [SANDBOX_PIDS] = "too-many-processes",
        [SANDBOX_OUTPUT] = "too-much-output", [SANDBOX_EXPIRED] = "expired",
        [SANDBOX_SERVICE] = "service-failed",
    };
    return result->end != SANDBOX_EXITED ? names[result->end] : result->status == 0 ? "passed" : "failed";
}

static char *size_limit_text(const json_t *policy, const char *key) {
    int64_t bytes = json_get_int(policy, key);

    if (bytes == 0)
        return xformat("the command ran out of %s", key);
    return xformat("the command reached the sandbox's %s limit of %s", key, size_text((uint64_t) bytes).text);
}

/* Its share of the free space may end before its `disk` does. */
static char *disk_limit_text(const SandboxRun *run) {
    const json_t *policy = json_object_get(run->sandbox, "policy");
    uint64_t used = run->result.usage.disk_bytes, limit = (uint64_t) json_get_int(policy, "disk");

    if (limit == 0 || (used > 0 && used + limit / 4 < limit))
        return xstrdup("the command reached the sandbox's share of the free disk space");
    return size_limit_text(policy, "disk");
}

/* "" if it hit no limit. The caller frees it. */
static char *end_reason(const SandboxRun *run) {
    const json_t *policy = json_object_get(run->sandbox, "policy");

    switch (run->result.end) {
    case SANDBOX_TIMEOUT:
        return xformat("the command timed out after %s", duration_text(run->timeout_usec).text);
    case SANDBOX_OOM:
        return size_limit_text(policy, "memory");
    case SANDBOX_DISK_FULL:
        return disk_limit_text(run);
    case SANDBOX_OUTPUT:
        return size_limit_text(policy, "output");
    case SANDBOX_PIDS:
        return xformat("the command reached the sandbox's limit of %" PRId64 " processes",
                       json_get_int(policy, "pids"));
    case SANDBOX_EXPIRED:
        return xstrdup("the sandbox's time to live ran out, and it was removed");
    case SANDBOX_SERVICE:
        return xstrdup("a service did not come up, so the command was not run");
    case SANDBOX_EXITED:
        break;
    }
    return xstrdup("");
}

json_t *sandbox_run_document(const SandboxRun *run) {
    SCOPED(memory_release) char *reason = end_reason(run);

    return json_pack("{s:i, s:s, s:s, s:I, s:o}", "status", run->result.status, "verdict", end_name(&run->result),
                     "reason", reason, "duration_msec", (json_int_t) (run->result.duration_usec / USEC_PER_MSEC),
                     "denials", json_incref(json_object_get(run->traffic, "denials")) ?: json_array());
}

void sandbox_run_release(SandboxRun *run) {
    gateway_release(&run->gateway);
    json_release(&run->sandbox);
    json_release(&run->traffic);
}
