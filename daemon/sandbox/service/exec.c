/* Running one command: handing it to the sandbox's process 1, relaying its output, and enforcing its time limit.
 *
 * Output is read only while the client keeps up, so a slow client slows the command and costs no memory. The clock
 * runs regardless. If the sandbox does not end a command when asked, the whole container is killed. */
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/init/protocol.h"
#include "sandbox/service/layout.h"
#include "sandbox/service/requests.h"

#define KILL_GRACE_MSEC 1000
#define POOL_WATCH_MSEC 20
#define STATUS_KILLED (128 + SIGKILL)

typedef struct Run {
    Sandbox *sandbox;
    Wire *wire;
    unsigned start;
    int fds[INIT_FD_COUNT]; /* Of these we keep only the readers. */
    int channel;
    Error pool_full;
} Run;

static void run_release(Run *run) {
    for (size_t i = 0; i < COUNT_OF(run->fds); i++)
        fd_release(&run->fds[i]);
    fd_release(&run->channel);
}

static int texts_decode(const json_t *array, Strings *out, Error *err) {
    FOR_EACH_ITEM (item, array) {
        char *text = NULL;
        int r = request_text(item, &text, err);
        if (r < 0)
            return r;
        strings_adopt(out, text);
    }
    return 0;
}

static int environment_build(const json_t *request, Strings *out, Error *err) {
    bool as_root = json_get_bool(request, "as_root");
    SCOPED(strings_release) Strings all = {0};
    SCOPED(json_release) json_t *seen = json_object();

    strings_add(&all, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    strings_add(&all, as_root ? "HOME=/root" : "HOME=" USER_HOME);
    strings_add(&all, as_root ? "USER=root" : "USER=" USER_NAME);
    strings_add(&all, "LANG=C.UTF-8");
    strings_add(&all, "TMPDIR=/tmp");
    int r = texts_decode(json_object_get(request, "env"), &all, err);

    /* The last setting of a name wins. */
    for (size_t i = all.count; r >= 0 && i-- > 0;) {
        const char *variable = all.items[i];
        size_t length = strcspn(variable, "=");
        if (length == 0 || !variable[length])
            return error_set(err, -EINVAL, "'%.*s' is not of the form NAME=value", (int) length, variable);
        if (!json_object_getn(seen, variable, length))
            strings_add(out, variable);
        json_object_setn_new_nocheck(seen, variable, length, json_true());
    }
    return r;
}

static int command_encode(const Call *call, InitRequest *ret_request, Buffer *out_words, Error *err) {
    SCOPED(strings_release) Strings argv = {0}, env = {0};
    SCOPED(memory_release) char *directory = NULL;

    int r = texts_decode(json_object_get(call->request, "argv"), &argv, err);
    if (r < 0 || (r = environment_build(call->request, &env, err)) < 0 ||
        (r = request_text(json_object_get(call->request, "directory"), &directory, err)) < 0)
        return r;
    if (argv.count == 0)
        return error_set(err, -EINVAL, "the command is empty");
    if (*directory && !text_equal(directory, ".") && !path_is_clean(directory))
        return error_set(err, -EINVAL, "'%s' is not a plain path inside the project", directory);

    buffer_printf(out_words, "%s/%s", call->sandbox->root, directory);
    buffer_append(out_words, "", 1);
    FOR_EACH_STRING (word, &argv)
        buffer_append(out_words, word, strlen(word) + 1);
    FOR_EACH_STRING (word, &env)
        buffer_append(out_words, word, strlen(word) + 1);
    *ret_request = (InitRequest){
        .id = json_get_bool(call->request, "as_root") ? 0 : USER_ID,
        .argument_count = (uint32_t) argv.count,
        .variable_count = (uint32_t) env.count,
        .kill_leftovers = call->sandbox->owner != NULL,
    };
    return 0;
}

static int descriptors_open(Run *run, const Buffer *words) {
    int ends[2];
    for (int i = 0; i < 2; i++) {
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -errno;
        run->fds[INIT_FD_STDOUT_READER + i] = ends[0];
        run->fds[INIT_FD_STDOUT + i] = ends[1];
        /* Opening /dev/stdout checks the pipe's owner. */
        if (fchown(ends[1], HOST_USER_ID, HOST_USER_ID) < 0)
            return -errno;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    run->channel = ends[0];
    run->fds[INIT_FD_CHANNEL] = ends[1];
    run->fds[INIT_FD_WORDS] = memfd_create("command", MFD_CLOEXEC);
    return run->fds[INIT_FD_WORDS] < 0 ? -errno : fd_write_all(run->fds[INIT_FD_WORDS], words->data, words->size);
}

static int run_start(Run *run, const Call *call, Error *err) {
    SCOPED(buffer_release) Buffer words = {0};
    SCOPED(fd_release) int control_fd = -1;
    InitRequest request;

    int r = command_encode(call, &request, &words, err);
    if (r < 0 || (r = sandbox_start(run->sandbox, &control_fd, &run->start, err)) < 0)
        return r;
    r = descriptors_open(run, &words);
    if (r >= 0)
        r = socket_send_fds(control_fd, &request, sizeof request, run->fds, INIT_FD_COUNT);
    for (int i = 0; i < INIT_FD_COUNT; i++)
        if (i != INIT_FD_STDOUT_READER && i != INIT_FD_STDERR_READER)
            fd_release(&run->fds[i]);
    return r < 0 ? error_add(err, r, "cannot hand the command to the sandbox") : 0;
}

/* Queues one chunk of stream 0 or 1, and returns its size. The sandbox shares the pipe's file status flags, so the
 * read is made non-blocking by a flag of its own. */
static size_t output_relay(Run *run, int stream) {
    int *fd = &run->fds[INIT_FD_STDOUT_READER + stream];
    char chunk[WIRE_CHUNK];
    ssize_t size = vmsplice(*fd, &(struct iovec){chunk, sizeof chunk}, 1, SPLICE_F_NONBLOCK);

    if (size == 0 || (size < 0 && errno != EAGAIN))
        fd_release(fd);
    if (size <= 0)
        return 0;
    wire_put(run->wire, stream == 0 ? FRAME_STDOUT : FRAME_STDERR, chunk, (size_t) size);
    return (size_t) size;
}

/* Takes only what is there already: processes in the background may go on writing for ever. */
static void output_drain(Run *run) {
    for (int stream = 0; stream < 2; stream++) {
        int left = 0;
        (void) ioctl(run->fds[INIT_FD_STDOUT_READER + stream], FIONREAD, &left);
        for (size_t size; left > 0 && (size = output_relay(run, stream)) > 0;)
            left -= (int) size;
    }
}

/* With no answer the command's keeper is gone or stuck, and only the container's end is sure to end the command. */
static int status_receive(Run *run) {
    unsigned char status;
    if (poll(&(struct pollfd){run->channel, POLLIN, 0}, 1, KILL_GRACE_MSEC) > 0 &&
        recv(run->channel, &status, 1, MSG_DONTWAIT) == 1)
        return status;
    sandbox_stop(run->sandbox, run->start);
    return STATUS_KILLED;
}

/* Returns 0 when the command ends, -ETIME at the deadline, and any other error if the client has gone. */
static int run_watch(Run *run, uint64_t deadline, Error *err) {
    for (uint64_t now, next_look = 0; (now = monotonic_usec()) < deadline;) {
        if (now >= next_look) {
            (void) pool_reserve(run->sandbox->volume->pool, 0, &run->pool_full);
            next_look = now + POOL_WATCH_MSEC * USEC_PER_MSEC;
        }
        bool backlog = run->wire->out.size > 0;
        struct pollfd fds[] = {
            {backlog ? -1 : run->fds[INIT_FD_STDOUT_READER], POLLIN, 0},
            {backlog ? -1 : run->fds[INIT_FD_STDERR_READER], POLLIN, 0},
            {run->channel, POLLIN, 0},
            {run->wire->fd, POLLRDHUP | (backlog ? POLLOUT : 0), 0},
        };
        if (poll(fds, COUNT_OF(fds), POOL_WATCH_MSEC) < 0 && errno != EINTR)
            return error_add(err, -errno, "cannot wait for the command");
        if (fds[3].revents & ~POLLOUT)
            return error_set(err, -ECONNRESET, "the command was stopped because its connection closed");
        if (fds[2].revents)
            return 0;
        for (int stream = 0; stream < 2; stream++)
            if (fds[stream].revents)
                (void) output_relay(run, stream);
        int r = wire_flush_some(run->wire, err);
        if (r < 0)
            return r;
    }
    return -ETIME;
}

int exec_serve(Call *call, Error *err) {
    SCOPED(run_release) Run run = {.sandbox = call->sandbox, .wire = &call->connection->wire, .channel = -1};
    for (int i = 0; i < INIT_FD_COUNT; i++)
        run.fds[i] = i == INIT_FD_STDIN ? fd_move(&call->input_fd) : -1;
    int r = run_start(&run, call, err);
    if (r < 0)
        return r;

    int64_t timeout_usec = json_get_int(call->request, "timeout_usec");
    uint64_t began = monotonic_usec();
    r = run_watch(&run, timeout_usec > 0 ? began + (uint64_t) timeout_usec : UINT64_MAX, err);
    if (r < 0)
        (void) send(run.channel, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    int status = status_receive(&run);
    if (r < 0 && r != -ETIME)
        return r;
    output_drain(&run);

    /* A failure that a full pool may have caused says nothing about the command. */
    if (status != 0 && (run.pool_full.code != 0 || pool_reserve(run.sandbox->volume->pool, 0, &run.pool_full) < 0))
        return error_set(err, -ENOSPC, "%s", run.pool_full.message);
    json_set_int(call->reply, "end", r == -ETIME ? SANDBOX_TIMEOUT : SANDBOX_EXITED);
    json_set_int(call->reply, "status", r == -ETIME ? STATUS_KILLED : status);
    json_set_int(call->reply, "duration_usec", (int64_t) (monotonic_usec() - began));
    return 0;
}
