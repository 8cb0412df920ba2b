/* darn sandbox exec */
#include <poll.h>
#include <signal.h>
#include <termios.h>

#include "base/quantity.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/sandbox/policy_options.h"
#include "cli/sandbox/run.h"
#include "cli/sandbox/sandbox.h"
#include "sandbox/source.h"

#define KEPT_OUTPUT_LIMIT (16 * MIB)

typedef struct Execution {
    const Invocation *call;
    const SandboxVisit *visit;
    SandboxClient *client;
    json_t *options;
    SandboxCommand command;
    SandboxRun inside;
    Buffer kept[2]; /* For --json: the start of standard output and of standard error. */
    bool truncated;
    int write_error;
} Execution;

static void execution_release(Execution *run) {
    sandbox_run_release(&run->inside);
    json_release(&run->options);
    buffer_release(&run->kept[0]);
    buffer_release(&run->kept[1]);
}

static void output_keep(void *userdata, int fd, const char *data, size_t size) {
    Execution *run = userdata;
    Buffer *kept = &run->kept[fd == STDERR_FILENO];
    size_t room = KEPT_OUTPUT_LIMIT - kept->size;

    run->truncated |= size > room;
    buffer_append(kept, data, size > room ? room : size);
}

/* Whoever shares the descriptor may have made it non-blocking. */
static void output_pass(void *userdata, int fd, const char *data, size_t size) {
    Execution *run = userdata;

    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, data + done, size - done);
        if (written >= 0) {
            done += (size_t) written;
        } else if (errno == EAGAIN) {
            (void) poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
        } else if (errno != EINTR) {
            run->write_error = -errno;
            return;
        }
    }
}

/* On a terminal in raw mode. Standard error then carries only what darn says of the services. */
static void output_pass_raw(void *userdata, int fd, const char *data, size_t size) {
    for (const char *end; fd == STDERR_FILENO && (end = memchr(data, '\n', size)); data = end + 1) {
        output_pass(userdata, fd, data, (size_t) (end - data));
        output_pass(userdata, fd, "\r\n", 2);
        size -= (size_t) (end - data) + 1;
    }
    output_pass(userdata, fd, data, size);
}

static struct termios saved;
static volatile sig_atomic_t is_raw;

static void terminal_restore(void) {
    if (is_raw)
        (void) tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    is_raw = false;
}

static void on_fatal_signal(int number) {
    terminal_restore();
    (void) raise(number);
}

/* Every key then goes to the sandbox's terminal. The settings also come back if a signal ends the process. */
static int terminal_make_raw(Error *err) {
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};

    if (tcgetattr(STDIN_FILENO, &saved) < 0)
        return error_add(err, -errno, "cannot read the terminal's settings");
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction old, action = {.sa_handler = on_fatal_signal, .sa_flags = (int) SA_RESETHAND};
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            (void) sigaction(fatal[i], &action, NULL);
    }
    struct termios raw = saved;
    cfmakeraw(&raw);
    is_raw = true;
    return tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) < 0 ? error_add(err, -errno, "cannot set up the terminal") : 0;
}

static int options_read(Execution *run, Error *err) {
    const char *user = invocation_value(run->call, "user");

    if (user && !text_equal(user, "root") && !text_equal(user, "sandbox"))
        return error_set(err, -EINVAL, "--user takes root or sandbox, not '%.60s'", user);
    run->command.as_root = text_equal(user, "root");
    int r = option_duration(run->call, "timeout", &run->command.timeout_usec, err);
    return r < 0 ? r : policy_options_read(run->call, run->options, err);
}

static int command_run(Execution *run, Error *err) {
    static const char *const shell[] = {"/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec sh", NULL};
    const Invocation *call = run->call;
    const json_t *own = json_object_get(json_object_get(run->inside.sandbox, "policy"), "env");
    SCOPED(json_release) json_t *env = json_object();
    SandboxStream stream = {STDIN_FILENO, !call->json && !invocation_has(call, "no-terminal") && isatty(STDIN_FILENO) &&
                                              isatty(STDOUT_FILENO) && isatty(STDERR_FILENO)};
    SandboxCommand command = run->command;

    if (stream.terminal && !json_get_text(own, "TERM"))
        json_set_text(env, "TERM", getenv("TERM") ?: "xterm");
    json_object_update(env, (json_t *) run->visit->env);
    json_object_update(env, json_object_get(run->options, "env"));
    command.argv = call->operands.count > 1 ? (const char *const *) call->operands.items + 1 : shell;
    command.directory = *run->visit->prefix ? run->visit->prefix : NULL;
    command.stream = &stream;
    command.on_output = call->json ? output_keep : stream.terminal ? output_pass_raw : output_pass;
    command.services = run->visit->services;
    command.userdata = run;

    int r = stream.terminal ? terminal_make_raw(err) : 0;
    if (r >= 0)
        r = sandbox_run_command(run->client, &run->inside, command, env, err);
    terminal_restore();
    if (r >= 0 && run->write_error < 0)
        return error_add(err, run->write_error, "cannot write the command's output");
    return r;
}

