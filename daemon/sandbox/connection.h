/* The inside of a SandboxClient, shared by the client's files. */
#pragma once

#include "sandbox/client.h"
#include "sandbox/wire.h"

struct SandboxClient {
    Wire wire;
    int service_pid_fd;
    bool uploading;
};

/* What to do with the frames that come before a reply. Starts zeroed, which drops them. */
typedef struct ReplySink {
    Buffer *data;
    const SandboxCommand *command;
} ReplySink;

/* Queues a request, and takes over the reference to it. */
int connection_request(SandboxClient *client, json_t *request, Error *err);
/* Sends the queue and waits for the reply; the service's refusal becomes the error. 'ret_reply' may be NULL. */
int connection_reply(SandboxClient *client, ReplySink sink, json_t **ret_reply, Error *err);
/* Hands one frame to the sink, or returns 1 with the reply that it holds. */
int connection_take(const Frame *frame, ReplySink sink, json_t **ret_reply, Error *err);
/* A request and its reply. */
int connection_call(SandboxClient *client, json_t *request, ReplySink sink, json_t **ret_reply, Error *err);

/* {"op", "name"}; the caller owns it. */
json_t *request_new(const char *op, const char *name);

/* Sets a key as json_bytes() encodes it, unless the text is NULL. */
void request_set_bytes(json_t *request, const char *key, const char *text);
/* The same for a vector that ends in NULL, or is NULL. */
void request_set_vector(json_t *request, const char *key, const char *const *vector);
