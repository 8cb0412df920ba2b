/* The requests that start and stop services, alone or around a command, and that read their logs. */
#include <inttypes.h>

#include "base/text.h"
#include "sandbox/connection.h"
#include "sandbox/init/protocol.h"
#include "sandbox/service/requests/requests.h"
#include "sandbox/service/storage/layout.h"

#define DEFAULT_TIMEOUT_USEC USEC_PER_MINUTE
/* `init`, a start, `seed` and a second start; and as long again for another caller who came first. */
#define TIMEOUTS_PER_START 8
#define STOP_USEC ((SERVICE_STOP_GRACE_SEC + 20) * USEC_PER_SEC)
#define LOG_EXCERPT 1024
#define STATUS_NOT_RUN 125

/* An "exec" request that starts or stops one service. The caller owns it. */
static json_t *service_request(const json_t *service, bool starts) {
    int64_t timeout_usec = json_get_int(service, "timeout") ?: (int64_t) DEFAULT_TIMEOUT_USEC;
    SCOPED(memory_release) char *timeout = xformat("%" PRId64, timeout_usec);
    SCOPED(memory_release) char *port = xformat("%" PRId64, json_get_int(service, "ready"));
    SCOPED(strings_release) Strings env = {0};
    const char *usual_user = json_get_bool(service, "privileged") && !rootless_active() ? "root" : USER_NAME;
    const char *words[SERVICE_WORD_COUNT + 1] = {
        INIT_PATH,
        [SERVICE_WORD_VERB] = starts ? "start" : "stop",
        [SERVICE_WORD_NAME] = json_get_label(service, "name"),
        [SERVICE_WORD_USER] = json_get_text(service, "user") ?: usual_user,
        [SERVICE_WORD_TIMEOUT_USEC] = timeout,
        [SERVICE_WORD_PORT] = port,
        [SERVICE_WORD_READY] = json_get_label(service, "ready"),
        [SERVICE_WORD_INIT] = json_get_label(service, "init"),
        [SERVICE_WORD_SEED] = json_get_label(service, "seed"),
        [SERVICE_WORD_RUN] = json_get_label(service, "run"),
    };
    json_t *request = json_pack("{sO*}", "directory", starts ? json_object_get(service, "directory") : NULL);

    if (!starts)
        words[SERVICE_WORD_NAME + 1] = NULL;
    FOR_EACH_PAIR (name, value, json_object_get(service, "env"))
        strings_adopt(&env, xformat("%s=%s", name, json_string_value(value)));
    request_set_vector(request, "argv", words);
    request_set_vector(request, "env", (const char *const *) env.items);
    json_set_int(request, "timeout_usec", TIMEOUTS_PER_START * timeout_usec + (int64_t) STOP_USEC);
    return request;
}

static const json_t *services_of(const ServiceCall *call) {
    return json_object_get(call->sandbox->policy, "services");
}

static void tell(ServiceCall *call, const char *text) {
    wire_put(&call->connection->wire, FRAME_STDERR, text, strlen(text));
}

/* A supervisor cannot know that a limit was the cause, or speak once it has been killed. */
static void limit_tell(ServiceCall *call, const char *name, SandboxEnd end, int64_t status) {
    const char *what = end == SANDBOX_OOM         ? "ran out of memory"
                       : end == SANDBOX_DISK_FULL ? "ran out of disk space"
                       : end == SANDBOX_PIDS      ? "reached the limit on processes"
                       : status != 1              ? "could not be started or stopped"
                                                  : NULL;
    SCOPED(memory_release) char *line = what ? xformat("darn: service '%s' %s\n", name, what) : NULL;
    if (line)
        tell(call, line);
}

