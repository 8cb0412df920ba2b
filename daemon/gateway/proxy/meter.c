#include "gateway/proxy/meter.h"

#include <sys/param.h>

#include "base/quantity.h"
#include "base/text.h"

#define TOKEN_LIMIT INT64_C(1000000000)
#define EVENT_LIMIT (4 * MIB)
/* Each call under way may overshoot the budget. */
enum { OPEN_CALL_LIMIT = 4, BYTES_PER_TOKEN = 4 };

static const char *const kind_names[] = {"input", "output", "cache_read", "cache_write"};

struct Meter {
    json_t *spec;
    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t call_ended;
    TokenCounts counts;
    int64_t turns;
    unsigned open_calls;
    const char *exhausted;
    char *refusal;
};

static int64_t count_of(const json_t *usage, const char *key) {
    return MAX(0, MIN(json_get_int(usage, key), TOKEN_LIMIT));
}

TokenCounts token_counts_read(const json_t *usage) {
    int64_t input = count_of(usage, "input_tokens");
    /* OpenAI counts these within the input, and Anthropic beside it. */
    int64_t within = MIN(input, count_of(usage, "cached_input_tokens") +
                                    count_of(json_object_get(usage, "input_tokens_details"), "cached_tokens"));

    return (TokenCounts){{input - within, count_of(usage, "output_tokens"),
                          within + count_of(usage, "cache_read_input_tokens"),
                          count_of(usage, "cache_creation_input_tokens")}};
}

Meter *meter_new(const json_t *spec) {
    Meter *meter = xalloc(sizeof *meter);

    *meter = (Meter){
        .spec = json_deep_copy(spec), .lock = PTHREAD_MUTEX_INITIALIZER, .call_ended = PTHREAD_COND_INITIALIZER};
    return meter;
}

void meter_free(Meter *meter) {
    if (!meter)
        return;
    json_decref(meter->spec);
    free(meter->refusal);
    free(meter);
}

/* The limit that has been reached, or NULL. Hold the lock. */
static const char *limit_reached(const Meter *meter) {
    const json_t *spec = meter->spec;
    int64_t tokens = 0;
    double micros = 0;

    for (size_t i = 0; i < N_TOKEN_KINDS; i++) {
        tokens += meter->counts.of[i];
        micros +=
            (double) meter->counts.of[i] * (double) json_get_int(json_object_get(spec, "price"), kind_names[i]) / 1e6;
    }
    if (meter->turns >= json_get_int(spec, "turns"))
        return "turns";
    if (tokens >= json_get_int(spec, "tokens"))
        return "tokens";
    return json_object_get(spec, "micros") && micros >= (double) json_get_int(spec, "micros") ? "money" : NULL;
}

int meter_admit(Meter *meter, const char *method, const char *path, Error *err) {
    SCOPED(memory_release) char *bare = xstrndup(path, strcspn(path, "?"));

    if (!text_equal(method, "POST") || !json_has_string(json_object_get(meter->spec, "paths"), bare))
        return error_set(err, -ENOENT, "this route only takes calls of the model");
    HOLD(&meter->lock);
    while (meter->open_calls >= OPEN_CALL_LIMIT)
        pthread_cond_wait(&meter->call_ended, &meter->lock);
    const char *limit = limit_reached(meter);
    if (meter->refusal)
        return error_set(err, -EDQUOT, "the provider has turned the account down");
    if (limit) {
        meter->exhausted = limit;
        return error_set(err, -EDQUOT, "the model has reached its budget in %s", limit);
    }
    meter->turns++;
    meter->open_calls++;
    return 0;
}

json_t *meter_report(Meter *meter) {
    HOLD(&meter->lock);
    json_t *report = json_pack("{s:I, s:s*, s:s*}", "turns", (json_int_t) meter->turns, "exhausted", meter->exhausted,
                               "refusal", meter->refusal);
    for (size_t i = 0; i < N_TOKEN_KINDS; i++)
        json_set_int(report, kind_names[i], meter->counts.of[i]);
    return report;
}

/* A reply's counts are running totals. */
static void counts_raise(Reading *reading, TokenCounts counts) {
    HOLD(&reading->meter->lock);
    for (size_t i = 0; i < N_TOKEN_KINDS; i++) {
        int64_t more = MAX(0, counts.of[i] - reading->counted.of[i]);
        reading->counted.of[i] += more;
        reading->meter->counts.of[i] += more;
    }
}

/* Any other error could be one that the sandbox provoked, and must not stop other repairs. */
static void refusal_note(Reading *reading, const json_t *error) {
    const char *message = json_get_label(error, "message");
    bool no_credit = text_equal(json_get_text(error, "code"), "insufficient_quota") ||
                     text_equal(json_get_text(error, "type"), "billing_error") ||
                     text_after(message, "Your credit balance") || text_after(message, "You have reached your");

    if (reading->status != 401 && reading->status != 402 && !no_credit)
        return;
    SCOPED(memory_release) char *line = text_last_line(message, strlen(message));
    HOLD(&reading->meter->lock);
    if (!reading->meter->refusal)
        reading->meter->refusal = xformat("the provider answered %ld%s%s", reading->status, *line ? ": " : "", line);
}

static void document_read(Reading *reading, const char *data, size_t size) {
    SCOPED(json_release) json_t *document = json_loadb(data, size, JSON_ALLOW_NUL, NULL);
    const json_t *inner = json_object_get(document, "message") ?: json_object_get(document, "response") ?: document;

    counts_raise(reading, token_counts_read(json_object_get(inner, "usage")));
    if (json_is_object(json_object_get(inner, "error")))
        refusal_note(reading, json_object_get(inner, "error"));
}

void reading_feed(Reading *reading, const char *data, size_t size) {
    Buffer *pending = &reading->pending;
    size_t done = 0;

    if (!reading->meter || size == 0)
        return;
    if (pending->size > EVENT_LIMIT)
        buffer_release(pending);
    buffer_append(pending, data, size);
    if (pending->data[0] == '{') {
        document_read(reading, pending->data, pending->size);
        return;
    }
    for (const char *end; (end = memchr(pending->data + done, '\n', pending->size - done));) {
        const char *event = text_after(pending->data + done, "data:");
        if (event)
            document_read(reading, event, (size_t) (end - event));
        done = (size_t) (end + 1 - pending->data);
    }
    buffer_consume(pending, done);
}

void reading_end(Reading *reading) {
    const int64_t *counted = reading->counted.of;

    if (!reading->meter)
        return;
    refusal_note(reading, NULL);
    if (reading->status < 300 && counted[TOKENS_INPUT] + counted[TOKENS_OUTPUT] + counted[TOKENS_CACHE_READ] == 0)
        counts_raise(reading, (TokenCounts){{(int64_t) (reading->sent / BYTES_PER_TOKEN)}});
    HOLD(&reading->meter->lock);
    reading->meter->open_calls--;
    pthread_cond_broadcast(&reading->meter->call_ended);
    buffer_release(&reading->pending);
    reading->meter = NULL;
}
