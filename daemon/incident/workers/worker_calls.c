#include "incident/workers/worker_calls.h"

#include <inttypes.h>

#include "base/fs.h"
#include "base/text.h"
#include "git/remote/pack_transfer.h"
#include "incident/records/logbook.h"
#include "job/remote/remote.h"
#include "store/hash.h"
#include "store/records/model_costs.h"
#include "store/workers/assignments.h"

enum { MOST_ATTEMPTS = 32, SHORTEST_CLAIM = 16, LABEL_LIMIT = 128, REASON_LIMIT = 512 };

/* What a call works on. */
typedef struct CallState {
    IncidentTxn txn;
    Assignment assignment;
    json_t *body;
} CallState;

static void call_state_release(CallState *state) {
    assignment_release(&state->assignment);
    json_release(&state->body);
}

char *attempt_folder(const char *state, int64_t assignment, int64_t attempt) {
    return xformat("%s/" ATTEMPTS_FOLDER "/%" PRId64 ".%" PRId64, state, assignment, attempt);
}

static char *attempt_file(const WorkerCall *call, const Assignment *assignment, const char *name) {
    SCOPED(memory_release) char *folder = attempt_folder(call->engine->state, assignment->id, assignment->attempt);
    return xformat("%s/%s", folder, name);
}

static int assignment_find(const WorkerCall *call, Assignment *ret_assignment, Error *err) {
    Db *db = call->engine->db;

    db_begin(db);
    *ret_assignment = assignment_of_token(db, call->assignment, hash_of(call->token ?: "").hex);
    int r = db_commit(db, err);
    if (r < 0)
        return r;
    if (!ret_assignment->id)
        return error_set(err, ATTEMPT_UNKNOWN, "the token is wrong, or its assignment is over");
    if (strlen(call->claim ?: "") < SHORTEST_CLAIM)
        return error_set(err, -EINVAL, "the header Darn-Claim needs at least %d characters", SHORTEST_CLAIM);
    if (json_has_string(ret_assignment->claims, hash_of(call->claim).hex))
        return error_set(err, ATTEMPT_FENCED, "a later attempt has taken over");
    return 0;
}

int worker_call_admit(const WorkerCall *call, Error *err) {
    SCOPED(assignment_release) Assignment assignment = {0};
    return assignment_find(call, &assignment, err);
}

static bool holds_claim(const WorkerCall *call, const Assignment *assignment) {
    return text_equal(assignment->claim, hash_of(call->claim).hex);
}

static int assignment_find_working(const WorkerCall *call, Assignment *ret_assignment, Error *err) {
    int r = assignment_find(call, ret_assignment, err);
    if (r >= 0 && (!holds_claim(call, ret_assignment) || ret_assignment->state != ASSIGNMENT_WORKING))
        return error_set(err, -EINVAL, "claim the assignment first, and wait until it is ready");
    return r;
}

/* For a call whose body is JSON. */
static int call_state_read(const WorkerCall *call, bool must_work, CallState *ret_state, Error *err) {
    int r = (must_work ? assignment_find_working : assignment_find)(call, &ret_state->assignment, err);
    return r >= 0 && json_parse(buffer_text(call->body), call->body->size, &ret_state->body, err) < 0 ? -EINVAL : r;
}

/* One line, for logs and terminals. */
static char *line_of(const json_t *object, const char *key, size_t limit) {
    const char *text = json_get_label(object, key);
    return text_printable(text, strnlen(text, limit), false);
}

