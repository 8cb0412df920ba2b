/* JSON-RPC, and the methods of the Model Context Protocol. What a model can mend, such as a wrong argument, is a tool's
 * error, which it gets to read; a malformed request is the protocol's. */
#include <signal.h>
#include <sys/prctl.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cli/mcp/session.h"
#include "cli/mcp/tool.h"

/* Each tool call runs in a forked process, so a slow one holds up no other, and a signal cancels it. */

#define RESULT_LIMIT (32 * MIB)
#define HEARTBEAT_USEC (5 * USEC_PER_SEC)
#define CANCEL_GRACE_USEC (30 * USEC_PER_SEC)

struct PendingCall {
    json_t *id, *token, *arguments;
    const McpTool *tool;
    pid_t pid; /* 0 while it waits. */
    int report_fd;
    Buffer line;
    json_t *last; /* Its result or its error. */
    bool cancelled;
    int64_t steps;
    uint64_t due_usec; /* Of its next heartbeat or, once it is cancelled, of its death. */
    PendingCall *next;
};

static void message_send(Session *session, json_t *members) {
    SCOPED(json_release) json_t *message = json_pack("{s:s}", "jsonrpc", "2.0");

    json_object_update_new(message, members);
    json_append_line(&session->output, message);
}

static void answer(Session *session, const json_t *id, json_t *result) {
    message_send(session, json_pack("{s:O, s:o}", "id", id, "result", result));
}

/* Answers a tool call with a result, or if that is NULL with the failure.
 * The text repeats the structured result, for clients that know none. */
static void protocol_answer_call(Session *session, const json_t *id, const json_t *result, const char *failure) {
    SCOPED(memory_release) char *text = result ? json_dumps(result, JSON_COMPACT | JSON_REAL_PRECISION(12)) : NULL;

    answer(session, id,
           json_pack("{s:[{s:s, s:o}], s:O*, s:b}", "content", "type", "text", "text", json_text(text ?: failure),
                     "structuredContent", result, "isError", !result));
}

/* Queues a call whose arguments were checked. 'token' may be NULL. -EBUSY at the limit. */
static int calls_add(Session *session, json_t *id, json_t *token, const McpTool *tool, json_t *arguments, Error *err) {
    PendingCall **link = &session->calls;
    size_t count = 0;

    for (; *link; link = &(*link)->next)
        count++;
    if (count >= CALL_LIMIT)
        return error_set(err, -EBUSY, "%d calls are under way already: wait for one to end", CALL_LIMIT);
    *link = xalloc(sizeof **link);
    **link = (PendingCall){json_incref(id),        json_incref(token),
                           json_incref(arguments), tool,
                           .report_fd = -1,        .due_usec = monotonic_usec() + HEARTBEAT_USEC};
    return 0;
}

static bool calls_have(const Session *session, const json_t *id) {
    for (const PendingCall *call = session->calls; call; call = call->next)
        if (!call->cancelled && json_equal(call->id, id))
            return true;
    return false;
}

void calls_cancel(Session *session, const json_t *id) {
    for (PendingCall *call = session->calls; call; call = call->next) {
        if (call->cancelled || (id && !json_equal(call->id, id)))
            continue;
        call->cancelled = true;
        call->due_usec = monotonic_usec() + CANCEL_GRACE_USEC;
        if (call->pid > 0)
            (void) kill(call->pid, SIGTERM);
    }
}

void calls_want(const Session *session, struct pollfd *fds) {
    size_t count = 0;

    for (const PendingCall *call = session->calls; call; call = call->next)
        if (call->pid > 0)
            fds[count++] = (struct pollfd){call->report_fd, POLLIN, 0};
    while (count < RUNNING_LIMIT)
        fds[count++] = (struct pollfd){.fd = -1};
}

