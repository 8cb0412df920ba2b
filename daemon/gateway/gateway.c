#include "gateway/gateway.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/embed.h"
#include "base/log.h"
#include "base/process.h"
#include "base/quantity.h"
#include "gateway/mirrors.h"
#include "gateway/sharing.h"
#include "sandbox/gateway_job.h"

#define NODE_PRELOAD "/tmp/.darn-gateway.cjs"

EMBED_TEXT(node_preload, "config/network/node.cjs");

/* Writes Node's preload script into the sandbox. One that cannot take it, being full, must stay usable: that is a
 * warning and leaves *ret_installed false. */
static int environment_install(SandboxClient *client, const char *sandbox, bool *ret_installed, Error *err) {
    SCOPED(buffer_release) Buffer script = {0};
    SandboxResult result;

    buffer_puts(&script, node_preload);
    SandboxCommand command = {
        .argv = (const char *[]){"/bin/sh", "-c", "umask 022; cat >$0.$$ && exec mv -f $0.$$ $0", NODE_PRELOAD, NULL},
        .input = &script,
        .timeout_usec = USEC_PER_MINUTE,
    };
    int r = sandbox_exec(client, sandbox, &command, &result, err);
    *ret_installed = r >= 0 && result.status == 0;
    if (r >= 0 && !*ret_installed)
        log_warning("cannot write %s in the sandbox, so Node may not find the gateway", NODE_PRELOAD);
    return r;
}

static void variable_extend(Strings *env, const char *name, const char *words) {
    const char *old = strings_get_variable(env, name);
    SCOPED(memory_release) char *value = xformat("%s%s%s", old ?: "", old ? " " : "", words);
    strings_set_variable(env, name, value);
}

