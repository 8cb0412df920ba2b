/* The client's calls about a sandbox's services. */
#include "base/text.h"
#include "sandbox/connection.h"

/* Leaves room in an Error for the callers' context. */
#define LOG_EXCERPT 500

static void output_keep(void *userdata, int fd, const char *data, size_t size) {
    (void) fd;
    buffer_append(userdata, data, size);
}

/* The service's report is the end of the log and then a line with the cause. An error has the cause first. */
static int failure_tell(Buffer *report, Error *err) {
    SCOPED(memory_release) char *cause = text_last_line(buffer_text(report), report->size);
    const char *last = report->size > 1 ? memrchr(report->data, '\n', report->size - 1) : NULL;
    const char *first = last && last - report->data > LOG_EXCERPT ? last - LOG_EXCERPT : report->data;

    if (last && first > report->data && memchr(first, '\n', (size_t) (last - first)))
        first = (const char *) memchr(first, '\n', (size_t) (last - first)) + 1;
    SCOPED(memory_release) char *log = last ? text_printable(first, (size_t) (last - first), true) : xstrdup("");
    return error_set(err, -ESRCH, "%s%s%s", text_after(cause, "darn: ") ?: cause, *log ? "\nIts log ends:\n" : "", log);
}

static int services_request(SandboxClient *client, const char *op, const char *name, Error *err) {
    SCOPED(buffer_release) Buffer report = {0};
    SCOPED(json_release) json_t *reply = NULL;
    const SandboxCommand sink = {.on_output = output_keep, .userdata = &report};

    int r = connection_call(client, request_new(op, name), (ReplySink){.command = &sink}, &reply, err);
    return r >= 0 && json_get_int(reply, "end") != SANDBOX_EXITED ? failure_tell(&report, err) : r;
}

int sandbox_services_start(SandboxClient *client, const char *name, Error *err) {
    return services_request(client, "services-start", name, err);
}

int sandbox_services_stop(SandboxClient *client, const char *name, Error *err) {
    return services_request(client, "services-stop", name, err);
}

int sandbox_service_log(SandboxClient *client, const char *name, const char *service, Buffer *out, Error *err) {
    json_t *request = request_new("service-log", name);
    json_set_text(request, "service", service);
    return connection_call(client, request, (ReplySink){.data = out}, NULL, err);
}
