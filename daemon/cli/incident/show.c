/* darn show */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/fix/findings.h"
#include "cli/incident/describe.h"
#include "cli/table.h"

static void fact_add(Table *table, const char *label, Style style, const char *text) {
    if (!*text)
        return;
    table_cell(table, STYLE_DIM, "%s", label);
    table_cell(table, style, "%s", text);
}

static void usage_add(Table *table, const json_t *usage) {
    if (!json_is_object(usage))
        return;
    SCOPED(memory_release)
    char *text = xformat("%.1fs CPU, %s peak memory, %s disk, %s network",
                         json_number_value(json_object_get(usage, "cpu_seconds")),
                         size_text((uint64_t) json_get_int(usage, "peak_memory")).text,
                         size_text((uint64_t) json_get_int(usage, "disk_bytes")).text,
                         size_text((uint64_t) json_get_int(usage, "network_bytes")).text);
    fact_add(table, "Usage", STYLE_PLAIN, text);
}

static void cost_add(Table *table, const json_t *cost) {
    int64_t turns = json_get_int(cost, "turns");

    if (!json_is_object(cost))
        return;
    SCOPED(memory_release)
    char *text =
        xformat("%.4f for %" PRId64 " tokens in %" PRId64 " turn%s", (double) json_get_int(cost, "micros") / 1e6,
                json_get_int(cost, "tokens"), turns, turns == 1 ? "" : "s");
    fact_add(table, "Cost", STYLE_PLAIN, text);
}

static void thread_add(Table *table, const char *label, const json_t *thread) {
    if (!json_is_object(thread))
        return;
    table_cell(table, STYLE_DIM, "%s", label);
    table_cell(table, STYLE_PLAIN, "%" PRId64 "%s %s", json_get_int(thread, "number"),
               text_equal(json_get_text(thread, "origin"), "fork") ? " (from a fork)" : "",
               json_get_label(thread, "url"));
}

static void relative_add(Table *table, const char *label, int64_t id, const char *relation) {
    if (!id)
        return;
    table_cell(table, STYLE_DIM, "%s", label);
    table_cell(table, STYLE_PLAIN, "incident %" PRId64 ", %s", id, relation);
}

static void forge_add(Table *table, const json_t *incident) {
    const json_t *comment = json_object_get(incident, "comment");
    const char *error = json_get_text(comment, "error"), *next = json_get_text(comment, "next_try");

    thread_add(table, "Pull", json_object_get(incident, "pull"));
    thread_add(table, "Issue", json_object_get(incident, "issue"));
    fact_add(table, "Merged with", STYLE_PLAIN, json_get_label(incident, "merged"));
    relative_add(table, "Parent", json_get_int(incident, "parent"), "which made this commit");
    relative_add(table, "Group", json_get_int(incident, "group"), "which has the same failure");
    fact_add(table, "Comment", STYLE_PLAIN, json_get_label(comment, "url"));
    if (!error)
        return;
    table_cell(table, STYLE_DIM, "Outbox");
    table_cell(table, STYLE_YELLOW, "%s%s%s", error, next ? "; trying again at " : "", next ?: "");
}

static void worker_add(Table *table, const json_t *worker) {
    fact_add(table, "Worker", STYLE_PLAIN, json_get_label(worker, "node"));
    fact_add(table, "Nomad job", STYLE_PLAIN, json_get_label(worker, "job"));
    fact_add(table, "Nomad", STYLE_YELLOW, json_get_label(worker, "trouble"));
}