/* What holds for every tool is enforced here, under the profile as darnd has it now. */
static int admit(const Session *session, const McpTool *tool, ToolCall *call, Error *err) {
    int r = profile_fetch(call->invocation, json_get_text(session->profile, "name"), &call->profile, err);
    if (r < 0)
        return r;
    if (!catalog_permits(catalog_definition(session->catalog, tool->name), call->profile))
        return error_set(err, -EPERM, "the profile '%s' has read-only access, so it cannot call `%s`",
                         json_get_label(call->profile, "name"), tool->name);
    if (tool->uses_sandboxes)
        r = sandbox_connect(call->invocation->state, &call->client, err);
    if (r < 0 || !tool->spends || (r = account_settle(call, err)) < 0)
        return r;
    const char *exhausted = json_get_text(call->profile, "exhausted");
    return exhausted ? error_set(err, -EDQUOT, "%s", exhausted) : 0;
}

static int serve(const Session *session, const McpTool *tool, ToolCall *call, Error *err) {
    int r = admit(session, tool, call, err);
    if (r < 0 || (r = cancel_check(err)) < 0)
        return r;
    if (!tool->on_sandbox || (r = tool_sandbox(call, NULL, &call->sandbox, err)) >= 0)
        r = tool->run(call, err);
    if (tool->spends)
        (void) LOG_FAILURE("after the call", account_settle, call);
    return r;
}

/* The call's process writes lines of JSON to 'fd': any {"progress"}, then {"result", "attach"?} or {"error"}. It keeps
 * none of the session's descriptors, and leaves our process group, so that only we cancel it. */
static _Noreturn void child_run(const Session *session, const PendingCall *pending, int fd, pid_t parent) {
    ToolCall call = {session->invocation, pending->arguments, session->attached, .report_fd = STDERR_FILENO + 1};
    Buffer line = {0};
    Error err = {0};

    if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent || setsid() < 0 ||
        dup3(fd, call.report_fd, O_CLOEXEC) < 0 || close_range(call.report_fd + 1, ~0U, 0) < 0)
        _exit(EXIT_HOST);
    cancel_watch();
    json_t *last = serve(session, pending->tool, &call, &err) < 0
                       ? json_pack("{s:o}", "error", json_text(err.message))
                       : json_pack("{s:o, s:s*}", "result", call.result, "attach", call.attach);
    sandbox_disconnect(call.client);
    json_append_line(&line, last);
    _exit(fd_write_all(call.report_fd, line.data, line.size) < 0 ? EXIT_HOST : EXIT_DONE);
}

static int call_start(Session *session, PendingCall *call, Error *err) {
    int ends[2];

    if (call->tool->uses_sandboxes && !session->keepalive)
        (void) sandbox_connect(session->invocation->state, &session->keepalive,
                               IGNORE_ERROR("the call fails too, and says why"));
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_add(err, -errno, "cannot start the call");
    call->report_fd = ends[0];
    SCOPED(fd_release) int theirs = ends[1];
    pid_t parent = getpid(), pid = fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ? -1 : fork();
    if (pid < 0)
        return error_add(err, -errno, "cannot start the call");
    if (pid == 0)
        child_run(session, call, theirs, parent);
    call->pid = pid;
    return 0;
}

/* A client that is behind with its reading gets no progress. */
static void progress_send(Session *session, PendingCall *call, const char *message) {
    if (call->cancelled)
        return;
    call->due_usec = monotonic_usec() + HEARTBEAT_USEC;
    if (call->token && session->output.size < MIB)
        message_send(session, json_pack("{s:s, s:{s:O, s:I, s:s}}", "method", "notifications/progress", "params",
                                        "progressToken", call->token, "progress", (json_int_t) ++call->steps, "message",
                                        message));
}

static void line_take(Session *session, PendingCall *call, size_t size) {
    SCOPED(json_release) json_t *report = NULL;

    (void) json_parse(call->line.data, size, &report, IGNORE_ERROR("a missing result is reported"));
    buffer_consume(&call->line, size);
    if (json_get_text(report, "progress"))
        progress_send(session, call, json_get_text(report, "progress"));
    else if (!call->last)
        call->last = MOVE(report);
}

