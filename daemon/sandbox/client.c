#include "sandbox/client.h"

#include <stdio.h>

#include "base/quantity.h"
#include "sandbox/connection.h"

static void json_set_bytes(json_t *object, const char *key, const char *text) {
    if (text)
        json_object_set_new(object, key, json_bytes(text, strlen(text)));
}

static json_t *json_from_vector(const char *const *vector) {
    json_t *array = json_array();
    for (; vector && *vector; vector++)
        json_array_append_new(array, json_bytes(*vector, strlen(*vector)));
    return array;
}

static int sandbox_make(SandboxClient *client, json_t *request, const SandboxSpec *spec, SandboxName *ret_name,
                        Error *err) {
    SCOPED(json_release) json_t *reply = NULL;

    if (spec) {
        json_set_text(request, "as", spec->name);
        json_set_bytes(request, "root", spec->root);
        if (spec->labels)
            json_object_set_new(request, "labels", json_deep_copy(spec->labels));
    }
    int r = connection_call(client, request, (ReplySink){0}, &reply, err);
    if (r >= 0 && ret_name)
        snprintf(ret_name->text, sizeof ret_name->text, "%s", json_get_label(reply, "name"));
    return r;
}

int sandbox_create(SandboxClient *client, const SandboxSpec *spec, SandboxName *ret_name, Error *err) {
    return sandbox_make(client, request_new("create", NULL), spec, ret_name, err);
}

int sandbox_fork(SandboxClient *client, const char *parent, const SandboxSpec *spec, SandboxName *ret_name,
                 Error *err) {
    return sandbox_make(client, request_new("fork", parent), spec, ret_name, err);
}

int sandbox_destroy(SandboxClient *client, const char *name, Error *err) {
    return connection_call(client, request_new("destroy", name), (ReplySink){0}, NULL, err);
}

int sandbox_list(SandboxClient *client, json_t **ret_sandboxes, Error *err) {
    SCOPED(buffer_release) Buffer data = {0};
    int r = connection_call(client, request_new("list", NULL), (ReplySink){.data = &data}, NULL, err);
    return r < 0 ? r : json_parse(data.data, data.size, ret_sandboxes, err);
}

int sandbox_exec(SandboxClient *client, const char *name, const SandboxCommand *command, SandboxResult *ret_result,
                 Error *err) {
    if (command->input && command->input->size > WIRE_INPUT_LIMIT)
        return error_set(err, -EFBIG, "the input is larger than the limit of %s", size_text(WIRE_INPUT_LIMIT).text);

    json_t *request = request_new("exec", name);
    json_object_set_new(request, "argv", json_from_vector(command->argv));
    json_object_set_new(request, "env", json_from_vector(command->env));
    json_object_set_new(request, "as_root", json_boolean(command->as_root));
    json_set_bytes(request, "directory", command->directory);
    json_set_int(request, "timeout_usec", command->timeout_usec > INT64_MAX ? 0 : (int64_t) command->timeout_usec);
    int r = connection_request(client, request, err);
    if (r >= 0 && command->input)
        r = wire_put_data(&client->wire, command->input->data, command->input->size, err);
    if (r < 0)
        return r;
    wire_put(&client->wire, FRAME_END, NULL, 0);

    SCOPED(json_release) json_t *reply = NULL;
    r = connection_reply(client, (ReplySink){.command = command}, &reply, err);
    if (r < 0)
        return r;
    *ret_result = (SandboxResult){
        .end = (SandboxEnd) json_get_int(reply, "end"),
        .status = (int) json_get_int(reply, "status"),
        .duration_usec = (uint64_t) json_get_int(reply, "duration_usec"),
    };
    return 0;
}

int sandbox_changes(SandboxClient *client, const char *name, Strings *out_paths, Error *err) {
    SCOPED(buffer_release) Buffer data = {0};
    int r = connection_call(client, request_new("changes", name), (ReplySink){.data = &data}, NULL, err);
    if (r >= 0 && data.size > 0)
        strings_split(out_paths, data.data, data.size, '\0');
    return r;
}

int sandbox_read(SandboxClient *client, const char *name, const char *path, size_t limit, Entry *ret_entry,
                 Error *err) {
    SCOPED(buffer_release) Buffer data = {0};
    SCOPED(json_release) json_t *reply = NULL;
    json_t *request = request_new("read", name);

    *ret_entry = (Entry){0};
    json_set_bytes(request, "path", path);
    json_set_int(request, "limit", limit > INT64_MAX ? INT64_MAX : (int64_t) limit);
    int r = connection_call(client, request, (ReplySink){.data = &data}, &reply, err);
    if (r < 0)
        return r;
    *ret_entry = (Entry){.mode = (EntryMode) json_get_int(reply, "mode"), .content = data};
    data = (Buffer){0};
    return 0;
}
