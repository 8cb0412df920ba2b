#include "sandbox/gateway_job.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "base/process.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"
#include "sandbox/wire.h"

#define REPLY_LIMIT (256 * KIB)
#define REPLY_TIMEOUT_SEC 30

int gateway_job_read(int control, json_t **ret_reply, Error *err) {
    SCOPED(buffer_release) Buffer line = {0};
    SCOPED(json_release) json_t *reply = NULL;

    while (line.size < REPLY_LIMIT && !strchr(buffer_text(&line), '\n')) {
        char chunk[4096];
        ssize_t size = TEMP_FAILURE_RETRY(read(control, chunk, sizeof chunk));
        if (size <= 0)
            return error_set(err, -EPIPE, size < 0 && errno == EAGAIN ? "it does not answer" : "its process ended");
        buffer_append(&line, chunk, (size_t) size);
    }
    if (json_parse(line.data, line.size, &reply, err) < 0)
        return error_add(err, -EPROTO, "cannot read its answer");
    if (text_equal(json_get_text(reply, "event"), "error"))
        return error_set(err, json_get_int(reply, "exit") == EXIT_USAGE ? -EINVAL : -EIO, "%s",
                         json_get_label(reply, "message"));
    json_object_del(reply, "event");
    *ret_reply = MOVE(reply);
    return 0;
}

/* Our environment may hold the user's tokens, which the job has no use for. */
static void variables_to_unset(Strings *out) {
    for (char **entry = environ; *entry; entry++) {
        SCOPED(memory_release) char *name = xstrndup(*entry, strcspn(*entry, "="));
        if (!text_ends_with(name, "PATH") && !text_ends_with(name, "SAN_OPTIONS") && !text_after(name, "DARN_"))
            strings_adopt(out, MOVE(name));
    }
}

/* A proxy's address may hold a password, so it travels with the spec and not in the environment. */
static json_t *spec_complete(const json_t *spec) {
    static const char *const names[][3] = {{"http", "http_proxy", "HTTP_PROXY"},
                                           {"https", "https_proxy", "HTTPS_PROXY"},
                                           {"except", "no_proxy", "NO_PROXY"}};
    json_t *whole = json_deep_copy(spec), *upstream = json_object();

    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_set_text(upstream, names[i][0], getenv(names[i][1]) ?: getenv(names[i][2]) ?: "");
    json_object_set_new(whole, "upstream", upstream);
    return whole;
}

static void timeout_set(int control) {
    (void) setsockopt(control, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){REPLY_TIMEOUT_SEC, 0},
                      sizeof(struct timeval));
}

int gateway_job_start(const json_t *spec, int listener, int *ret_control, pid_t *ret_pid, Error *err) {
    SCOPED(memory_release) char *program = process_sibling("darnd");
    SCOPED(strings_release) Strings unset = {0};
    SCOPED(json_release) json_t *ready = NULL, *whole = spec_complete(spec);
    SCOPED(fd_release) int input = memfd_create("gateway", MFD_CLOEXEC);
    int ends[2];

    if (input < 0 || json_dumpfd(whole, input, 0) < 0 || lseek(input, 0, SEEK_SET) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_add(err, -errno, "cannot prepare its job");
    SCOPED(fd_release) int theirs = ends[1];
    timeout_set(*ret_control = ends[0]);
    int r = socket_send_fds(*ret_control, "", 1, &listener, 1);
    if (r < 0)
        return error_add(err, r, "cannot pass on the listener");

    variables_to_unset(&unset);
    Process job = {
        .argv = (const char *[]){program, "--job", NULL}, .env = (const char *const *) unset.items, .outlive = true};
    r = process_start(&job, (int[]){input, theirs, -1}, ret_pid, err);
    fd_release(&theirs);
    return r < 0 ? r : gateway_job_read(*ret_control, &ready, err);
}

int gateway_job_connect(const char *state, int *ret_control, Error *err) {
    int r = state_connect(state, STATE_DAEMON_SOCKET, SOCK_STREAM, ret_control, err);
    if (r < 0)
        return error_add(err, r, "the profile's routes need darnd");
    timeout_set(*ret_control);
    return 0;
}

int gateway_job_borrow(int control, const char *profile, const json_t *allow, int listener, Error *err) {
    SCOPED(json_release) json_t *answer = NULL, *ready = NULL;
    SCOPED(json_release)
    json_t *request = json_pack("{s:s, s:o, s:O*}", "call", "gateway", "profile", json_text(profile), "allow", allow);
    SCOPED(buffer_release) Buffer line = {0};

    json_append_line(&line, request);
    (void) send(control, line.data, line.size, MSG_NOSIGNAL);
    int r = gateway_job_read(control, &answer, err);
    if (r < 0)
        return r;
    if (json_get_text(answer, "error"))
        return error_set(err, -EPERM, "%s", json_get_label(answer, "error"));
    r = socket_send_fds(control, "", 1, &listener, 1);
    return r < 0 ? error_add(err, r, "cannot pass on the listener") : gateway_job_read(control, &ready, err);
}
