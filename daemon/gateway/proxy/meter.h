/* Counts what a route to a model spends, from the provider's own replies, and refuses calls once the budget is gone.
 * It works outside the sandbox, so it holds for whatever calls the route. Safe from threads. */
#pragma once

#include "base/json.h"

/* Input does not include the two kinds of cached input. */
typedef enum TokenKind { TOKENS_INPUT, TOKENS_OUTPUT, TOKENS_CACHE_READ, TOKENS_CACHE_WRITE, N_TOKEN_KINDS } TokenKind;

typedef struct TokenCounts {
    int64_t of[N_TOKEN_KINDS];
} TokenCounts;

/* Reads a "usage" object as Anthropic, OpenAI's Responses API or Codex writes it. Absurd counts are clamped. */
TokenCounts token_counts_read(const json_t *usage);

typedef struct Meter Meter;

/* 'spec' is a route's "meter" in gateway.h. */
Meter *meter_new(const json_t *spec);
void meter_free(Meter *meter);

/* Counts a turn, after which the call must get its reading_end(). -ENOENT for what is no call of the model, and
 * -EDQUOT once no more are to be made. */
int meter_admit(Meter *meter, const char *method, const char *path, Error *err);
/* What gateway_meter() describes, which the caller owns. */
json_t *meter_report(Meter *meter);

/* One call, for one thread. Starts zeroed; with no 'meter' nothing is read. */
typedef struct Reading {
    Meter *meter;
    uint64_t sent; /* Bytes of the request. */
    long status;   /* 0 until there is a reply. */

    Buffer pending;
    TokenCounts counted;
} Reading;

/* Takes the next bytes of the reply's body: events or one document. Call it before the client gets them. */
void reading_feed(Reading *reading, const char *data, size_t size);
/* A call that the provider did not turn down, and that reported no tokens, is charged by its size. */
void reading_end(Reading *reading);