/* Returns 1 while the process has more to say. */
static int reports_read(Session *session, PendingCall *call, Error *err) {
    char chunk[65536];
    ssize_t size = read(call->report_fd, chunk, sizeof chunk);

    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    buffer_append(&call->line, chunk, (size_t) size);
    for (char *end; memchr(chunk, '\n', (size_t) size) && (end = strchr(buffer_text(&call->line), '\n'));)
        line_take(session, call, (size_t) (end - call->line.data) + 1);
    if (call->line.size > RESULT_LIMIT)
        return error_set(err, -EFBIG, "the result is larger than %s: ask for less", size_text(RESULT_LIMIT).text);
    return 1;
}

static void call_end(Session *session, PendingCall *call, Error *err) {
    if (call->pid > 0 && err->code != 0)
        (void) kill(call->pid, SIGKILL);
    int status = call->pid > 0 ? process_wait(call->pid) : 0;
    if (err->code == 0 && !call->last)
        (void) error_set(err, -EIO, "the call's process ended with status %d and no result", status);
    if (!call->cancelled) {
        const json_t *removed = json_object_get(json_object_get(call->last, "result"), "removed");
        const char *attach = json_get_text(call->last, "attach");
        if (attach || (session->attached && json_has_string(removed, session->attached))) {
            free(session->attached);
            session->attached = attach ? xstrdup(attach) : NULL;
        }
        protocol_answer_call(session, call->id, json_object_get(call->last, "result"),
                             json_get_text(call->last, "error") ?: err->message);
    }
    json_release(&call->id);
    json_release(&call->token);
    json_release(&call->arguments);
    json_release(&call->last);
    fd_release(&call->report_fd);
    buffer_release(&call->line);
    free(call);
}

/* Returns 1 unless the call is over. */
static int call_advance(Session *session, PendingCall *call, bool has_room, Error *err) {
    if (call->pid == 0 && call->cancelled)
        return 0;
    if (call->pid == 0 && has_room && call_start(session, call, err) < 0)
        return err->code;
    if (monotonic_usec() >= call->due_usec && call->cancelled)
        return error_set(err, -ETIMEDOUT, "it ignored its cancellation");
    if (monotonic_usec() >= call->due_usec)
        progress_send(session, call, call->pid > 0 ? "still running" : "waiting for its turn");
    return call->pid > 0 ? reports_read(session, call, err) : 1;
}

/* Calls start in order, so all that run come before the first that waits. */
void calls_advance(Session *session) {
    size_t ahead = 0;

    for (PendingCall **link = &session->calls, *call; (call = *link);) {
        Error err = {0};
        if (call_advance(session, call, ahead < RUNNING_LIMIT, &err) > 0) {
            ahead++;
            link = &call->next;
            continue;
        }
        *link = call->next;
        call_end(session, call, &err);
    }
}

static const char *const versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

void protocol_refuse(Session *session, const json_t *id, int code, const char *format, ...) {
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format);
    message_send(session,
                 json_pack("{s:O?, s:{s:i, s:o}}", "id", id, "error", "code", code, "message", json_text(text)));
}

/* The string under 'key', unless a NUL would cut it short. */
static const char *word_get(const json_t *object, const char *key) {
    const char *text = json_get_text(object, key);
    return text && strlen(text) == json_string_length(json_object_get(object, key)) ? text : NULL;
}

static json_t *identifier_get(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_string(value) || json_is_integer(value) ? value : NULL;
}

