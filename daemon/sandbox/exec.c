/* The client's side of running a command. */
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "base/quantity.h"
#include "sandbox/connection.h"

const Field sandbox_usage_fields[] = {
    FIELD(SandboxUsage, cpu_usec), FIELD(SandboxUsage, peak_memory), FIELD(SandboxUsage, disk_bytes), {0}};

typedef struct Feed {
    int input_fd;  /* The caller's; -1 after its end. */
    int signal_fd; /* Reports SIGWINCH, if the input is a terminal. */
    sigset_t old_mask;
} Feed;

static void feed_release(Feed *feed) {
    if (feed->signal_fd >= 0)
        pthread_sigmask(SIG_SETMASK, &feed->old_mask, NULL);
    fd_release(&feed->signal_fd);
}

static void feed_open(Feed *feed, const SandboxStream *stream, json_t *request) {
    struct winsize window = {0};
    sigset_t resize;

    sigemptyset(&resize);
    sigaddset(&resize, SIGWINCH);
    feed->input_fd = stream->input_fd;
    if (stream->terminal && isatty(feed->input_fd) &&
        (feed->signal_fd = signalfd(-1, &resize, SFD_CLOEXEC | SFD_NONBLOCK)) >= 0) {
        pthread_sigmask(SIG_BLOCK, &resize, &feed->old_mask);
        (void) ioctl(feed->input_fd, TIOCGWINSZ, &window);
    }
    json_object_set_new(request, "stream", json_true());
    json_object_set_new(request, "terminal", json_boolean(stream->terminal));
    json_set_int(request, "rows", window.ws_row ?: 24);
    json_set_int(request, "columns", window.ws_col ?: 80);
}

/* Waits for anything to happen, and queues the input that came. Input is read only while the service keeps up. */
static void feed_wait(Feed *feed, Wire *wire, int timeout_msec) {
    bool backlog = wire->out.size > 0;
    struct pollfd fds[] = {{wire->fd, POLLIN | (backlog ? POLLOUT : 0), 0},
                           {backlog ? -1 : feed->input_fd, POLLIN, 0},
                           {feed->signal_fd, POLLIN, 0}};
    struct signalfd_siginfo info;
    struct winsize window;
    char chunk[WIRE_CHUNK];

    if (poll(fds, COUNT_OF(fds), timeout_msec) < 0)
        return;
    if (fds[2].revents && read(feed->signal_fd, &info, sizeof info) > 0 &&
        ioctl(feed->input_fd, TIOCGWINSZ, &window) == 0)
        wire_put(wire, FRAME_WINDOW, &window, sizeof window);
    if (!fds[1].revents)
        return;
    ssize_t size = read(feed->input_fd, chunk, sizeof chunk);
    if (size > 0)
        wire_put(wire, FRAME_DATA, chunk, (size_t) size);
    else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
        wire_put(wire, FRAME_END, NULL, 0);
        feed->input_fd = -1;
    }
}

/* Input that is still queued at the end goes out before the next request, and the service drops it. */
static int feed_run(Feed *feed, Wire *wire, const SandboxCommand *command, json_t **ret_reply, Error *err) {
    if (feed->input_fd < 0)
        wire_put(wire, FRAME_END, NULL, 0);
    for (Frame frame;;) {
        int r = wire_flush_some(wire, err), received = r < 0 ? r : wire_receive_some(wire, &frame, err);
        r = received > 0 ? connection_take(&frame, (ReplySink){.command = command}, ret_reply, err) : received;
        if (r != 0)
            return r;
        /* After every frame, so that a flood of output cannot keep a Ctrl-C from being read. */
        feed_wait(feed, wire, received ? 0 : -1);
    }
}

int sandbox_exec(SandboxClient *client, const char *name, const SandboxCommand *command, SandboxResult *ret_result,
                 Error *err) {
    const Buffer *input = command->input;
    if (input && input->size > WIRE_INPUT_LIMIT)
        return error_set(err, -EFBIG, "the input is larger than the limit of %s", size_text(WIRE_INPUT_LIMIT).text);

    SCOPED(feed_release) Feed feed = {.signal_fd = -1};
    SCOPED(json_release) json_t *reply = NULL;
    json_t *request = request_new("exec", name);
    request_set_vector(request, "argv", command->argv);
    request_set_vector(request, "env", command->env);
    request_set_bytes(request, "directory", command->directory);
    json_object_set_new(request, "as_root", json_boolean(command->as_root));
    json_set_int(request, "services", command->services);
    json_set_int(request, "timeout_usec", command->timeout_usec > INT64_MAX ? 0 : (int64_t) command->timeout_usec);
    if (command->stream)
        feed_open(&feed, command->stream, request);

    int r = connection_request(client, request, err);
    if (r >= 0 && command->stream)
        r = feed_run(&feed, &client->wire, command, &reply, err);
    else if (r >= 0 && (!input || (r = wire_put_data(&client->wire, input->data, input->size, err)) >= 0)) {
        wire_put(&client->wire, FRAME_END, NULL, 0);
        r = connection_reply(client, (ReplySink){.command = command}, &reply, err);
    }
    if (r < 0)
        return r;

    *ret_result = (SandboxResult){
        .end = (SandboxEnd) json_get_int(reply, "end"),
        .status = (int) json_get_int(reply, "status"),
        .duration_usec = (uint64_t) json_get_int(reply, "duration_usec"),
    };
    fields_read(sandbox_usage_fields, json_object_get(reply, "usage"), &ret_result->usage);
    return 0;
}
