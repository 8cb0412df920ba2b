#include "stages/fixers/agent/chat.h"

#include <sys/param.h>

#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"
#include "config/config.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"

#define REPLY_LIMIT (4 * MIB)
#define FIRST_WAIT_USEC (500 * USEC_PER_MSEC)
#define LONGEST_WAIT_USEC (8 * USEC_PER_SEC)
#define LONGEST_HINT_USEC (2 * USEC_PER_MINUTE)
#define POLL_USEC (50 * USEC_PER_MSEC)
/* Fewer than is usual for code and English, so that estimates err on the high side. */
enum { BYTES_PER_TOKEN = 3 };

/* One request, and what came of it. */
typedef struct Exchange {
    Buffer request;
    HttpReply http;
    bool transient; /* Its failure is worth another try. */
} Exchange;

static void exchange_release(Exchange *exchange) {
    buffer_release(&exchange->request);
    http_reply_release(&exchange->http);
}

int chat_open(Chat *chat, const Model *model, const RepairHistory *history, json_t *tools, Error *err) {
    chat->model = model;
    chat->history = history;
    chat->dialect = model->api == MODEL_ANTHROPIC ? &dialect_anthropic : &dialect_openai;
    chat->cap_key = chat->dialect->cap_key;
    chat->messages = json_array();
    chat->tools = tools;
    return model->key_file ? secret_read_word(model->key_file, "key", &chat->key, err) : 0;
}

void chat_release(Chat *chat) {
    secret_release(&chat->key);
    json_release(&chat->messages);
    json_release(&chat->tools);
    transcript_release(&chat->transcript);
}

void chat_tell(Chat *chat, const char *text) {
    json_array_append_new(chat->messages, json_pack("{s:s, s:o}", "role", "user", "content", json_text(text)));
    transcript_add(&chat->transcript, "user", json_pack("{s:o}", "text", json_text(text)));
}

void chat_answer(Chat *chat, const json_t *results) {
    chat->dialect->results_add(chat->messages, results);
    FOR_EACH_ITEM (result, results)
        transcript_add(&chat->transcript, "result", json_incref(result));
}

/* JSON can spell the key in other ways, which writing it out again undoes. */
static void body_mask(const Chat *chat, Buffer *body) {
    SCOPED(json_release) json_t *document = NULL;

    if (json_parse(body->data, body->size, &document, IGNORE_ERROR("other text is masked as it is")) >= 0) {
        secret_release(body);
        json_append_line(body, document);
    }
    secret_mask(&chat->key, body);
}

static int request_send(const Chat *chat, Exchange *exchange, Error *err) {
    const ModelDialect *dialect = chat->dialect;
    SCOPED(memory_release) char *url = xformat("%s%s", chat->model->url, dialect->path);
    SCOPED(secret_release) Buffer credential = {0};
    HttpHeader headers[4] = {{"Content-Type", "application/json"}}, *next = headers + 1;

    buffer_puts(&credential, dialect->key_prefix);
    buffer_puts(&credential, buffer_text(&chat->key));
    if (chat->key.size > 0)
        *next++ = (HttpHeader){dialect->key_header, credential.data};
    *next = (HttpHeader){dialect->version_header, dialect->version};
    HttpRequest request = {
        .url = url,
        .headers = headers,
        .body = &exchange->request,
        .reply_limit = REPLY_LIMIT,
        .timeout_usec = chat->model->timeout_usec,
        .ca_file = chat->model->ca_file,
        .interrupted = interrupt_check,
    };
    int r = http_send(&request, &exchange->http, err);
    exchange->transient = r == -ETIMEDOUT || r == -EHOSTUNREACH;
    if (r == -EFBIG)
        return error_add(err, -EBADMSG, "the model's reply is malformed");
    if (r < 0)
        return r == -EINTR ? r : error_add(err, r, "the model did not answer");
    body_mask(chat, &exchange->http.body);
    return 0;
}

/* The attempt that opens the breaker ends as the others do, so that the outcome does not depend on who was first. */
static int breaker_trip(const Chat *chat, Error *err) {
    breaker_open(chat->model, err->message);
    return err->code = -ECANCELED;
}

static int refusal_handle(Chat *chat, Exchange *exchange, Error *err) {
    static const char *const lasting[] = {
        [REFUSAL_CREDIT] = "the model's account has no credit",
        [REFUSAL_KEY] = "the model's key was refused",
        [REFUSAL_UNKNOWN] = "the server knows no such model or path",
    };
    Refusal refusal = refusal_read(&exchange->http);

    /* Older servers know only the older name. */
    if (refusal.kind == REFUSAL_FINAL && !text_equal(chat->cap_key, "max_tokens") &&
        strstr(buffer_text(&exchange->http.body), chat->cap_key)) {
        chat->cap_key = "max_tokens";
        return -EAGAIN;
    }
    exchange->transient = refusal.kind == REFUSAL_TRANSIENT;
    int r = error_set(err, -EREMOTEIO, "%s (%s)", lasting[refusal.kind] ?: "the model's server refused", refusal.text);
    return lasting[refusal.kind] ? breaker_trip(chat, err) : r;
}