static void summary_print(const json_t *incident) {
    SCOPED(table_release) Table table = {.columns = 2, .indent = 2};
    SCOPED(memory_release) char *state = describe_state(incident);
    SCOPED(memory_release) char *staleness = describe_staleness(json_object_get(incident, "staleness"));
    SCOPED(memory_release) char *files = describe_list(json_object_get(incident, "files"));
    SCOPED(memory_release) char *flags = describe_list(json_object_get(incident, "flags"));
    SCOPED(memory_release)
    char *opened = xformat("%s by %s, %s ago", json_get_label(incident, "created"), json_get_label(incident, "source"),
                           describe_age(incident).text);

    print_styled(stdout, STYLE_BOLD, "Incident %" PRId64 ": %s, %s at %.*s\n", json_get_int(incident, "id"),
                 json_get_label(incident, "project"), describe_ref(incident), SHORT_SHA,
                 json_get_label(incident, "sha"));
    fact_add(&table, "State", style_of_status(json_get_label(incident, "state")), state);
    fact_add(&table, "Reason", STYLE_PLAIN, json_get_label(incident, "reason"));
    fact_add(&table, "Opened", STYLE_PLAIN, opened);
    forge_add(&table, incident);
    worker_add(&table, json_object_get(incident, "worker"));
    fact_add(&table, "Fixer", STYLE_PLAIN, json_get_label(incident, "fixer"));
    fact_add(&table, "Patch", STYLE_PLAIN, json_get_label(incident, "digest"));
    fact_add(&table, "Files", STYLE_PLAIN, files);
    fact_add(&table, "Flags", STYLE_YELLOW, flags);
    fact_add(&table, "Staleness", STYLE_PLAIN, staleness);
    usage_add(&table, json_object_get(incident, "usage"));
    cost_add(&table, json_object_get(incident, "cost"));
    fact_add(&table, "Next", STYLE_PLAIN, json_get_label(incident, "next"));
    table_print(&table, stdout);
}

static void stage_add(Table *table, const json_t *stage) {
    const char *state = json_get_label(stage, "state");

    table_cell(table, STYLE_PLAIN, "%s", json_get_label(stage, "name"));
    table_cell(table, STYLE_PLAIN, "%s", describe_text(stage, "type"));
    table_cell(table, style_of_status(state), "%s", state);
}

static void candidate_add(Table *table, const json_t *candidate) {
    const char *verdict = json_get_label(candidate, "verdict"), *promotion = json_get_label(candidate, "promotion");
    const char *reason = json_get_label(candidate, "reason");
    SCOPED(memory_release) char *flags = describe_list(json_object_get(candidate, "flags"));
    size_t files = json_array_size(json_object_get(candidate, "files"));

    if (json_is_integer(json_object_get(candidate, "rank")))
        table_cell(table, STYLE_PLAIN, "%" PRId64, json_get_int(candidate, "rank"));
    else
        table_cell(table, STYLE_PLAIN, "-");
    table_cell(table, STYLE_PLAIN, "%s", json_get_label(candidate, "fixer"));
    table_cell(table, style_of_status(verdict), "%s", verdict);
    table_cell(table, STYLE_PLAIN, "%" PRId64, json_get_int(candidate, "round"));
    table_cell(table, STYLE_PLAIN, "%.1fs", (double) json_get_int(candidate, "duration_msec") / 1000);
    if (files > 0)
        table_cell(table, STYLE_PLAIN, "%zu file%s +%" PRId64 " -%" PRId64, files, files == 1 ? "" : "s",
                   json_get_int(candidate, "added"), json_get_int(candidate, "removed"));
    else
        table_cell(table, STYLE_PLAIN, "-");
    table_cell(table, *flags ? STYLE_YELLOW : STYLE_PLAIN, "%s", *flags ? flags : "-");
    table_cell(table, STYLE_PLAIN, "%s%s%s", promotion, *promotion && *reason ? "; " : "", reason);
}

static void submission_add(Table *table, const json_t *submission) {
    const char *verdict = json_get_text(submission, "verdict") ?: "pending";

    table_cell(table, STYLE_PLAIN, "%s", json_get_label(submission, "candidate"));
    table_cell(table, STYLE_PLAIN, "%s", describe_text(submission, "profile"));
    table_cell(table, STYLE_PLAIN, "%s", json_get_label(submission, "person"));
    table_cell(table, style_of_status(verdict), "%s", verdict);
    table_cell(table, STYLE_PLAIN, "%s", json_get_label(submission, "title"));
}

