/* darn show */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/control.h"

#define SHORT_DETAIL 20
#define LONGEST_DETAIL 400

static void thread_add(Table *table, const char *label, const json_t *thread) {
    if (!thread)
        return;
    table_cell(table, STYLE_DIM, "%s", label);
    table_cell(table, STYLE_PLAIN, "%" PRId64 "%s %s", json_get_int(thread, "number"),
               text_equal(json_get_text(thread, "origin"), "fork") ? " (from a fork)" : "",
               json_get_label(thread, "url"));
}

static void forge_add(Table *table, const IncidentView *incident) {
    const char *error = json_get_text(incident->comment, "error"), *next = json_get_text(incident->comment, "next_try");
    Renderer *words = &table->words;

    thread_add(table, "Pull", incident->pull);
    thread_add(table, "Issue", incident->issue);
    table_fact(table, "Merged with", STYLE_PLAIN, incident->merged);
    if (incident->parent)
        table_fact(table, "Parent", STYLE_PLAIN,
                   render_piece(words, "incident %" PRId64 ", which made this commit", incident->parent));
    if (incident->group)
        table_fact(table, "Group", STYLE_PLAIN,
                   render_piece(words, "incident %" PRId64 ", which has the same failure", incident->group));
    table_fact(table, "Comment", STYLE_PLAIN, json_get_label(incident->comment, "url"));
    if (error)
        table_fact(table, "Outbox", STYLE_YELLOW,
                   next ? render_piece(words, "%s; trying again at %s", error, next) : error);
}

static void summary_print(const IncidentView *incident, const char *age) {
    SCOPED(table_release) Table table = {.columns = 2, .indent = 2};
    Renderer *words = &table.words;

    print_styled(stdout, STYLE_BOLD, "Incident %" PRId64 ": %s, %s at %.*s\n", incident->id, incident->project,
                 words_branch(incident->ref), SHORT_SHA, incident->sha);
    table_fact(&table, "State", style_of_status(incident->state), words_state(words, incident));
    table_fact(&table, "Reason", STYLE_PLAIN, incident->reason);
    table_fact(&table, "Opened", STYLE_PLAIN,
               render_piece(words, "%s by %s, %s ago", incident->created, incident->source, age));
    forge_add(&table, incident);
    table_fact(&table, "Worker", STYLE_PLAIN, json_get_label(incident->worker, "node"));
    table_fact(&table, "Nomad job", STYLE_PLAIN, json_get_label(incident->worker, "job"));
    table_fact(&table, "Nomad", STYLE_YELLOW, json_get_label(incident->worker, "trouble"));
    table_fact(&table, "Fixer", STYLE_PLAIN, incident->fixer);
    table_fact(&table, "Patch", STYLE_PLAIN, incident->digest);
    table_fact(&table, "Files", STYLE_PLAIN, render_list(words, incident->files));
    table_fact(&table, "Note", STYLE_YELLOW, words_is_diagnosis(incident->flags) ? WORDS_DIAGNOSIS : "");
    table_fact(&table, "Flags", STYLE_YELLOW, render_list(words, incident->flags));
    table_fact(&table, "Staleness", STYLE_PLAIN, words_staleness(words, incident->staleness));
    if (incident->usage)
        table_fact(&table, "Usage", STYLE_PLAIN, words_usage(words, incident->usage));
    if (incident->cost)
        table_fact(
            &table, "Cost", STYLE_PLAIN,
            render_piece(words, "%s for %s", words_price(words, incident->cost), words_tokens(words, incident->cost)));
    table_fact(&table, "Next", STYLE_PLAIN, incident->next);
    table_print(&table, stdout);
}

/* Indented, so that no line of a project's output can pass for darn's own. */
static void block_print(const char *text, bool is_diff) {
    if (*text)
        putchar('\n');
    while (*text) {
        int length = (int) strcspn(text, "\n");
        Style style = is_diff && *text == '+' ? STYLE_GREEN : is_diff && *text == '-' ? STYLE_RED : STYLE_PLAIN;
        print_styled(stdout, style, "    %.*s\n", length, text);
        text += length + (text[length] == '\n');
    }
}