/* A loopback name means the sandbox's own loopback, unless the allow-list has it: then it means the host's. */
static void loopback_divide(const AllowList *allow, Strings *inside, Strings *outside) {
    static const char *const names[] = {"localhost", "127.0.0.1", "::1", "0.0.0.0"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        strings_add(inside, names[i]);
    for (size_t i = 0; i < allow->count; i++) {
        Endpoint *rule = &allow->rules[i];
        if (endpoint_is_loopback(rule)) {
            strings_adopt(outside, xformat("%s:%u", rule->host, rule->port));
            strings_subtract(inside, &(Strings){(char *[]){rule->host, NULL}, 1});
        }
    }
}

/* Such as those of services, which the sandbox's own hosts file has. */
static void local_names_keep(const char *list, Strings *inside) {
    SCOPED(strings_release) Strings names = {0};
    Endpoint name;

    strings_split(&names, list, strlen(list), ',');
    FOR_EACH_STRING (text, &names)
        if (endpoint_parse(text + strspn(text, " "), &name) && name.port == 0 && !endpoint_is_loopback(&name) &&
            !strings_contain(inside, name.host))
            strings_add(inside, name.host);
}

void environment_extend(const AllowList *allow, bool node_ready, Strings *env) {
    static const char *const proxies[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    SCOPED(strings_release) Strings inside = {0}, outside = {0};

    loopback_divide(allow, &inside, &outside);
    for (const char *const *name = (const char *[]){"no_proxy", "NO_PROXY", NULL}; *name; name++)
        local_names_keep(strings_get_variable(env, *name) ?: "", &inside);
    SCOPED(memory_release) char *direct = strings_join(&inside, ",");
    SCOPED(memory_release) char *listed = strings_join(&outside, ",");
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        strings_set_variable(env, proxies[i], GATEWAY_URL);
    strings_set_variable(env, "no_proxy", direct);
    strings_set_variable(env, "NO_PROXY", direct);
    if (node_ready) {
        variable_extend(env, "NODE_OPTIONS", "--require=" NODE_PRELOAD);
        strings_set_variable(env, "DARN_HOST_LOOPBACK", listed);
    }

    /* A JVM announces these options on standard error, which is not worth it where nothing is allowed. */
    if (allow->count == 0)
        return;
    SCOPED(memory_release)
    char *java =
        xformat("-Dhttp.proxyHost=%s -Dhttp.proxyPort=%d -Dhttps.proxyHost=%s -Dhttps.proxyPort=%d%s", GATEWAY_HOST,
                GATEWAY_PORT, GATEWAY_HOST, GATEWAY_PORT, outside.count > 0 ? " -Dhttp.nonProxyHosts=" : "");
    variable_extend(env, "JAVA_TOOL_OPTIONS", java);
}

struct Gateway {
    json_t *spec;
    AllowList allow;
    bool node_ready;
    int listener, stop;
    pthread_t waiter;
    bool has_waiter;

    pthread_mutex_t lock; /* Guards the rest. */
    pid_t pid;            /* 0 until the job runs; -1 if it is darnd's or the service's. */
    int control;
    Error failure;
};

static int job_start(Gateway *gateway, Error *err) {
    return gateway_job_start(gateway->spec, gateway->listener, &gateway->control, &gateway->pid, err);
}

/* For a bound user, who gets no listener. */
static int job_request(Gateway *gateway, SandboxClient *client, const char *sandbox, const GatewaySpec *spec,
                       Error *err) {
    if (json_array_size(spec->routes) > 0)
        return error_set(err, -EPERM, "a user who is bound to a profile has no credential routes but the profile's");
    gateway->pid = -1;
    return sandbox_gateway(client, sandbox, spec->allow, spec->remedy, spec->profile != NULL, &gateway->control, err);
}

/* Starts the job at the first connection. If there is no job to serve them, closes connections so that none hangs. */
static void *waiter_run(void *userdata) {
    Gateway *gateway = userdata;
    struct pollfd fds[] = {{gateway->stop, POLLIN, 0}, {gateway->listener, POLLIN, 0}};

    while (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) > 0 && !fds[0].revents && fds[1].revents == POLLIN) {
        pthread_mutex_lock(&gateway->lock);
        bool first = gateway->pid == 0 && gateway->failure.code == 0;
        bool started = first && job_start(gateway, &gateway->failure) >= 0;
        struct pollfd job[] = {{gateway->stop, POLLIN, 0}, {gateway->control, POLLRDHUP, 0}};
        bool running = started || (gateway->failure.code == 0 && poll(&job[1], 1, 0) == 0);
        pthread_mutex_unlock(&gateway->lock);

        if (running)
            (void) TEMP_FAILURE_RETRY(poll(job, COUNT_OF(job), -1));
        else
            fd_release(&(int){accept4(gateway->listener, NULL, NULL, SOCK_CLOEXEC)});
    }
    return NULL;
}

/* They join our copy of the allow-list, which decides only what commands are told. */
static void registries_add(Gateway *gateway, const GatewaySpec *spec) {
    SCOPED(mirrors_release) Mirrors mirrors = {0};
    json_t *registries = json_deep_copy(spec->registries) ?: json_object();
    Endpoint endpoint;

    mirrors_find(spec->allow, &mirrors);
    json_object_set(registries, "indexes", mirrors.indexes);
    json_object_set_new(gateway->spec, "registries", registries);
    for (const char *const *key = (const char *[]){"private", "indexes", NULL}; *key; key++)
        FOR_EACH_ITEM (registry, json_object_get(registries, *key))
            if ((json_get_bool(registry, "open") || json_get_text(registry, "name")) &&
                url_endpoint(json_get_label(registry, "url"), &endpoint))
                *ARRAY_PUSH(gateway->allow.rules, gateway->allow.count) = endpoint;
}

int gateway_start(SandboxClient *client, const char *sandbox, const GatewaySpec *spec, Gateway **ret_gateway,
                  Error *err) {
    SCOPED(gateway_release) Gateway *gateway = xalloc(sizeof *gateway);
    *gateway = (Gateway){.listener = -1, .stop = -1, .control = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    gateway->spec = json_pack("{s:s, s:o*, s:o*, s:s*}", "job", "gateway", "allow", json_deep_copy(spec->allow),
                              "routes", json_deep_copy(spec->routes), "remedy", spec->remedy);

    int r = allow_parse(spec->allow, &gateway->allow, err);
    registries_add(gateway, spec);
    if (r >= 0)
        r = sandbox_listen(client, sandbox, &gateway->listener, err);
    if (r == SANDBOX_BOUND) {
        *err = (Error){0};
        r = job_request(gateway, client, sandbox, spec, err);
    }
    bool listens = gateway->listener >= 0;
    if (r >= 0 && gateway->allow.count > 0)
        r = environment_install(client, sandbox, &gateway->node_ready, err);
    if (r >= 0 && listens && spec->profile) {
        gateway->pid = -1;
        if ((r = gateway_job_connect(spec->state, &gateway->control, err)) >= 0)
            r = gateway_job_borrow(gateway->control, spec->profile, spec->allow, gateway->listener, err);
    } else if (r >= 0 && json_array_size(spec->routes) > 0)
        r = job_start(gateway, err);
    if (r >= 0 && listens) {
        sharing_join(gateway->listener);
        gateway->stop = eventfd(0, EFD_CLOEXEC);
        r = gateway->stop < 0 ? -errno : -pthread_create(&gateway->waiter, NULL, waiter_run, gateway);
    }
    if (r < 0)
        return error_add(err, r, "cannot start the gateway");
    gateway->has_waiter = listens;
    *ret_gateway = MOVE(gateway);
    return 0;
}

void gateway_environment(const Gateway *gateway, Strings *env) {
    environment_extend(&gateway->allow, gateway->node_ready, env);
}

bool gateway_is_transparent(const Gateway *gateway) {
    for (size_t i = 0; i < gateway->allow.count; i++) {
        const Endpoint *rule = &gateway->allow.rules[i];
        if (rule->is_address || endpoint_is_loopback(rule) || (rule->port != 80 && rule->port != 443))
            return false;
    }
    return true;
}

static int job_ask(Gateway *gateway, char question, json_t **ret_report, Error *err) {
    HOLD(&gateway->lock);
    if (gateway->failure.code == 0 && gateway->pid == 0) {
        *ret_report = json_pack("{s:i, s:i, s:i, s:[]}", "sent", 0, "received", 0, "denied", 0, "denials");
    } else if (gateway->failure.code == 0) {
        (void) send(gateway->control, &question, 1, MSG_NOSIGNAL);
        (void) gateway_job_read(gateway->control, ret_report, &gateway->failure);
    }
    return gateway->failure.code
               ? error_set(err, gateway->failure.code, "the gateway failed: %s", gateway->failure.message)
               : 0;
}

int gateway_report(Gateway *gateway, json_t **ret_report, Error *err) {
    return job_ask(gateway, 0, ret_report, err);
}

int gateway_meter(Gateway *gateway, json_t **ret_reading, Error *err) {
    return job_ask(gateway, 'm', ret_reading, err);
}

void gateway_free(Gateway *gateway) {
    if (!gateway)
        return;
    if (gateway->has_waiter) {
        (void) eventfd_write(gateway->stop, 1);
        pthread_join(gateway->waiter, NULL);
    }
    sharing_leave(gateway->listener);
    if (gateway->pid > 0 && (gateway->failure.code || !sharing_has_others(gateway->listener))) {
        (void) kill(gateway->pid, SIGKILL);
        (void) process_wait(gateway->pid);
    }
    fd_release(&gateway->control);
    fd_release(&gateway->listener);
    fd_release(&gateway->stop);
    allow_release(&gateway->allow);
    json_decref(gateway->spec);
    free(gateway);
}
