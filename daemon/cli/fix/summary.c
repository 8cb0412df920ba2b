#include "cli/fix/summary.h"

#include <inttypes.h>

#include "base/text.h"
#include "cli/fix/left_out.h"
#include "cli/table.h"

enum { LOG_LINES = 15, DIFF_LINES = 400, SUGGESTION_LINES = 40, LIST_LINES = 10 };

const json_t *fix_winner(const json_t *result) {
    FOR_EACH_ITEM (candidate, json_object_get(result, "candidates"))
        if (text_equal(json_get_text(candidate, "fixer"), json_get_text(result, "winner")))
            return candidate;
    return NULL;
}

bool fix_is_withdrawn(const json_t *result) {
    const char *outcome = json_get_label(result, "outcome");
    bool stands = text_equal(outcome, "fixed") || text_equal(outcome, "needs-review");

    return fix_winner(result) && !stands;
}

static char *list_text(const json_t *object, const char *key) {
    SCOPED(strings_release) Strings items = {0};

    json_to_strings(json_object_get(object, key), &items);
    return strings_join(&items, ", ");
}

static void candidate_row(Table *table, const json_t *candidate) {
    const char *verdict = json_get_label(candidate, "verdict");
    SCOPED(memory_release) char *flags = list_text(candidate, "flags");
    size_t files = json_array_size(json_object_get(candidate, "files"));

    table_cell(table, STYLE_PLAIN, "%s", json_get_label(candidate, "fixer"));
    table_cell(table, *flags ? STYLE_YELLOW : style_of_status(verdict), "%s", verdict);
    if (files > 0)
        table_cell(table, STYLE_PLAIN, "%zu file%s, +%" PRId64 " -%" PRId64, files, files == 1 ? "" : "s",
                   json_get_int(candidate, "added"), json_get_int(candidate, "removed"));
    else
        table_cell(table, STYLE_DIM, "-");
    table_cell(table, STYLE_DIM, "%.1fs", (double) json_get_int(candidate, "duration_msec") / 1000);
    table_cell(table, STYLE_PLAIN, "%s%s%s", flags, *flags ? ": " : "", json_get_label(candidate, "reason"));
}

static void candidates_print(const json_t *candidates) {
    SCOPED(table_release) Table table = {0};

    if (json_array_size(candidates) == 0)
        return;
    table_header(&table, "FIXER", "VERDICT", "PATCH", "TIME", "NOTE", NULL);
    FOR_EACH_ITEM (candidate, candidates)
        candidate_row(&table, candidate);
    putchar('\n');
    table_print(&table, stdout);
}

static void patch_print(const char *diff, size_t most_lines) {
    const char *end = diff;

    for (size_t i = 0; i < most_lines && *end; i++) {
        end += strcspn(end, "\n");
        end += *end == '\n';
    }
    print_diff(stdout, diff, (size_t) (end - diff));
    if (*end)
        print_styled(stdout, STYLE_DIM, "(The patch goes on; --json has all of it.)\n");
}

static void suggestions_print(const json_t *candidates) {
    FOR_EACH_ITEM (candidate, candidates) {
        if (!text_equal(json_get_text(candidate, "verdict"), "refused") || !*json_get_label(candidate, "patch"))
            continue;
        print_styled(stdout, STYLE_YELLOW, "\nRefused and not verified, from %s:\n",
                     json_get_label(candidate, "fixer"));
        patch_print(json_get_label(candidate, "patch"), SUGGESTION_LINES);
    }
}

static void log_print(const char *title, const char *log, size_t most_lines) {
    SCOPED(strings_release) Strings lines = {0};

    strings_split(&lines, log, strlen(log), '\n');
    if (lines.count > 0)
        print_styled(stdout, STYLE_BOLD, "\n%s\n", title);
    for (size_t i = lines.count > most_lines ? lines.count - most_lines : 0; i < lines.count; i++)
        print_styled(stdout, STYLE_PLAIN, "  %.400s\n", lines.items[i]);
}

static void test_print(const json_t *id) {
    print_styled(stdout, STYLE_PLAIN, "  %.400s\n", json_string_value(id) ?: "");
}

static void package_print(const json_t *moved) {
    print_styled(stdout, STYLE_PLAIN, "  %s %s -> %s (%s)\n", json_get_label(moved, "name"),
                 json_get_text(moved, "from") ?: "none", json_get_text(moved, "to") ?: "none",
                 json_get_label(moved, "ecosystem"));
}

static void list_print(const char *title, const json_t *list, void (*item_print)(const json_t *item)) {
    size_t count = json_array_size(list);

    if (count > 0)
        print_styled(stdout, STYLE_BOLD, "\n%s\n", title);
    for (size_t i = 0; i < count && i < LIST_LINES; i++)
        item_print(json_array_get(list, i));
    if (count > LIST_LINES)
        print_styled(stdout, STYLE_DIM, "  (and %zu more)\n", count - LIST_LINES);
}

static void culprit_print(const json_t *culprit, bool with_winner) {
    const char *commit = json_get_text(culprit, "commit"), *note = json_get_text(culprit, "note");

    if (!json_object_get(culprit, "files")) {
        if (culprit && !with_winner)
            print_styled(stdout, STYLE_DIM, "\nNo culprit: %s\n", json_get_label(culprit, "reason"));
        return;
    }
    SCOPED(memory_release) char *files = list_text(culprit, "files");
    print_styled(stdout, STYLE_BOLD, "\nCulprit: ");
    if (commit)
        print_styled(stdout, STYLE_PLAIN, "%.12s \"%s\" by %s", commit, json_get_label(culprit, "subject"),
                     json_get_label(culprit, "author"));
    else
        print_styled(stdout, STYLE_PLAIN, "an uncommitted change");
    print_styled(stdout, STYLE_PLAIN, "%s%.400s\n", *files ? ", in " : "", files);
    if (with_winner)
        return;
    if (note)
        print_styled(stdout, STYLE_DIM, "(%s)\n", note);
    patch_print(json_get_label(culprit, "diff"), SUGGESTION_LINES);
}

