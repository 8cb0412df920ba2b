/* darn try */
#include "base/text.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/fix/progress.h"
#include "cli/fix/summary.h"
#include "cli/sandbox/policy_options.h"
#include "cli/table.h"

enum { TRY_LIMIT = 64, COMMAND_SHOWN = 48 };

static int spec_build(const Invocation *call, json_t *spec, Error *err) {
    if (call->operands.count > TRY_LIMIT)
        return error_set(err, -EINVAL, "more than %d commands are given", TRY_LIMIT);
    json_object_set_new(spec, "project", json_object());
    json_object_set_new(spec, "commands", json_from_strings(&call->operands));

    int r = option_directory(invocation_value(call, "directory") ?: ".", spec, err);
    for (size_t i = 0; r >= 0 && i < call->operands.count; i++)
        r = option_command_check("`darn try`", invocation_operand(call, i), err);
    if (r >= 0)
        r = recipe_options_read(call, json_object_get(spec, "project"), err);
    return r < 0 ? r : policy_options_read(call, spec, err);
}

static void command_cell(Table *table, const char *command) {
    size_t length = strcspn(command, "\n");

    length = utf8_head_size(command, length > COMMAND_SHOWN ? COMMAND_SHOWN - 3 : length);
    table_cell(table, STYLE_PLAIN, "%.*s%s", (int) length, command, command[length] ? "..." : "");
}

static void note_cell(Table *table, const CandidateView *candidate) {
    const char *flags = render_list(&table->words, candidate->flags);
    SCOPED(memory_release) char *last = text_last_line(candidate->log, strlen(candidate->log));

    if (*candidate->reason)
        table_cell(table, STYLE_PLAIN, "%s", candidate->reason);
    else if (candidate->refused)
        table_cell(table, STYLE_YELLOW, "the guard refuses its patch: %s", candidate->refused);
    else
        table_cell(table, *flags ? STYLE_YELLOW : STYLE_DIM, "%s", *flags ? flags : last);
}

static void comparison_print(const json_t *candidates) {
    SCOPED(table_release) Table table = {.clip = true};

    table_header(&table, "#", "COMMAND", "VERDICT", "TIME", "CPU", "MEMORY", "CHANGES", "NOTE", NULL);
    FOR_EACH_ITEM (item, candidates) {
        CandidateView candidate = candidate_view_read(item);
        UsageView usage = usage_view_read(candidate.usage);

        table_cell(&table, STYLE_DIM, "%zu", item_index + 1);
        command_cell(&table, candidate.command);
        table_text(&table, style_of_status(candidate.verdict), candidate.verdict);
        table_cell(&table, STYLE_PLAIN, "%.2fs", (double) candidate.duration_msec / 1000);
        /* A command that ran used some of each, so zero means that nothing measured it. */
        table_text(&table, STYLE_PLAIN,
                   usage.cpu_seconds > 0 ? render_piece(&table.words, "%.2fs", usage.cpu_seconds) : "");
        table_text(&table, STYLE_PLAIN, usage.peak_memory > 0 ? size_text(usage.peak_memory).text : "");
        table_text(&table, STYLE_PLAIN, words_change(&table.words, &candidate));
        note_cell(&table, &candidate);
    }
    table_print(&table, stdout);
}

static int try(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *spec = json_object(), *result = NULL;

    int r = spec_build(call, spec, err);
    if (r < 0 || (r = progress_job_run(call, "try", spec, NULL, &result, err)) < 0)
        return r;
    const json_t *candidates = json_object_get(result, "candidates");
    size_t passed = verdict_count(candidates, "passed"), broken = verdict_count(candidates, "error");

    json_set_int(result, "passed", (int64_t) passed);
    if (call->json) {
        print_json(result);
    } else {
        comparison_print(candidates);
        left_out_print(result);
        FOR_EACH_ITEM (item, invocation_has(call, "diff") ? candidates : NULL) {
            CandidateView candidate = candidate_view_read(item);
            if (*candidate.patch)
                print_styled(stdout, STYLE_BOLD, "\n#%zu: %s\n", item_index + 1, candidate.command);
            print_diff(stdout, candidate.patch, strlen(candidate.patch));
        }
    }
    return passed > 0 ? EXIT_DONE : broken == json_array_size(candidates) ? EXIT_HOST : EXIT_FAILED;
}

const Command command_try = {
    .name = "try",
    .summary = "Run each command in its own copy of a folder, and compare them",
    .operands = "CMD...",
    .details = "Each CMD is one argument. It passes if it exits 0 and the check, if one is given, then passes in the\n"
               "same copy. The folder is never changed.\n"
               "\n"
               "Exit status: 0 if any passes; 1 if none does; 2 usage; 3 setup or the sandbox failed.",
    .examples = "darn try 'make CC=gcc' 'make CC=clang'\n"
                "darn try --allow npm --check 'npm test' 'npm install react@18' 'npm install react@19'",
    .options =
        (const CommandOption[]){
            {.name = "directory", .letter = 'C', .value = "DIR", .help = "the folder (default: the current one)"},
            {.name = "check", .value = "CMD", .help = "what must pass after each command"},
            {.name = "setup", .value = "CMD", .help = "run this once, before the copies are made"},
            {.name = "timeout", .value = "TIME", .help = "the limit for each command (default: 10m)"},
            LIMIT_OPTIONS,
            SYSTEM_OPTIONS,
            {.name = "diff", .help = "print each command's patch too"},
            {.name = "verbose", .letter = 'v', .help = "show the output of every command"},
            {0},
        },
    .run = try,
};
