/* darn sandbox exec */
#include <poll.h>
#include <signal.h>

#include "base/text.h"
#include "cli/describe.h"
#include "cli/output.h"
#include "cli/policy_options.h"
#include "cli/sandbox.h"
#include "cli/terminal.h"
#include "gateway/gateway.h"
#include "sandbox/source.h"

#define KEPT_OUTPUT_LIMIT (16 * MIB)

typedef struct Execution {
    const Invocation *call;
    const SandboxVisit *visit;
    SandboxClient *client;
    Gateway *gateway;
    json_t *sandbox, *options, *traffic;
    SandboxCommand command;
    SandboxResult result;
    Buffer kept[2]; /* For --json: the start of standard output and of standard error. */
    bool truncated;
    int write_error;
} Execution;

static void execution_release(Execution *run) {
    gateway_release(&run->gateway);
    json_release(&run->sandbox);
    json_release(&run->options);
    json_release(&run->traffic);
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

static int options_read(Execution *run, Error *err) {
    const char *user = invocation_value(run->call, "user");

    if (user && !text_equal(user, "root") && !text_equal(user, "sandbox"))
        return error_set(err, -EINVAL, "--user takes root or sandbox, not '%.60s'", user);
    run->command.as_root = text_equal(user, "root");
    int r = option_duration(run->call, "timeout", &run->command.timeout_usec, err);
    return r < 0 ? r : policy_options_read(run->call, run->options, err);
}

/* The sandbox's own variables are repeated, because the gateway extends some. */
static void environment_build(const Execution *run, bool terminal, Strings *out) {
    SCOPED(json_release) json_t *merged = json_object();
    const char *name = NULL;
    json_t *value = NULL;

    if (terminal)
        json_set_text(merged, "TERM", getenv("TERM") ?: "xterm");
    json_object_update(merged, json_object_get(json_object_get(run->sandbox, "policy"), "env"));
    json_object_update(merged, (json_t *) run->visit->env);
    json_object_update(merged, json_object_get(run->options, "env"));
    json_object_foreach (merged, name, value)
        strings_adopt(out, xformat("%s=%s", name, json_get_label(merged, name)));
    gateway_environment(run->gateway, out);
}

static int command_run(Execution *run, Error *err) {
    static const char *const shell[] = {"/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec sh", NULL};
    const Invocation *call = run->call;
    SCOPED(strings_release) Strings env = {0};
    SandboxStream stream = {STDIN_FILENO, !call->json && !invocation_has(call, "no-terminal") && isatty(STDIN_FILENO) &&
                                              isatty(STDOUT_FILENO) && isatty(STDERR_FILENO)};
    SandboxCommand command = run->command;

    environment_build(run, stream.terminal, &env);
    command.argv = call->operands.count > 1 ? (const char *const *) call->operands.items + 1 : shell;
    command.env = (const char *const *) env.items;
    command.directory = *run->visit->prefix ? run->visit->prefix : NULL;
    command.stream = &stream;
    command.on_output = call->json ? output_keep : output_pass;
    command.userdata = run;

    int r = stream.terminal ? terminal_make_raw(err) : 0;
    if (r >= 0)
        r = sandbox_exec(run->client, run->visit->name, &command, &run->result, err);
    terminal_restore();
    if (r >= 0 && run->write_error < 0)
        return error_add(err, run->write_error, "cannot write the command's output");
    return r;
}

static void traffic_record(const Execution *run) {
    int64_t bytes = json_get_int(run->traffic, "sent") + json_get_int(run->traffic, "received");
    SCOPED(json_release) json_t *current = NULL;

    if (bytes > 0 && sandbox_describe(run->client, run->visit->name, &current, &(Error){0}) >= 0)
        (void) sandbox_traffic_store(run->client, current, sandbox_traffic(current) + bytes, &(Error){0});
}

static const char *end_name(const SandboxResult *result) {
    static const char *const names[] = {
        [SANDBOX_TIMEOUT] = "timeout",        [SANDBOX_OOM] = "oom",
        [SANDBOX_DISK_FULL] = "disk-full",    [SANDBOX_PIDS] = "too-many-processes",
        [SANDBOX_OUTPUT] = "too-much-output", [SANDBOX_EXPIRED] = "expired",
        [SANDBOX_SERVICE] = "service-failed",
    };
    return result->end != SANDBOX_EXITED ? names[result->end] : result->status == 0 ? "passed" : "failed";
}

static char *size_limit_text(const json_t *policy, const char *key) {
    int64_t bytes = json_get_int(policy, key);

    if (bytes == 0)
        return xformat("the command ran out of %s", key);
    return xformat("the command reached the sandbox's %s limit of %s", key, size_text((uint64_t) bytes).text);
}

/* "" if it hit no limit. The caller frees it. */
static char *end_reason(const Execution *run) {
    const json_t *policy = json_object_get(run->sandbox, "policy");

    switch (run->result.end) {
    case SANDBOX_TIMEOUT:
        return xformat("the command timed out after %s", duration_text(run->command.timeout_usec).text);
    case SANDBOX_OOM:
        return size_limit_text(policy, "memory");
    case SANDBOX_DISK_FULL:
        return size_limit_text(policy, "disk");
    case SANDBOX_OUTPUT:
        return size_limit_text(policy, "output");
    case SANDBOX_PIDS:
        return xformat("the command reached the sandbox's limit of %" PRId64 " processes",
                       json_get_int(policy, "pids"));
    case SANDBOX_EXPIRED:
        return xstrdup("the sandbox's time to live ran out, and it was removed");
    case SANDBOX_SERVICE:
        return xstrdup("the command was not run; --no-services runs it without the services");
    case SANDBOX_EXITED:
        break;
    }
    return xstrdup("");
}

static void result_print(const Execution *run) {
    SCOPED(memory_release) char *reason = end_reason(run);
    json_t *denials = json_object_get(run->traffic, "denials");

    FOR_EACH_ITEM (denial, denials)
        print_styled(stderr, STYLE_YELLOW, "darn: %s\n", json_get_label(denial, "message"));
    if (*reason)
        print_styled(stderr, STYLE_RED, "darn: %s: %s\n", end_name(&run->result), reason);
    if (!run->call->json)
        return;
    SCOPED(json_release)
    json_t *document = json_pack(
        "{s:i, s:s, s:s, s:o, s:o, s:b, s:I, s:o}", "status", run->result.status, "verdict", end_name(&run->result),
        "reason", reason, "stdout", json_textn(buffer_text(&run->kept[0]), run->kept[0].size), "stderr",
        json_textn(buffer_text(&run->kept[1]), run->kept[1].size), "truncated", run->truncated, "duration_msec",
        (json_int_t) (run->result.duration_usec / USEC_PER_MSEC), "denials", json_incref(denials) ?: json_array());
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
    if (r < 0 || (r = sandbox_describe(client, visit->name, &run.sandbox, err)) < 0)
        return r;
    GatewaySpec network = {
        .allow = json_object_get(json_object_get(run.sandbox, "policy"), "network"),
        .remedy = visit->remedy,
    };
    resizes_hold();
    r = gateway_start(client, visit->name, &network, &run.gateway, err);
    if (r >= 0)
        r = command_run(&run, err);
    if (r >= 0)
        r = gateway_report(run.gateway, &run.traffic, err);
    if (r < 0)
        return r;
    traffic_record(&run);
    result_print(&run);
    return run.result.status;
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
    SandboxVisit visit = {
        .name = invocation_operand(call, 0), .prefix = prefix, .remedy = "to `darn sandbox create`: --allow"};
    return sandbox_visit(call, client, &visit, err);
}

const Command command_sandbox_exec = {
    .name = "exec",
    .summary = "Run a program in a sandbox, or open a shell",
    .operands = "NAME [-- ARGV...]",
    .least = 1,
    .most = SIZE_MAX,
    .details = "Standard input, output and error pass through. If all three are terminals, the program gets one.\n"
               "\n"
               "Exit status: the program's, or 125 for darn's own failure.",
    .examples = "darn sandbox exec dev\n"
                "darn sandbox exec dev -- sh -c 'make && make test'\n"
                "darn sandbox exec dev --user root -- apt-get install -y jq",
    .options =
        (const CommandOption[]){
            {.name = "user", .value = "NAME", .help = "root, to install packages (default: sandbox)"},
            {.name = "timeout", .value = "TIME", .help = "kill it after this long"},
            ENV_OPTION,
            {.name = "no-terminal", .letter = 'T', .help = "give it no terminal"},
            {0},
        },
    .run = exec,
    .error_status = EXIT_OWN_FAILURE,
};
