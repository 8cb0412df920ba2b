/* The requests and replies of each API. Nothing here touches the network. */
#pragma once

#include "http/client.h"
#include "stages/fixers/budget.h"

/* Starts zeroed. */
typedef struct Completion {
    json_t *message; /* To send back in later requests; NULL if there is nothing to send. */
    json_t *calls;   /* [{"id" (unique), "name", "arguments" (absent unless they are a JSON object)}] */
    Buffer text;
    bool truncated; /* Its calls may be incomplete. */
    bool refused;   /* Or there is no room left to go on in. */
    Tokens tokens;  /* Zero where it did not say. */
} Completion;

typedef struct ModelDialect {
    const char *path; /* After the model's "url". */
    const char *key_header, *key_prefix, *version_header, *version;
    const char *cap_key; /* Of the limit on output. */
    bool writes_cache;
    /* Adds the messages, and tools given as [{"name", "description", "parameters"}], to a request. */
    void (*request_fill)(json_t *request, const json_t *messages, const json_t *tools);
    /* Appends the messages that answer a reply's calls, from [{"id", "text", "failed"}]. */
    void (*results_add)(json_t *messages, const json_t *results);
    int (*completion_read)(json_t *document, size_t turn, Completion *reply, Error *err);
} ModelDialect;

extern const ModelDialect dialect_openai, dialect_anthropic;

/* Takes any bytes. -EBADMSG, with the cause, unless they are a reply with at most 64 calls. 'turn' goes into the ids
 * made for calls that lack one. Release the reply also after a failure. */
int completion_parse(const ModelDialect *dialect, const char *data, size_t size, size_t turn, Completion *ret_reply,
                     Error *err);
void completion_release(Completion *reply);

/* What to do about a reply whose status is not a success. */
typedef enum RefusalKind {
    REFUSAL_FINAL, /* Of this request alone. */
    REFUSAL_TRANSIENT,
    REFUSAL_CREDIT,
    REFUSAL_KEY,
    REFUSAL_UNKNOWN, /* The server knows no such model, or no such path. */
} RefusalKind;

typedef struct Refusal {
    RefusalKind kind;
    char text[320]; /* Printable: the status, and what the server said. */
} Refusal;

/* Takes any body. */
Refusal refusal_read(const HttpReply *reply);

/* For dialects. Notes a call, and first gives it an "id" if it has none of its own. 'arguments' may be NULL. */
int completion_add_call(Completion *reply, size_t turn, json_t *call, const char *name, json_t *arguments, Error *err);
/* For dialects. Adds the text of a string, or of a list of blocks. */
void completion_add_text(Completion *reply, const json_t *content);
/* For dialects. A count that cannot be one is 0. */
int64_t completion_count(const json_t *usage, const char *key);
