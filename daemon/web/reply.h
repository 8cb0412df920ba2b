/* What a route answers, at once or later. */
#pragma once

#include "base/json.h"

/* Starts zeroed, and owns its members. */
typedef struct Reply {
    unsigned status;
    json_t *body;     /* Sent as JSON, unless there is a 'type'. With neither, the reply is empty. */
    const char *type; /* The media type of 'content': a literal. */
    Buffer content;
    Strings headers;     /* A name, its value, the next name... A 503 gets Retry-After by itself. */
    char *private_cause; /* For the log, and not for the sender. May be NULL. */
    bool is_routine;     /* A refusal that is not worth a line in the log. */
} Reply;

/* Sets the status, and the body to {"error": ...}. */
PRINTF_LIKE(3, 4) void reply_error(Reply *reply, unsigned status, const char *format, ...);
/* A value with a line end in it fails the whole reply: the connection is closed. */
void reply_header(Reply *reply, const char *name, const char *value);
void reply_release(Reply *reply);

/* The way to answer a request later. Call it once, after the route's function has returned and before the server is
 * freed; it stays valid until then, even if the client has gone. It takes the reply's members. */
typedef struct Responder {
    void (*send)(void *userdata, Reply *reply);
    void *userdata;
} Responder;
