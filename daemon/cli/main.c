#include <locale.h>
#include <signal.h>

#include "cli/commands.h"
#include "cli/output.h"

static const Command *const commands[] = {
    &command_fix,        &command_try,      &command_sandbox,   &command_mcp,
    &command_queue,      &command_report,   &command_incidents, &command_signals,
    &command_show,       &command_diff,     &command_logs,      &command_shell,
    &command_apply,      &command_undo,     &command_approve,   &command_reject,
    &command_retry,      &command_rollback, &command_trigger,   &command_pause,
    &command_resume,     &command_notify,   &command_targets,   &command_audit,
    &command_login,      &command_token,    &command_profiles,  &command_check_config,
    &command_backup,     &command_restore,  &command_doctor,    &command_init,
    &command_completion, &command_manual,   &command_schema,    NULL,
};

const Command command_darn = {
    .name = "darn",
    .summary = "Mend a failing project: race candidate fixes in sandboxes, verify them, and promote the best",
    .operands = "COMMAND",
    .details = "Exit status: 0 done; 1 the work failed, or the wrong state; 2 usage or configuration;\n"
               "3 this host or its tools cannot.",
    .examples = "darn fix --check 'make test'\n"
                "darn queue\n"
                "darn approve 12\n"
                "darn help approve",
    .commands = commands,
};

static int command_run(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *version = json_pack("{s:s}", "version", DARN_VERSION);

    if (invocation_has(call, "version"))
        return print_result(call->json, version, "darn " DARN_VERSION "\n");
    if (!invocation_has(call, "help"))
        return call->command->run(call, err);
    help_print(call);
    return EXIT_DONE;
}

static int failure_report(const Invocation *call, int code, const Error *err) {
    const char *message = err->code != 0 ? err->message : strerror(-code);
    SCOPED(json_release) json_t *document = json_pack("{s:o}", "error", json_text(message));

    if (call->json)
        print_json(document);
    print_styled(stderr, STYLE_RED, "darn:");
    print_styled(stderr, STYLE_PLAIN, " %s\n", message);
    if (call->command->error_status != 0)
        return call->command->error_status;
    if (code == -EINTR)
        return 128 + SIGINT;
    return code == -EINVAL ? EXIT_USAGE : code == COMMAND_FAILED ? EXIT_FAILED : EXIT_HOST;
}

int main(int argc, char **argv) {
    SCOPED(invocation_release) Invocation call = {0};
    Error err = {0};

    /* Output is UTF-8 in every locale; tables need the widths of its characters. */
    (void) setlocale(LC_CTYPE, "C.UTF-8");
    /* An inherited SIG_IGN would hide the exit status of jobs. */
    (void) signal(SIGCHLD, SIG_DFL);

    int r = invocation_parse(&command_darn, argv + (argc > 0), &call, &err);
    if (argc <= 1) {
        help_print(&call);
        return EXIT_USAGE;
    }
    if (r >= 0)
        r = command_run(&call, &err);
    if (r < 0)
        return failure_report(&call, r, &err);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "darn: cannot write the output: %s\n", strerror(errno));
        return EXIT_HOST;
    }
    return r;
}