static int claim_take(const WorkerCall *call, CallState *state, Error *err) {
    SCOPED(memory_release) char *node = line_of(state->body, "node", LABEL_LIMIT);
    SCOPED(json_release) json_t *haves = json_array();
    int64_t attempt = state->assignment.attempt + 1;
    IncidentTxn *txn = &state->txn;

    if (!text_equal(json_get_text(state->body, "version"), DARN_VERSION))
        return error_set(err, ATTEMPT_OTHER_VERSION, "darnd is version " DARN_VERSION ", and a worker must be too");
    if (attempt > MOST_ATTEMPTS)
        return error_set(err, ATTEMPT_FENCED, "the assignment has had its %d attempts", MOST_ATTEMPTS);
    FOR_EACH_ITEM (id, json_object_get(state->body, "haves"))
        if (json_string_length(id) == sizeof(ObjectId) - 1 && json_array_size(haves) < PACK_TRANSFER_HAVE_LIMIT)
            json_array_append(haves, id);

    /* The earlier attempt's folder is about to be swept, so packing for it would fail. */
    engine_cancel(call->engine, state->assignment.incident);
    (void) txn_begin(call->engine, state->assignment.incident, txn);
    assignment_claim(txn->db, call->assignment, hash_of(call->claim).hex, node, haves);
    incident_note(txn->db, &txn->incident, "the worker on %s %s", node,
                  attempt > 1 ? "takes the repair over" : "takes the repair");
    json_set_int(call->answer, "attempt", attempt);
    engine_wake(call->engine);
    return txn_end(txn, err);
}

int worker_call_claim(WorkerCall *call, Error *err) {
    SCOPED(call_state_release) CallState state = {0};

    int r = call_state_read(call, false, &state, err);
    if (r < 0)
        return r;
    json_object_set_new(call->answer, "ready", json_false());
    if (!holds_claim(call, &state.assignment))
        return claim_take(call, &state, err);

    const json_t *brief = state.assignment.brief;
    json_set_int(call->answer, "attempt", state.assignment.attempt);
    json_object_set_new(call->answer, "ready", json_boolean(json_is_object(brief)));
    json_object_set(call->answer, "brief_size", json_object_get(brief, "brief_size"));
    json_object_set(call->answer, "pack_size", json_object_get(brief, "pack_size"));
    return 0;
}

