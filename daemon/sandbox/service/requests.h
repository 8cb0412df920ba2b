/* What a client may ask for. Each connection has a thread, which serves its requests in turn. */
#pragma once

#include "sandbox/service/registry.h"
#include "sandbox/wire.h"

typedef struct Connection {
    Wire wire;
    uid_t uid;
    Registry *registry;
} Connection;

/* One request being served. Its handler may stream frames, and adds the results to 'reply'. */
typedef struct Call {
    Connection *connection;
    const json_t *request;
    json_t *reply;
    Sandbox *sandbox; /* The one that the request names, if the table asks for it. */
    int input_fd;     /* What the client sent after the request, if the table asks for it. */
} Call;

/* Returns when the client asks to close, which is left for the caller to answer, or when it has gone. */
void requests_serve(Connection *connection);

/* Sends 'reply', or the error if there is one. */
int reply_send(Wire *wire, const json_t *reply, const Error *failure);

/* Decodes what json_bytes() made; absent is "". -EINVAL if it holds a NUL. The caller frees the result. */
int request_text(const json_t *value, char **ret_text, Error *err);

int exec_serve(Call *call, Error *err);
int upload_serve(Call *call, Error *err);
