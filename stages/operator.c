#include "stages/operator.h"

#include <inttypes.h>

#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/report.h"

static void environment_fill(const StageRun *run, const char *directory, Strings *env) {
    strings_adopt(env, xformat("PWD=%s", directory));
    strings_adopt(env, xformat("DARN_PROJECT=%s", json_get_label(run->project, "name")));
    strings_adopt(env, xformat("DARN_INCIDENT=%" PRId64, json_get_int(run->incident, "id")));
    strings_adopt(env, xformat("DARN_STAGE=%s", json_get_label(run->options, "name")));
    strings_adopt(env, xformat("DARN_COMMIT=%s", run->head.hex));
    strings_adopt(env, xformat("DARN_BASE=%s", run->base.hex));
}

int operator_run(const StageRun *run, const OperatorCommand *command, Error *err) {
    SCOPED(strings_release) Strings env = {0};
    SCOPED(buffer_release) Buffer input = {0};
    SCOPED(process_result_release) ProcessResult result = {0};

    environment_fill(run, command->directory, &env);
    if (command->result)
        strings_adopt(&env, xformat("DARN_RESULT=%s", command->result));
    json_append_line(&input, run->incident);
    ProcessRun process = {
        .process = {.argv = (const char *[]){"/bin/sh", "-c", command->line, NULL},
                    .env = (const char *const *) env.items,
                    .directory = command->directory},
        .input = &input,
        .timeout_usec = command->timeout_usec ?: (uint64_t) json_get_int(run->project, "timeout"),
        .tether = true,
    };
    int r = process_run(&process, &result, err);
    if (r < 0)
        return error_add(err, r, "the %s did not run", command->label);

    SCOPED(memory_release) char *part = xformat("%s %s", json_get_label(run->options, "name"), command->label);
    report_log(part, result.log.data, result.log.size);
    if (result.timed_out)
        return error_set(err, -ETIMEDOUT, "the %s did not end within %s", command->label,
                         duration_text(process.timeout_usec).text);
    if (result.status == 0)
        return 0;
    SCOPED(memory_release) char *last = text_last_line(result.log.data, result.log.size);
    return error_set(err, -ECHILD, "the %s exited with status %d%s%s", command->label, result.status, *last ? ": " : "",
                     last);
}
