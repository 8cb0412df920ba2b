#include "sandbox/service/requests.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/layout.h"

#define LABELS_LIMIT (256 * KIB)
#define READ_LIMIT (256 * MIB)

int request_text(const json_t *value, char **ret_text, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    json_bytes_read(value, &text);
    if (strlen(buffer_text(&text)) != text.size)
        return error_set(err, -EINVAL, "a path or argument holds a NUL byte");
    *ret_text = buffer_take(&text);
    return 0;
}

/* Fills in what create and fork have in common, before either does any work on disk. */
static int sandbox_prepare(Call *call, Sandbox *sandbox, Error *err) {
    const char *name = json_get_text(call->request, "as");
    const json_t *labels = json_object_get(call->request, "labels");

    if (name && !text_is_name(name))
        return error_set(err, -EINVAL,
                         "'%.100s' cannot name a sandbox: use up to 64 letters, digits, '.', '_' or '-', "
                         "starting with a letter or digit",
                         name);
    if (labels && (!json_is_object(labels) || json_dumpb(labels, NULL, 0, JSON_COMPACT) > LABELS_LIMIT))
        return error_set(err, -EINVAL, "labels must be an object of at most %s", size_text(LABELS_LIMIT).text);

    snprintf(sandbox->name.text, sizeof sandbox->name.text, "%s", name ?: "");
    sandbox->owner = name ? NULL : call->connection;
    sandbox->uid = call->connection->uid;
    sandbox->host = call->connection->registry->host;
    sandbox->created_usec = realtime_usec();
    sandbox->labels = json_deep_copy(labels ?: call->sandbox ? call->sandbox->labels : NULL) ?: json_object();
    return 0;
}

static int sandbox_publish(Call *call, Sandbox *sandbox, Error *err) {
    if (sandbox->owner)
        snprintf(sandbox->name.text, sizeof sandbox->name.text, "tmp-%s", sandbox->volume->id);
    json_set_text(call->reply, "name", sandbox->name.text);
    return registry_add(call->connection->registry, sandbox, err);
}

static int create_serve(Call *call, Error *err) {
    SCOPED(sandbox_release) Sandbox *sandbox = sandbox_new();
    SCOPED(memory_release) char *root = NULL;
    int r = sandbox_prepare(call, sandbox, err);
    if (r < 0 || (r = request_text(json_object_get(call->request, "root"), &root, err)) < 0 ||
        (r = layout_check_root(root, &sandbox->root, err)) < 0 ||
        (r = volume_create(call->connection->registry->pool, &sandbox->volume, err)) < 0)
        return r;
    return sandbox_publish(call, sandbox, err);
}

static int fork_serve(Call *call, Error *err) {
    SCOPED(sandbox_release) Sandbox *sandbox = sandbox_new();
    sandbox->root = xstrdup(call->sandbox->root);
    sandbox->runtime = call->sandbox->runtime;
    int r = sandbox_prepare(call, sandbox, err);
    if (r < 0 || (r = sandbox_freeze(call->sandbox, &sandbox->origin, err)) < 0 ||
        (r = volume_fork(sandbox->origin, &sandbox->volume, err)) < 0)
        return r;
    return sandbox_publish(call, sandbox, err);
}

static int destroy_serve(Call *call, Error *err) {
    Connection *connection = call->connection;
    const char *name = json_get_label(call->request, "name");
    if (registry_find(connection->registry, connection->uid, name, &call->sandbox, &(Error){0}) < 0)
        return 0;
    return registry_remove(connection->registry, call->sandbox, err);
}

static int list_serve(Call *call, Error *err) {
    SCOPED(json_release) json_t *list = registry_list(call->connection->registry, call->connection->uid);
    SCOPED(buffer_release) Buffer text = {0};
    json_append_line(&text, list);
    return wire_put_data(&call->connection->wire, text.data, text.size, err);
}

static int changes_serve(Call *call, Error *err) {
    const Pool *pool = call->connection->registry->pool;
    const Volume *origin = call->sandbox->origin;
    SCOPED(volume_release) Volume *current = NULL;
    SCOPED(strings_release) Strings paths = {0};

    int r = sandbox_freeze(call->sandbox, &current, err);
    if (r >= 0)
        r = pool->backend->changes(pool->volumes_fd, origin ? origin->id : NULL, current->id, &paths, err);
    for (size_t i = 0; r >= 0 && i < paths.count; i++)
        r = wire_put_data(&call->connection->wire, paths.items[i], strlen(paths.items[i]) + 1, err);
    return r;
}

