/* A request, and what a route answers, at once or later. */
#pragma once

#include <microhttpd.h>

#include "base/json.h"
#include "hooks/webhook.h"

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

/* Borrowed for the length of the call. */
typedef struct Request {
    const char *method, *path;
    HookRequest content;
    Responder responder;
    struct MHD_Connection *http; /* For its query and its cookies. */
    const char *address;         /* The client's, or that of the proxy in front. */
} Request;

/* NULL if it is absent. */
const char *request_header(const Request *request, const char *name);
/* GET or HEAD. */
bool request_only_reads(const Request *request);

/* Unless the method 'matches', refuses it and names those that the URL does take. */
bool method_expect(bool matches, const char *allow, Reply *ret_reply);
