/* Running one command: handing it to the sandbox's process 1, relaying its output, and enforcing its limits.
 *
 * Output is read only while the client keeps up, so a slow client slows the command and costs no memory. The clock
 * runs regardless. If the sandbox does not end a command when asked, the whole container is killed. */
#include <limits.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/init/protocol.h"
#include "sandbox/service/bound.h"
#include "sandbox/service/policy.h"
#include "sandbox/service/requests/requests.h"
#include "sandbox/service/storage/layout.h"

#define KILL_GRACE_MSEC 5000
/* A command that is filling the disk goes on writing meanwhile. */
#define FULL_DISK_GRACE_MSEC 1000
#define POOL_WATCH_MSEC 20
#define PROFILE_WATCH_USEC (250 * USEC_PER_MSEC)
#define STATUS_KILLED (128 + SIGKILL)

typedef struct Run {
    Sandbox *sandbox;
    Volume *volume;
    Wire *wire;
    Start start;
    int fds[INIT_FD_COUNT]; /* Of these we keep only the readers. */
    int channel;

    bool streaming, terminal, for_service;
    int feed_fd;    /* Streamed input goes here until its end. */
    Buffer pending; /* What of it the command has not taken. */

    uint64_t output_size, output_limit, pool_mark;
    CgroupUsage before;
    bool disk_was_full;
    Error pool_full;
} Run;

