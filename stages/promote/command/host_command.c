#include "stages/promote/command/host_command.h"

#include <inttypes.h>

#include "base/confine/keeper.h"
#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"
#include "config/config.h"
#include "stages/common/job_events.h"
#include "stages/promote/command/host_view.h"
#include "stages/verify/reproduce.h"

static char *roll_path(const char *journal) {
    return xformat("%s/commands", journal);
}

static void environment_fill(const StageRun *run, const HostCommand *command, json_t *env) {
    json_object_set_new(env, "DARN_INCIDENT", json_sprintf("%" PRId64, json_get_int(run->incident, "id")));
    json_set_text(env, "DARN_PROJECT", run->project->name);
    json_set_text(env, "DARN_STAGE", json_get_label(run->options, "name"));
    json_set_text(env, "DARN_COMMIT", run->head.hex);
    json_set_text(env, "DARN_BASE", run->base.hex);
    if (command->result)
        json_set_text(env, "DARN_RESULT", command->result);
}

/* Each must be there. The command that was given one may well print it, so even a short one is masked. */
static int credentials_read(const StageRun *run, Strings *out, Error *err) {
    FOR_EACH_PAIR (name, path, json_object_get(host_command_grants(run), "credentials")) {
        SCOPED(secret_release) Buffer secret = {0};
        int r = secret_read(json_string_value(path), &secret, err);
        if (r < 0)
            return error_add(err, r, "the credential '%s'", name);
        strings_add(out, secret.data);
    }
    return 0;
}

int host_command_run(const StageRun *run, const HostCommand *command, Error *err) {
    SCOPED(host_view_release) HostView view = {0};
    SCOPED(json_release) json_t *variables = json_object();
    SCOPED(strings_release) Strings secrets = {0};
    SCOPED(buffer_release) Buffer input = {0};
    SCOPED(process_result_release) ProcessResult result = {0};
    SCOPED(memory_release) char *roll = roll_path(run->journal);

    environment_fill(run, command, variables);
    json_append_line(&input, run->incident);
    int r = credentials_read(run, &secrets, err);
    if (r >= 0)
        r = host_view_build(run, command->directory, variables, &view, err);
    ProcessRun process = {
        .process = {.argv = (const char *[]){"/bin/sh", "-c", command->line, NULL},
                    .env = (const char *const *) view.env.items,
                    .directory = command->directory},
        .input = &input,
        .timeout_usec = command->timeout_usec ?: run->project->timeout_usec,
    };
    if (r >= 0)
        r = keeper_run(&process, &view.confinement, roll, &result, err);

    SCOPED(memory_release) char *part = xformat("%s %s", json_get_label(run->options, "name"), command->label);
    SCOPED(memory_release) char *text = text_to_utf8(buffer_text(&result.log), result.log.size);
    SCOPED(memory_release) char *log = redact(text, (const char *const *) secrets.items);
    job_log(part, log, strlen(log));
    if (r < 0)
        return error_add(err, r, "cannot run the %s", command->label);
    if (result.timed_out)
        return error_set(err, -ETIMEDOUT, "the %s did not end within %s", command->label,
                         duration_text(process.timeout_usec).text);
    if (result.status == 0)
        return 0;
    SCOPED(memory_release) char *last = text_last_line(log, strlen(log)), *tool = NULL;
    const char *own = json_get_text(run->options, "path") ?: command->directory;
    if (failure_lacks_tool(result.status, &(Buffer){.data = log, .size = strlen(log)}, own, &tool) && tool)
        return error_set(err, -ENOENT, "the %s needs '%.200s', which darnd's user cannot run", command->label, tool);
    return error_set(err, -ECHILD, "the %s exited with status %d%s%s", command->label, result.status, *last ? ": " : "",
                     last);
}

bool host_command_is_needed(const json_t *options) {
    const char *health = json_get_text(options, "health");

    return json_get_text(options, "before") || json_get_text(options, "build") || json_get_text(options, "deploy") ||
           (health && !text_after(health, "http://") && !text_after(health, "https://"));
}

int host_command_prepare(const StageRun *run, Error *err) {
    Error cause = {0};

    if (!host_command_is_needed(run->options))
        return 0;
    int r = host_command_run(run, &(HostCommand){.label = "stage's commands", .line = ":", .directory = "/"}, err);
    if (r < 0 && keeper_probe(&cause) < 0)
        return error_set(err, r, "its commands cannot be kept from darn's secrets: %s (" KEEPER_REMEDY ")",
                         cause.message);
    return r;
}

int host_command_stop(const StageRun *run, Error *err) {
    SCOPED(memory_release) char *roll = roll_path(run->journal);

    int r = keeper_stop_all(roll, err);
    return r < 0 ? error_add(err, r, "nothing was undone, because the stage's commands may still run") : 0;
}

bool host_command_is_running(const char *journal) {
    SCOPED(memory_release) char *roll = roll_path(journal);
    return keeper_is_running(roll);
}
