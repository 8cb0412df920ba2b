#include "sandbox/service/requests/requests.h"

#include <sys/mman.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/bound.h"
#include "sandbox/service/live/live.h"
#include "sandbox/service/policy.h"

int request_text(const json_t *value, char **ret_text, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    json_bytes_read(value, &text);
    if (strlen(buffer_text(&text)) != text.size)
        return error_set(err, -EINVAL, "a path or argument holds a NUL byte");
    *ret_text = buffer_take(&text);
    return 0;
}

int request_check_name(const char *name, const char *kind, Error *err) {
    if (text_is_name(name))
        return 0;
    return error_set(
        err, -EINVAL,
        "'%.100s' cannot name a %s: use up to 64 letters, digits, '.', '_' or '-', starting with a letter or digit",
        name, kind);
}

static bool is_listed_for(const Sandbox *sandbox, const void *uid) {
    return sandbox->uid == *(const uid_t *) uid && !sandbox->owner && realtime_usec() < sandbox_expiry(sandbox);
}

static int list_serve(ServiceCall *call, Error *err) {
    ServiceConnection *connection = call->connection;
    SCOPED(sandboxes_release) Sandboxes found = registry_select(connection->registry, is_listed_for, &connection->uid);
    SCOPED(json_release) json_t *list = json_array();
    SCOPED(buffer_release) Buffer text = {0};

    for (size_t i = 0; i < found.count; i++)
        json_array_append_new(list, sandbox_to_json(found.items[i]));
    sandboxes_release(&found);
    json_append_line(&text, list);
    return wire_put_data(&connection->wire, text.data, text.size, err);
}

static int describe_serve(ServiceCall *call, Error *err) {
    (void) err;
    return json_object_update_new(call->reply, sandbox_to_json(call->sandbox));
}

static int info_serve(ServiceCall *call, Error *err) {
    (void) err;
    json_object_update_new(call->reply, pool_describe(call->connection->registry->pool));
    host_describe(call->reply);
    json_object_set_new(call->reply, "bound", json_boolean(call->profile));
    return 0;
}

/* What a request needs of a bound user's profile. */
typedef enum Need { NEED_NOTHING, NEED_WRITE, NEED_BUDGET } Need;

