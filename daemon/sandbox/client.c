#include "sandbox/client.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/text.h"
#include "sandbox/connection.h"

/* Leaves room in an Error for the callers' context. */
#define LOG_EXCERPT 500

static int request_send(SandboxClient *client, json_t *request, Error *err) {
    return connection_call(client, request, (ReplySink){0}, NULL, err);
}

static json_t *tag_request(const char *op, const char *name, const char *tag) {
    json_t *request = request_new(op, name);
    json_set_text(request, "tag", tag);
    return request;
}

static int expose_encode(json_t *request, const SandboxSpec *spec, int *ret_fds, Error *err) {
    if (spec->expose_count > SANDBOX_EXPOSE_LIMIT)
        return error_set(err, -E2BIG, "a sandbox can expose at most %d paths", SANDBOX_EXPOSE_LIMIT);

    json_t *list = json_array();
    json_object_set_new(request, "expose", list);
    for (size_t i = 0; i < spec->expose_count; i++) {
        if (fcntl(ret_fds[i] = spec->expose[i].fd, F_GETFD) < 0)
            return error_add(err, -errno, "cannot expose '%s'", spec->expose[i].path);
        json_t *item = json_object();
        request_set_bytes(item, "path", spec->expose[i].path);
        request_set_vector(item, "hide", spec->expose[i].hide);
        json_set_int(item, "owner", spec->expose[i].owner);
        json_array_append_new(list, item);
    }
    return 0;
}

static int sandbox_make(SandboxClient *client, json_t *taken, const SandboxSpec *spec, SandboxName *ret_name,
                        Error *err) {
    SCOPED(json_release) json_t *request = taken, *reply = NULL;
    const SandboxSpec plain = {0};
    int fds[SANDBOX_EXPOSE_LIMIT];

    spec = spec ?: &plain;
    json_set_text(request, "as", spec->name);
    request_set_bytes(request, "root", spec->root);
    if (spec->live)
        json_object_set_new(request, "live", json_true());
    if (spec->labels)
        json_object_set_new(request, "labels", json_deep_copy(spec->labels));
    if (spec->policy)
        json_object_set_new(request, "policy", json_deep_copy(spec->policy));
    int r = expose_encode(request, spec, fds, err);
    if (r < 0 || (r = connection_request(client, MOVE(request), err)) < 0 ||
        (r = wire_flush_with(&client->wire, fds, spec->expose_count, err)) < 0 ||
        (r = connection_reply(client, (ReplySink){0}, &reply, err)) < 0)
        return r;
    if (ret_name)
        snprintf(ret_name->text, sizeof ret_name->text, "%s", json_get_label(reply, "name"));
    return 0;
}

int sandbox_create(SandboxClient *client, const SandboxSpec *spec, SandboxName *ret_name, Error *err) {
    return sandbox_make(client, request_new("create", NULL), spec, ret_name, err);
}

int sandbox_fork(SandboxClient *client, const char *parent, const SandboxSpec *spec, SandboxName *ret_name,
                 Error *err) {
    return sandbox_make(client, request_new("fork", parent), spec, ret_name, err);
}

int sandbox_destroy(SandboxClient *client, const char *name, Error *err) {
    return request_send(client, request_new("destroy", name), err);
}

int sandbox_hibernate(SandboxClient *client, const char *name, bool discard, Error *err) {
    json_t *request = request_new("hibernate", name);
    json_object_set_new(request, "discard", json_boolean(discard));
    return request_send(client, request, err);
}

int sandbox_list(SandboxClient *client, json_t **ret_sandboxes, Error *err) {
    SCOPED(buffer_release) Buffer data = {0};
    int r = connection_call(client, request_new("list", NULL), (ReplySink){.data = &data}, NULL, err);
    return r < 0 ? r : json_parse(data.data, data.size, ret_sandboxes, err);
}

int sandbox_describe(SandboxClient *client, const char *name, json_t **ret_sandbox, Error *err) {
    return connection_call(client, request_new("describe", name), (ReplySink){0}, ret_sandbox, err);
}

int sandbox_info(SandboxClient *client, json_t **ret_info, Error *err) {
    return connection_call(client, request_new("info", NULL), (ReplySink){0}, ret_info, err);
}

