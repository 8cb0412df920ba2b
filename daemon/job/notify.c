#include "job/job.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"
#include "config/notify.h"
#include "http/client.h"
#include "words/report.h"

/* The reply's body is never read: it might repeat the address, which is a secret. */
static int post(const json_t *channel, const Buffer *body, const char *signature, json_t *result, Error *err) {
    const HttpHeader headers[] = {
        {"Content-Type", "application/json"}, {signature ? "X-Darn-Signature" : NULL, signature}, {0}};
    SCOPED(secret_release) Buffer url = {0};
    SCOPED(http_reply_release) HttpReply reply = {0};
    uint64_t wait = 0;

    int r = channel_url(channel, &url, err);
    if (r >= 0)
        r = http_send(&(HttpRequest){.url = buffer_text(&url),
                                     .headers = headers,
                                     .body = body,
                                     .timeout_usec = (uint64_t) json_get_int(channel, "timeout"),
                                     .ca_file = json_get_text(channel, "ca_file")},
                      &reply, err);
    if (r < 0 || reply.status / 100 == 2)
        return r;
    if (http_retry_after(&reply, realtime_usec(), &wait))
        json_set_int(result, "wait", (int64_t) wait);
    if (reply.status == 400 || reply.status == 413 || reply.status == 422)
        json_object_set_new(result, "hopeless", json_true());
    return error_set(err, -EIO, "the receiver answered with the status %d", reply.status);
}

static int slack_send(const json_t *channel, const json_t *message, json_t *result, Error *err) {
    SCOPED(memory_release) char *text = words_notification(message, FORMAT_SLACK);
    SCOPED(json_release)
    json_t *payload =
        json_pack("{s:o, s:b, s:b}", "text", json_text(text), "unfurl_links", false, "unfurl_media", false);
    SCOPED(buffer_release) Buffer body = {0};

    json_append_line(&body, payload);
    return post(channel, &body, NULL, result, err);
}

static int webhook_send(const json_t *channel, const Buffer *body, json_t *result, Error *err) {
    SCOPED(secret_release) Buffer secret = {0};
    unsigned char digest[SHA256_DIGEST_LENGTH];

    int r = secret_read(json_get_label(channel, "secret_file"), &secret, err);
    if (r < 0)
        return r;
    if (!HMAC(EVP_sha256(), secret.data, (int) secret.size, (const unsigned char *) body->data, body->size, digest,
              NULL))
        return error_set(err, -EIO, "cannot compute the signature");
    SCOPED(memory_release) char *hex = text_hex(digest, sizeof digest), *signature = xformat("sha256=%s", hex);
    return post(channel, body, signature, result, err);
}

static int command_send(const json_t *channel, const Buffer *body, Error *err) {
    SCOPED(process_result_release) ProcessResult ended = {0};
    const ProcessRun run = {
        .process = {.argv = (const char *[]){"/bin/sh", "-c", json_get_label(channel, "run"), NULL}, .directory = "/"},
        .input = body,
        .timeout_usec = (uint64_t) json_get_int(channel, "timeout"),
        .tether = true,
    };

    int r = process_run(&run, &ended, err);
    if (r < 0 || (ended.status == 0 && !ended.timed_out))
        return r;
    if (ended.timed_out)
        return error_set(err, -ETIMEDOUT, "the command ran for more than %s", duration_text(run.timeout_usec).text);
    SCOPED(memory_release) char *line = text_last_line(buffer_text(&ended.log), ended.log.size);
    return error_set(err, -EIO, "the command exited with %d%s%s", ended.status, *line ? ": " : "", line);
}

static int document_send(const json_t *channel, const json_t *message, json_t *result, Error *err) {
    SCOPED(memory_release) char *text = words_notification(message, FORMAT_PLAIN);
    SCOPED(json_release) json_t *document = json_deep_copy(message);
    SCOPED(buffer_release) Buffer body = {0};

    json_set_text(document, "text", text);
    json_set_text(document, "sent", timestamp_text(realtime_usec()).text);
    json_append_line(&body, document);
    return json_object_get(channel, "run") ? command_send(channel, &body, err)
                                           : webhook_send(channel, &body, result, err);
}

int job_notify(const Job *job, json_t *result, Error *err) {
    const json_t *channel = json_object_get(job->spec, "channel"), *message = json_object_get(job->spec, "message");

    int r = text_equal(json_get_text(channel, "type"), "slack") ? slack_send(channel, message, result, err)
                                                                : document_send(channel, message, result, err);
    if (r < 0)
        json_set_text(result, "error", err->message);
    return 0;
}
