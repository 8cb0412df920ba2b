#include "base/text.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "cli/output.h"

static int check_config(const Invocation *call, Error *err) {
    const char *path = invocation_operand(call, 0);
    SCOPED(json_release) json_t *spec = json_pack("{s:o}", "path", json_text(path)), *result = NULL;

    int r = job_run("check-config", call->state, spec, NULL, &result, err);
    if (r < 0)
        return r;
    if (call->json) {
        print_json(result);
        return EXIT_DONE;
    }

    FOR_EACH_ITEM (warning, json_object_get(result, "warnings"))
        print_styled(stderr, STYLE_PLAIN, "warning: %s\n", json_string_value(warning));
    SCOPED(strings_release) Strings projects = {0};
    json_to_strings(json_object_get(result, "projects"), &projects);
    SCOPED(memory_release) char *names = strings_join(&projects, ", ");
    print_styled(stdout, STYLE_PLAIN, "%s is valid. Projects: %s\n", path, projects.count > 0 ? names : "none");
    return EXIT_DONE;
}

const Command command_check_config = {
    .name = "check-config",
    .summary = "Check a configuration file as darnd would load it",
    .operands = "FILE",
    .least = 1,
    .most = 1,
    .details = "It needs no daemon. With --json it prints the configuration with every default filled in.",
    .examples = "darn check-config /etc/darn/darn.yaml",
    .run = check_config,
};
