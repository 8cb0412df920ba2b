#include "cli/commands.h"
#include "cli/control.h"

static int report_run(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *result = NULL;
    bool markdown = invocation_has(call, "markdown");

    if (markdown && call->json)
        return error_set(err, -EINVAL, "choose one of --markdown and --json");
    invocation_copy(call, (const char *[]){"since", "until", "project", NULL}, fields);
    if (markdown)
        json_object_set_new(fields, "markdown", json_true());
    int r = control_call(call, call->json ? "report" : "report-text", fields, &result, err);
    if (r < 0)
        return r;
    if (call->json || markdown)
        return print_result(call->json, result, "%s", json_get_label(result, "text"));
    /* Only headings start in the first column. */
    const char *text = json_get_label(result, "text");
    for (size_t size = 0; *text; text += size + (text[size] == '\n')) {
        size = strcspn(text, "\n");
        print_styled(stdout, *text == ' ' || size == 0 ? STYLE_PLAIN : STYLE_BOLD, "%.*s\n", (int) size, text);
    }
    return EXIT_DONE;
}

const Command command_report = {
    .name = "report",
    .summary = "Sum up the night: what waits for you, what was fixed, and what was not",
    .details = "Open incidents, holds and alerts are shown as they are now, whatever the period.\n"
               "A TIME is a duration back from now, a date, or a date and time, in darnd's time zone.",
    .examples = "darn report\n"
                "darn report --since 3d --project shop\n"
                "darn report --since 2025-03-01 --markdown",
    .options =
        (const CommandOption[]){
            {.name = "since", .value = "TIME", .help = "the period's start (default: 18:00 yesterday)"},
            {.name = "until", .value = "TIME", .help = "its end (default: now)"},
            {.name = "project", .value = "NAME", .help = "only this project"},
            {.name = "markdown", .help = "print Markdown"},
            {0},
        },
    .run = report_run,
};
