#include "cli/commands.h"
#include "cli/control.h"
#include "cli/incident/describe.h"
#include "cli/table.h"

static void channels_print(const json_t *channels) {
    SCOPED(table_release) Table table = {0};

    table_header(&table, "CHANNEL", "TYPE", "PENDING", "DROPPED", "LAST SENT", "NEXT TRY", "ERROR", NULL);
    FOR_EACH_ITEM (channel, channels) {
        table_cell(&table, STYLE_BOLD, "%s", json_get_label(channel, "name"));
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(channel, "type"));
        table_cell(&table, STYLE_PLAIN, "%" PRId64, json_get_int(channel, "pending"));
        table_cell(&table, STYLE_PLAIN, "%" PRId64, json_get_int(channel, "dropped"));
        table_cell(&table, STYLE_PLAIN, "%s", describe_text(channel, "sent"));
        table_cell(&table, STYLE_PLAIN, "%s", describe_text(channel, "next_try"));
        table_cell(&table, json_get_text(channel, "error") ? STYLE_RED : STYLE_PLAIN, "%s",
                   describe_text(channel, "error"));
    }
    table_print(&table, stdout);
}

static int channels_list(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *channels = NULL;

    int r = control_call(call, "channels", NULL, &channels, err);
    if (r < 0)
        return r;
    if (call->json)
        print_json(channels);
    else if (json_array_size(channels) == 0)
        puts("No channels: the configuration has no `notify`.");
    else
        channels_print(channels);
    return EXIT_DONE;
}

static int channel_test(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *result = NULL;

    json_set_text(fields, "channel", invocation_operand(call, 0));
    int r = control_call(call, "channel-test", fields, &result, err);
    if (r >= 0 && call->json)
        print_json(result);
    else if (r >= 0)
        print_styled(stdout, STYLE_PLAIN, "%s took the test message.\n", json_get_label(result, "channel"));
    return r;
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
    .least = 1,
    .most = 1,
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
