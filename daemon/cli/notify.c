#include "cli/commands.h"
#include "cli/control.h"

static int channels_list(const Invocation *call, Error *err) {
    static const RowList channels = {
        "No channels: the configuration has no `notify`.",
        .columns = {{"CHANNEL", "name", .style = STYLE_BOLD},
                    {"TYPE", .key = "type"},
                    {"PENDING", "pending", .kind = CELL_COUNT},
                    {"DROPPED", "dropped", .kind = CELL_COUNT},
                    {"LAST SENT", "sent", .kind = CELL_OPTIONAL},
                    {"NEXT TRY", "next_try", .kind = CELL_OPTIONAL},
                    {"ERROR", "error", CELL_OPTIONAL, .style = STYLE_RED}},
    };
    return control_list(call, "channels", NULL, &channels, err);
}

static int channel_test(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *result = NULL;

    json_set_text(fields, "channel", invocation_operand(call, 0));
    int r = control_call(call, "channel-test", fields, &result, err);
    if (r < 0)
        return r;
    return print_result(call->json, result, "%s took the test message.\n", json_get_label(result, "channel"));
}

static const Command list = {
    .name = "list",
    .summary = "List the channels, with what is pending and what went wrong",
    .examples = "darn notify list",
    .run = channels_list,
};

static const Command test = {
    .name = "test",
    .summary = "Have darnd send a test message, and wait for the answer",
    .operands = "CHANNEL",
    .details = "If it arrives, the channel's pending messages are tried again at once.",
    .examples = "darn notify test ops",
    .run = channel_test,
};

const Command command_notify = {
    .name = "notify",
    .summary = "List and test the channels that notifications go to",
    .operands = "COMMAND",
    .examples = "darn notify list\n"
                "darn notify test ops",
    .commands = (const Command *const[]){&list, &test, NULL},
};
