#include "cli/fix/summary.h"

#include "base/fields.h"
#include "base/text.h"
#include "cli/table.h"

enum { LOG_LINES = 15, DIFF_LINES = 400, SUGGESTION_LINES = 40, LIST_LINES = 10 };

static const char *const outcome_names[] = {
    [FIX_UNFIXED] = "unfixed", [FIX_GREEN] = "green", [FIX_FIXED] = "fixed", [FIX_NEEDS_REVIEW] = "needs-review",
    [FIX_PARTIAL] = "partial", [FIX_FLAKY] = "flaky", [FIX_INFRA] = "infra", NULL};

FixView fix_view_read(const json_t *result) {
    static const Field fields[] = {
        FIELD_ENUM(FixView, outcome, outcome_names),
        FIELD_LABEL(FixView, reason),
        FIELD_LABEL(FixView, log),
        FIELD_LABEL(FixView, directory),
        FIELD_LABEL(FixView, patch_file),
        FIELD_LABEL(FixView, apply_command),
        FIELD(FixView, applied),
        FIELD(FixView, managed),
        FIELD(FixView, moved),
        FIELD(FixView, proved),
        FIELD(FixView, staged),
        FIELD(FixView, candidates),
        FIELD(FixView, cost),
        {0},
    };
    FixView fix = {0};

    fields_read(fields, result, &fix);
    FOR_EACH_ITEM (candidate, fix.candidates)
        if (!fix.winner && text_equal(candidate_view_read(candidate).fixer, json_get_text(result, "winner")))
            fix.winner = candidate;
    fix.withdrawn =
        fix.winner && fix.outcome != FIX_FIXED && fix.outcome != FIX_NEEDS_REVIEW && fix.outcome != FIX_PARTIAL;
    return fix;
}

static void candidates_print(const json_t *candidates) {
    SCOPED(table_release) Table table = {0};

    if (json_array_size(candidates) == 0)
        return;
    table_header(&table, "FIXER", "VERDICT", "PATCH", "TIME", "NOTE", NULL);
    FOR_EACH_ITEM (item, candidates) {
        CandidateView candidate = candidate_view_read(item);
        const char *flags = render_whole_list(&table.words, candidate.flags);
        table_text(&table, STYLE_PLAIN, candidate.fixer);
        table_text(&table, *flags ? STYLE_YELLOW : style_of_status(candidate.verdict), candidate.verdict);
        table_text(&table, STYLE_PLAIN, words_change(&table.words, &candidate));
        table_cell(&table, STYLE_DIM, "%.1fs", (double) candidate.duration_msec / 1000);
        table_cell(&table, STYLE_PLAIN, "%s%s%s", flags, *flags ? ": " : "", candidate.reason);
    }
    putchar('\n');
    table_print(&table, stdout);
}

/* Jobs that were not needed, or that check nothing here, are only counted. */
static void jobs_print(const json_t *jobs) {
    SCOPED(table_release) Table table = {0};
    SCOPED(strings_release) Strings notes = {0};
    size_t others = 0;

    table_header(&table, "JOB", "AS IT IS", "PATCHED", "NOTE", NULL);
    FOR_EACH_ITEM (job, jobs) {
        const char *state = json_get_label(job, "state"), *patched = json_get_label(job, "with_patch");
        if (TEXT_IS_ANY(state, "not-run", "left-out") && !*patched) {
            others++;
            continue;
        }
        table_text(&table, STYLE_PLAIN, json_get_label(job, "name"));
        table_text(&table, style_of_status(state), state);
        table_text(&table, style_of_status(patched), patched);
        table_text(&table, STYLE_PLAIN, json_get_label(job, "reason"));
        json_to_strings(json_object_get(job, "notes"), &notes);
    }
    if (others == json_array_size(jobs))
        return;
    putchar('\n');
    table_print(&table, stdout);
    strings_sort(&notes);
    FOR_EACH_STRING (note, &notes)
        print_styled(stdout, STYLE_DIM, "%s\n", note);
    if (others > 0)
        print_styled(stdout, STYLE_DIM, "Not run: %zu more, which --json lists.\n", others);
}

static void diff_start_print(const char *diff, size_t most_lines) {
    const char *end = diff;

    for (size_t i = 0; i < most_lines && *end; i++) {
        end += strcspn(end, "\n");
        end += *end == '\n';
    }
    print_diff(stdout, diff, (size_t) (end - diff));
    if (*end)
        print_styled(stdout, STYLE_DIM, "(The patch goes on; --json has all of it.)\n");
}

