#include <openssl/evp.h>

#include "base/quantity.h"
#include "base/text.h"
#include "config/workers.h"
#include "http/client.h"
#include "job/remote/remote.h"
#include "stages/common/job_events.h"

#define REPLY_LIMIT (4 * MIB)
#define REQUEST_TIMEOUT (20 * USEC_PER_SEC)

const char *const nomad_status_names[] = {"error", "missing", "alive", "dead", NULL};

typedef struct Nomad {
    const json_t *workers, *options;
    Buffer token;
    Error away; /* Once set, the other orders get the same answer without waiting for it. */
} Nomad;

static int refusal(const Nomad *nomad, const HttpReply *reply, Error *err) {
    SCOPED(memory_release) char *line = text_last_line(buffer_text(&reply->body), reply->body.size);

    if (reply->status == 401 || reply->status == 403)
        return error_set(err, -EACCES, "Nomad refuses %s (%s); check workers.nomad.token_file and its policy",
                         nomad->token.size ? "darn's token" : "a request without a token", line);
    if (strstr(line, "parameterized job not found"))
        return error_set(err, -ENOENT, "the job '%s' is not registered in Nomad's namespace '%s'",
                         json_get_label(nomad->options, "job"), json_get_label(nomad->options, "namespace"));
    return error_set(err, -EPROTO, "Nomad answers %d: %s", reply->status, line);
}

/* 'path' ends in '?' or '&'. The caller owns *ret_answer. */
static int nomad_call(Nomad *nomad, const char *method, const char *path, const json_t *body, json_t **ret_answer,
                      Error *err) {
    const json_t *options = nomad->options;
    SCOPED(http_reply_release) HttpReply reply = {0};
    SCOPED(secret_release) Buffer text = {0};
    SCOPED(memory_release)
    char *url =
        xformat("%s/v1/%snamespace=%s", json_get_label(options, "address"), path, json_get_label(options, "namespace"));
    const HttpHeader headers[] = {
        {"Content-Type", "application/json"}, {nomad->token.size ? "X-Nomad-Token" : NULL, nomad->token.data}, {0}};

    if (body)
        json_append_line(&text, body);
    const HttpRequest request = {.method = method,
                                 .url = url,
                                 .headers = headers,
                                 .body = body ? &text : NULL,
                                 .reply_limit = REPLY_LIMIT,
                                 .timeout_usec = REQUEST_TIMEOUT,
                                 .ca_file = json_get_text(options, "ca_file"),
                                 .cert_file = json_get_text(options, "cert_file"),
                                 .key_file = json_get_text(options, "key_file")};
    int r = nomad->away.code ?: http_send(&request, &reply, &nomad->away);
    if (r < 0) {
        *err = nomad->away;
        return error_add(err, r, "cannot reach Nomad");
    }
    if (reply.status != 200)
        return refusal(nomad, &reply, err);
    r = json_parse(buffer_text(&reply.body), reply.body.size, ret_answer, err);
    return r < 0 ? error_add(err, r, "cannot read Nomad's answer") : 0;
}

static int job_call(Nomad *nomad, const char *method, const char *id, const char *part, json_t **ret_answer,
                    Error *err) {
    SCOPED(memory_release) char *path = xformat("job/%s%s?", id, part);
    return nomad_call(nomad, method, path, NULL, ret_answer, err);
}

static char *id_prefix(const Nomad *nomad, const char *key) {
    return xformat("%s/dispatch-%s-", json_get_label(nomad->options, "job"), key);
}

/* An id that passes is safe in a URL. */
static int id_check(const Nomad *nomad, const char *key, const char *id, Error *err) {
    SCOPED(memory_release) char *prefix = id_prefix(nomad, key);
    const char *rest = text_after(id, prefix);

    return rest && text_is_name(rest) ? 0 : error_set(err, -EPROTO, "Nomad's answer names no job '%s...'", prefix);
}

