/* darn mcp: one loop over standard input, standard output, signals and the calls' processes. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "cli/commands.h"
#include "cli/mcp/session.h"
#include "cli/mcp/tool.h"

/* While the client leaves more than this unread, nothing more is read from it. */
#define BACKLOG_LIMIT (4 * MIB)
#define TICK_MSEC 1000

typedef struct Server {
    Session session;
    int input_fd, output_fd, signal_fd;
    Buffer line;
    bool overlong; /* The rest of this line is dropped. */
} Server;

static void server_release(Server *server) {
    fd_release(&server->input_fd);
    fd_release(&server->output_fd);
    fd_release(&server->signal_fd);
    buffer_release(&server->line);
    sandbox_client_release(&server->session.keepalive);
    json_release(&server->session.catalog);
    json_release(&server->session.profile);
    buffer_release(&server->session.output);
    free(server->session.attached);
}

/* The protocol moves to descriptors of its own, so that nothing we call or start can print into it. */
static int streams_open(Server *server, Error *err) {
    sigset_t stops;

    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGHUP);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    (void) signal(SIGPIPE, SIG_IGN);
    if ((server->input_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0 ||
        (server->output_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0 ||
        (server->signal_fd = signalfd(-1, &stops, SFD_CLOEXEC)) < 0 || !freopen("/dev/null", "r", stdin) ||
        !freopen("/dev/null", "w", stdout))
        return error_add(err, -errno, "cannot take over standard input and output");
    return 0;
}

static void piece_take(Server *server, const char *data, size_t size, bool ends_line) {
    if (!server->overlong && server->line.size + size > MESSAGE_LIMIT) {
        server->overlong = true;
        protocol_refuse(&server->session, NULL, RPC_INVALID_REQUEST, "a message may be at most %s long",
                        size_text(MESSAGE_LIMIT).text);
    }
    if (!server->overlong)
        buffer_append(&server->line, data, size);
    if (!ends_line)
        return;
    if (!server->overlong)
        protocol_receive(&server->session, buffer_text(&server->line), server->line.size);
    buffer_release(&server->line);
    server->overlong = false;
}

/* Ends the calls, but lets the client read the output that is left. */
static void input_close(Server *server) {
    fd_release(&server->input_fd);
    calls_cancel(&server->session, NULL);
}

static void input_read(Server *server) {
    char chunk[65536];
    ssize_t size = read(server->input_fd, chunk, sizeof chunk);

    for (ssize_t at = 0; at < size;) {
        const char *end = memchr(chunk + at, '\n', (size_t) (size - at));
        ssize_t length = end ? end - (chunk + at) : size - at;
        piece_take(server, chunk + at, (size_t) length, end != NULL);
        at += length + 1;
    }
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
        piece_take(server, "", 0, true);
        input_close(server);
    }
}

/* The descriptor may be shared, so it stays blocking. A pipe that has room takes PIPE_BUF bytes at once. */
static bool output_write(Server *server) {
    Buffer *output = &server->session.output;
    size_t done = 0;

    while (done < output->size && poll(&(struct pollfd){server->output_fd, POLLOUT, 0}, 1, 0) > 0) {
        size_t left = output->size - done;
        ssize_t size = write(server->output_fd, output->data + done, left < PIPE_BUF ? left : PIPE_BUF);
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        done += size > 0 ? (size_t) size : 0;
    }
    buffer_consume(output, done);
    return true;
}

static void server_run(Server *server) {
    Session *session = &server->session;

    while (server->input_fd >= 0 || session->calls || session->output.size > 0) {
        struct pollfd fds[3 + RUNNING_LIMIT] = {
            {session->output.size < BACKLOG_LIMIT ? server->input_fd : -1, POLLIN, 0},
            {session->output.size > 0 ? server->output_fd : -1, POLLOUT, 0},
            {server->signal_fd, POLLIN, 0},
        };
        calls_want(session, fds + 3);
        (void) poll(fds, COUNT_OF(fds), session->calls ? TICK_MSEC : -1);
        if (fds[0].revents)
            input_read(server);
        if (fds[2].revents || (fds[1].revents && !output_write(server))) {
            fd_release(&server->signal_fd);
            buffer_release(&session->output);
            input_close(server);
        }
        calls_advance(session);
    }
}

static int mcp(const Invocation *call, Error *err) {
    SCOPED(server_release)
    Server server = {{.invocation = call, .catalog = catalog_load()}, .input_fd = -1, .output_fd = -1, .signal_fd = -1};

    int r = profile_fetch(call, invocation_value(call, "profile"), &server.session.profile, err);
    if (r >= 0 && isatty(STDIN_FILENO))
        fputs("darn: this is a server for a coding agent to start; `darn help mcp` shows how. Ctrl-D ends it.\n",
              stderr);
    if (r < 0 || (r = streams_open(&server, err)) < 0)
        return r;
    server_run(&server);
    return EXIT_DONE;
}

const Command command_mcp = {
    .name = "mcp",
    .summary = "Serve sandboxes and incidents to a coding agent, over MCP",
    .details = "It speaks the Model Context Protocol on standard input and output. The agent can work in sandboxes,\n"
               "read incidents and submit patches, and cannot approve one. Without a profile it acts as you.",
    .examples = "darn mcp\n"
                "darn mcp --profile reviewer",
    .options =
        (const CommandOption[]){
            {.name = "profile", .value = "NAME", .help = "keep to this profile of darnd's, and charge it"},
            {0},
        },
    .run = mcp,
};
