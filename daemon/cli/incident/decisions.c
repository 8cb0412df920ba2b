/* The commands that tell the daemon to act: approve, reject, retry, rollback, trigger, pause and resume. */

#include "cli/commands.h"
#include "cli/control.h"

#define PATCH_OPTION                                                                                                   \
    { .name = "patch", .value = "DIGEST", .help = "refuse unless the patch is still the one that you read" }

static int outcome_print(const Invocation *call, const json_t *incident) {
    return print_result(call->json, incident, "Incident %" PRId64 ": %s\n", json_get_int(incident, "id"),
                        json_get_label(incident, "message"));
}

/* Each command makes the call of its own name. */
static int decide(const Invocation *call, Error *err) {
    static const char *const options[] = {"patch", "stage", "candidate", "reason", NULL};
    SCOPED(json_release) json_t *incident = NULL;

    int r = control_incident_call(call, call->command->name, options, &incident, err);
    return r < 0 ? r : outcome_print(call, incident);
}

static int trigger(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *incident = NULL;

    json_set_text(fields, "project", invocation_operand(call, 0));
    if (invocation_operand(call, 1))
        json_set_text(fields, "ref", invocation_operand(call, 1));
    int r = control_call(call, "trigger", fields, &incident, err);
    return r < 0 ? r : outcome_print(call, incident);
}

static int pause_or_resume(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *result = NULL;

    json_set_text(fields, "project", invocation_operand(call, 0));
    int r = control_call(call, call->command->name, fields, &result, err);
    return r < 0 ? r : print_result(call->json, result, "%s\n", json_get_label(result, "message"));
}

const Command command_approve = {
    .name = "approve",
    .summary = "Let a waiting fix enter its next stage",
    .operands = "ID",
    .details = "It returns once the approval is stored. An approval covers one stage and one patch.",
    .examples = "darn approve 12\n"
                "darn approve 12 --patch 3f2a9c1d07be",
    .options =
        (const CommandOption[]){
            PATCH_OPTION,
            {.name = "stage", .value = "NAME", .help = "refuse unless this is the stage that it waits for"},
            {.name = "candidate", .value = "NAME", .help = "promote this fixer's patch"},
            {0},
        },
    .run = decide,
};

const Command command_reject = {
    .name = "reject",
    .summary = "Turn down a fix",
    .operands = "ID",
    .examples = "darn reject 12 --reason 'hides the real bug'",
    .options =
        (const CommandOption[]){
            {.name = "reason", .value = "TEXT", .help = "why, for the incident's history"},
            PATCH_OPTION,
            {0},
        },
    .run = decide,
};

const Command command_retry = {
    .name = "retry",
    .summary = "Repair an incident that has ended once more",
    .operands = "ID",
    .examples = "darn retry 12",
    .options = (const CommandOption[]){PATCH_OPTION, {0}},
    .run = decide,
};

const Command command_rollback = {
    .name = "rollback",
    .summary = "Undo what an incident's stages applied",
    .operands = "ID",
    .examples = "darn rollback 12",
    .options = (const CommandOption[]){PATCH_OPTION, {0}},
    .run = decide,
};

const Command command_trigger = {
    .name = "trigger",
    .summary = "Fetch a project's branch, check it, and repair it if it fails",
    .operands = "PROJECT [REF]",
    .details = "REF defaults to the project's branch. It returns once the incident is stored.",
    .examples = "darn trigger shop\n"
                "darn trigger shop release/2.1",
    .run = trigger,
};

const Command command_pause = {
    .name = "pause",
    .summary = "Start no repair and enter no stage until `darn resume`",
    .operands = "[PROJECT]",
    .details = "Signals are still stored, work under way finishes, and rollbacks still run. It outlasts a restart.",
    .examples = "darn pause\n"
                "darn pause shop",
    .run = pause_or_resume,
};

const Command command_resume = {
    .name = "resume",
    .summary = "End a pause, and close the models' breakers",
    .operands = "[PROJECT]",
    .examples = "darn resume",
    .run = pause_or_resume,
};
