/* The tools list, attach, fork, snapshot, rollback and remove. */
#include "cli/mcp/tool.h"
#include "cli/sandbox/sandbox.h"
#include "sandbox/source.h"

int tool_list(ToolCall *call, Error *err) {
    SCOPED(json_release) json_t *sandboxes = NULL;

    int r = account_settle(call, err);
    if (r < 0 || (r = sandbox_list(call->client, &sandboxes, err)) < 0)
        return r;
    json_t *own = json_array();
    FOR_EACH_ITEM (sandbox, sandboxes)
        if (profile_own_name(call->profile, sandbox))
            json_array_append_new(own, profile_sandbox_document(call->profile, sandbox));
    call->result =
        json_pack("{s:o, s:s?, s:O?}", "sandboxes", own, "attached", call->attached, "profile", call->profile);
    return 0;
}

int tool_attach(ToolCall *call, Error *err) {
    (void) err;
    call->attach = json_get_text(call->arguments, "sandbox");
    call->result = profile_sandbox_document(call->profile, call->sandbox);
    return 0;
}

int tool_fork(ToolCall *call, Error *err) {
    SCOPED(json_release) json_t *parent = NULL, *policy = json_object();
    SCOPED(reservation_release) Reservation room = {0};
    SandboxName child;
    SandboxSpec spec = {.name = child.text, .policy = policy, .live = json_get_bool(call->arguments, "live")};

    int r = profile_full_name(call->profile, json_get_label(call->arguments, "name"), &child, err);
    if (r >= 0)
        r = tool_sandbox(call, NULL, &parent, err);
    if (r >= 0)
        r = profile_policy(call->profile, call->arguments, json_object_get(parent, "policy"), policy, err);
    if (r >= 0)
        r = account_reserve_one(call, child.text, &room, err);
    if (r < 0 || (r = sandbox_fork(call->client, json_get_label(parent, "name"), &spec, NULL, err)) < 0)
        return r;
    call->spent.sandboxes++;
    return tool_describe(call, child.text, err);
}

int tool_snapshot(ToolCall *call, Error *err) {
    const char *name = json_get_label(call->sandbox, "name"), *tag = json_get_label(call->arguments, "tag");

    int r = sandbox_new_tag_check(tag, err);
    if (r >= 0)
        r = sandbox_snapshot(call->client, name, tag, err);
    return r < 0 ? r : tool_describe(call, name, err);
}

int tool_rollback(ToolCall *call, Error *err) {
    int r = sandbox_return(call->client, call->sandbox, json_get_label(call->arguments, "tag"), err);
    return r < 0 ? r : tool_describe(call, json_get_label(call->sandbox, "name"), err);
}

int tool_remove(ToolCall *call, Error *err) {
    json_t *names = json_object_get(call->arguments, "sandboxes");
    SCOPED(strings_release) Strings full_names = {0};

    FOR_EACH_ITEM (name, names) {
        SCOPED(json_release) json_t *sandbox = NULL;
        int r = tool_sandbox(call, json_string_value(name), &sandbox, err);
        if (r < 0)
            return r;
        strings_add(&full_names, json_get_label(sandbox, "name"));
    }
    int r = account_settle(call, err);
    for (size_t i = 0; r >= 0 && i < full_names.count; i++)
        r = sandbox_destroy(call->client, full_names.items[i], err);
    source_sweep(call->client, call->invocation->state);
    if (r >= 0)
        call->result = json_pack("{s:O}", "removed", names);
    return r;
}