static int64_t tokens_estimate(const Buffer *text) {
    return (int64_t) howmany(text->size, BYTES_PER_TOKEN);
}

static Spend spend_at_most(const Chat *chat, const Exchange *exchange) {
    int64_t input = tokens_estimate(&exchange->request), output = chat->model->max_tokens;
    Spend plain = spend_of(chat->model, (Tokens){.input = input, .output = output}, 1);
    Spend cached = spend_of(chat->model, (Tokens){.cache_write = input, .output = output}, 1);

    return chat->dialect->writes_cache && cached.micros > plain.micros ? cached : plain;
}

/* A server may bill what it never said it used, and a request whose reply was lost. It does not bill a refusal. */
static Spend spend_actual(const Chat *chat, const Exchange *exchange, Tokens tokens) {
    bool answered = exchange->http.status / 100 == 2;

    if (!exchange->http.sent || exchange->http.status >= 300)
        return (Spend){0};
    if (tokens.input == 0 && tokens.cache_read == 0 && tokens.cache_write == 0)
        tokens.input = tokens_estimate(&exchange->request);
    if (tokens.output == 0)
        tokens.output = MIN(tokens_estimate(&exchange->http.body), chat->model->max_tokens);
    return spend_of(chat->model, tokens, answered);
}

static int exchange_run(Chat *chat, Exchange *exchange, Completion *reply, Error *err) {
    const Buffer *body = &exchange->http.body;
    SCOPED(json_release) json_t *request = json_object();

    json_set_text(request, "model", chat->model->model);
    json_set_int(request, chat->cap_key, chat->model->max_tokens);
    chat->dialect->request_fill(request, chat->messages, chat->tools);
    json_append_line(&exchange->request, request);
    Spend most = spend_at_most(chat, exchange);
    int r = budget_reserve(chat->model, chat->history, most, err);
    if (r < 0)
        return r;
    r = interrupt_check(err);
    if (r >= 0)
        r = request_send(chat, exchange, err);
    if (r >= 0)
        r = exchange->http.status / 100 == 2
                ? completion_parse(chat->dialect, body->data, body->size, (size_t) chat->spent.turns, reply, err)
                : refusal_handle(chat, exchange, err);

    Spend spent = spend_actual(chat, exchange, reply->tokens);
    budget_settle(chat->model, most, spent);
    chat->spent = spend_sum(chat->spent, spent);
    return r;
}

/* 'err' holds the failure. It is cleared if there is to be another try. */
static int retry_prepare(Chat *chat, const Exchange *exchange, int64_t failures, Error *err) {
    uint64_t usec = 0;
    int r = 0;

    if (!http_retry_after(&exchange->http, realtime_usec(), &usec)) {
        usec = MIN(FIRST_WAIT_USEC << (failures - 1), LONGEST_WAIT_USEC);
        usec -= arc4random_uniform((uint32_t) (usec / 4));
    }
    if (failures > chat->model->retries)
        r = error_add(err, -EREMOTEIO, "%d %s failed", (int) failures, failures == 1 ? "try" : "tries in a row");
    else if (usec > LONGEST_HINT_USEC)
        r = error_add(err, -EREMOTEIO, "darn was told to wait %s", duration_text(usec).text);
    if (r < 0)
        return breaker_trip(chat, err);
    job_note("%s; trying again in %s", err->message, duration_text(usec).text);
    transcript_add(&chat->transcript, "retry", json_pack("{s:o}", "reason", json_text(err->message)));
    *err = (Error){0};
    for (uint64_t now, end = monotonic_usec() + usec; (now = monotonic_usec()) < end;
         usleep((useconds_t) MIN(end - now, POLL_USEC)))
        if ((r = interrupt_check(err) ?: breaker_check(chat->model, chat->history, err)) < 0)
            return r;
    return 0;
}

int chat_ask(Chat *chat, Completion *ret_reply, Error *err) {
    for (int64_t failures = 0;;) {
        SCOPED(exchange_release) Exchange exchange = {0};
        int r = exchange_run(chat, &exchange, ret_reply, err);
        if (r >= 0)
            break;
        if (exchange.transient)
            r = retry_prepare(chat, &exchange, ++failures, err);
        if (r < 0 && r != -EAGAIN)
            return r;
    }
    if (ret_reply->message)
        json_array_append(chat->messages, ret_reply->message);
    transcript_add(&chat->transcript, "reply",
                   json_pack("{s:o, s:O, s:b}", "text", json_text(buffer_text(&ret_reply->text)), "calls",
                             ret_reply->calls, "truncated", ret_reply->truncated));
    return 0;
}
