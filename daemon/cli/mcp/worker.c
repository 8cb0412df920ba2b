/* The process of one tool call. What holds for every tool is enforced here, under the profile as darnd has it now. */
#include "base/fs.h"
#include "base/log.h"
#include "cli/mcp/account.h"
#include "cli/mcp/cancel.h"
#include "cli/mcp/profile.h"
#include "cli/mcp/session.h"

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

_Noreturn void worker_run(const Session *session, const Tool *tool, const json_t *arguments, int report_fd) {
    ToolCall call = {session->invocation, arguments, session->attached, .report_fd = report_fd};
    Buffer line = {0};
    Error err = {0};

    cancel_watch();
    json_t *last = serve(session, tool, &call, &err) < 0
                       ? json_pack("{s:o}", "error", json_text(err.message))
                       : json_pack("{s:o, s:s*}", "result", call.result, "attach", call.attach);
    sandbox_disconnect(call.client);
    json_append_line(&line, last);
    _exit(fd_write_all(report_fd, line.data, line.size) < 0 ? EXIT_HOST : EXIT_DONE);
}