static void suggestion_print(CandidateView candidate) {
    if (!text_equal(candidate.verdict, "refused") || !*candidate.patch)
        return;
    print_styled(stdout, STYLE_YELLOW, "\nRefused and not verified, from %s:\n", candidate.fixer);
    diff_start_print(candidate.patch, SUGGESTION_LINES);
}

static void log_print(const char *title, const char *log, size_t most_lines) {
    SCOPED(strings_release) Strings lines = {0};

    strings_split(&lines, log, strlen(log), '\n');
    if (log[strspn(log, " \n")] == '\0')
        return;
    print_styled(stdout, STYLE_BOLD, "\n%s\n", title);
    for (size_t i = lines.count > most_lines ? lines.count - most_lines : 0; i < lines.count; i++)
        print_styled(stdout, STYLE_PLAIN, "  %.400s\n", lines.items[i]);
}

/* Of tests' names, or of packages that moved. */
static void list_print(Renderer *words, const char *title, const json_t *list) {
    size_t count = json_array_size(list);

    if (count > 0)
        print_styled(stdout, STYLE_BOLD, "\n%s\n", title);
    FOR_EACH_ITEM (item, list)
        if (item_index < LIST_LINES)
            print_styled(stdout, STYLE_PLAIN, "  %.400s\n", json_string_value(item) ?: words_drift(words, item));
    if (count > LIST_LINES)
        print_styled(stdout, STYLE_DIM, "  (and %zu more)\n", count - LIST_LINES);
}

static void failure_print(Renderer *words, const FixView *fix, FailureView failure) {
    CulpritView culprit = culprit_view_read(failure.culprit);

    if (failure.excerpt && fix->outcome != FIX_INFRA)
        log_print("The failure:", failure.excerpt, SIZE_MAX);
    else
        log_print("The failure ends with:", fix->log, LOG_LINES);
    list_print(words, "Known failures, which do not block a fix:", failure.known_failures);
    list_print(words,
               failure.drift ? "Dependency drift:" : "Dependencies that moved, perhaps harmlessly:", failure.drifted);

    if (!culprit.files) {
        if (failure.culprit && !fix->winner)
            print_styled(stdout, STYLE_DIM, "\nNo culprit: %s\n", culprit.reason);
        return;
    }
    print_styled(stdout, STYLE_BOLD, "\nCulprit: ");
    print_styled(stdout, STYLE_PLAIN, "%s\n", words_culprit(words, &culprit, CULPRIT_AUTHOR | CULPRIT_FILES));
    if (fix->winner)
        return;
    if (*culprit.note)
        print_styled(stdout, STYLE_DIM, "(%s)\n", culprit.note);
    diff_start_print(culprit.diff, SUGGESTION_LINES);
}

void left_out_print(const json_t *result) {
    const json_t *list = json_object_get(result, "left_out");

    if (json_array_size(list) > 0)
        print_styled(stdout, STYLE_BOLD, "\nNot in the sandbox, in case the check needs it:\n");
    FOR_EACH_ITEM (item, list)
        if (item_index < LIST_LINES)
            print_styled(stdout, STYLE_PLAIN, "  %s (%s): %s\n", json_get_label(item, "path"),
                         json_get_label(item, "why"), json_get_label(item, "option"));
    if (json_array_size(list) > LIST_LINES)
        print_styled(stdout, STYLE_DIM, "  (and more; --json has up to 100)\n");
}

static void cost_print(Renderer *words, const FixView *fix) {
    SCOPED(strings_release) Strings shown = {0};

    if (json_get_int(fix->cost, "turns") == 0 && json_get_int(fix->cost, "tokens") == 0)
        return;
    printf("\nCost: %s", words_tokens(words, fix->cost));
    if (json_get_int(fix->cost, "micros") > 0)
        printf(", %s at the configured prices", words_price(words, fix->cost));
    putchar('\n');
    FOR_EACH_ITEM (item, fix->candidates) {
        CandidateView candidate = candidate_view_read(item);
        const char *transcript = json_get_text(candidate.details, "transcript");
        if (transcript && !strings_contain(&shown, transcript))
            print_styled(stdout, STYLE_DIM, "  %s: %s\n", candidate.fixer, transcript);
        strings_add(&shown, transcript ?: "");
    }
}

static void expectations_print(const json_t *expectations) {
    SCOPED(table_release) Table table = {0};

    if (json_array_size(expectations) == 0)
        return;
    table_header(&table, "EXPECTED IN", "OLD", "NEW", NULL);
    FOR_EACH_ITEM (change, expectations) {
        table_text(&table, STYLE_PLAIN, json_get_label(change, "file"));
        table_cell(&table, STYLE_RED, "%.60s", json_get_label(change, "old"));
        table_cell(&table, STYLE_GREEN, "%.60s", json_get_label(change, "new"));
    }
    putchar('\n');
    table_print(&table, stdout);
}