static const struct {
    const char *op;
    int (*serve)(ServiceCall *call, Error *err);
    Need need;
    bool names_sandbox, takes_input, writes;
} requests[] = {
    {"create", create_serve, .need = NEED_BUDGET},
    {"fork", fork_serve, NEED_BUDGET, .names_sandbox = true},
    {"destroy", .serve = destroy_serve},
    {"list", .serve = list_serve},
    {"info", .serve = info_serve},
    {"describe", describe_serve, .names_sandbox = true},
    {"rename", rename_serve, NEED_WRITE, .names_sandbox = true},
    {"label", label_serve, NEED_WRITE, .names_sandbox = true},
    {"spares", spares_serve, NEED_BUDGET, .names_sandbox = true},
    {"hibernate", hibernate_serve, NEED_WRITE, .names_sandbox = true},
    {"listen", listen_serve, .names_sandbox = true},
    {"gateway", gateway_serve, NEED_BUDGET, .names_sandbox = true},
    {"snapshot", snapshot_serve, NEED_WRITE, .names_sandbox = true},
    {"untag", untag_serve, NEED_WRITE, .names_sandbox = true},
    {"rollback", rollback_serve, NEED_WRITE, .names_sandbox = true},
    {"exec", exec_with_services_serve, NEED_BUDGET, .names_sandbox = true, .takes_input = true, .writes = true},
    {"services-start", services_start_serve, NEED_BUDGET, .names_sandbox = true, .writes = true},
    {"services-stop", services_stop_serve, NEED_BUDGET, .names_sandbox = true, .writes = true},
    {"service-log", service_log_serve, .names_sandbox = true},
    {"upload", upload_serve, NEED_WRITE, .names_sandbox = true, .writes = true},
    {"graft", graft_serve, NEED_WRITE, .names_sandbox = true, .writes = true},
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

/* Does not wait for the upkeep thread to notice an expiry. */
static int sandbox_find(ServiceCall *call, Error *err) {
    ServiceConnection *connection = call->connection;
    const char *name = json_get_label(call->request, "name");
    int r = registry_find(connection->registry, connection->uid, name, &call->sandbox, err);
    if (r < 0)
        return r;
    if (realtime_usec() < sandbox_expiry(call->sandbox))
        return bound_tend(call->sandbox, false, err);
    (void) registry_remove(connection->registry, call->sandbox, err);
    return error_set(err, -ENOENT, "there is no sandbox named '%s': its time to live ran out", name);
}

static int caller_admit(ServiceCall *call, Need need, Error *err) {
    TermsCache *terms = call->connection->registry->host->terms;

    int r = terms_cache_profile(terms, call->connection->uid, &call->profile, err);
    if (r < 0 || !call->profile || need == NEED_NOTHING)
        return r;
    if (!json_get_bool(call->profile, "writes"))
        return error_set(err, -EPERM, "you are bound to the profile '%s', which may only read",
                         json_get_label(call->profile, "name"));
    return need == NEED_BUDGET ? terms_cache_check_budget(terms, call->profile, err) : 0;
}

static int write_serve(ServiceCall *call, int (*serve)(ServiceCall *call, Error *err), Error *err) {
    Error gone = {0};
    int r = sandbox_write_begin(call->sandbox, &call->volume, err);
    if (r < 0)
        return r;
    r = share_look(call->volume, policy_number(call->sandbox->policy, POLICY_DISK), 0, err);
    if (r >= 0)
        r = hibernation_end(call->connection->registry, call->sandbox, err);
    if (r >= 0)
        r = serve(call, err);
    if (sandbox_write_end(call->sandbox, call->volume, &gone) >= 0 ||
        json_get_int(call->reply, "end") == SANDBOX_EXPIRED)
        return r;
    *err = gone;
    return gone.code;
}

static int call_dispatch(ServiceCall *call, Error *err) {
    const char *op = json_get_label(call->request, "op");

    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        if (!text_equal(op, requests[i].op))
            continue;
        bool takes_input = requests[i].takes_input && !json_get_bool(call->request, "stream");
        int r = takes_input ? input_receive(&call->connection->wire, &call->input_fd, err) : 0;
        if (r < 0 || (r = caller_admit(call, requests[i].need, err)) < 0 ||
            (requests[i].names_sandbox && (r = sandbox_find(call, err)) < 0))
            return r;
        return requests[i].writes ? write_serve(call, requests[i].serve, err) : requests[i].serve(call, err);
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
    return wire_flush(wire, IGNORE_ERROR("the client has gone"));
}

/* What can wait until the client has its answer. */
static void call_release(ServiceCall *call) {
    if (call->sandbox) {
        HOLD(&call->sandbox->mutex);
        (void) sandbox_settle(call->sandbox, IGNORE_ERROR("it was removed meanwhile"));
        if (call->sandbox->spares_wanted > 0 || (call->volume && call->sandbox->lingers))
            upkeep_wake(call->connection->upkeep);
    }
    sandbox_release(&call->sandbox);
    volume_release(&call->volume);
    json_release(&call->profile);
    fd_release(&call->input_fd);
    fd_release(&call->reply_fd);
}

void requests_serve(ServiceConnection *connection) {
    Wire *wire = &connection->wire;

    for (Frame frame; wire_receive(wire, &frame, IGNORE_ERROR("the client has gone")) >= 0;) {
        /* Streamed input that came too late for its command. */
        if (frame.type == FRAME_DATA || frame.type == FRAME_END || frame.type == FRAME_WINDOW)
            continue;
        if (frame.type != FRAME_JSON)
            return;

        SCOPED(json_release) json_t *request = NULL, *reply = json_object();
        Error err = {0};
        int r = json_parse(frame.data, frame.size, &request, &err);
        if (text_equal(json_get_text(request, "op"), "close"))
            return;
        SCOPED(call_release)
        ServiceCall call = {
            .connection = connection, .request = request, .reply = reply, .reply_fd = -1, .input_fd = -1};
        if (r >= 0)
            r = call_dispatch(&call, &err);
        wire_close_fds(wire);
        if (call.reply_fd >= 0) {
            wire_put_json(wire, reply);
            (void) wire_flush_with(wire, &call.reply_fd, 1, &err);
        } else
            (void) reply_send(wire, reply, r < 0 ? &err : NULL);
    }
}