/* Sets *ret_job to the job's entry in Nomad's list, which the caller owns, or to NULL. */
static int job_find(Nomad *nomad, const char *key, json_t **ret_job, Error *err) {
    SCOPED(memory_release) char *prefix = id_prefix(nomad, key), *path = xformat("jobs?prefix=%s&", prefix);
    SCOPED(json_release) json_t *jobs = NULL;

    int r = nomad_call(nomad, "GET", path, NULL, &jobs, err);
    if (r < 0)
        return r;
    if (!json_is_array(jobs))
        return error_set(err, -EPROTO, "Nomad's answer is no list of jobs");
    *ret_job = json_incref(json_array_get(jobs, 0));
    return *ret_job ? id_check(nomad, key, json_get_label(*ret_job, "ID"), err) : 0;
}

static const json_t *first_value(const json_t *object) {
    return json_object_iter_value(json_object_iter((json_t *) object));
}

static const char *first_key(const json_t *object) {
    return json_object_iter_key(json_object_iter((json_t *) object));
}

static void placement_explain(const json_t *evaluations, Buffer *out) {
    FOR_EACH_ITEM (evaluation, evaluations) {
        if (!text_equal(json_get_text(evaluation, "Status"), "blocked"))
            continue;
        const json_t *metrics = first_value(json_object_get(evaluation, "FailedTGAllocs"));
        const char *exhausted = first_key(json_object_get(metrics, "DimensionExhausted"));
        const char *constraint = first_key(json_object_get(metrics, "ConstraintFiltered"));

        buffer_puts(out, "Nomad has no node for it");
        if (exhausted)
            buffer_printf(out, ": none has enough free %.100s", exhausted);
        else if (constraint)
            buffer_printf(out, ": ruled out by '%.100s'", constraint);
        else if (metrics && json_get_int(metrics, "NodesEvaluated") == 0)
            buffer_puts(out, ": none is ready");
        return;
    }
}

static void death_explain(const json_t *allocations, Buffer *out) {
    const json_t *last = NULL;
    const char *cause = NULL;

    FOR_EACH_ITEM (allocation, allocations)
        if (json_get_int(allocation, "CreateIndex") >= json_get_int(last, "CreateIndex"))
            last = allocation;
    FOR_EACH_ITEM (event, json_object_get(first_value(json_object_get(last, "TaskStates")), "Events")) {
        const char *type = json_get_label(event, "Type");
        if (text_equal(type, "Terminated") || text_ends_with(type, "Failure") || text_after(type, "Failed"))
            cause = json_get_text(event, "DisplayMessage");
    }
    buffer_puts(out, "Nomad's job ended without a result");
    if (last)
        buffer_printf(out, ": allocation %.8s on %.100s: %.20s (%.700s)", json_get_label(last, "ID"),
                      json_get_label(last, "NodeName"), json_get_label(last, "ClientStatus"),
                      cause ?: json_get_label(last, "ClientDescription"));
}

static bool job_is_dead(const json_t *job) {
    return json_get_bool(job, "Stop") || text_equal(json_get_text(job, "Status"), "dead");
}

static int job_explain(Nomad *nomad, const json_t *job, json_t *report, Error *err) {
    const json_t *counts = first_value(json_object_get(json_object_get(job, "JobSummary"), "Summary"));
    const char *id = json_get_label(job, "ID");
    SCOPED(json_release) json_t *details = NULL;
    SCOPED(buffer_release) Buffer text = {0};
    int r = 0;

    if (json_get_bool(job, "Stop"))
        buffer_puts(&text, "someone stopped its job in Nomad");
    else if (job_is_dead(job)) {
        r = job_call(nomad, "GET", id, "/allocations", &details, err);
        death_explain(details, &text);
    } else if (json_get_int(counts, "Running") + json_get_int(counts, "Starting") == 0) {
        r = job_call(nomad, "GET", id, "/evaluations", &details, err);
        placement_explain(details, &text);
    }
    if (text.size > 0)
        json_set_text(report, "text", text.data);
    return r;
}

