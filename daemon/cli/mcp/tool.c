#include "cli/mcp/tool.h"

#include <stdatomic.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/control.h"
#include "cli/mcp/profile.h"

#define REPORT_PAUSE_USEC (250 * USEC_PER_MSEC)

void spending_add(Spending *spent, const json_t *usage) {
    UsageView used = usage_view_read(usage);

    spent->cpu_usec += (int64_t) (used.cpu_seconds * USEC_PER_SEC + 0.5);
    spent->disk_bytes += (int64_t) used.disk_bytes;
    for (int64_t seen = spent->peak_memory; seen < (int64_t) used.peak_memory;)
        if (atomic_compare_exchange_weak(&spent->peak_memory, &seen, (int64_t) used.peak_memory))
            break;
}

/* The line is shorter than PIPE_BUF, so those of threads do not mix. */
void tool_progress(ToolCall *call, const char *text, size_t size) {
    SCOPED(buffer_release) Buffer line = {0};

    if (monotonic_usec() < call->next_report_usec)
        return;
    SCOPED(memory_release) char *last = text_last_line(text, size);
    if (!*last)
        return;
    call->next_report_usec = monotonic_usec() + REPORT_PAUSE_USEC;
    SCOPED(json_release) json_t *report = json_pack("{s:o}", "progress", json_text(last));
    json_append_line(&line, report);
    (void) fd_write_all(call->report_fd, line.data, line.size);
}

int tool_ask(const ToolCall *call, const char *name, json_t *fields, json_t **ret_result, Error *err) {
    SCOPED(json_release) json_t *request = fields;

    json_object_set(request, "profile", json_object_get(call->profile, "name"));
    return control_call(call->invocation, name, request, ret_result, err);
}

int tool_sandbox(const ToolCall *call, const char *name, json_t **ret_sandbox, Error *err) {
    SCOPED(json_release) json_t *sandbox = NULL;
    SandboxName full;

    name = name ?: json_get_text(call->arguments, "sandbox") ?: call->attached;
    if (!name)
        return error_set(err, -EINVAL, "no sandbox is attached: give 'sandbox', or call `attach` or `create` first");
    int r = profile_full_name(call->profile, name, &full, err);
    if (r < 0)
        return r;
    r = sandbox_describe(call->client, full.text, &sandbox, err);
    if (r == -ENOENT || (r >= 0 && !profile_own_name(call->profile, sandbox)))
        return error_set(err, -ENOENT, "there is no sandbox '%s'; `list` shows yours", name);
    *ret_sandbox = MOVE(sandbox);
    return r;
}

int tool_describe(ToolCall *call, const char *full_name, Error *err) {
    SCOPED(json_release) json_t *sandbox = NULL;

    int r = sandbox_describe(call->client, full_name, &sandbox, err);
    if (r >= 0)
        call->result = profile_sandbox_document(call->profile, sandbox);
    return r;
}