int worker_call_read(WorkerCall *call, Error *err) {
    SCOPED(assignment_release) Assignment assignment = {0};

    int r = assignment_find_working(call, &assignment, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *path = attempt_file(call, &assignment, call->file), *data = xalloc(REMOTE_PIECE_LIMIT);
    SCOPED(fd_release) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : pread(fd, data, REMOTE_PIECE_LIMIT, (off_t) call->offset);
    if (size < 0)
        return error_set(err, -EIO, "cannot read '%s': %s", path, strerror(errno));
    buffer_append(&call->piece, data, (size_t) size);
    return 0;
}

static const json_t *models_given(const CallState *state) {
    return json_object_get(json_object_get(state->assignment.brief, "place"), "models");
}

/* These are stored together with the count of events heard, so that no charge is lost or made twice. */
static void event_store(CallState *state, const json_t *event) {
    const char *name = json_get_text(event, "event");
    bool has_model = json_has_string(models_given(state), json_get_label(event, "model"));

    if (text_equal(name, "stage") &&
        TEXT_IS_ANY(json_get_text(event, "name"), "prepare", "reproduce", "sandbox", "verify"))
        incident_set_stage(&state->txn.incident, json_get_label(event, "name"));
    else if (text_equal(name, "spend") && has_model)
        model_costs_spend(state->txn.db, &state->txn.incident, event);
    else if (text_equal(name, "breaker") && has_model)
        model_costs_trip(state->txn.db, &state->txn.incident, event);
}

/* A job's other events change what darnd believes of a checkout or a remote, and are not a worker's to send. */
static void event_log(const WorkerCall *call, int64_t incident, const json_t *event) {
    const char *name = json_get_text(event, "event");

    if (TEXT_IS_ANY(name, "log", "note", "warning")) {
        SCOPED(memory_release) char *part = line_of(event, "part", LABEL_LIMIT);
        logbook_add(call->engine->state, incident, *part ? part : "worker", json_get_label(event, "text"));
    } else if (text_equal(name, "candidate")) {
        SCOPED(memory_release) char *fixer = line_of(event, "fixer", LABEL_LIMIT);
        SCOPED(memory_release) char *state = line_of(event, "state", LABEL_LIMIT);
        SCOPED(memory_release) char *reason = line_of(event, "reason", REASON_LIMIT);
        SCOPED(memory_release) char *line = xformat("fixer %s: %s%s%s", fixer, state, *reason ? ": " : "", reason);
        logbook_add(call->engine->state, incident, "worker", line);
    }
}

int worker_call_tell(WorkerCall *call, Error *err) {
    SCOPED(call_state_release) CallState state = {0};

    int r = call_state_read(call, true, &state, err);
    if (r < 0)
        return r;
    const json_t *events = json_object_get(state.body, "events");
    int64_t from = json_get_int(state.body, "from"), heard = state.assignment.heard;
    int64_t count = (int64_t) json_array_size(events), incident = state.assignment.incident;
    if (from < 0 || from > heard)
        return error_set(err, -EINVAL, "'from' must be at most %" PRId64 ", the number of events heard", heard);
    if (count > REMOTE_EVENTS_PER_CALL || from + count > REMOTE_EVENTS_PER_ATTEMPT)
        return error_set(err, -EINVAL, "too many events: the limits are %d for a call and %d for an attempt",
                         REMOTE_EVENTS_PER_CALL, REMOTE_EVENTS_PER_ATTEMPT);

    (void) txn_begin(call->engine, incident, &state.txn);
    for (int64_t i = heard - from; i < count; i++)
        event_store(&state, json_array_get(events, (size_t) i));
    SCOPED(memory_release) char *failure = line_of(state.body, "failure", REASON_LIMIT);
    assignment_hear(state.txn.db, call->assignment, from + count, *failure ? failure : NULL);
    if (*failure)
        incident_note(state.txn.db, &state.txn.incident, "the worker gives up: %s", failure);
    SCOPED(json_release) json_t *all = model_costs_models(state.txn.db, state.txn.incident.id), *given = json_object();
    FOR_EACH_ITEM (name, models_given(&state))
        json_object_set(given, json_string_value(name), json_object_get(all, json_string_value(name)));
    json_object_set(call->answer, "accounts", given);
    if (count > 0 && json_array_size(models_given(&state)) > 0) {
        model_costs_publish(call->engine->db, call->engine->state);
        engine_wake(call->engine);
    }
    r = txn_end(&state.txn, err);
    for (int64_t i = heard - from; r >= 0 && i < count; i++)
        event_log(call, incident, json_array_get(events, (size_t) i));
    return r;
}

int worker_call_write(WorkerCall *call, Error *err) {
    SCOPED(assignment_release) Assignment assignment = {0};
    struct stat status;

    int r = assignment_find_working(call, &assignment, err);
    if (r < 0)
        return r;
    if (call->offset + call->body->size > REMOTE_REPORT_LIMIT)
        return error_set(err, -EFBIG, "a report may have at most %s", size_text(REMOTE_REPORT_LIMIT).text);
    SCOPED(memory_release) char *path = attempt_file(call, &assignment, "report");
    SCOPED(fd_release) int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && fstat(fd, &status) == 0 && call->offset > (uint64_t) status.st_size)
        return error_set(err, -EINVAL, "the report has only %jd bytes so far", (intmax_t) status.st_size);
    if (fd < 0 || ftruncate(fd, (off_t) call->offset) < 0 || lseek(fd, 0, SEEK_END) < 0 ||
        fd_write_all(fd, call->body->data, call->body->size) < 0 || fdatasync(fd) < 0)
        return error_set(err, -EIO, "cannot write '%s': %s", path, strerror(errno));
    return 0;
}

int worker_call_deliver(WorkerCall *call, Error *err) {
    SCOPED(call_state_release) CallState state = {0};
    struct stat status;

    int r = call_state_read(call, true, &state, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *path = attempt_file(call, &state.assignment, "report"), *folder = path_parent(path);
    SCOPED(memory_release) char *all = path_parent(folder);
    if (stat(path, &status) < 0 || status.st_size != json_get_int(state.body, "size"))
        return error_set(err, -EINVAL, "no report of that 'size' has arrived");
    if (directory_sync(AT_FDCWD, folder, err) < 0 || directory_sync(AT_FDCWD, all, err) < 0)
        return -EIO;

    (void) txn_begin(call->engine, state.assignment.incident, &state.txn);
    assignment_deliver(state.txn.db, call->assignment);
    incident_note(state.txn.db, &state.txn.incident, "the worker's report has arrived");
    engine_wake(call->engine);
    return txn_end(&state.txn, err);
}
