/* One blocking HTTP(S) request. Safe from threads. It follows no redirect, so credentials go only where they were
 * sent, and no message repeats the URL or a header. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

/* The list ends with a zeroed row. */
typedef struct HttpHeader {
    const char *name, *value;
} HttpHeader;

typedef struct HttpRequest {
    const char *method; /* NULL is GET, or POST with a body. */
    const char *url;
    const HttpHeader *headers;        /* May be NULL. */
    const Buffer *body;               /* May be NULL. */
    size_t reply_limit;               /* A longer body is -EFBIG. 0 discards the body, however long. */
    size_t tail_limit;                /* If not 0, a longer body is no error, and this much of its end is kept. */
    uint64_t timeout_usec;            /* For all of it; 0 is a minute. */
    const char *ca_file;              /* Trusted in place of the system's authorities. May be NULL. */
    const char *cert_file, *key_file; /* This side's certificate, in PEM. Both may be NULL. */
    bool direct;                      /* Ignore the environment's proxy, as is always done for loopback. */
    /* Asked at least once a second. An error ends the request with that error. May be NULL. */
    int (*interrupted)(Error *err);
} HttpRequest;

/* Starts zeroed. */
typedef struct HttpReply {
    int status;
    Strings headers; /* "Name: value" */
    Buffer body;
    Buffer tail; /* With a 'tail_limit': what follows the body, after 'skipped' bytes. */
    uint64_t skipped;
    bool sent; /* The server may have seen the request. Set also after a failure. */
} HttpReply;

/* Any status is a result. -EINVAL for a request that cannot be sent, such as one with a line end in a header;
 * -EKEYREJECTED for a certificate that is not trusted; -ETIMEDOUT; -EHOSTUNREACH for other failures on the way.
 * Release the reply also after a failure. */
int http_send(const HttpRequest *request, HttpReply *ret_reply, Error *err);
void http_reply_release(HttpReply *reply);

/* The first header of that name, in any case, or NULL. It lives as long as the reply. */
const char *http_header(const HttpReply *reply, const char *name);

/* The wait that Retry-After-Ms or Retry-After (seconds, or a date) asks for, up to a year. False if there is none. */
bool http_retry_after(const HttpReply *reply, uint64_t now_realtime_usec, uint64_t *ret_usec);

/* GETs the URL directly, with no proxy and no redirects, and blocks. Anything but a 2xx reply is an error, whose
 * message does not repeat the URL. */
int http_probe(const char *url, uint64_t timeout_usec, Error *err);

/* http:// and https:// addresses, read by the same parser that will send to them. */

/* Where a Location leads from 'base'. NULL if it is invalid, of another scheme or names a user. The caller frees it. */
char *url_resolve(const char *base, const char *reference);

/* The same scheme, host and port. False if either is invalid. */
bool url_same_origin(const char *a, const char *b);

bool url_is_secure(const char *url);
bool url_is_loopback(const char *url);
