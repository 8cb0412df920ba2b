#include "worker/worker.h"

#include <limits.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "git/remote/pack_transfer.h"
#include "incident/core/runner.h"
#include "job/remote/remote.h"
#include "sandbox/client.h"
#include "worker/link.h"

#define PAYLOAD_LIMIT (64 * KIB)
#define FIRST_PAUSE (50 * USEC_PER_MSEC)
#define LONGEST_PAUSE (2 * USEC_PER_SEC)

/* Runs a worker's job, and passes its events on to darnd. */

/* Events wait this long for more to send with them. Without any, darnd is still asked whether the work is wanted. */
#define GATHER_USEC (200 * USEC_PER_MSEC)
#define HEARTBEAT_USEC (5 * USEC_PER_SEC)
/* As JSON, a byte of text may take six. */
#define TEXT_LIMIT (REMOTE_PIECE_LIMIT / 16)
#define BATCH_BYTES (REMOTE_PIECE_LIMIT / 2)

typedef struct Relay {
    const Link *link;
    const char *folder;
    sd_event *event;
    sd_event_source *on_due;
    Runner *runner;
    json_t *pending;
    size_t pending_bytes;
    int64_t sent;
    int status;
    Error *err;
} Relay;

static void relay_release(Relay *relay) {
    runner_release(&relay->runner);
    sd_event_source_disable_unref(relay->on_due);
    sd_event_unref(relay->event);
    json_decref(relay->pending);
}

static void due_in(const Relay *relay, uint64_t usec) {
    (void) sd_event_source_set_time(relay->on_due, monotonic_usec() + usec);
    (void) sd_event_source_set_enabled(relay->on_due, SD_EVENT_ONESHOT);
}

static int accounts_write(const Relay *relay, const json_t *accounts) {
    SCOPED(memory_release) char *path = xformat("%s/ledger", relay->folder);

    return json_object_size(accounts) > 0 ? json_file_replace(AT_FDCWD, path, accounts, 0600, relay->err) : 0;
}

static void relay_flush(Relay *relay) {
    SCOPED(json_release) json_t *answer = NULL;
    SCOPED(json_release)
    json_t *body = json_pack("{s:I, s:O}", "from", (json_int_t) relay->sent, "events", relay->pending);

    if (relay->status >= 0)
        relay->status = link_call(relay->link, "events", body, &answer, relay->err);
    if (relay->status >= 0)
        relay->status = accounts_write(relay, json_object_get(answer, "accounts"));
    if (relay->status < 0)
        runner_kill(relay->runner);
    relay->sent += (int64_t) json_array_size(relay->pending);
    json_array_clear(relay->pending);
    relay->pending_bytes = 0;
    due_in(relay, HEARTBEAT_USEC);
}

static void relay_add(Relay *relay, json_t *event) {
    if (json_array_size(relay->pending) == 0)
        due_in(relay, GATHER_USEC);
    relay->pending_bytes += json_dumpb(event, NULL, 0, JSON_COMPACT);
    json_array_append_new(relay->pending, event);
    if (relay->pending_bytes >= BATCH_BYTES || json_array_size(relay->pending) >= REMOTE_EVENTS_PER_CALL)
        relay_flush(relay);
}

/* Half of an attempt's events are kept for those that are not output. */
static void output_add(Relay *relay, const json_t *event) {
    const char *text = json_get_label(event, "text");

    for (size_t left = strlen(text), size; left > 0 && relay->sent < REMOTE_EVENTS_PER_ATTEMPT / 2; left -= size) {
        const char *line_end = left > TEXT_LIMIT ? memrchr(text, '\n', TEXT_LIMIT) : NULL;
        json_t *piece = json_copy((json_t *) event);
        size = left <= TEXT_LIMIT ? left : line_end ? (size_t) (line_end - text) + 1 : TEXT_LIMIT;
        json_object_set_new(piece, "text", json_textn(text, size));
        relay_add(relay, piece);
        text += size;
    }
}

static void on_event(void *userdata, const char *name, const json_t *event) {
    Relay *relay = userdata;

    if (text_equal(name, "log"))
        output_add(relay, event);
    else
        relay_add(relay, json_copy((json_t *) event));
    /* Other repairs go by what darnd has heard of. */
    if (text_equal(name, "spend") || text_equal(name, "breaker"))
        relay_flush(relay);
}

static int on_due(sd_event_source *source, uint64_t usec, void *relay) {
    (void) source, (void) usec;
    relay_flush(relay);
    return 0;
}

