#include "stages/fixers/lint/recorder.h"

#include "base/embed.h"
#include "base/quantity.h"
#include "stages/common/presets.h"
#include "stages/fixers/fixer.h"
#include "stages/prepare/workspace.h"

#define FOLDER "/tmp/.darn-lint"
#define RECORDS_LIMIT (16 * MIB)

EMBED_TEXT(lint_install, "config/fixers/lint-install.sh");

static const char check_script[] = "PATH=" FOLDER "/bin:$PATH exec /bin/sh -c \"$1\"";
static const char call_script[] = "PATH=" FOLDER "/bin:$PATH:node_modules/.bin:.venv/bin:venv/bin exec \"$@\"";

int recorder_install(Fork *fork, Error *err) {
    SCOPED(strings_release) Strings arguments = {0};
    SCOPED(fork_run_release) ForkRun run = {0};

    strings_add(&arguments, FOLDER);
    strings_add(&arguments, fork->workspace->root);
    FOR_EACH_PRESET (preset, PRESET_LINTER) {
        SCOPED(strings_release) Strings programs = {0};
        json_to_strings(json_object_get(preset, "programs"), &programs);
        strings_add(&arguments, json_get_label(preset, "name"));
        strings_adopt(&arguments, strings_join(&programs, " "));
        strings_adopt(&arguments, preset_script(preset, "report"));
    }
    ForkCommand command = {.script = lint_install, .arguments = (const char *const *) arguments.items, .offline = true};
    int r = fork_run(fork, &command, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    SCOPED(memory_release) char *how = fork_run_describe(fork, &run);
    return error_set(err, -EIO, "cannot watch the linters: the script %s", how);
}

static int records_take(Fork *fork, Buffer *out, Error *err) {
    static const char script[] = "for f in " FOLDER "/records/*; do tr -d '\\000' <\"$f\" && printf '\\000'; done\n"
                                 "rm -f " FOLDER "/records/*";

    buffer_release(out);
    int r = fork_output(fork, script, RECORDS_LIMIT, out, err);
    /* Half a record could hold half a fix. */
    while (out->size > 0 && out->data[out->size - 1])
        out->data[--out->size] = '\0';
    return r < 0 ? r : 0;
}

int recorder_check(Fork *fork, const Check *check, const char *part, Recording *ret_recording, Error *err) {
    SCOPED(json_release) json_t *env = json_object();
    ForkCommand command = {
        .script = check_script,
        .arguments = (const char *[]){check->run, NULL},
        .env = env,
        .part = part,
        .services = SERVICES_WANTED,
    };

    json_object_update(env, check->env);
    FOR_EACH_PRESET (preset, PRESET_LINTER) {
        const char *variable = json_get_text(preset, "wrapper_variable");
        SCOPED(memory_release) char *wrapper = xformat(FOLDER "/wrap-%s", json_get_label(preset, "name"));
        json_object_update(env, json_object_get(preset, "env"));
        if (variable)
            json_set_text(env, variable, wrapper);
    }
    int r = fork_run(fork, &command, &ret_recording->run, err);
    return r < 0 || fork_run_passed(&ret_recording->run) ? r : records_take(fork, &ret_recording->records, err);
}

int recorder_call(Fork *fork, const json_t *preset, const Strings *files, Recording *recording, Error *err) {
    SCOPED(strings_release) Strings arguments = {0};
    SCOPED(fork_run_release) ForkRun run = {0};

    json_to_strings(json_object_get(preset, "plain_call"), &arguments);
    FOR_EACH_STRING (path, files)
        strings_adopt(&arguments, xformat("%s/%s", fork->workspace->root, path));
    int r = fork_run(fork, &(ForkCommand){.script = call_script, .arguments = (const char *const *) arguments.items},
                     &run, err);
    return r < 0 ? r : records_take(fork, &recording->records, err);
}

void recording_release(Recording *recording) {
    fork_run_release(&recording->run);
    buffer_release(&recording->records);
}
