#include "cli/fix_summary.h"

#include <inttypes.h>

#include "base/text.h"
#include "cli/table.h"

enum { LOG_LINES = 15, DIFF_LINES = 400, SUGGESTION_LINES = 40 };

const json_t *fix_winner(const json_t *result) {
    FOR_EACH_ITEM (candidate, json_object_get(result, "candidates"))
        if (text_equal(json_get_text(candidate, "fixer"), json_get_text(result, "winner")))
            return candidate;
    return NULL;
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

static void patch_print(const json_t *candidate, size_t most_lines) {
    const char *diff = json_get_label(candidate, "patch"), *end = diff;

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
        patch_print(candidate, SUGGESTION_LINES);
    }
}

static void log_print(const char *log) {
    SCOPED(strings_release) Strings lines = {0};

    strings_split(&lines, log, strlen(log), '\n');
    if (lines.count > 0)
        print_styled(stdout, STYLE_BOLD, "\nThe failure ends with:\n");
    for (size_t i = lines.count > LOG_LINES ? lines.count - LOG_LINES : 0; i < lines.count; i++)
        print_styled(stdout, STYLE_PLAIN, "  %.400s\n", lines.items[i]);
}

static void winner_conclude(const json_t *result, const json_t *winner) {
    SCOPED(memory_release) char *flags = list_text(winner, "flags"), *dropped = list_text(winner, "dropped");
    const char *name = json_get_label(winner, "fixer");

    if (*flags)
        print_styled(stdout, STYLE_PLAIN, "the patch from %s passes, but is flagged %s. Read it first.\n", name, flags);
    else
        print_styled(stdout, STYLE_PLAIN, "the patch from %s makes the check pass.\n", name);
    if (*dropped)
        print_styled(stdout, STYLE_PLAIN, "Left out, as it passes without them: %s\n", dropped);
    if (json_get_bool(result, "moved"))
        print_styled(stdout, STYLE_YELLOW, "Files changed while darn worked; the patch was verified without that.\n");
    if (json_get_bool(result, "applied"))
        print_styled(stdout, STYLE_PLAIN, "Applied to %s.\n", json_get_label(result, "directory"));
    else
        print_styled(stdout, STYLE_PLAIN, "Nothing was changed. To apply it:\n  %s\n",
                     json_get_label(result, "apply_command"));
}

void fix_summary_print(const json_t *result) {
    const json_t *candidates = json_object_get(result, "candidates"), *winner = fix_winner(result);
    const char *outcome = json_get_label(result, "outcome");

    if (!winner)
        log_print(json_get_label(result, "log"));
    candidates_print(candidates);
    if (winner) {
        putchar('\n');
        patch_print(winner, DIFF_LINES);
    } else {
        suggestions_print(candidates);
    }
    print_styled(stdout, style_of_status(outcome), "\n%s: ", outcome);
    if (winner)
        winner_conclude(result, winner);
    else if (text_equal(outcome, "unfixed"))
        puts("no fixer made the check pass. Add one with --fixer NAME=CMD, or see all output with --verbose.");
    else
        print_styled(stdout, STYLE_PLAIN, "%s\n", json_get_label(result, "reason"));
}
