#include "cli/mcp/tool.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cli/control.h"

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

enum { ITEM_LIMIT = 200, CONTINUATION_LIMIT = 3 };

size_t clip_boundary(const char *data, size_t offset) {
    for (int i = 0; i < CONTINUATION_LIMIT && offset > 0 && utf8_continues(data[offset]); i++)
        offset--;
    return offset;
}

void clip_add(Clip *clip, const char *data, size_t size) {
    size_t room = clip->limit / 2 - clip->head.size, first = size < room ? size : room;
    size_t tail_limit = clip->limit - clip->limit / 2, last = size - first < tail_limit ? size - first : tail_limit;

    clip->size += size;
    buffer_append(&clip->head, data, first);
    buffer_append(&clip->tail, data + size - last, last);
    buffer_keep_tail(&clip->tail, tail_limit);
}

json_t *clip_text(const Clip *clip, uint64_t *cut) {
    SCOPED(buffer_release) Buffer text = {0};
    const char *head = buffer_text(&clip->head), *tail = buffer_text(&clip->tail);
    size_t head_size = clip->head.size, skipped = 0;

    /* Neither end may keep a part of a character. */
    if (clip->size > clip->limit && (head[head_size - 1] & 0x80))
        head_size = clip_boundary(head, head_size - 1);
    while (clip->size > clip->limit && skipped < CONTINUATION_LIMIT && utf8_continues(tail[skipped]))
        skipped++;
    uint64_t missing = clip->size - head_size - (clip->tail.size - skipped);

    buffer_append(&text, head, head_size);
    if (missing > 0)
        buffer_printf(&text, "\n[darn cut %" PRIu64 " bytes here]\n", missing);
    buffer_append(&text, tail + skipped, clip->tail.size - skipped);
    if (cut)
        *cut += missing;
    return json_textn(buffer_text(&text), text.size);
}

void clip_release(Clip *clip) {
    buffer_release(&clip->head);
    buffer_release(&clip->tail);
}

json_t *clip_document(const json_t *value, size_t limit) {
    SCOPED(clip_release) Clip clip = {.limit = limit};

    if (json_is_array(value)) {
        json_t *copy = json_array();
        for (size_t i = 0, count = json_array_size(value); i < count; i++) {
            if (count > ITEM_LIMIT && i == ITEM_LIMIT / 2) {
                json_array_append_new(copy, json_sprintf("[darn cut %zu items here]", count - ITEM_LIMIT));
                i += count - ITEM_LIMIT;
            }
            json_array_append_new(copy, clip_document(json_array_get(value, i), limit));
        }
        return copy;
    }
    if (json_is_string(value)) {
        clip_add(&clip, json_string_value(value), json_string_length(value));
        return clip_text(&clip, NULL);
    }
    if (!json_is_object(value))
        return json_deep_copy(value);
    json_t *copy = json_object();
    FOR_EACH_PAIR (key, member, value)
        if (!json_is_string(member) || !text_ends_with(key, "_bytes"))
            json_object_set_new(copy, key, clip_document(member, limit));
    return copy;
}
