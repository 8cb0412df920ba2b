/* The tools diff and submit. */
#include "cli/job.h"
#include "cli/mcp/cancel.h"
#include "cli/mcp/tool.h"
#include "cli/sandbox/sandbox.h"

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
