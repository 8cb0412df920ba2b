#include "gateway/environment.h"

#include "base/embed.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"

#define NODE_PRELOAD "/tmp/.darn-gateway.cjs"

EMBED_TEXT(node_preload, "config/network/node.cjs");

int environment_install(SandboxClient *client, const char *sandbox, bool *ret_installed, Error *err) {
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

void environment_extend(const AllowList *allow, bool node_ready, Strings *env) {
    static const char *const proxies[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    SCOPED(strings_release) Strings inside = {0}, outside = {0};

    loopback_divide(allow, &inside, &outside);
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