static void on_initialize(Session *session, json_t *id, const json_t *params) {
    const char *wanted = word_get(params, "protocolVersion"), *version = versions[0];

    if (!wanted) {
        protocol_refuse(session, id, RPC_INVALID_PARAMS, "'protocolVersion' must be a string");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        version = text_equal(versions[i], wanted) ? wanted : version;
    answer(session, id,
           json_pack("{s:s, s:{s:{}}, s:{s:s, s:s}, s:O}", "protocolVersion", version, "capabilities", "tools",
                     "serverInfo", "name", "darn", "version", DARN_VERSION, "instructions",
                     json_object_get(session->catalog, "instructions")));
}

static json_t *tools_list(const Session *session) {
    json_t *tools = json_array();

    FOR_EACH_ITEM (tool, json_object_get(session->catalog, "tools"))
        if (catalog_permits(tool, session->profile))
            json_array_append(tools, tool);
    return json_pack("{s:o}", "tools", tools);
}

static void on_tools_call(Session *session, json_t *id, const json_t *params) {
    const char *name = word_get(params, "name");
    const McpTool *tool = catalog_tool(name);
    json_t *given = json_object_get(params, "arguments");
    json_t *token = identifier_get(json_object_get(params, "_meta"), "progressToken");
    SCOPED(json_release) json_t *arguments = given && !json_is_null(given) ? json_incref(given) : json_object();
    const json_t *schema = json_object_get(catalog_definition(session->catalog, name), "inputSchema");
    Error err = {0};

    if (!tool)
        protocol_refuse(session, id, RPC_INVALID_PARAMS, "there is no tool '%.64s'", name ?: "");
    else if (!json_is_object(arguments))
        protocol_refuse(session, id, RPC_INVALID_PARAMS, "'arguments' must be an object");
    else if (arguments_check(schema, arguments, &err) < 0 || calls_add(session, id, token, tool, arguments, &err) < 0)
        protocol_answer_call(session, id, NULL, err.message);
}

static void request_serve(Session *session, json_t *id, const char *method, const json_t *params) {
    if (calls_have(session, id))
        protocol_refuse(session, id, RPC_INVALID_REQUEST, "a request with this id is still under way");
    else if (!TEXT_IS_ANY(method, "initialize", "ping", "tools/list", "tools/call"))
        protocol_refuse(session, id, RPC_NO_METHOD, "there is no method '%.64s'", method);
    else if (params && !json_is_object(params) && !json_is_null(params))
        protocol_refuse(session, id, RPC_INVALID_PARAMS, "'params' must be an object");
    else if (text_equal(method, "initialize"))
        on_initialize(session, id, params);
    else if (text_equal(method, "tools/call"))
        on_tools_call(session, id, params);
    else
        answer(session, id, text_equal(method, "ping") ? json_object() : tools_list(session));
}

static void message_serve(Session *session, const json_t *message) {
    const char *method = word_get(message, "method");
    const json_t *params = json_object_get(message, "params");
    json_t *id = identifier_get(message, "id");

    /* We ask nothing, so a response is stray, and answering it could start an exchange without end. */
    if (!json_object_get(message, "method") &&
        (json_object_get(message, "result") || json_object_get(message, "error")))
        return;
    if (json_is_array(message))
        protocol_refuse(session, NULL, RPC_INVALID_REQUEST, "batches are not supported: send one message on each line");
    else if (!text_equal(word_get(message, "jsonrpc"), "2.0") || !method)
        protocol_refuse(session, id, RPC_INVALID_REQUEST, "a message needs \"jsonrpc\": \"2.0\" and a method");
    else if (id)
        request_serve(session, id, method, params);
    else if (json_object_get(message, "id"))
        protocol_refuse(session, NULL, RPC_INVALID_REQUEST, "an id must be a string or an integer");
    else if (text_equal(method, "notifications/cancelled") && identifier_get(params, "requestId"))
        calls_cancel(session, identifier_get(params, "requestId"));
}

void protocol_receive(Session *session, const char *line, size_t size) {
    size_t start = utf8_bom_size(line);
    json_error_t error;

    while (start < size && line[start] && strchr(" \t\r", line[start]))
        start++;
    if (start == size)
        return;
    /* NUL is let through here, so that its refusal can carry the request's id. */
    SCOPED(json_release)
    json_t *message =
        json_loadb(line + start, size - start, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (message)
        message_serve(session, message);
    else
        protocol_refuse(session, NULL, RPC_PARSE_ERROR, "this is not JSON: %s", error.text);
}