static void measure_add(Table *table, const json_t *measure) {
    SCOPED(memory_release) char *staleness = describe_staleness(measure);

    table_cell(table, STYLE_DIM, "%s", json_get_label(measure, "time"));
    table_cell(table, STYLE_PLAIN, "%s", json_get_label(measure, "gate"));
    table_cell(table, STYLE_PLAIN, "%.*s", SHORT_SHA, json_get_label(measure, "tip"));
    table_cell(table, json_get_bool(measure, "stale") ? STYLE_YELLOW : STYLE_PLAIN, "%s", staleness);
}

static void event_add(Table *table, const json_t *event) {
    table_cell(table, STYLE_DIM, "%s", json_get_label(event, "time"));
    table_cell(table, STYLE_PLAIN, "%s", json_get_label(event, "text"));
}

static void job_add(Table *table, const json_t *job) {
    table_cell(table, STYLE_PLAIN, "%s", json_get_label(job, "name"));
    table_cell(table, STYLE_PLAIN, "%s", describe_text(job, "conclusion"));
    table_cell(table, STYLE_PLAIN, "%s", describe_text(job, "check"));
    table_cell(table, STYLE_PLAIN, "%s", json_get_label(job, "skip"));
}

static void push_add(Table *table, const json_t *push) {
    table_cell(table, STYLE_PLAIN, "%.*s", SHORT_SHA, json_get_label(push, "sha"));
    table_cell(table, STYLE_PLAIN, "%s%s", json_get_label(push, "kind"),
               json_get_bool(push, "undone") ? ", undone" : "");
    table_cell(table, STYLE_PLAIN, "%s", json_get_label(push, "branch"));
    table_cell(table, STYLE_PLAIN, "%s", describe_text(push, "ci"));
    table_cell(table, STYLE_PLAIN, "%s%s%s", json_get_label(json_object_get(push, "pull"), "url"),
               json_is_object(json_object_get(push, "pull")) ? " " : "", json_get_label(push, "detail"));
}

typedef struct Part {
    const char *title, *key;
    const char *columns[9]; /* Ends with NULL. */
    void (*add_row)(Table *table, const json_t *item);
} Part;

static const Part parts[] = {
    {"CI", "jobs", {"JOB", "RESULT", "CHECK", "NOTE"}, job_add},
    {"Pipeline", "pipeline", {"STAGE", "TYPE", "STATE"}, stage_add},
    {"Submissions", "submissions", {"CANDIDATE", "PROFILE", "USER", "VERDICT", "TITLE"}, submission_add},
    {"Candidates",
     "candidates",
     {"RANK", "FIXER", "VERDICT", "ROUND", "TIME", "CHANGE", "FLAGS", "NOTE"},
     candidate_add},
    {"Pushes", "pushes", {"COMMIT", "KIND", "BRANCH", "CI", "NOTE"}, push_add},
    {"Staleness", "staleness_history", {"TIME", "GATE", "TIP", "MEASURED"}, measure_add},
    {"History", "events", {"TIME", "EVENT"}, event_add},
};

static void part_print(const Part *part, const json_t *items) {
    SCOPED(table_release) Table table = {.indent = 2};

    if (json_array_size(items) == 0)
        return;
    for (; part->columns[table.columns]; table.columns++)
        table_cell(&table, STYLE_DIM, "%s", part->columns[table.columns]);
    FOR_EACH_ITEM (item, items)
        part->add_row(&table, item);
    print_styled(stdout, STYLE_BOLD, "\n%s\n", part->title);
    table_print(&table, stdout);
}

static int show(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *incident = NULL;

    int r = control_incident_call(call, "show", NULL, &incident, err);
    if (r < 0)
        return r;
    if (call->json) {
        print_json(incident);
        return EXIT_DONE;
    }
    alerts_print(stdout, json_object_get(incident, "alerts"));
    summary_print(incident);
    findings_print(incident);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        part_print(&parts[i], json_object_get(incident, parts[i].key));
    advice_print(json_object_get(incident, "advice"));
    return EXIT_DONE;
}

const Command command_show = {
    .name = "show",
    .summary = "Show an incident: its failure, culprit, pipeline, candidates and history",
    .operands = "ID",
    .least = 1,
    .most = 1,
    .examples = "darn show 12",
    .run = show,
};