static void on_end(void *userdata, const JobEnd *end) {
    Relay *relay = userdata;

    relay_flush(relay);
    if (relay->status >= 0 && !end->result)
        relay->status = error_set(relay->err, -EIO, "%s", end->error);
    (void) sd_event_exit(relay->event, 0);
}

/* Blocks until the job has ended and darnd has heard all. It keeps the file "ledger" of the spec's folder current. If a
 * call fails, the job is killed. */
static int relay_run(const Link *link, const json_t *spec, Error *err) {
    SCOPED(relay_release)
    Relay relay = {.link = link, .folder = json_get_label(spec, "folder"), .pending = json_array(), .err = err};

    int r = sd_event_new(&relay.event);
    if (r >= 0)
        r = sd_event_add_time_relative(relay.event, &relay.on_due, CLOCK_MONOTONIC, HEARTBEAT_USEC, USEC_PER_MSEC,
                                       on_due, &relay);
    if (r >= 0)
        r = runner_start(relay.event, spec, 0, (JobListener){on_event, on_end, &relay}, &relay.runner, err);
    if (r >= 0)
        r = sd_event_loop(relay.event);
    return r < 0 ? error_add(err, r, "cannot run the repair") : relay.status;
}

typedef struct Worker {
    const char *state;
    char *keys;
    json_t *payload, *brief;
    char *folder;
    int folder_fd; /* Locked for as long as the folder is in use. */
    SandboxClient *sandboxes;
    Link link;
    bool has_claimed;
} Worker;

static void worker_release(Worker *worker) {
    if (worker->folder_fd >= 0)
        (void) tree_remove(AT_FDCWD, worker->folder, IGNORE_ERROR("the next worker removes it"));
    fd_release(&worker->folder_fd);
    link_release(&worker->link);
    sandbox_client_release(&worker->sandboxes);
    json_release(&worker->payload);
    json_release(&worker->brief);
    free(worker->folder);
    free(worker->keys);
}

