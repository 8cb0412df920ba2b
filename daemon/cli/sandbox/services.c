/* darn sandbox services, and what the other commands of `darn sandbox` do about services */
#include "base/text.h"
#include "cli/sandbox/policy_options.h"
#include "cli/sandbox/sandbox.h"
#include "cli/table.h"

/* NAME[:PORT]=CMD */
static int service_read(const char *text, json_t *services, Error *err) {
    const char *equals = strchr(text, '=');
    SCOPED(memory_release) char *name = xstrndup(text, equals ? (size_t) (equals - text) : 0);
    char *port_text = strchr(name, ':');
    int64_t port = 0;

    if (!equals)
        return error_set(err, -EINVAL, "--service takes NAME=CMD or NAME:PORT=CMD, not '%.60s'", text);
    if (port_text)
        *port_text++ = '\0';
    int r = sandbox_name_check("service", name, err);
    if (r >= 0 && port_text)
        r = argument_integer("the port of --service", port_text, 1, UINT16_MAX, &port, err);
    if (r >= 0 && (r = option_command_check("--service", equals + 1, err)) >= 0)
        json_array_append_new(services, json_pack("{s:s, s:s, s:o*}", "name", name, "run", equals + 1, "ready",
                                                  port > 0 ? json_integer(port) : NULL));
    return r;
}

int service_options_read(const Invocation *call, json_t *spec, Error *err) {
    SCOPED(json_release) json_t *services = json_array();
    int r = 0;

    for (size_t i = 0; r >= 0 && i < call->given_count; i++)
        if (text_equal(call->given[i].option->name, "service"))
            r = service_read(call->given[i].value, services, err);
    if (json_array_size(services) > 0)
        json_object_set(spec, "services", services);
    return r;
}

/* An error is printed on one line, so the log's lines go before it. */
static int failure_show(int r, Error *err) {
    char *log = r == -ESRCH ? strchr(err->message, '\n') : NULL;

    if (log) {
        *log++ = '\0';
        print_styled(stderr, STYLE_DIM, "%s\n", strchr(log, '\n') ? strchr(log, '\n') + 1 : log);
    }
    return r == -ESRCH || r == -ENOENT ? COMMAND_FAILED : r;
}

int sandbox_services_bring_up(const Invocation *call, SandboxClient *client, const char *name, Error *err) {
    int r = invocation_has(call, "no-services") ? 0 : failure_show(sandbox_services_start(client, name, err), err);
    return r < 0 ? error_add(err, r, "the sandbox '%s' was made, but its services do not run", name) : 0;
}

char *sandbox_services_text(const json_t *document) {
    SCOPED(strings_release) Strings items = {0};

    FOR_EACH_ITEM (service, json_object_get(document, "services"))
        strings_adopt(&items, xformat("%s (%s)", json_get_label(service, "name"), json_get_label(service, "state")));
    return strings_join(&items, ", ");
}

static int log_show(const Invocation *call, SandboxClient *client, const char *service, Error *err) {
    SCOPED(buffer_release) Buffer log = {0};

    int r = failure_show(sandbox_service_log(client, invocation_operand(call, 0), service, &log, err), err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *text = text_printable(buffer_text(&log), log.size, true);
    SCOPED(json_release)
    json_t *document = json_pack("{s:s, s:o}", "name", service, "log", json_textn(buffer_text(&log), log.size));
    return print_result(call->json, document, "%s", text);
}

static void state_add(Table *table, const json_t *service) {
    table_text(table, json_get_text(service, "reason") ? STYLE_RED : STYLE_PLAIN, json_get_label(service, "state"));
}

static int states_show(const Invocation *call, SandboxClient *client, Error *err) {
    static const RowList list = {
        "It has no services. They come from `services:` in .darn.yaml, or from `darn sandbox create --service`.",
        .columns = {{"SERVICE", "name", .style = STYLE_BOLD},
                    {"STATE", .add = state_add},
                    {"REASON", "reason", .kind = CELL_OPTIONAL}},
    };
    SCOPED(json_release) json_t *sandbox = NULL;

    int r = sandbox_describe(client, invocation_operand(call, 0), &sandbox, err);
    return r < 0 ? r : row_list_print(&list, call->json, json_object_get(sandbox, "services"));
}

static int services(const Invocation *call, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *sandbox = NULL;
    const char *name = invocation_operand(call, 0), *logged = invocation_value(call, "log");
    bool starts = invocation_has(call, "start"), stops = invocation_has(call, "stop");
    bool restarts = invocation_has(call, "restart");

    if (starts + stops + restarts + (logged != NULL) > 1)
        return error_set(err, -EINVAL, "give only one of --start, --stop, --restart and --log");
    int r = sandbox_operand_open(call, &client, &sandbox, err);
    if (r >= 0 && logged)
        return log_show(call, client, logged, err);
    if (r >= 0 && (stops || restarts))
        r = failure_show(sandbox_services_stop(client, name, err), err);
    if (r >= 0 && (starts || restarts))
        r = failure_show(sandbox_services_start(client, name, err), err);
    return r < 0 ? r : states_show(call, client, err);
}

const Command command_sandbox_services = {
    .name = "services",
    .summary = "Show, start and stop a sandbox's services, or read their logs",
    .operands = "NAME",
    .details = "`darn sandbox exec` starts those that do not run. Restart them to have them run code that you edited.",
    .examples = "darn sandbox services dev\n"
                "darn sandbox services dev --restart\n"
                "darn sandbox services dev --log db",
    .options =
        (const CommandOption[]){
            {.name = "start", .help = "start those that do not run, and wait until they are ready"},
            {.name = "stop", .help = "stop them, last first"},
            {.name = "restart", .help = "stop them, then start them"},
            {.name = "log", .value = "SERVICE", .help = "print what is kept of its output"},
            {0},
        },
    .run = services,
};
