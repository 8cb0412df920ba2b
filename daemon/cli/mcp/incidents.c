/* The tools incidents and incident. */
#include "base/text.h"
#include "cli/mcp/cancel.h"
#include "cli/mcp/tool.h"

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
