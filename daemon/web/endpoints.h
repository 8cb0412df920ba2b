/* The URLs of the API, each with the call (calls.h) that it makes. config/openapi.json describes the same. */
#pragma once

#include "web/routes.h"

/* What a reply may wait for. Each kind has its own share of the connections. */
typedef enum Wait { WAIT_NONE, WAIT_NEWS, WAIT_JOB, WAIT_ENGINE } Wait;

typedef struct ApiEndpoint {
    const char *method;
    const char *path; /* "{id}" matches a number, and any other "{name}" one segment. */
    const char *call;
    /* What the query, or the body of a POST, may hold. A name ends with '#' for a number, or '!' if it is required. */
    const char *fields[5];
    Wait wait;
} ApiEndpoint;

/* NULL after filling in the refusal. */
const ApiEndpoint *endpoint_find(const Request *request, Reply *ret_reply);
/* The call's request, which the caller owns; or NULL after filling in the refusal. */
json_t *endpoint_read(const ApiEndpoint *endpoint, const Request *request, Reply *ret_reply);
