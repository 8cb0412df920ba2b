/* darn pause and darn resume. */
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/output.h"

static int brake(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *result = NULL;

    json_set_text(fields, "project", invocation_operand(call, 0));
    int r = control_call(call, call->command->name, fields, &result, err);
    if (r >= 0 && call->json)
        print_json(result);
    else if (r >= 0)
        print_styled(stdout, STYLE_PLAIN, "%s\n", json_get_label(result, "message"));
    return r;
}

const Command command_pause = {
    .name = "pause",
    .summary = "Start no repair and enter no stage until `darn resume`",
    .operands = "[PROJECT]",
    .most = 1,
    .details = "Signals are still stored, work under way finishes, and rollbacks still run. It outlasts a restart.",
    .examples = "darn pause\n"
                "darn pause shop",
    .run = brake,
};

const Command command_resume = {
    .name = "resume",
    .summary = "End a pause, and close the models' breakers",
    .operands = "[PROJECT]",
    .most = 1,
    .examples = "darn resume",
    .run = brake,
};