int sandbox_set_labels(SandboxClient *client, const char *name, const json_t *labels, Error *err) {
    json_t *request = request_new("label", name);
    json_object_set_new(request, "labels", json_deep_copy(labels) ?: json_object());
    return request_send(client, request, err);
}

int sandbox_rename(SandboxClient *client, const char *name, const char *new_name, bool replace, Error *err) {
    json_t *request = request_new("rename", name);
    json_set_text(request, "as", new_name);
    json_object_set_new(request, "replace", json_boolean(replace));
    return request_send(client, request, err);
}

int sandbox_snapshot(SandboxClient *client, const char *name, const char *tag, Error *err) {
    return request_send(client, tag_request("snapshot", name, tag), err);
}

int sandbox_rollback(SandboxClient *client, const char *name, const char *tag, Error *err) {
    return request_send(client, tag_request("rollback", name, tag), err);
}

int sandbox_untag(SandboxClient *client, const char *name, const char *tag, Error *err) {
    return request_send(client, tag_request("untag", name, tag), err);
}

int sandbox_graft(SandboxClient *client, const char *name, const char *source, const Strings *folders, Error *err) {
    json_t *request = request_new("graft", name);
    json_set_text(request, "from", source);
    json_object_set_new(request, "folders", json_from_strings(folders));
    return request_send(client, request, err);
}

int sandbox_keep_spares(SandboxClient *client, const char *name, unsigned count, Error *err) {
    json_t *request = request_new("spares", name);
    json_set_int(request, "count", count);
    return request_send(client, request, err);
}

static int descriptor_request(SandboxClient *client, json_t *request, int *ret_fd, Error *err) {
    int r = request_send(client, request, err);
    if (r < 0)
        return r;
    if (client->wire.fd_count == 0)
        return error_add(err, -EMFILE, "cannot receive a socket from the sandbox service");
    *ret_fd = client->wire.fds[--client->wire.fd_count];
    return 0;
}

int sandbox_listen(SandboxClient *client, const char *name, int *ret_fd, Error *err) {
    return descriptor_request(client, request_new("listen", name), ret_fd, err);
}

int sandbox_gateway(SandboxClient *client, const char *name, const json_t *allow, const char *remedy, bool routes,
                    int *ret_control, Error *err) {
    json_t *request = request_new("gateway", name);
    json_object_update_new(request, json_pack("{s:O*, s:s*, s:b}", "allow", allow, "remedy", remedy, "routes", routes));
    return descriptor_request(client, request, ret_control, err);
}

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

int sandbox_changes(SandboxClient *client, const char *name, Strings *out_paths, Error *err) {
    return sandbox_changes_since(client, name, NULL, out_paths, err);
}

int sandbox_changes_since(SandboxClient *client, const char *name, const char *tag, Strings *out_paths, Error *err) {
    SCOPED(buffer_release) Buffer data = {0};
    int r = connection_call(client, tag_request("changes", name, tag), (ReplySink){.data = &data}, NULL, err);
    if (r >= 0 && data.size > 0)
        strings_split(out_paths, data.data, data.size, '\0');
    return r;
}

int sandbox_read(SandboxClient *client, const char *name, const char *path, size_t limit, Entry *ret_entry,
                 Error *err) {
    return sandbox_read_at(client, name, NULL, path, limit, ret_entry, err);
}

int sandbox_read_at(SandboxClient *client, const char *name, const char *tag, const char *path, size_t limit,
                    Entry *ret_entry, Error *err) {
    SCOPED(buffer_release) Buffer data = {0};
    SCOPED(json_release) json_t *reply = NULL;
    json_t *request = tag_request("read", name, tag);

    *ret_entry = (Entry){0};
    request_set_bytes(request, "path", path);
    json_set_int(request, "limit", limit > INT64_MAX ? INT64_MAX : (int64_t) limit);
    int r = connection_call(client, request, (ReplySink){.data = &data}, &reply, err);
    if (r < 0)
        return r;
    *ret_entry = (Entry){.mode = (EntryMode) json_get_int(reply, "mode"), .content = MOVE(data)};
    return 0;
}
