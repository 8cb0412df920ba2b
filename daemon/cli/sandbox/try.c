/* darn try */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/fix/left_out.h"
#include "cli/fix/progress.h"
#include "cli/incident/describe.h"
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

    length = length > COMMAND_SHOWN ? COMMAND_SHOWN - 3 : length;
    while (length > 0 && (command[length] & 0xc0) == 0x80)
        length--;
    table_cell(table, STYLE_PLAIN, "%.*s%s", (int) length, command, command[length] ? "..." : "");
}

static void note_cell(Table *table, const json_t *candidate) {
    SCOPED(memory_release) char *flags = describe_list(json_object_get(candidate, "flags"));
    const char *log = json_get_label(candidate, "log");
    SCOPED(memory_release) char *last = text_last_line(log, strlen(log));

    if (*json_get_label(candidate, "reason"))
        table_cell(table, STYLE_PLAIN, "%s", json_get_label(candidate, "reason"));
    else if (json_get_text(candidate, "refused"))
        table_cell(table, STYLE_YELLOW, "the guard refuses its patch: %s", json_get_label(candidate, "refused"));
    else
        table_cell(table, *flags ? STYLE_YELLOW : STYLE_DIM, "%s", *flags ? flags : last);
}

/* A command that ran used some of each, so zero means that nothing measured it. */
static void usage_cells(Table *table, const json_t *usage) {
    double seconds = json_number_value(json_object_get(usage, "cpu_seconds"));
    int64_t memory = json_get_int(usage, "peak_memory");

    if (seconds > 0)
        table_cell(table, STYLE_PLAIN, "%.2fs", seconds);
    else
        table_cell(table, STYLE_PLAIN, "-");
    table_cell(table, STYLE_PLAIN, "%s", memory > 0 ? size_text((uint64_t) memory).text : "-");
}

static void comparison_print(const json_t *candidates) {
    SCOPED(table_release) Table table = {.clip = true};
    size_t number = 0;

    table_header(&table, "#", "COMMAND", "VERDICT", "TIME", "CPU", "MEMORY", "CHANGES", "NOTE", NULL);
    FOR_EACH_ITEM (candidate, candidates) {
        const char *verdict = json_get_label(candidate, "verdict");
        size_t files = json_array_size(json_object_get(candidate, "files"));

        table_cell(&table, STYLE_DIM, "%zu", ++number);
        command_cell(&table, json_get_label(candidate, "command"));
        table_cell(&table, style_of_status(verdict), "%s", verdict);
        table_cell(&table, STYLE_PLAIN, "%.2fs", (double) json_get_int(candidate, "duration_msec") / 1000);
        usage_cells(&table, json_object_get(candidate, "usage"));
        if (files > 0)
            table_cell(&table, STYLE_PLAIN, "%zu file%s, +%" PRId64 " -%" PRId64, files, files == 1 ? "" : "s",
                       json_get_int(candidate, "added"), json_get_int(candidate, "removed"));
        else
            table_cell(&table, STYLE_DIM, "-");
        note_cell(&table, candidate);
    }
    table_print(&table, stdout);
}

static void patches_print(const json_t *candidates) {
    size_t number = 0;

    FOR_EACH_ITEM (candidate, candidates) {
        const char *patch = json_get_label(candidate, "patch");
        number++;
        if (*patch)
            print_styled(stdout, STYLE_BOLD, "\n#%zu: %s\n", number, json_get_label(candidate, "command"));
        print_diff(stdout, patch, strlen(patch));
    }
}

static int try(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *spec = json_object(), *result = NULL;
    SCOPED(progress_release) Progress progress = {0};
    size_t passed = 0, broken = 0;

    int r = spec_build(call, spec, err);
    if (r < 0)
        return r;
    JobWatcher watcher = progress_start(&progress, invocation_has(call, "verbose"));
    r = job_run("try", call->state, spec, &watcher, &result, err);
    progress_erase(&progress);
    if (r < 0)
        return r;

    const json_t *candidates = json_object_get(result, "candidates");
    FOR_EACH_ITEM (candidate, candidates) {
        passed += text_equal(json_get_text(candidate, "verdict"), "passed");
        broken += text_equal(json_get_text(candidate, "verdict"), "error");
    }
    json_set_int(result, "passed", (int64_t) passed);
    if (call->json)
        print_json(result);
    else
        comparison_print(candidates);
    if (!call->json)
        left_out_print(result);
    if (!call->json && invocation_has(call, "diff"))
        patches_print(candidates);
    return passed > 0 ? EXIT_DONE : broken == json_array_size(candidates) ? EXIT_HOST : EXIT_FAILED;
}

const Command command_try = {
    .name = "try",
    .summary = "Run each command in its own copy of a folder, and compare them",
    .operands = "CMD...",
    .least = 1,
    .most = SIZE_MAX,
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
