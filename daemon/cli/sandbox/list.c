/* darn sandbox list */
#include "base/text.h"
#include "cli/job.h"
#include "cli/sandbox/sandbox.h"
#include "cli/table.h"
#include "sandbox/source.h"

/* What follows a limit that the service does not enforce. 'info' is from sandbox_info(). */
static const char *limit_mark(const json_t *info, const char *limit) {
    return json_find(json_object_get(info, "unenforced"), "limit", limit) ? " (not enforced)" : "";
}

/* What enforces a limit also measures its use, so a zero beside a mark is no measurement. */
static void size_cell(Table *table, uint64_t used, int64_t limit, const char *mark) {
    table_cell(table, STYLE_PLAIN, "%s%s%s%s", used == 0 && *mark ? "-" : size_text(used).text, limit > 0 ? " / " : "",
               limit > 0 ? size_text((uint64_t) limit).text : "", limit > 0 ? mark : "");
}

static void limits_cell(Table *table, const json_t *document, const json_t *info) {
    const json_t *limits = json_object_get(document, "limits");
    const char *hosts = render_list(&table->words, json_object_get(document, "allow"));
    SCOPED(buffer_release) Buffer text = {0};

    if (json_is_real(json_object_get(limits, "cpus")))
        buffer_printf(&text, "%g cpus%s, ", json_real_value(json_object_get(limits, "cpus")), limit_mark(info, "cpus"));
    if (json_get_int(limits, "pids") > 0)
        buffer_printf(&text, "%" PRId64 " pids%s, ", json_get_int(limits, "pids"), limit_mark(info, "pids"));
    if (text_equal(json_get_text(document, "runtime"), "runsc"))
        buffer_puts(&text, "runsc, ");
    table_cell(table, STYLE_PLAIN, "%s%s", buffer_text(&text), *hosts ? hosts : "offline");
}

static void source_cell(Table *table, const json_t *source) {
    int64_t behind = json_get_int(source, "commits_behind");
    const char *directory = json_get_text(source, "directory") ?: "-";

    if (json_get_bool(source, "missing"))
        table_cell(table, STYLE_RED, "%s (gone)", directory);
    else if (behind > 0)
        table_cell(table, STYLE_YELLOW, "%s (%s behind)", directory, render_count(&table->words, behind, "commit"));
    else
        table_cell(table, STYLE_PLAIN, "%s%s", directory,
                   json_is_integer(json_object_get(source, "commits_behind")) ? " (no new commits)" : "");
}

static void row_add(Table *table, const json_t *document, const json_t *info, bool with_services) {
    const json_t *limits = json_object_get(document, "limits"), *left = json_object_get(document, "seconds_left");
    UsageView usage = usage_view_read(json_object_get(document, "usage"));
    bool timed = usage.cpu_seconds > 0 || !*limit_mark(info, "cpus");

    table_text(table, STYLE_BOLD, json_get_label(document, "name"));
    table_text(table, json_get_text(document, "awake_why") ? STYLE_YELLOW : STYLE_PLAIN,
               json_get_label(document, "state"));
    table_text(table, STYLE_PLAIN, timed ? render_piece(&table->words, "%.1fs", usage.cpu_seconds) : "");
    size_cell(table, usage.peak_memory, json_get_int(limits, "memory"), limit_mark(info, "memory"));
    size_cell(table, usage.disk_bytes, json_get_int(limits, "disk"), limit_mark(info, "disk"));
    size_cell(table, usage.network_bytes, 0, "");
    limits_cell(table, document, info);
    table_cell(table, STYLE_PLAIN, "%s",
               json_is_integer(left) ? duration_text((uint64_t) json_integer_value(left) * USEC_PER_SEC).text : "-");
    table_text(table, STYLE_PLAIN, render_list(&table->words, json_object_get(document, "tags")));
    source_cell(table, json_object_get(document, "source"));
    SCOPED(memory_release) char *services = sandbox_services_text(document);
    if (with_services)
        table_text(table, STYLE_PLAIN, services);
}

/* Adds "commits_behind" and "missing" to each document's source. */
static int sources_measure(const Invocation *call, const json_t *sandboxes, json_t *documents, Error *err) {
    SCOPED(json_release) json_t *sources = json_array(), *targets = json_array(), *result = NULL;
    SCOPED(json_release) json_t *spec = json_pack("{s:O}", "sources", sources);

    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        json_t *source = (json_t *) source_of(json_array_get(sandboxes, i));
        if (source) {
            json_array_append(sources, source);
            json_array_append(targets, json_object_get(json_array_get(documents, i), "source"));
        }
    }
    int r = json_array_size(sources) == 0 ? 0 : job_run("sandbox-behind", call->state, spec, NULL, &result, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(targets); i++)
        json_object_update(json_array_get(targets, i), json_array_get(json_object_get(result, "sources"), i));
    return r;
}

static int list(const Invocation *call, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *sandboxes = NULL, *info = NULL, *documents = json_array();
    SCOPED(table_release) Table table = {0};

    int r = sandbox_connect(call->state, &client, err);
    if (r < 0 || (r = sandbox_list(client, &sandboxes, err)) < 0 || (r = sandbox_info(client, &info, err)) < 0)
        return r;
    source_sweep(client, call->state);
    FOR_EACH_ITEM (sandbox, sandboxes)
        json_array_append_new(documents, sandbox_document(sandbox));
    r = sources_measure(call, sandboxes, documents, err);
    if (r < 0)
        return r;
    if (call->json || json_array_size(documents) == 0)
        return print_result(call->json, documents,
                            "You have no sandboxes. Make one with `darn sandbox create NAME --from DIR`.\n");

    bool with_services = false;
    FOR_EACH_ITEM (document, documents)
        with_services |= json_array_size(json_object_get(document, "services")) > 0;
    table_header(&table, "NAME", "STATE", "CPU", "PEAK MEMORY", "DISK", "NETWORK", "LIMITS", "LEFT", "TAGS", "SOURCE",
                 with_services ? "SERVICES" : NULL, NULL);
    FOR_EACH_ITEM (document, documents)
        row_add(&table, document, info, with_services);
    table_print(&table, stdout);
    FOR_EACH_ITEM (document, documents)
        if (json_get_text(document, "awake_why"))
            print_styled(stdout, STYLE_YELLOW, "%s is idle but cannot hibernate: %s.\n",
                         json_get_label(document, "name"), json_get_label(document, "awake_why"));
    return EXIT_DONE;
}

const Command command_sandbox_list = {
    .name = "list",
    .summary = "List your sandboxes, what they use, and how far each is behind its source",
    .examples = "darn sandbox list --json",
    .run = list,
};