static void failure_print(const FailureView *failure) {
    SCOPED(table_release) Table table = {.columns = 2, .indent = 2};

    table_fact(&table, "Check", STYLE_PLAIN, failure->failed_check);
    table_fact(&table, "Tests", STYLE_PLAIN, render_list(&table.words, failure->failed_tests));
    table_fact(&table, "Already failing", STYLE_PLAIN, render_list(&table.words, failure->known_failures));
    table_fact(&table, "Fingerprint", STYLE_PLAIN, failure->fingerprint);
    table_fact(&table, "Repair took", STYLE_PLAIN, words_time(&table.words, failure->time));
    if (failure->drift && json_array_size(failure->drifted) == 0)
        table_fact(&table, "Drift", STYLE_PLAIN, "a dependency has probably changed");
    FOR_EACH_ITEM (change, failure->drifted)
        table_fact(&table, "Drift", STYLE_YELLOW, words_drift(&table.words, change));
    print_styled(stdout, STYLE_BOLD, "\nFailure\n");
    table_print(&table, stdout);
    block_print(failure->excerpt, false);
}

static void culprit_print(CulpritView culprit) {
    SCOPED(table_release) Table table = {.columns = 2, .indent = 2};
    Renderer *words = &table.words;

    if (*culprit.commit) {
        table_fact(&table, "Commit", STYLE_PLAIN,
                   render_piece(words, "%.*s %s", SHORT_SHA, culprit.commit, culprit.subject));
        table_fact(&table, "Author", STYLE_PLAIN, culprit.author);
    } else if (culprit.files) {
        table_fact(&table, "Commit", STYLE_PLAIN, "none: the change is not committed");
    } else {
        table_fact(&table, "Not found", STYLE_PLAIN, culprit.reason);
    }
    table_fact(&table, "Last green", STYLE_PLAIN, render_piece(words, "%.*s", SHORT_SHA, culprit.last_green));
    table_fact(&table, "Files", STYLE_PLAIN, render_list(words, culprit.files));
    table_print_section(&table, "Culprit", stdout);
    block_print(culprit.diff, true);
}

/* Each fixer has its own keys. Short values share a line, and what does not fit one is left to --json. */
static void details_add(Table *table, CandidateView candidate) {
    SCOPED(renderer_release) Renderer brief = {0};
    Renderer *words = &table->words;

    FOR_EACH_PAIR (key, value, candidate.details) {
        SCOPED(memory_release) char *spelt = json_dumps(value, JSON_ENCODE_ANY);
        const char *text = json_string_value(value)
                               ?: json_is_string(json_array_get(value, 0)) ? render_list(words, value)
                                                                           : spelt;
        if (text_empty(text) || json_is_null(value) || strlen(text) > LONGEST_DETAIL ||
            TEXT_IS_ANY(key, "transcript", "left", "lead", "expectations"))
            continue;
        if (strlen(text) > SHORT_DETAIL)
            table_fact(table, candidate.fixer, STYLE_PLAIN, render_piece(words, "%s: %s", key, text));
        else
            render_put(&brief, "%s%s: %s", brief.text.size > 0 ? "; " : "", key, text);
    }
    table_fact(table, candidate.fixer, STYLE_PLAIN, buffer_text(&brief.text));
    if (*words_left(words, &candidate))
        table_fact(table, candidate.fixer, STYLE_YELLOW,
                   render_piece(words, "still red: %s", words_left(words, &candidate)));
    if (json_array_size(candidate.dropped) > 0)
        table_fact(table, candidate.fixer, STYLE_YELLOW,
                   render_piece(words, "not in the patch: %s", render_list(words, candidate.dropped)));
    FOR_EACH_ITEM (why, candidate.flag_reasons)
        table_fact(table, candidate.fixer, STYLE_YELLOW, words_flag_reason(words, why));
}

static void verdict_add(Table *table, const json_t *submission) {
    const char *verdict = json_get_text(submission, "verdict") ?: "pending";
    table_text(table, style_of_status(verdict), verdict);
}

static void time_add(Table *table, const json_t *row) {
    table_cell(table, STYLE_PLAIN, "%.1fs", (double) candidate_view_read(row).duration_msec / 1000);
}

static void change_add(Table *table, const json_t *row) {
    CandidateView candidate = candidate_view_read(row);
    table_text(table, STYLE_PLAIN, words_change(&table->words, &candidate));
}

static void candidate_note_add(Table *table, const json_t *row) {
    CandidateView candidate = candidate_view_read(row);
    table_cell(table, STYLE_PLAIN, "%s%s%s", candidate.promotion, *candidate.promotion && *candidate.reason ? "; " : "",
               candidate.reason);
}

