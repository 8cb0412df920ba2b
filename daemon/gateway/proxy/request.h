/* An HTTP/1 request from a sandbox. The parser is strict: what two servers could read differently is refused. */
#pragma once

#include "base/allow.h"
#include "gateway/proxy/stream.h"

#define REQUEST_HEAD_LIMIT ((size_t) 32 << 10)
#define REQUEST_HEADER_LIMIT 100

typedef enum RequestKind {
    REQUEST_TUNNEL, /* CONNECT HOST:PORT, or one of the methods in base/sandbox_bounds.h */
    REQUEST_PLAIN,  /* GET http://HOST/PATH */
    REQUEST_ROUTE,  /* GET /PATH, or the gateway's own URL */
} RequestKind;

/* Starts zeroed. */
typedef struct ProxyRequest {
    RequestKind kind;
    char method[24];
    Endpoint target; /* With a port; unset for a route. */
    char *path;      /* From its '/', with the query; NULL for a tunnel. */
    Strings headers; /* "Name: value", without those that concern one hop, the host or the body's framing. */
    bool old_version, expects_continue, wants_close;
    /* Whether the connection may serve another request after this one, and whether a whole reply has left it so. */
    bool may_persist, persists;

    bool has_body, chunked;
    uint64_t remaining; /* Of the body, or of its current chunk. */
    bool in_chunks, body_ended;
} ProxyRequest;

/* Parses a head that ends with its empty line. -EBADMSG, or -EMSGSIZE past a limit. Release the request either way. */
int request_parse(const char *head, size_t size, ProxyRequest *request, Error *err);
/* Reads a head and parses it. Also -ETIMEDOUT, and -ECONNRESET if the client left. */
int request_read(Stream *stream, uint64_t timeout_usec, ProxyRequest *request, Error *err);
/* The next bytes of the decoded body: their count, 0 at its end, or a negative errno. Never reads beyond that end. */
ssize_t request_read_body(ProxyRequest *request, Stream *stream, char *data, size_t size);
void request_release(ProxyRequest *request);

/* Whether "Name: value" has one of these names, each of which ends with a colon unless it is a prefix. */
bool header_is_any(const char *header, const char *const *names);
#define HEADER_IS(header, ...) header_is_any((header), (const char *const[]){__VA_ARGS__, NULL})
/* Whether it is about one connection and not about the message. */
bool header_is_hop(const char *header);
/* The length of the header name or method that the text starts with. */
size_t token_length(const char *text);