static void winner_print(Renderer *words, const FixView *fix, const CandidateView *winner) {
    const char *flags = render_whole_list(words, winner->flags), *dropped = render_whole_list(words, winner->dropped);
    const char *left = words_left(words, winner), *name = winner->fixer,
               *summary = json_get_text(winner->details, "summary");

    if (words_is_diagnosis(winner->flags))
        print_styled(stdout, STYLE_PLAIN, WORDS_DIAGNOSIS ". The patch from %s undoes them, and is flagged %s.\n", name,
                     flags);
    else if (*flags)
        print_styled(stdout, STYLE_PLAIN, "the patch from %s passes, but is flagged %s. Read it first.\n", name, flags);
    else
        print_styled(stdout, STYLE_PLAIN, "the patch from %s %s.\n", name,
                     *left ? "mends only part" : "makes the check pass");
    if (*left)
        print_styled(stdout, STYLE_YELLOW, "  Still red with it: %s\n", left);
    if (summary && !text_equal(summary, winner->reason))
        print_styled(stdout, STYLE_PLAIN, "  %s says: %.600s\n", name, summary);
    FOR_EACH_ITEM (why, winner->flag_reasons)
        print_styled(stdout, STYLE_YELLOW, "  %s\n", words_flag_reason(words, why));
    if (*dropped)
        print_styled(stdout, STYLE_PLAIN, "Not in the patch, as the check or `setup` writes them too: %.600s\n",
                     dropped);
    if (fix->moved)
        print_styled(stdout, STYLE_YELLOW, "Files changed while darn worked; the patch was %s with them.\n",
                     fix->proved ? "proved again" : "not proved");
    if (fix->applied)
        print_styled(stdout, STYLE_PLAIN, "Applied to %s.\n", fix->directory);
    else
        print_styled(stdout, STYLE_PLAIN, "Nothing was changed. To apply it%s:\n  %s\n",
                     fix->proved ? "" : " unproved, if it still fits", fix->apply_command);
    if (fix->staged)
        puts("darn stages nothing: a check of staged files sees the patch after `git add`.");
}

void fix_summary_print(const json_t *result) {
    SCOPED(renderer_release) Renderer words = {0};
    FixView fix = fix_view_read(result);
    CandidateView winner = candidate_view_read(fix.winner);

    failure_print(&words, &fix, failure_view_read(result));
    jobs_print(json_object_get(result, "jobs"));
    candidates_print(fix.candidates);
    if (fix.winner) {
        if (words_is_diagnosis(winner.flags))
            print_styled(stdout, STYLE_BOLD, "\nThis undoes the cause, and perhaps the point of its commit:");
        putchar('\n');
        diff_start_print(winner.patch, DIFF_LINES);
        expectations_print(json_object_get(winner.details, "expectations"));
    } else {
        FOR_EACH_ITEM (candidate, fix.candidates)
            suggestion_print(candidate_view_read(candidate));
    }
    left_out_print(result);
    cost_print(&words, &fix);
    if (json_object_get(result, "time"))
        print_styled(stdout, STYLE_DIM, "\nTook %s\n", words_time(&words, json_object_get(result, "time")));
    if (json_get_text(result, "as_of"))
        print_styled(stdout, STYLE_YELLOW, "\nThis ran with the packages of %.10s. For today's, use --as-of now.\n",
                     json_get_label(result, "as_of"));
    print_styled(stdout, style_of_status(outcome_names[fix.outcome]), "\n%s: ", outcome_names[fix.outcome]);
    if (fix.withdrawn)
        print_styled(stdout, STYLE_PLAIN, "%s\nNothing was changed. The patch is saved as %s.\n", fix.reason,
                     fix.patch_file);
    else if (fix.winner)
        winner_print(&words, &fix, &winner);
    else if (fix.outcome == FIX_UNFIXED)
        printf(
            "no fixer %s. Add one with --fixer NAME=CMD or --model NAME, or see all output with --verbose.\n"
            "If the check passes outside darn, it may need a host (--allow), a variable (--env) or a file from outside "
            "the folder (--expose).\n",
            json_array_size(fix.candidates) > 0 ? "made the check pass" : "fits this failure");
    else
        print_styled(stdout, STYLE_PLAIN, "%s\n", fix.reason);
}
