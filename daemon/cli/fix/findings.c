#include "cli/fix/findings.h"

#include "base/text.h"
#include "cli/incident/describe.h"
#include "cli/table.h"

#define SHORT_DETAIL 20
#define LONGEST_DETAIL 400

static void text_add(Table *table, const char *label, const char *text) {
    if (!*text)
        return;
    table_cell(table, STYLE_DIM, "%s", label);
    table_cell(table, STYLE_PLAIN, "%s", text);
}

static void list_add(Table *table, const char *label, const json_t *list) {
    SCOPED(memory_release) char *text = describe_list(list);
    text_add(table, label, text);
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

static void failure_print(const json_t *incident) {
    SCOPED(table_release) Table table = {.columns = 2, .indent = 2};
    const json_t *drifted = json_object_get(incident, "drifted");

    if (!json_get_text(incident, "excerpt"))
        return;
    text_add(&table, "Check", json_get_label(incident, "failed_check"));
    list_add(&table, "Tests", json_object_get(incident, "failed_tests"));
    list_add(&table, "Already failing", json_object_get(incident, "known_failures"));
    text_add(&table, "Fingerprint", json_get_label(incident, "fingerprint"));
    if (json_get_bool(incident, "drift") && json_array_size(drifted) == 0)
        text_add(&table, "Drift", "a dependency has probably changed");
    FOR_EACH_ITEM (change, drifted) {
        table_cell(&table, STYLE_DIM, "Drift");
        table_cell(&table, STYLE_YELLOW, "%s %s: %s -> %s", json_get_label(change, "ecosystem"),
                   json_get_label(change, "name"), describe_text(change, "from"), describe_text(change, "to"));
    }
    print_styled(stdout, STYLE_BOLD, "\nFailure\n");
    table_print(&table, stdout);
    block_print(json_get_label(incident, "excerpt"), false);
}

static void culprit_print(const json_t *culprit) {
    SCOPED(table_release) Table table = {.columns = 2, .indent = 2};
    const char *commit = json_get_text(culprit, "commit");

    if (!json_is_object(culprit))
        return;
    if (commit) {
        table_cell(&table, STYLE_DIM, "Commit");
        table_cell(&table, STYLE_PLAIN, "%.*s %s", SHORT_SHA, commit, json_get_label(culprit, "subject"));
        text_add(&table, "Author", json_get_label(culprit, "author"));
    } else if (json_object_get(culprit, "files")) {
        text_add(&table, "Commit", "none: the change is not committed");
    } else {
        text_add(&table, "Not found", json_get_label(culprit, "reason"));
    }
    SCOPED(memory_release)
    char *green =
        xstrndup(json_get_label(culprit, "last_green"), strnlen(json_get_label(culprit, "last_green"), SHORT_SHA));
    text_add(&table, "Last green", green);
    list_add(&table, "Files", json_object_get(culprit, "files"));
    print_styled(stdout, STYLE_BOLD, "\nCulprit\n");
    table_print(&table, stdout);
    block_print(json_get_label(culprit, "diff"), true);
}

static void detail_add(Table *table, const json_t *candidate, const char *text) {
    table_cell(table, STYLE_DIM, "%s", json_get_label(candidate, "fixer"));
    table_cell(table, STYLE_PLAIN, "%s", text);
}

/* Each fixer has its own keys. Short values share a line, and what does not fit one is left to --json. */
static void details_add(Table *table, const json_t *candidate) {
    SCOPED(buffer_release) Buffer brief = {0};
    const char *key;
    json_t *value;

    json_object_foreach (json_object_get(candidate, "details"), key, value) {
        SCOPED(memory_release)
        char *text = json_is_string(value)                      ? xstrdup(json_string_value(value))
                     : json_is_string(json_array_get(value, 0)) ? describe_list(value)
                                                                : json_dumps(value, JSON_ENCODE_ANY);
        if (text_empty(text) || json_is_null(value) || strlen(text) > LONGEST_DETAIL || text_equal(key, "transcript"))
            continue;
        SCOPED(memory_release) char *pair = xformat("%s: %s", key, text);
        if (strlen(text) > SHORT_DETAIL)
            detail_add(table, candidate, pair);
        else
            buffer_printf(&brief, "%s%s", brief.size > 0 ? "; " : "", pair);
    }
    if (brief.size > 0)
        detail_add(table, candidate, brief.data);

    SCOPED(memory_release) char *files = describe_list(json_object_get(candidate, "dropped"));
    if (*files) {
        table_cell(table, STYLE_DIM, "%s", json_get_label(candidate, "fixer"));
        table_cell(table, STYLE_YELLOW, "not in the patch: %s", files);
    }
    FOR_EACH_ITEM (why, json_object_get(candidate, "flag_reasons")) {
        table_cell(table, STYLE_DIM, "%s", json_get_label(candidate, "fixer"));
        table_cell(table, STYLE_YELLOW, "%s: %s", json_get_label(why, "flag"), json_get_label(why, "reason"));
    }
}

void findings_print(const json_t *incident) {
    SCOPED(table_release) Table details = {.columns = 2, .indent = 2};

    failure_print(incident);
    culprit_print(json_object_get(incident, "culprit"));
    FOR_EACH_ITEM (candidate, json_object_get(incident, "candidates"))
        details_add(&details, candidate);
    if (details.count == 0)
        return;
    print_styled(stdout, STYLE_BOLD, "\nWhat the fixers say\n");
    table_print(&details, stdout);
}

void advice_print(const json_t *advice) {
    SCOPED(table_release) Table table = {.columns = 2, .indent = 2};

    if (json_array_size(advice) == 0)
        return;
    FOR_EACH_ITEM (step, advice) {
        table_cell(&table, STYLE_BOLD, "%s", json_get_label(step, "command"));
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(step, "purpose"));
    }
    print_styled(stdout, STYLE_BOLD, "\nNext\n");
    table_print(&table, stdout);
}

void alerts_print(FILE *stream, const json_t *alerts) {
    FOR_EACH_ITEM (alert, alerts) {
        const char *until = json_get_text(alert, "until"), *text = json_get_label(alert, "text");
        SCOPED(memory_release) char *reason = text_printable(text, strlen(text), false);

        if (text_equal(json_get_text(alert, "kind"), "notify")) {
            print_styled(stream, STYLE_YELLOW, "Alert: notifications to '%s' have failed since %s: %s\n",
                         json_get_label(alert, "subject"), json_get_label(alert, "time"), reason);
            print_styled(stream, STYLE_PLAIN, "  `darn notify test %s` tries again now.\n\n",
                         json_get_label(alert, "subject"));
            continue;
        }
        print_styled(stream, STYLE_YELLOW, "Alert: the breaker of the model '%s' opened at %s: %s\n",
                     json_get_label(alert, "subject"), json_get_label(alert, "time"), reason);
        if (until)
            print_styled(stream, STYLE_PLAIN, "  Free fixers go on. The model rests until %s, or `darn resume`.\n\n",
                         until);
        else
            print_styled(stream, STYLE_PLAIN,
                         "  The next repair tries the model again. `darn resume` clears this.\n\n");
    }
}