/* A folder that nobody has locked is that of a worker which was killed. */
static int folder_claim(Worker *worker, Error *err) {
    SCOPED(memory_release) char *all = xformat("%s/worker/jobs", worker->state);
    SCOPED(strings_release) Strings names = {0};

    int r = directory_create(AT_FDCWD, all, 0700, err);
    if (r < 0)
        return r;
    SCOPED(fd_release) int all_fd = open(all, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (all_fd < 0 || flock(all_fd, LOCK_EX) < 0)
        return error_add(err, -errno, "cannot lock '%s'", all);
    (void) directory_list(all_fd, ".", &names, IGNORE_ERROR("the next worker looks again"));
    FOR_EACH_STRING (name, &names) {
        SCOPED(fd_release) int fd = openat(all_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            (void) tree_remove(all_fd, name, IGNORE_ERROR("the next worker removes it"));
    }
    worker->folder = xformat("%s/XXXXXX", all);
    if (!mkdtemp(worker->folder) || (worker->folder_fd = open(worker->folder, O_RDONLY | O_CLOEXEC)) < 0 ||
        flock(worker->folder_fd, LOCK_EX) < 0)
        return error_add(err, -errno, "cannot make a folder in '%s'", all);
    return 0;
}

static int claim_build(const Worker *worker, json_t **ret_claim, Error *err) {
    SCOPED(memory_release) char *mirror = job_work_mirror(worker->state, json_get_label(worker->payload, "project"));
    SCOPED(repo_release) Repo *repo = NULL;
    const char *node = getenv("DARN_NODE");
    char host[HOST_NAME_MAX + 1] = "";

    int r = repo_open(mirror, &repo, err);
    if (r < 0)
        return r;
    (void) gethostname(host, sizeof host - 1);
    *ret_claim = json_pack("{s:s, s:o, s:o}", "version", DARN_VERSION, "node",
                           json_text(text_empty(node) ? host : node), "haves", pack_transfer_haves(repo));
    return 0;
}

static int brief_fetch(Worker *worker, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/brief", worker->folder);
    SCOPED(json_release) json_t *claim = NULL, *answer = NULL;

    int r = claim_build(worker, &claim, err);
    for (uint64_t pause = FIRST_PAUSE; r >= 0; pause = MIN(pause + pause / 2, LONGEST_PAUSE)) {
        json_release(&answer);
        r = link_call(&worker->link, "claim", claim, &answer, err);
        if (r < 0 || json_get_bool(answer, "ready"))
            break;
        worker->has_claimed = true;
        (void) usleep((useconds_t) pause);
    }
    uint64_t pack_size = (uint64_t) json_get_int(answer, "pack_size");
    if (r >= 0)
        r = link_download(&worker->link, "brief", (uint64_t) json_get_int(answer, "brief_size"), worker->folder, err);
    if (r >= 0)
        r = json_file_read(AT_FDCWD, path, REMOTE_BRIEF_LIMIT, &worker->brief, err);
    if (r < 0)
        return r;
    if (!json_equal(json_object_get(json_object_get(worker->brief, "project"), "name"),
                    json_object_get(worker->payload, "project")))
        return error_set(err, -EPROTO, "the brief is for another project than the payload");
    log_info("attempt %d at %.12s of %s: fetching %s", (int) json_get_int(answer, "attempt"),
             json_get_label(worker->brief, "commit"), json_get_label(worker->payload, "project"),
             size_text(pack_size).text);
    return link_download(&worker->link, "pack", pack_size, worker->folder, err);
}

/* Where the brief names one of the node's files under 'key', sets 'option' to its path. */
static int key_find(const Worker *worker, json_t *holder, const char *key, const char *option, Error *err) {
    const char *name = json_get_text(holder, key);
    if (!name)
        return 0;

    SCOPED(memory_release) char *path = xformat("%s/%s", worker->keys, name);
    if (strchr(name, '/'))
        return error_set(err, -EPROTO, "the brief asks for a key outside '%s'", worker->keys);
    if (access(path, R_OK) < 0)
        return error_add(err, -errno, "the project needs this node's own '%s'", path);
    json_set_text(holder, option, path);
    return 0;
}

static int keys_find(const Worker *worker, Error *err) {
    const json_t *project = json_object_get(worker->brief, "project");
    int r = 0;

    FOR_EACH_PAIR (name, model, json_object_get(project, "models"))
        if ((r = key_find(worker, model, "key", "key_file", err)) < 0 ||
            (r = key_find(worker, model, "ca", "ca_file", err)) < 0)
            return r;
    FOR_EACH_ITEM (route, json_object_get(project, "routes"))
        if ((r = key_find(worker, route, "key", "secret_file", err)) < 0)
            return r;
    return 0;
}

static int report_send(const Worker *worker, Error *err) {
    SCOPED(json_release) json_t *answer = NULL;
    uint64_t size = 0;

    int r = link_upload(&worker->link, "report", worker->folder, &size, err);
    SCOPED(json_release) json_t *body = json_pack("{s:I}", "size", (json_int_t) size);
    return r < 0 ? r : link_call(&worker->link, "deliver", body, &answer, err);
}

/* A node that cannot work does not claim, and so fences nobody. */
static int worker_run(Worker *worker, Error *err) {
    int r = folder_claim(worker, err);
    if (r >= 0)
        r = sandbox_connect(worker->state, &worker->sandboxes, err);
    if (r >= 0)
        r = link_open(worker->payload, worker->folder, &worker->link, err);
    if (r >= 0)
        r = brief_fetch(worker, err);
    if (r >= 0)
        r = keys_find(worker, err);
    if (r < 0)
        return r;

    SCOPED(json_release)
    json_t *spec = json_pack("{s:s, s:s, s:s, s:O}", "job", "work", "state", worker->state, "folder", worker->folder,
                             "brief", worker->brief);
    r = relay_run(&worker->link, spec, err);
    return r < 0 ? r : report_send(worker, err);
}

/* People look at the incident, and not at a node's log. */
static void failure_tell(const Worker *worker, const Error *cause) {
    SCOPED(json_release) json_t *answer = NULL;
    SCOPED(json_release)
    json_t *body = json_pack("{s:i, s:[], s:o}", "from", 0, "events", "failure", json_text(cause->message));

    (void) link_call(&worker->link, "events", body, &answer, IGNORE_ERROR("Nomad reports the exit too"));
}

int worker_main(const char *payload_path, const char *state, const char *keys) {
    SCOPED(worker_release) Worker worker = {.state = state, .keys = path_absolute(keys), .folder_fd = -1};
    Error err = {0};

    (void) signal(SIGPIPE, SIG_IGN);
    if (json_file_read(AT_FDCWD, payload_path, PAYLOAD_LIMIT, &worker.payload, &err) < 0 ||
        link_check(worker.payload, &err) < 0) {
        log_error("'%s' is not a worker's payload: %s", payload_path, err.message);
        return EXIT_USAGE;
    }
    int r = worker_run(&worker, &err);
    if (r >= 0 || r == LINK_DISMISSED) {
        log_info("%s%s", r >= 0 ? "the report is delivered" : "stopping: ", r >= 0 ? "" : err.message);
        return EXIT_DONE;
    }
    log_error("%s", err.message);
    if (worker.has_claimed && r != -EHOSTUNREACH)
        failure_tell(&worker, &err);
    return EXIT_HOST;
}
