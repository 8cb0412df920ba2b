/* The tool exec, and running a command for any tool. */
#include "base/quantity.h"
#include "cli/mcp/tool.h"
#include "sandbox/source.h"

int tool_script_run(ToolCall *call, const char *full_name, const char *script, SandboxCommand command, SandboxRun *run,
                    Error *err) {
    SCOPED(cancellable_release) Cancellable connection = {0};
    SCOPED(json_release) json_t *sandbox = NULL;
    GatewaySpec network = {.remedy = "a new sandbox whose 'allow' has"};

    int r = cancellable_connect(call->invocation->state, &connection, err);
    if (r < 0 || (r = sandbox_describe(connection.client, full_name, &sandbox, err)) < 0)
        return r;
    if (json_array_size(json_object_get(call->profile, "routes")) > 0 && !profile_withholds_routes(sandbox)) {
        network.profile = json_get_text(call->profile, "name");
        network.state = call->invocation->state;
    }
    if ((r = sandbox_run_open(connection.client, full_name, network, run, err)) < 0)
        return r;
    SCOPED(memory_release) char *prefix = source_path(source_of(run->sandbox), "prefix_bytes");
    const char *argv[] = {"/bin/sh", "-c", script, NULL};
    command.argv = argv;
    command.directory = *prefix ? prefix : NULL;
    command.timeout_usec = (uint64_t) json_get_int(call->arguments, "timeout") * USEC_PER_SEC;

    r = sandbox_run_command(connection.client, run, command, json_object_get(call->arguments, "env"), err);
    call->spent.commands++;
    call->spent.network_bytes += sandbox_run_bytes(run);
    return r;
}

typedef struct Outputs {
    ToolCall *call;
    Clip streams[2];
} Outputs;

static void outputs_release(Outputs *outputs) {
    clip_release(&outputs->streams[0]);
    clip_release(&outputs->streams[1]);
}

static void on_output(void *userdata, int fd, const char *data, size_t size) {
    Outputs *outputs = userdata;

    clip_add(&outputs->streams[fd == STDERR_FILENO], data, size);
    tool_progress(outputs->call, data, size);
}

int tool_exec(ToolCall *call, Error *err) {
    size_t limit = (size_t) json_get_int(call->arguments, "max_bytes");
    SCOPED(outputs_release) Outputs outputs = {call, {{.limit = limit}, {.limit = limit}}};
    SCOPED(json_release) json_t *sandbox = NULL;
    SCOPED(sandbox_run_release) SandboxRun run = {0};
    SCOPED(buffer_release) Buffer input = {0};
    SandboxCommand command = {.as_root = json_get_bool(call->arguments, "root"),
                              .input = &input,
                              .on_output = on_output,
                              .userdata = &outputs,
                              .services = SERVICES_WANTED};
    uint64_t cut = 0;

    FOR_EACH_PAIR (name, value, json_object_get(call->arguments, "env"))
        if (!*name || strchr(name, '='))
            return error_set(err, -EINVAL, "'%.60s' in 'env' is not a variable's name", name);
    int r = tool_sandbox(call, NULL, &sandbox, err);
    if (r < 0)
        return r;
    /* The profile may have lost hosts since the sandbox was made. */
    r = profile_network_check(call->profile, json_object_get(json_object_get(sandbox, "policy"), "network"), err);
    if (r < 0)
        return error_add(err, r, "this sandbox can only be forked");
    buffer_puts(&input, json_get_label(call->arguments, "stdin"));
    r = tool_script_run(call, json_get_label(sandbox, "name"), json_get_label(call->arguments, "command"), command,
                        &run, err);
    if (r < 0)
        return r;
    call->result = sandbox_run_document(&run);
    json_object_set_new(call->result, "stdout", clip_text(&outputs.streams[0], &cut));
    json_object_set_new(call->result, "stderr", clip_text(&outputs.streams[1], &cut));
    json_set_int(call->result, "cut_bytes", (int64_t) cut);
    return 0;
}
