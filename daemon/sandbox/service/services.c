#include "sandbox/service/services.h"

#include <inttypes.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/connection.h"
#include "sandbox/init/protocol.h"
#include "sandbox/init/service_protocol.h"
#include "sandbox/service/policy.h"
#include "sandbox/service/storage/layout.h"

#define DEFAULT_TIMEOUT_USEC USEC_PER_MINUTE
/* `init`, a start, `seed` and a second start; and as long again for another caller who came first. */
#define TIMEOUTS_PER_START 8
#define STOP_USEC ((SERVICE_STOP_GRACE_SEC + 20) * USEC_PER_SEC)

static bool is_between(const json_t *value, int64_t least, int64_t most) {
    return json_integer_value(value) >= least && json_integer_value(value) <= most;
}

static int key_check(const char *key, json_t *value, Error *err) {
    const char *text = json_string_value(value);

    if (text_equal(key, "name") || text_equal(key, "user"))
        return text && text_is_name(text) ? 0 : error_set(err, -EINVAL, "'%s' must be a name", key);
    if (text_equal(key, "run") || text_equal(key, "init") || text_equal(key, "seed") || text_equal(key, "directory"))
        return text_empty(text) ? error_set(err, -EINVAL, "'%s' must be text", key) : 0;
    if (text_equal(key, "ready"))
        return !text_empty(text) ||
                       (is_between(value, 1, UINT16_MAX) && json_integer_value(value) != SANDBOX_PROXY_PORT)
                   ? 0
                   : error_set(err, -EINVAL, "'ready' must be a command, or a port other than %d", SANDBOX_PROXY_PORT);
    if (text_equal(key, "timeout"))
        return is_between(value, USEC_PER_MSEC, USEC_PER_DAY)
                   ? 0
                   : error_set(err, -EINVAL, "'timeout' must be from 1ms to 1d");
    if (text_equal(key, "env"))
        return policy_check_env(value, err);
    return error_set(err, -EINVAL, "unknown key '%.100s'", key);
}

int services_check(const json_t *services, Error *err) {
    SCOPED(strings_release) Strings names = {0};
    const char *key;
    json_t *value;

    if (!json_is_array(services) || json_array_size(services) > SANDBOX_SERVICE_LIMIT)
        return error_set(err, -EINVAL, "'services' must be a list of at most %d", SANDBOX_SERVICE_LIMIT);
    FOR_EACH_ITEM (service, services) {
        const char *name = json_get_text(service, "name");
        if (!name || !json_object_get(service, "run") || strings_contain(&names, name))
            return error_set(err, -EINVAL, "each service needs 'run', and a 'name' of its own");
        strings_add(&names, name);
        json_object_foreach (service, key, value)
            if (key_check(key, value, err) < 0)
                return error_add(err, -EINVAL, "service '%.64s'", name);
    }
    return 0;
}

json_t *service_request(const json_t *service, bool starts) {
    int64_t timeout_usec = json_get_int(service, "timeout") ?: (int64_t) DEFAULT_TIMEOUT_USEC;
    SCOPED(memory_release) char *timeout = xformat("%" PRId64, timeout_usec);
    SCOPED(memory_release) char *port = xformat("%" PRId64, json_get_int(service, "ready"));
    SCOPED(strings_release) Strings env = {0};
    const char *words[SERVICE_WORD_COUNT + 1] = {
        INIT_PATH,
        [SERVICE_WORD_VERB] = starts ? "start" : "stop",
        [SERVICE_WORD_NAME] = json_get_label(service, "name"),
        [SERVICE_WORD_USER] = json_get_text(service, "user") ?: USER_NAME,
        [SERVICE_WORD_TIMEOUT_USEC] = timeout,
        [SERVICE_WORD_PORT] = port,
        [SERVICE_WORD_READY] = json_get_label(service, "ready"),
        [SERVICE_WORD_INIT] = json_get_label(service, "init"),
        [SERVICE_WORD_SEED] = json_get_label(service, "seed"),
        [SERVICE_WORD_RUN] = json_get_label(service, "run"),
    };
    json_t *request = json_pack("{sO*}", "directory", starts ? json_object_get(service, "directory") : NULL), *value;
    const char *name;

    if (!starts)
        words[SERVICE_WORD_NAME + 1] = NULL;
    json_object_foreach (json_object_get(service, "env"), name, value)
        strings_adopt(&env, xformat("%s=%s", name, json_string_value(value)));
    request_set_vector(request, "argv", words);
    request_set_vector(request, "env", (const char *const *) env.items);
    json_set_int(request, "timeout_usec", TIMEOUTS_PER_START * timeout_usec + (int64_t) STOP_USEC);
    return request;
}

static void log_file_read(const Volume *volume, const char *name, const char *suffix, size_t limit, Buffer *out) {
    SCOPED(memory_release) char *path = xformat("%s/own" SERVICE_LOGS "/%s%s", volume->id, name, suffix);
    SCOPED(entry_release) Entry entry = {0};

    if (entry_read(volume->pool->volumes_fd, path, limit, &entry, &(Error){0}) >= 0 && entry.mode == ENTRY_FILE)
        buffer_append(out, buffer_text(&entry.content), entry.content.size);
}

void service_log_read(const Volume *volume, const char *name, Buffer *out) {
    log_file_read(volume, name, ".log.1", (size_t) SERVICE_LOG_LIMIT, out);
    log_file_read(volume, name, ".log", (size_t) SERVICE_LOG_LIMIT, out);
}

json_t *services_describe(const Sandbox *sandbox) {
    bool begun =
        sandbox->container && sandbox->services_start == sandbox->starts && container_is_alive(sandbox->container);
    json_t *list = json_array();

    FOR_EACH_ITEM (service, json_object_get(sandbox->policy, "services")) {
        SCOPED(buffer_release) Buffer text = {0};
        if (begun || sandbox->images)
            log_file_read(sandbox->volume, json_get_label(service, "name"), ".state", KIB, &text);
        const char *state = buffer_text(&text), *reason = text_after(state, "failed ");
        /* A start is killed with its caller, and has no time to say so. */
        if (!(text_equal(state, "starting") && sandbox->writers > 0) && !text_equal(state, "running"))
            state = reason ? "failed" : "stopped";
        else if (sandbox->images)
            state = "hibernated";
        json_array_append_new(list, json_pack("{ss ss so*}", "name", json_get_label(service, "name"), "state", state,
                                              "reason", reason ? json_text(reason) : NULL));
    }
    return list;
}