static void result_print(const Execution *run) {
    SCOPED(json_release) json_t *document = sandbox_run_document(&run->inside);
    const char *reason = json_get_label(document, "reason");

    FOR_EACH_ITEM (denial, json_object_get(document, "denials"))
        print_styled(stderr, STYLE_YELLOW, "darn: %s\n", json_get_label(denial, "message"));
    if (*reason)
        print_styled(stderr, STYLE_RED, "darn: %s: %s\n", json_get_label(document, "verdict"), reason);
    if (run->inside.result.end == SANDBOX_SERVICE)
        print_styled(stderr, STYLE_PLAIN, "darn: --no-services runs it without them\n");
    if (!run->call->json)
        return;
    json_object_set_new(document, "stdout", json_textn(buffer_text(&run->kept[0]), run->kept[0].size));
    json_object_set_new(document, "stderr", json_textn(buffer_text(&run->kept[1]), run->kept[1].size));
    json_object_set_new(document, "truncated", json_boolean(run->truncated));
    print_json(document);
}

/* The gateway's thread inherits the mask, and would otherwise swallow the signal that sandbox_exec() waits for. */
static void resizes_hold(void) {
    sigset_t resize;

    sigemptyset(&resize);
    sigaddset(&resize, SIGWINCH);
    sigprocmask(SIG_BLOCK, &resize, NULL);
}

int sandbox_visit(const Invocation *call, SandboxClient *client, const SandboxVisit *visit, Error *err) {
    SCOPED(execution_release)
    Execution run = {.call = call, .visit = visit, .client = client, .options = json_object()};

    int r = options_read(&run, err);
    if (r < 0)
        return r;
    resizes_hold();
    r = sandbox_run_open(client, visit->name, (GatewaySpec){.remedy = visit->remedy}, &run.inside, err);
    if (r < 0 || (r = command_run(&run, err)) < 0)
        return r;
    result_print(&run);
    return run.inside.result.status;
}

int sandbox_visit_check(const Invocation *call, Error *err) {
    SCOPED(execution_release) Execution run = {.call = call, .options = json_object()};
    return options_read(&run, err);
}

static int exec(const Invocation *call, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *sandbox = NULL;

    int r = sandbox_visit_check(call, err);
    if (r < 0 || (r = sandbox_operand_open(call, &client, &sandbox, err)) < 0)
        return r;
    SCOPED(memory_release) char *prefix = source_path(source_of(sandbox), "prefix_bytes");
    SandboxVisit visit = {.name = invocation_operand(call, 0),
                          .prefix = prefix,
                          .remedy = "to `darn sandbox create`: --allow",
                          .services = invocation_has(call, "no-services") ? SERVICES_UNTOUCHED : SERVICES_REQUIRED};
    return sandbox_visit(call, client, &visit, err);
}

const Command command_sandbox_exec = {
    .name = "exec",
    .summary = "Run a program in a sandbox, or open a shell",
    .operands = "NAME [-- ARGV...]",
    .details = "Standard input, output and error pass through. If all three are terminals, the program gets one.\n"
               "\n"
               "Exit status: the program's, or 125 for darn's own failure.",
    .examples = "darn sandbox exec dev\n"
                "darn sandbox exec dev -- sh -c 'make && make test'\n"
                "darn sandbox exec dev --user root -- apt-get install -y jq",
    .options =
        (const CommandOption[]){
            VISIT_OPTIONS,
            {.name = "no-services", .help = "do not start the sandbox's services first"},
            {0},
        },
    .run = exec,
    .error_status = EXIT_OWN_FAILURE,
};