static void push_kind_add(Table *table, const json_t *row) {
    PushView push = push_view_read(row);
    table_cell(table, STYLE_PLAIN, "%s%s", push.kind, push.undone ? ", undone" : "");
}

static void push_note_add(Table *table, const json_t *row) {
    PushView push = push_view_read(row);
    table_cell(table, STYLE_PLAIN, "%s%s%s", push.pull.url, *push.pull.url ? " " : "", push.detail);
}

static void measure_add(Table *table, const json_t *row) {
    table_text(table, staleness_view_read(row).stale ? STYLE_YELLOW : STYLE_PLAIN, words_staleness(&table->words, row));
}

/* clang-format off */
static const struct {
    const char *heading, *key;
    Column columns[9];
} lists[] = {
    {"CI", "jobs", {{"JOB", .key = "name"}, {"RESULT", "conclusion", .kind = CELL_OPTIONAL},
                    {"CHECK", "check", .kind = CELL_OPTIONAL}, {"NOTE", .key = "skip"}}},
    {"Pipeline", "pipeline", {{"STAGE", .key = "name"}, {"TYPE", "type", .kind = CELL_OPTIONAL},
                              {"STATE", "state", .kind = CELL_STATUS}}},
    {"Submissions", "submissions", {{"CANDIDATE", .key = "candidate"}, {"PROFILE", "profile", .kind = CELL_OPTIONAL},
                                    {"USER", .key = "person"}, {"VERDICT", .add = verdict_add},
                                    {"TITLE", .key = "title"}}},
    {"Candidates", "candidates", {{"RANK", "rank", .kind = CELL_NUMBER}, {"FIXER", .key = "fixer"},
                                  {"VERDICT", "verdict", .kind = CELL_STATUS}, {"ROUND", "round", .kind = CELL_COUNT},
                                  {"TIME", .add = time_add}, {"CHANGE", .add = change_add},
                                  {"FLAGS", "flags", CELL_LIST, .style = STYLE_YELLOW},
                                  {"NOTE", .add = candidate_note_add}}},
    {"Pushes", "pushes", {{"COMMIT", "sha", .kind = CELL_COMMIT}, {"KIND", .add = push_kind_add},
                          {"BRANCH", .key = "branch"}, {"CI", "ci", .kind = CELL_OPTIONAL},
                          {"NOTE", .add = push_note_add}}},
    {"Staleness", "staleness_history", {{"TIME", "time", .style = STYLE_DIM}, {"GATE", .key = "gate"},
                                        {"TIP", "tip", .kind = CELL_COMMIT}, {"MEASURED", .add = measure_add}}},
    {"History", "events", {{"TIME", "time", .style = STYLE_DIM}, {"EVENT", .key = "text"}}},
};
/* clang-format on */

static void incident_print(const json_t *document) {
    SCOPED(table_release) Table details = {.columns = 2, .indent = 2}, advice = {.columns = 2, .indent = 2};
    IncidentView incident = incident_view_read(document);
    FailureView failure = failure_view_read(document);

    print_alerts(stdout, incident.alerts);
    summary_print(&incident, age_text(document).text);
    if (failure.excerpt)
        failure_print(&failure);
    culprit_print(culprit_view_read(failure.culprit));
    FOR_EACH_ITEM (candidate, incident.candidates)
        details_add(&details, candidate_view_read(candidate));
    table_print_section(&details, "What the fixers say", stdout);

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        SCOPED(table_release) Table table = {.indent = 2};
        const json_t *rows = json_object_get(document, lists[i].key);
        if (json_array_size(rows) > 0)
            table_fill(&table, lists[i].columns, STYLE_DIM, rows);
        table_print_section(&table, lists[i].heading, stdout);
    }
    FOR_EACH_ITEM (step, incident.advice) {
        table_cell(&advice, STYLE_BOLD, "%s", json_get_label(step, "command"));
        table_cell(&advice, STYLE_PLAIN, "%s", json_get_label(step, "purpose"));
    }
    table_print_section(&advice, "Next", stdout);
}

static int show(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *incident = NULL;

    int r = control_incident_call(call, "show", NULL, &incident, err);
    if (r >= 0 && call->json)
        print_json(incident);
    else if (r >= 0)
        incident_print(incident);
    return r;
}

const Command command_show = {
    .name = "show",
    .summary = "Show an incident: its failure, culprit, pipeline, candidates and history",
    .operands = "ID",
    .examples = "darn show 12",
    .run = show,
};
