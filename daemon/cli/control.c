#include "cli/control.h"

#include <sys/socket.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"

#define REPLY_LIMIT (512 * MIB)
#define PAGE_SIZE 500
#define ANSWER_SECONDS 60

static int daemon_connect(const char *state, int *ret_fd, Error *err) {
    int r = state_connect(state, STATE_DAEMON_SOCKET, SOCK_STREAM, ret_fd, err);
    if (r == -ECONNREFUSED)
        return error_set(err, r,
                         "darnd is not running on the state directory '%s'. Start it with `systemctl start darnd` or "
                         "`darnd --config FILE`, or name its directory with --state",
                         state);
    if (r == -EACCES)
        return error_set(err, r, "you may not use the darnd of '%s': join the group 'darn', or use sudo", state);
    return r < 0 ? error_add(err, -EIO, "cannot reach darnd") : 0;
}

static int request_send(int fd, const Buffer *line) {
    for (size_t sent = 0; sent < line->size;) {
        ssize_t size = TEMP_FAILURE_RETRY(send(fd, line->data + sent, line->size - sent, MSG_NOSIGNAL));
        if (size < 0)
            return -errno;
        sent += (size_t) size;
    }
    return 0;
}

static int exchange(int fd, const char *name, const Buffer *request, Buffer *reply, Error *err) {
    /* These wait for a job, which has its own deadline in the daemon. */
    const struct timeval patience = {
        .tv_sec = text_equal(name, "trigger") || text_after(name, "export") ? 0 : ANSWER_SECONDS};
    (void) setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);

    /* A daemon that refuses the caller may close before it reads, and its reply then counts for more than our error. */
    int sent = request_send(fd, request), r = fd_read_all(fd, REPLY_LIMIT, reply);
    if (reply->size > 0 && reply->data[reply->size - 1] == '\n')
        return 0;
    if (r == -EAGAIN)
        return error_set(err, -ETIMEDOUT, "darnd did not answer within %d seconds", ANSWER_SECONDS);
    if (r == -EFBIG)
        return error_set(err, r, "darnd's answer is larger than %s", size_text(REPLY_LIMIT).text);
    return error_set(err, sent < 0 ? sent : -ECONNRESET,
                     "darnd stopped before it answered; `darn incidents` shows whether the request took effect");
}

int control_call(const Invocation *call, const char *name, const json_t *fields, json_t **ret_result, Error *err) {
    SCOPED(json_release) json_t *request = json_pack("{s:s}", "call", name), *reply = NULL;
    SCOPED(buffer_release) Buffer line = {0}, answer = {0};
    SCOPED(fd_release) int fd = -1;

    json_object_update(request, (json_t *) fields);
    json_append_line(&line, request);
    if (text_equal(name, "submit") && line.size > STATE_SUBMISSION_LIMIT)
        return error_set(err, COMMAND_FAILED, "the changed files, before and after, are larger than %s",
                         size_text(STATE_SUBMISSION_LIMIT).text);
    if (!text_equal(name, "submit") && line.size > STATE_REQUEST_LIMIT)
        return error_set(err, -EINVAL, "the arguments are longer than %s", size_text(STATE_REQUEST_LIMIT).text);
    int r = daemon_connect(call->state, &fd, err);
    if (r >= 0)
        r = exchange(fd, name, &line, &answer, err);
    if (r < 0)
        return r;

    if (json_parse(answer.data, answer.size, &reply, err) < 0)
        return error_add(err, -EBADMSG, "cannot understand darnd");
    if (json_get_text(reply, "error"))
        return error_set(err, command_error_for(json_get_int(reply, "exit")), "%s", json_get_label(reply, "error"));
    *ret_result = json_incref(json_object_get(reply, "result"));
    return *ret_result ? 0 : error_set(err, -EBADMSG, "darnd's answer has no result");
}

int control_list(const Invocation *call, const char *name, const json_t *fields, const RowList *list, Error *err) {
    SCOPED(json_release) json_t *rows = NULL;

    int r = control_call(call, name, fields, &rows, err);
    return r < 0 ? r : row_list_print(list, call->json, rows);
}

int control_call_pages(const Invocation *call, const char *name, const char *key, json_t *fields, int64_t limit,
                       json_t **ret_rows, Error *err) {
    SCOPED(json_release) json_t *newest = json_array();

    for (int64_t left = limit; left > 0; left -= PAGE_SIZE) {
        SCOPED(json_release) json_t *page = NULL;
        json_set_int(fields, "limit", left < PAGE_SIZE ? left : PAGE_SIZE);
        int r = control_call(call, name, fields, &page, err);
        if (r < 0)
            return r;
        json_array_extend(newest, json_object_get(page, key));
        if (!json_get_int(page, "next"))
            break;
        json_set_int(fields, "before", json_get_int(page, "next"));
    }
    *ret_rows = json_array();
    for (size_t i = json_array_size(newest); i-- > 0;)
        json_array_append(*ret_rows, json_array_get(newest, i));
    return 0;
}

int control_incident_fields(const Invocation *call, const char *const *options, json_t **ret_fields, Error *err) {
    const char *text = invocation_operand(call, 0);
    int64_t id = 0;

    int r = argument_integer("the incident's ID", text + (text[0] == '#'), 0, INT64_MAX, &id, err);
    if (r < 0)
        return r;
    *ret_fields = json_object();
    json_set_int(*ret_fields, "id", id);
    invocation_copy(call, options, *ret_fields);
    return 0;
}

int control_incident_call(const Invocation *call, const char *name, const char *const *options, json_t **ret_result,
                          Error *err) {
    SCOPED(json_release) json_t *fields = NULL;

    int r = control_incident_fields(call, options, &fields, err);
    return r < 0 ? r : control_call(call, name, fields, ret_result, err);
}