static void run_release(Run *run) {
    fd_release(&run->start.control_fd);
    free(run->start.notices);
    fd_release(&run->feed_fd);
    buffer_release(&run->pending);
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

/* The gateway could not reach a service, whoever set these variables last. */
static void service_names_exempt(const json_t *policy, const char *variable, Strings *env) {
    const char *given = strings_get_variable(env, variable) ?: "";
    SCOPED(strings_release) Strings names = {0};

    strings_split(&names, given, strlen(given), ',');
    size_t count = names.count;
    FOR_EACH_ITEM (service, json_object_get(policy, "services"))
        FOR_EACH_ITEM (name, json_object_get(service, "hosts"))
            if (!strings_contain(&names, json_string_value(name)))
                strings_add(&names, json_string_value(name));
    SCOPED(memory_release) char *list = strings_join(&names, ",");
    if (names.count > count)
        strings_set_variable(env, variable, list);
}

static int environment_build(const json_t *request, const json_t *policy, Strings *out, Error *err) {
    bool as_root = json_get_bool(request, "as_root");
    SCOPED(strings_release) Strings all = {0};
    SCOPED(json_release) json_t *seen = json_object();

    strings_add(&all, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    strings_add(&all, as_root ? "HOME=/root" : "HOME=" USER_HOME);
    strings_add(&all, as_root ? "USER=root" : "USER=" USER_NAME);
    strings_add(&all, "LANG=C.UTF-8");
    strings_add(&all, "TMPDIR=/tmp");
    if (json_get_bool(request, "terminal"))
        strings_add(&all, "TERM=xterm");
    FOR_EACH_PAIR (name, value, json_object_get(policy, "env")) {
        strings_adopt(&all, xformat("%s=%s", name, json_string_value(value)));
    }
    int r = texts_decode(json_object_get(request, "env"), &all, err);
    service_names_exempt(policy, "no_proxy", &all);
    service_names_exempt(policy, "NO_PROXY", &all);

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

/* Checks the command, and appends the content of INIT_FD_WORDS. */
static int command_encode(const ServiceCall *call, InitRequest *ret_request, Buffer *out_words, Error *err) {
    SCOPED(strings_release) Strings argv = {0}, env = {0};
    SCOPED(memory_release) char *directory = NULL;

    int r = texts_decode(json_object_get(call->request, "argv"), &argv, err);
    if (r < 0 || (r = environment_build(call->request, call->sandbox->policy, &env, err)) < 0 ||
        (r = request_text(json_object_get(call->request, "directory"), &directory, err)) < 0)
        return r;
    if (json_get_bool(call->request, "as_root") && (r = rootless_check_root(err)) < 0)
        return r;
    if (argv.count == 0)
        return error_set(err, -EINVAL, "the command is empty");
    if (*directory && !text_equal(directory, ".") && !path_is_clean(directory))
        return error_set(err, -EINVAL, "'%s' is not a plain path inside the project", directory);

    buffer_printf(out_words, "%s/%s", call->sandbox->root, directory);
    buffer_append(out_words, "", 1);
    strings_pack(&argv, out_words);
    strings_pack(&env, out_words);
    *ret_request = (InitRequest){
        .id = json_get_bool(call->request, "as_root") ? 0 : USER_ID,
        .argument_count = (uint32_t) argv.count,
        .variable_count = (uint32_t) env.count,
        .terminal = json_get_bool(call->request, "terminal"),
        .window = {.ws_row = (unsigned short) json_get_int(call->request, "rows"),
                   .ws_col = (unsigned short) json_get_int(call->request, "columns")},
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
        /* Opening /dev/stdout checks the pipe's mode. Only its holders can reach it. */
        if (fchmod(ends[1], 0666) < 0)
            return -errno;
    }
    if (run->streaming) {
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -errno;
        run->fds[INIT_FD_STDIN] = ends[0];
        run->feed_fd = ends[1];
        if (fchmod(ends[1], 0666) < 0 || fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0)
            return -errno;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    run->channel = ends[0];
    run->fds[INIT_FD_CHANNEL] = ends[1];
    run->fds[INIT_FD_WORDS] = memfd_create("command", MFD_CLOEXEC);
    return run->fds[INIT_FD_WORDS] < 0 ? -errno : fd_write_all(run->fds[INIT_FD_WORDS], words->data, words->size);
}

static int run_start(Run *run, const ServiceCall *call, Error *err) {
    SCOPED(buffer_release) Buffer words = {0};
    InitRequest request;

    int r = command_encode(call, &request, &words, err);
    if (r < 0 || (r = sandbox_start(run->sandbox, run->volume, &run->start, err)) < 0)
        return r;
    request.kill_leftovers = !run->start.is_named && !run->for_service;
    if (run->for_service) {
        HOLD(&run->sandbox->mutex);
        run->sandbox->services_start = run->start.number;
        request.id = 0;
    }
    request.proxy_port = run->start.has_listener ? SANDBOX_PROXY_PORT : 0;
    run->terminal = request.terminal;
    run->before = cgroup_usage(run->start.cgroup);
    r = descriptors_open(run, &words);
    if (r >= 0)
        r = socket_send_fds(run->start.control_fd, &request, sizeof request, run->fds, INIT_FD_COUNT);
    fd_release(&run->start.control_fd);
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
    uint64_t room = run->output_size < run->output_limit ? run->output_limit - run->output_size : 0;
    if (room > 0)
        wire_put(run->wire, stream == 0 ? FRAME_STDOUT : FRAME_STDERR, chunk,
                 room < (size_t) size ? room : (size_t) size);
    run->output_size += (size_t) size;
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
static int status_receive(Run *run, int grace_msec) {
    unsigned char status;
    if (poll(&(struct pollfd){run->channel, POLLIN, 0}, 1, grace_msec) > 0 &&
        recv(run->channel, &status, 1, MSG_DONTWAIT) == 1)
        return status;
    sandbox_stop(run->sandbox, run->start.number);
    return STATUS_KILLED;
}

/* Passes on streamed input. No frame is taken while the command lags, so the client is slowed instead. Returns 1 if
 * more frames may be waiting. */
static int input_relay(Run *run, Error *err) {
    Frame frame;
    int r = run->pending.size > 0 ? 0 : wire_receive_some(run->wire, &frame, err);

    if (r > 0 && frame.type == FRAME_DATA && run->feed_fd >= 0)
        buffer_append(&run->pending, frame.data, frame.size);
    else if (r > 0 && frame.type == FRAME_END)
        fd_release(&run->feed_fd);
    else if (r > 0 && frame.type == FRAME_WINDOW && run->terminal && frame.size == sizeof(struct winsize))
        (void) send(run->channel, frame.data, frame.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (run->pending.size == 0)
        return r;

    ssize_t size = write(run->feed_fd, run->pending.data, run->pending.size);
    if (size < 0 && errno != EAGAIN) {
        fd_release(&run->feed_fd);
        buffer_release(&run->pending);
    } else if (size > 0)
        buffer_consume(&run->pending, (size_t) size);
    return run->pending.size == 0;
}

/* Returns 1 if the command has to be stopped at its own limit, and fails if it has to be to save the host's disk. */
static int space_look(Run *run, Error *err) {
    Pool *pool = run->sandbox->pool;

    /* Only a quota tells cheaply whether it writes. And a pool that shrinks can refuse a sudden write, which in a
     * repair would pass for a failure of the check. */
    if (pool->quotas.unenforced || run->sandbox->owner)
        pool_note_use(pool);
    (void) sandbox_keep_room(run->sandbox, &run->pool_full);
    int r = share_look(run->volume, policy_number(run->sandbox->policy, POLICY_DISK), run->start.init, err);
    run->disk_was_full |= r > SHARE_WITHIN;
    return r < 0 ? r : r == SHARE_EXCEEDED ? 1 : pool_watch(pool, &run->pool_mark, err);
}

/* Returns 0 when the command ends, 1 when it meets a limit, and an error if it must be stopped for another reason. */
static int run_watch(Run *run, uint64_t deadline, Error *err) {
    uint64_t expiry = sandbox_expiry(run->sandbox), next_tending = monotonic_usec() + PROFILE_WATCH_USEC;

    for (uint64_t now, next_look = 0; (now = monotonic_usec()) < deadline;) {
        if (run->output_size > run->output_limit || realtime_usec() >= expiry)
            break;
        int r = now >= next_look ? space_look(run, err) : 0;
        if (now >= next_look)
            next_look = now + POOL_WATCH_MSEC * USEC_PER_MSEC;
        if (r == 0 && now >= next_tending) {
            r = bound_tend(run->sandbox, false, err);
            next_tending = now + PROFILE_WATCH_USEC;
        }
        if (r != 0 || (r = wire_flush_some(run->wire, err)) < 0 || (r = run->streaming ? input_relay(run, err) : 0) < 0)
            return r;

        bool backlog = run->wire->out.size > 0, lagging = run->pending.size > 0;
        struct pollfd fds[] = {
            {backlog ? -1 : run->fds[INIT_FD_STDOUT_READER], POLLIN, 0},
            {backlog ? -1 : run->fds[INIT_FD_STDERR_READER], POLLIN, 0},
            {run->channel, POLLIN, 0},
            {run->wire->fd, POLLRDHUP | (backlog ? POLLOUT : 0) | (run->streaming && !lagging ? POLLIN : 0), 0},
            {lagging ? run->feed_fd : -1, POLLOUT, 0},
        };
        if (poll(fds, COUNT_OF(fds), r > 0 ? 0 : POOL_WATCH_MSEC) < 0 && errno != EINTR)
            return error_add(err, -errno, "cannot wait for the command");
        if (fds[3].revents & ~(POLLIN | POLLOUT))
            return error_set(err, -ECONNRESET, "the command was stopped because its connection closed");
        if (fds[2].revents)
            return 0;
        for (int stream = 0; stream < 2; stream++)
            if (fds[stream].revents)
                (void) output_relay(run, stream);
    }
    return 1;
}

/* A command that succeeds has coped with whatever it was refused. One that hangs after a refusal is named for that. */
static SandboxEnd end_judge(const Run *run, bool stopped, int status) {
    if (realtime_usec() >= sandbox_expiry(run->sandbox))
        return SANDBOX_EXPIRED;
    if (run->output_size > run->output_limit)
        return SANDBOX_OUTPUT;
    if (status == 0 && !stopped)
        return SANDBOX_EXITED;

    CgroupUsage after = cgroup_usage(run->start.cgroup);
    if (after.oom_kills > run->before.oom_kills)
        return SANDBOX_OOM;
    if (after.forks_refused > run->before.forks_refused)
        return SANDBOX_PIDS;
    if (run->disk_was_full)
        return SANDBOX_DISK_FULL;
    return stopped ? SANDBOX_TIMEOUT : SANDBOX_EXITED;
}

static int halt_check(const Run *run, Error *err) {
    HOLD(&run->sandbox->mutex);
    if (run->sandbox->halted_start != run->start.number)
        return 0;
    *err = run->sandbox->halted_why;
    return err->code;
}

static int command_serve(ServiceCall *call, bool for_service, Error *err) {
    SCOPED(run_release) Run run = {.sandbox = call->sandbox, .volume = call->volume, .wire = &call->connection->wire};
    run.channel = run.feed_fd = run.start.control_fd = -1;
    run.for_service = for_service;
    run.streaming = call->input_fd < 0;
    run.output_limit = policy_number(call->sandbox->policy, POLICY_OUTPUT) ?: UINT64_MAX;
    for (int i = 0; i < INIT_FD_COUNT; i++)
        run.fds[i] = i == INIT_FD_STDIN ? fd_move(&call->input_fd) : -1;
    int r = run_start(&run, call, err);
    if (r < 0)
        return r;

    int64_t timeout_usec = json_get_int(call->request, "timeout_usec");
    uint64_t began = monotonic_usec();
    r = run_watch(&run, timeout_usec > 0 ? began + (uint64_t) timeout_usec : UINT64_MAX, err);
    if (r != 0)
        (void) send(run.channel, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    int status = status_receive(&run, r == -ENOSPC || run.disk_was_full ? FULL_DISK_GRACE_MSEC : KILL_GRACE_MSEC);
    (void) bound_tend(run.sandbox, true, IGNORE_ERROR("the next request meets it"));
    if (r < 0)
        return r;
    output_drain(&run);
    if (status == STATUS_KILLED && halt_check(&run, err) < 0)
        return err->code;

    /* A failure that a full pool may have caused says nothing about the command, unless that took more than its share.
     */
    if (status != 0 && r == 0)
        (void) space_look(&run, IGNORE_ERROR("the command has ended"));
    if (status != 0 && !run.disk_was_full && run.pool_full.code != 0)
        return error_set(err, -ENOSPC, "%s", run.pool_full.message);
    if (status != 0 && *run.start.notices)
        wire_put(run.wire, FRAME_STDERR, run.start.notices, strlen(run.start.notices));
    SandboxEnd end = end_judge(&run, r > 0, status);
    json_set_int(call->reply, "end", end);
    json_set_int(call->reply, "status", r > 0 || (end != SANDBOX_EXITED && status == 0) ? STATUS_KILLED : status);
    json_set_int(call->reply, "duration_usec", (int64_t) (monotonic_usec() - began));
    HOLD(&run.sandbox->mutex);
    return json_object_set_new(call->reply, "usage", sandbox_usage(run.sandbox));
}

int exec_serve(ServiceCall *call, Error *err) {
    return command_serve(call, false, err);
}

int exec_for_service(ServiceCall *call, Error *err) {
    call->input_fd = memfd_create("input", MFD_CLOEXEC);
    return call->input_fd < 0 ? error_add(err, -errno, "cannot start a service") : command_serve(call, true, err);
}