static int order_look(Nomad *nomad, const char *key, bool stop, json_t *report, Error *err) {
    SCOPED(json_release) json_t *job = NULL, *answer = NULL;

    int r = job_find(nomad, key, &job, err);
    if (r < 0)
        return r;
    json_set_text(report, "status",
                  nomad_status_names[!job                       ? NOMAD_MISSING
                                     : stop || job_is_dead(job) ? NOMAD_DEAD
                                                                : NOMAD_ALIVE]);
    if (!job)
        return 0;
    json_object_set(report, "job", json_object_get(job, "ID"));
    if (!stop)
        return job_explain(nomad, job, report, err);
    return job_is_dead(job) ? 0 : job_call(nomad, "DELETE", json_get_label(job, "ID"), "", &answer, err);
}

/* In base64. The caller owns *ret_encoded. */
static int payload_encode(const Nomad *nomad, json_t *payload, json_t **ret_encoded, Error *err) {
    const char *ca_file = json_get_text(nomad->workers, "ca_file");
    SCOPED(secret_release) Buffer ca = {0}, text = {0};

    int r = ca_file ? workers_ca_read(ca_file, &ca, err) : 0;
    if (r < 0)
        return error_add(err, r, "workers.ca_file");
    if (ca_file)
        json_set_text(payload, "ca", ca.data);
    json_append_line(&text, payload);
    SCOPED(memory_release) char *encoded = xalloc(text.size * 2 + 4);
    (void) EVP_EncodeBlock((unsigned char *) encoded, (const unsigned char *) text.data, (int) text.size);
    *ret_encoded = json_string(encoded);
    return 0;
}

static int order_dispatch(Nomad *nomad, const char *key, json_t *payload, json_t *report, Error *err) {
    SCOPED(memory_release)
    char *path = xformat("job/%s/dispatch?idempotency_token=%s&", json_get_label(nomad->options, "job"), key);
    SCOPED(json_release) json_t *encoded = NULL, *answer = NULL;

    int r = payload_encode(nomad, payload, &encoded, err);
    if (r < 0)
        return r;
    SCOPED(json_release) json_t *body = json_pack("{s:O, s:s}", "Payload", encoded, "IdPrefixTemplate", key);
    r = nomad_call(nomad, "POST", path, body, &answer, err);
    if (r >= 0)
        r = id_check(nomad, key, json_get_label(answer, "DispatchedJobID"), err);
    if (r < 0)
        return r;
    json_set_text(report, "status", nomad_status_names[NOMAD_ALIVE]);
    json_object_set(report, "job", json_object_get(answer, "DispatchedJobID"));
    return 0;
}

static void order_follow(Nomad *nomad, const json_t *order) {
    const char *key = json_get_label(order, "key"), *action = json_get_label(order, "action");
    json_t *report = json_pack("{s:s}", "key", key);
    Error err = {0};

    int r = text_equal(action, "dispatch") ? order_dispatch(nomad, key, json_object_get(order, "payload"), report, &err)
                                           : order_look(nomad, key, text_equal(action, "stop"), report, &err);
    if (r < 0) {
        json_set_text(report, "status", nomad_status_names[NOMAD_ERROR]);
        json_set_text(report, "text", err.message);
    }
    job_event("report", report);
}

int job_nomad(const Job *job, json_t *result, Error *err) {
    const json_t *workers = json_object_get(job->spec, "workers");
    Nomad nomad = {.workers = workers, .options = json_object_get(workers, "nomad")};
    const char *token_file = json_get_text(nomad.options, "token_file");

    (void) result;
    int r = token_file ? secret_read_word(token_file, "token", &nomad.token, err) : 0;
    FOR_EACH_ITEM (order, r >= 0 ? json_object_get(job->spec, "orders") : NULL)
        order_follow(&nomad, order);
    secret_release(&nomad.token);
    return r;
}
