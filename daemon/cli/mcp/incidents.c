/* The tools incidents, incident, diff and submit. */
#include "base/text.h"
#include "cli/job.h"
#include "cli/mcp/tool.h"
#include "cli/sandbox/sandbox.h"

enum { ROW_TEXT_LIMIT = 1024 };

int tool_incidents(ToolCall *call, Error *err) {
    SCOPED(json_release) json_t *page = NULL;

    int r = tool_ask(call, "incidents", json_deep_copy(call->arguments), &page, err);
    if (r >= 0)
        call->result = clip_document(page, ROW_TEXT_LIMIT);
    return r;
}

/* darnd gives a log in pieces. */
static int log_read(ToolCall *call, json_t *fields, size_t limit, Error *err) {
    SCOPED(clip_release) Clip log = {.limit = limit};

    for (;;) {
        SCOPED(json_release) json_t *piece = NULL;
        int r = cancel_check(err);
        if (r < 0 || (r = tool_ask(call, "logs", json_incref(fields), &piece, err)) < 0)
            return r;
        clip_add(&log, json_get_label(piece, "log"), strlen(json_get_label(piece, "log")));
        if (json_get_int(piece, "offset") <= json_get_int(fields, "offset")) {
            call->result = json_pack("{s:O, s:b, s:o}", "id", json_object_get(fields, "id"), "open",
                                     json_get_bool(piece, "open"), "log", clip_text(&log, NULL));
            return 0;
        }
        json_set_int(fields, "offset", json_get_int(piece, "offset"));
    }
}

int tool_incident(ToolCall *call, Error *err) {
    const char *part = json_get_label(call->arguments, "part");
    size_t limit = (size_t) json_get_int(call->arguments, "max_bytes");
    SCOPED(json_release) json_t *fields = json_pack("{s:O}", "id", json_object_get(call->arguments, "id"));
    SCOPED(json_release) json_t *found = NULL;

    if (json_object_get(call->arguments, "candidate") && !text_equal(part, "diff"))
        return error_set(err, -EINVAL, "'candidate' goes with the part 'diff'");
    if (text_equal(part, "logs"))
        return log_read(call, fields, limit, err);
    json_object_set(fields, "candidate", json_object_get(call->arguments, "candidate"));
    int r = tool_ask(call, part, json_incref(fields), &found, err);
    if (r >= 0)
        call->result = clip_document(found, limit);
    return r;
}

int tool_change_read(const ToolCall *call, const char *full_name, json_t **ret_change, Error *err) {
    SCOPED(json_release) json_t *spec = json_pack("{s:s}", "name", full_name), *change = NULL;

    int r = cancel_check(err);
    if (r < 0 || (r = job_run("sandbox-diff", call->invocation->state, spec, NULL, &change, err)) < 0)
        return r;
    json_object_del(change, "name");
    json_object_del(change, "directory");
    *ret_change = clip_document(change, (size_t) json_get_int(call->arguments, "max_bytes"));
    return 0;
}

int tool_diff(ToolCall *call, Error *err) {
    return tool_change_read(call, json_get_label(call->sandbox, "name"), &call->result, err);
}

int tool_submit(ToolCall *call, Error *err) {
    SCOPED(json_release) json_t *sandbox = NULL, *fields = json_object();
    const json_t *target = call->arguments;

    if (json_object_get(target, "incident") && json_object_get(target, "project"))
        return error_set(err, -EINVAL, "give 'incident' or 'project', not both");
    int r = tool_sandbox(call, NULL, &sandbox, err);
    if (r < 0)
        return r;
    if (!json_object_get(target, "incident") && !json_object_get(target, "project"))
        target = json_object_get(json_object_get(sandbox, "labels"), "origin");
    if (!target)
        return error_set(err, -EINVAL, "this sandbox came from a folder, so give 'incident' or 'project'");
    if (json_object_get(target, "incident"))
        json_object_set(fields, "id", json_object_get(target, "incident"));
    else
        json_object_set(fields, "project", json_object_get(target, "project"));
    json_object_set(fields, "title", json_object_get(call->arguments, "title"));
    json_object_set(fields, "profile", json_object_get(call->profile, "name"));
    r = cancel_check(err);
    return r < 0 ? r : sandbox_submit(call->invocation, json_get_label(sandbox, "name"), fields, &call->result, err);
}