static void findings_print(const json_t *result, bool with_winner) {
    if (json_get_text(result, "excerpt") && !text_equal(json_get_text(result, "outcome"), "infra"))
        log_print("The failure:", json_get_text(result, "excerpt"), SIZE_MAX);
    else
        log_print("The failure ends with:", json_get_label(result, "log"), LOG_LINES);
    list_print("Known failures, which do not block a fix:", json_object_get(result, "known_failures"), test_print);
    list_print(json_get_bool(result, "drift") ? "Dependency drift:" : "Dependencies that moved, perhaps harmlessly:",
               json_object_get(result, "drifted"), package_print);
    culprit_print(json_object_get(result, "culprit"), with_winner);
}

static void cost_print(const json_t *result) {
    const json_t *cost = json_object_get(result, "cost");
    int64_t turns = json_get_int(cost, "turns"), micros = json_get_int(cost, "micros");

    if (turns == 0 && json_get_int(cost, "tokens") == 0)
        return;
    printf("\nCost: %" PRId64 " tokens in %" PRId64 " turn%s", json_get_int(cost, "tokens"), turns,
           turns == 1 ? "" : "s");
    if (micros > 0)
        printf(", %.4f at the configured prices", (double) micros / 1e6);
    putchar('\n');
    FOR_EACH_ITEM (candidate, json_object_get(result, "candidates")) {
        const char *transcript = json_get_text(json_object_get(candidate, "details"), "transcript");
        if (transcript && !json_object_get(candidate, "chain"))
            print_styled(stdout, STYLE_DIM, "  %s: %s\n", json_get_label(candidate, "fixer"), transcript);
    }
}

static void winner_conclude(const json_t *result, const json_t *winner) {
    SCOPED(memory_release) char *flags = list_text(winner, "flags"), *dropped = list_text(winner, "dropped");
    const char *name = json_get_label(winner, "fixer");
    const char *summary = json_get_text(json_object_get(winner, "details"), "summary");

    if (*flags)
        print_styled(stdout, STYLE_PLAIN, "the patch from %s passes, but is flagged %s. Read it first.\n", name, flags);
    else
        print_styled(stdout, STYLE_PLAIN, "the patch from %s makes the check pass.\n", name);
    if (summary && !text_equal(summary, json_get_text(winner, "reason")))
        print_styled(stdout, STYLE_PLAIN, "  %s says: %.600s\n", name, summary);
    FOR_EACH_ITEM (why, json_object_get(winner, "flag_reasons"))
        print_styled(stdout, STYLE_YELLOW, "  %s: %s\n", json_get_label(why, "flag"), json_get_label(why, "reason"));
    if (*dropped)
        print_styled(stdout, STYLE_PLAIN, "Not in the patch, as the check or `setup` writes them too: %.600s\n",
                     dropped);
    if (json_get_bool(result, "moved"))
        print_styled(stdout, STYLE_YELLOW, "Files changed while darn worked; the patch was %s with them.\n",
                     json_get_bool(result, "proved") ? "proved again" : "not proved");
    if (json_get_bool(result, "applied"))
        print_styled(stdout, STYLE_PLAIN, "Applied to %s.\n", json_get_label(result, "directory"));
    else
        print_styled(stdout, STYLE_PLAIN, "Nothing was changed. To apply it%s:\n  %s\n",
                     json_get_bool(result, "proved") ? "" : " unproved, if it still fits",
                     json_get_label(result, "apply_command"));
    if (json_get_bool(result, "staged"))
        print_styled(stdout, STYLE_PLAIN,
                     "darn stages nothing: a check of staged files sees the patch after `git add`.\n");
}

void fix_summary_print(const json_t *result) {
    const json_t *candidates = json_object_get(result, "candidates"), *winner = fix_winner(result);
    const char *outcome = json_get_label(result, "outcome");

    findings_print(result, winner);
    candidates_print(candidates);
    if (winner) {
        putchar('\n');
        patch_print(json_get_label(winner, "patch"), DIFF_LINES);
    } else {
        suggestions_print(candidates);
    }
    left_out_print(result);
    cost_print(result);
    print_styled(stdout, style_of_status(outcome), "\n%s: ", outcome);
    if (fix_is_withdrawn(result))
        print_styled(stdout, STYLE_PLAIN, "%s\nNothing was changed. The patch is saved as %s.\n",
                     json_get_label(result, "reason"), json_get_label(result, "patch_file"));
    else if (winner)
        winner_conclude(result, winner);
    else if (text_equal(outcome, "unfixed"))
        printf(
            "no fixer %s. Add one with --fixer NAME=CMD or --model NAME, or see all output with --verbose.\n"
            "If the check passes outside darn, it may need a host (--allow), a variable (--env) or a file from outside "
            "the folder (--expose).\n",
            json_array_size(candidates) > 0 ? "made the check pass" : "fits this failure");
    else
        print_styled(stdout, STYLE_PLAIN, "%s\n", json_get_label(result, "reason"));
}
