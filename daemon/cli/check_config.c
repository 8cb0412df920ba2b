#include "cli/commands.h"
#include "cli/job.h"
#include "cli/output.h"
#include "words/render.h"

static void forge_print(const json_t *forge) {
    const char *project = json_get_label(forge, "project");

    if (json_get_text(forge, "error"))
        print_styled(stdout, STYLE_PLAIN, "%s: the forge cannot be used: %s\n", project, json_get_text(forge, "error"));
    else
        print_styled(stdout, STYLE_PLAIN, "%s: darn is %s at %s, %s write access\n", project,
                     json_get_label(forge, "login"), json_get_label(forge, "url"),
                     json_get_bool(forge, "can_push") ? "with" : "without");
}

static int check_config(const Invocation *call, Error *err) {
    const char *path = invocation_operand(call, 0);
    SCOPED(json_release) json_t *spec = json_pack("{s:o}", "path", json_text(path)), *result = NULL;

    json_object_set_new(spec, "online", json_boolean(invocation_has(call, "online")));
    int r = job_run("check-config", call->state, spec, NULL, &result, err);
    if (r < 0)
        return r;
    int status = EXIT_DONE;
    FOR_EACH_ITEM (forge, json_object_get(result, "forges"))
        if (json_get_text(forge, "error"))
            status = EXIT_FAILED;
    if (call->json) {
        print_json(result);
        return status;
    }

    FOR_EACH_ITEM (warning, json_object_get(result, "warnings"))
        print_styled(stderr, STYLE_PLAIN, "warning: %s\n", json_string_value(warning));
    SCOPED(renderer_release) Renderer words = {0};
    const char *names = render_whole_list(&words, json_object_get(result, "projects"));
    print_styled(stdout, STYLE_PLAIN, "%s is valid. Projects: %s\n", path, *names ? names : "none");
    FOR_EACH_ITEM (forge, json_object_get(result, "forges"))
        forge_print(forge);
    return status;
}

const Command command_check_config = {
    .name = "check-config",
    .summary = "Check a configuration file as darnd would load it",
    .operands = "FILE",
    .details = "It needs no daemon. With --json it prints the configuration with every default filled in.",
    .examples = "darn check-config /etc/darn/darn.yaml",
    .options =
        (const CommandOption[]){
            {.name = "online", .help = "also sign in to each project's forge, and read from it"},
            {0},
        },
    .run = check_config,
};