static int read_serve(Call *call, Error *err) {
    SCOPED(memory_release) char *path = NULL;
    SCOPED(fd_release) int project_fd = -1;
    SCOPED(entry_release) Entry entry = {0};
    uint64_t limit = (uint64_t) json_get_int(call->request, "limit");

    int r = request_text(json_object_get(call->request, "path"), &path, err);
    if (r < 0)
        return r;
    if (!path_is_clean(path))
        return error_set(err, -EINVAL, "cannot read '%s': it is not a plain path inside the project", path);
    if ((r = volume_open_project(call->sandbox->volume, &project_fd, err)) < 0 ||
        (r = entry_read(project_fd, path, limit < READ_LIMIT ? limit : READ_LIMIT, &entry, err)) < 0)
        return r;
    json_set_int(call->reply, "mode", entry.mode);
    return wire_put_data(&call->connection->wire, entry.content.data, entry.content.size, err);
}

static const struct {
    const char *op;
    int (*serve)(Call *call, Error *err);
    bool names_sandbox, takes_input, writes;
} requests[] = {
    {"create", .serve = create_serve},
    {"fork", fork_serve, .names_sandbox = true},
    {"destroy", .serve = destroy_serve},
    {"list", .serve = list_serve},
    {"exec", exec_serve, .names_sandbox = true, .takes_input = true, .writes = true},
    {"upload", upload_serve, .names_sandbox = true, .writes = true},
    {"changes", changes_serve, .names_sandbox = true},
    {"read", read_serve, .names_sandbox = true},
};

/* Collects the data frames in a sealed file. Any failure ends the connection. */
static int input_receive(Wire *wire, int *ret_fd, Error *err) {
    SCOPED(fd_release) int fd = memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    Frame frame = {0};
    int r = fd < 0 ? -errno : 0;

    for (size_t total = 0; r >= 0 && (r = wire_receive(wire, &frame, err)) >= 0 && frame.type != FRAME_END;) {
        total += frame.size;
        r = frame.type != FRAME_DATA   ? -EPROTO
            : total > WIRE_INPUT_LIMIT ? -EFBIG
                                       : fd_write_all(fd, frame.data, frame.size);
    }
    if (r >= 0 && (lseek(fd, 0, SEEK_SET) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW) < 0))
        r = -errno;
    if (r < 0) {
        wire->broken = true;
        return error_add(err, r, "cannot take the command's input");
    }
    *ret_fd = fd_move(&fd);
    return 0;
}

static int call_dispatch(Call *call, Error *err) {
    Connection *connection = call->connection;
    const char *op = json_get_label(call->request, "op"), *name = json_get_label(call->request, "name");

    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        if (!text_equal(op, requests[i].op))
            continue;
        int r = requests[i].takes_input ? input_receive(&connection->wire, &call->input_fd, err) : 0;
        if (r >= 0 && requests[i].names_sandbox)
            r = registry_find(connection->registry, connection->uid, name, &call->sandbox, err);
        if (r >= 0 && requests[i].writes)
            r = sandbox_write_begin(call->sandbox, err);
        if (r < 0)
            return r;
        r = requests[i].serve(call, err);
        return requests[i].writes && sandbox_write_end(call->sandbox, err) < 0 ? err->code : r;
    }
    return error_set(err, -EOPNOTSUPP, "the sandbox service has no request '%.100s'", op);
}

int reply_send(Wire *wire, const json_t *reply, const Error *failure) {
    SCOPED(json_release) json_t *own = json_object();
    if (failure) {
        json_set_text(own, "error", failure->message);
        json_set_int(own, "errno", -failure->code);
    }
    wire_put_json(wire, reply && !failure ? reply : own);
    return wire_flush(wire, &(Error){0});
}

void requests_serve(Connection *connection) {
    for (;;) {
        SCOPED(json_release) json_t *request = NULL, *reply = json_object();
        Error err = {0};
        Frame frame;
        if (wire_receive(&connection->wire, &frame, &err) < 0 || frame.type != FRAME_JSON)
            return;

        int r = json_parse(frame.data, frame.size, &request, &err);
        if (text_equal(json_get_text(request, "op"), "close"))
            return;
        Call call = {.connection = connection, .request = request, .reply = reply, .input_fd = -1};
        if (r >= 0)
            r = call_dispatch(&call, &err);
        fd_release(&call.input_fd);
        sandbox_release(&call.sandbox);
        if (reply_send(&connection->wire, reply, r < 0 ? &err : NULL) < 0)
            return;
    }
}
