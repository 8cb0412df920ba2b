/* Each tool call runs in a forked process, so a slow one holds up no other, and a signal cancels it. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/process.h"
#include "cli/mcp/account.h"
#include "cli/mcp/cancel.h"
#include "cli/mcp/profile.h"
#include "cli/mcp/session.h"

#define RESULT_LIMIT (32 * MIB)
#define HEARTBEAT_USEC (5 * USEC_PER_SEC)
#define CANCEL_GRACE_USEC (30 * USEC_PER_SEC)

struct PendingCall {
    json_t *id, *token, *arguments;
    const Tool *tool;
    pid_t pid; /* 0 while it waits. */
    int report_fd;
    Buffer line;
    json_t *last; /* Its result or its error. */
    bool cancelled;
    int64_t steps;
    uint64_t due_usec; /* Of its next heartbeat or, once it is cancelled, of its death. */
    PendingCall *next;
};

int calls_add(Session *session, json_t *id, json_t *token, const Tool *tool, json_t *arguments, Error *err) {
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

bool calls_have(const Session *session, const json_t *id) {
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
static int admit(const Session *session, const Tool *tool, ToolCall *call, Error *err) {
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

static int serve(const Session *session, const Tool *tool, ToolCall *call, Error *err) {
    int r = admit(session, tool, call, err);
    if (r < 0 || (r = cancel_check(err)) < 0)
        return r;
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
        protocol_progress(session, call->token, ++call->steps, message);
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

static void attachment_follow(Session *session, const json_t *last) {
    const json_t *removed = json_object_get(json_object_get(last, "result"), "removed");
    const char *attach = json_get_text(last, "attach");

    if (attach || (session->attached && json_has_string(removed, session->attached))) {
        free(session->attached);
        session->attached = attach ? xstrdup(attach) : NULL;
    }
}

static void call_end(Session *session, PendingCall *call, Error *err) {
    if (call->pid > 0 && err->code != 0)
        (void) kill(call->pid, SIGKILL);
    int status = call->pid > 0 ? process_wait(call->pid) : 0;
    if (err->code == 0 && !call->last)
        (void) error_set(err, -EIO, "the call's process ended with status %d and no result", status);
    if (!call->cancelled) {
        attachment_follow(session, call->last);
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
