/* /worker/ASSIGNMENT/...: the calls of a repair that runs on another machine. */
#include "base/text.h"
#include "incident/workers/worker_calls.h"
#include "job/remote/remote.h"
#include "web/api.h"

#define SMALL_BODY (16 * KIB)
#define MOST_DIGITS 15

typedef struct Verb {
    const char *method, *name;
    bool has_offset;
    size_t body_limit;
    int (*run)(WorkerCall *call, Error *err);
} Verb;

static const Verb verbs[] = {
    {"POST", "claim", false, SMALL_BODY, worker_call_claim},
    {"GET", "brief", true, 0, worker_call_read},
    {"GET", "pack", true, 0, worker_call_read},
    {"POST", "events", false, REMOTE_PIECE_LIMIT, worker_call_tell},
    {"POST", "report", true, REMOTE_PIECE_LIMIT, worker_call_write},
    {"POST", "deliver", false, SMALL_BODY, worker_call_deliver},
};

/* Reads "/NUMBER", and returns what follows; NULL if that is not there. */
static const char *number_read(const char *text, uint64_t *ret_number) {
    size_t digits = text && *text == '/' ? strspn(text + 1, "0123456789") : 0;

    if (digits == 0 || digits > MOST_DIGITS)
        return NULL;
    *ret_number = strtoull(text + 1, NULL, 10);
    return text + 1 + digits;
}

static const Verb *path_read(const char *path, WorkerCall *ret_call) {
    uint64_t assignment = 0;
    const char *name = number_read(text_after(path, "/worker"), &assignment);

    ret_call->assignment = (int64_t) assignment;
    for (const Verb *verb = verbs; name && *name == '/' && verb < verbs + COUNT_OF(verbs); verb++) {
        const char *rest = text_after(name + 1, verb->name);
        if (text_equal(verb->has_offset ? number_read(rest, &ret_call->offset) : rest, "")) {
            ret_call->file = verb->name;
            return verb;
        }
    }
    return NULL;
}

static const Verb *call_read(const Site *site, const Request *request, WorkerCall *ret_call) {
    *ret_call = (WorkerCall){.engine = site->api->engine,
                             .token = text_after(request_header(request, "Authorization") ?: "", "Bearer "),
                             .claim = request_header(request, "Darn-Claim"),
                             .body = request->content.body};
    return path_read(request->path, ret_call);
}

static void refuse(int r, const Error *err, Reply *ret_reply) {
    unsigned status = r == ATTEMPT_UNKNOWN         ? MHD_HTTP_UNAUTHORIZED
                      : r == ATTEMPT_FENCED        ? MHD_HTTP_CONFLICT
                      : r == ATTEMPT_OTHER_VERSION ? MHD_HTTP_PRECONDITION_FAILED
                      : r == -EINVAL               ? MHD_HTTP_BAD_REQUEST
                      : r == -EFBIG                ? MHD_HTTP_CONTENT_TOO_LARGE
                                                   : MHD_HTTP_SERVICE_UNAVAILABLE;
    bool is_ours = status == MHD_HTTP_SERVICE_UNAVAILABLE;

    reply_error(ret_reply, status, "%s", is_ours ? "darnd cannot do that now; its log says why" : err->message);
    if (is_ours)
        ret_reply->private_cause = xstrdup(err->message);
    if (status == MHD_HTTP_UNAUTHORIZED)
        reply_header(ret_reply, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
}

static bool worker_admit(const Site *site, const Request *request, Reply *ret_reply) {
    WorkerCall call;
    const Verb *verb = call_read(site, request, &call);
    Error err = {0};

    if (!method_expect(text_equal(request->method, verb->method), verb->method, ret_reply))
        return false;
    int r = worker_call_admit(&call, &err);
    if (r < 0)
        refuse(r, &err, ret_reply);
    return r >= 0;
}

static void worker_answer(Site *site, const Route *route, const Request *request, Reply *ret_reply) {
    SCOPED(json_release) json_t *answer = json_object();
    WorkerCall call;
    const Verb *verb = call_read(site, request, &call);
    Error err = {0};

    (void) route;
    call.answer = answer;
    int r = verb->run(&call, &err);
    if (r < 0)
        refuse(r, &err, ret_reply);
    else if (verb->run == worker_call_read)
        *ret_reply = (Reply){.status = MHD_HTTP_OK, .type = "application/octet-stream", .content = call.piece};
    else
        *ret_reply = (Reply){.status = MHD_HTTP_OK, .body = MOVE(answer)};
}

bool worker_route_find(const char *path, Route *ret_route) {
    const Verb *verb = path_read(path, &(WorkerCall){0});

    if (verb)
        *ret_route = (Route){.body_limit = verb->body_limit, .answer = worker_answer, .admit = worker_admit};
    return verb;
}