/* Returns 1 with the failure in the call's reply. */
static int service_switch(ServiceCall *call, const json_t *service, bool starts, Error *err) {
    SCOPED(json_release) json_t *request = service_request(service, starts), *reply = json_object();
    ServiceCall own = *call;

    own.request = request;
    own.reply = reply;
    int r = exec_for_service(&own, err);
    if (r < 0 || json_get_int(reply, "status") == 0)
        return r;

    SandboxEnd end = (SandboxEnd) json_get_int(reply, "end");
    limit_tell(call, json_get_label(service, "name"), end, json_get_int(reply, "status"));
    json_object_update(call->reply, reply);
    json_set_int(call->reply, "end", end == SANDBOX_EXPIRED ? end : SANDBOX_SERVICE);
    json_set_int(call->reply, "status", STATUS_NOT_RUN);
    return 1;
}

/* Names the services that have failed, with the end of their logs if 'with_log'. */
static void failures_tell(ServiceCall *call, bool with_log) {
    HOLD(&call->sandbox->mutex);
    SCOPED(json_release) json_t *states = services_describe(call->sandbox);

    FOR_EACH_ITEM (state, states) {
        SCOPED(buffer_release) Buffer log = {0}, text = {0};
        const char *name = json_get_label(state, "name"), *reason = json_get_label(state, "reason");
        if (!text_ends_with(reason, "after it was ready"))
            continue;
        buffer_printf(&text, "darn: service '%s' %s%s\n", name, reason,
                      with_log ? ". Its log ends:" : ", and is started again");
        if (with_log)
            service_log_read(call->volume, name, &log);
        buffer_keep_tail(&log, LOG_EXCERPT);
        const char *line_end = log.size == LOG_EXCERPT ? strchr(log.data, '\n') : NULL;
        buffer_puts(&text, line_end ? line_end + 1 : buffer_text(&log));
        tell(call, text.data);
    }
}

static size_t wanted_count(const ServiceCall *call) {
    bool all = json_get_int(call->request, "services") != SERVICES_INITIALISED;
    size_t count = 0;

    FOR_EACH_ITEM (service, services_of(call))
        if (all || json_object_get(service, "init") || json_object_get(service, "seed"))
            count = service_index + 1;
    return count;
}

int services_start_serve(ServiceCall *call, Error *err) {
    int r = 0;
    for (size_t i = 0, count = wanted_count(call); r == 0 && i < count; i++)
        r = service_switch(call, json_array_get(services_of(call), i), true, err);
    return r;
}

int services_stop_serve(ServiceCall *call, Error *err) {
    int r = 0;
    for (size_t i = json_array_size(services_of(call)); r == 0 && i-- > 0;)
        r = service_switch(call, json_array_get(services_of(call), i), false, err);
    return r;
}

int exec_with_services_serve(ServiceCall *call, Error *err) {
    int64_t need = json_get_int(call->request, "services");
    if (need == SERVICES_UNTOUCHED || json_array_size(services_of(call)) == 0)
        return exec_serve(call, err);

    failures_tell(call, false);
    int r = services_start_serve(call, err);
    if (r < 0 || (r > 0 && (need != SERVICES_WANTED || json_get_int(call->reply, "end") == SANDBOX_EXPIRED)))
        return r;
    r = exec_serve(call, err);
    if (r >= 0 && json_get_int(call->reply, "status") != 0)
        failures_tell(call, true);
    return r;
}

static int log_get(ServiceCall *call, const char *name, Buffer *out, Error *err) {
    HOLD(&call->sandbox->mutex);
    FOR_EACH_ITEM (service, services_of(call)) {
        if (text_equal(json_get_text(service, "name"), name)) {
            service_log_read(call->sandbox->volume, name, out);
            return 0;
        }
    }
    return error_set(err, -ENOENT, "the sandbox '%s' has no service '%.100s'", call->sandbox->name.text, name);
}

int service_log_serve(ServiceCall *call, Error *err) {
    SCOPED(buffer_release) Buffer log = {0};
    int r = log_get(call, json_get_label(call->request, "service"), &log, err);
    return r < 0 ? r : wire_put_data(&call->connection->wire, log.data, log.size, err);
}
