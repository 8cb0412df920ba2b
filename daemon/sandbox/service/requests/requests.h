/* What a client may ask for. Each connection has a thread, which serves its requests one by one. */
#pragma once

#include "sandbox/service/upkeep.h"
#include "sandbox/wire.h"

typedef struct ServiceConnection {
    Wire wire;
    uid_t uid;
    Registry *registry;
    Upkeep *upkeep;
} ServiceConnection;

/* One request being served. Its handler may stream frames, and adds the results to 'reply'. */
typedef struct ServiceCall {
    ServiceConnection *connection;
    const json_t *request;
    json_t *reply;
    json_t *profile;  /* That the caller is bound to, as sandbox/terms.h has it; or NULL. */
    Sandbox *sandbox; /* The one that the request names, if the table asks for it. */
    Volume *volume;   /* The one that it writes or reads. */
    int reply_fd;     /* Goes to the client with the reply. */
    int input_fd;     /* What the client sent after the request, if the table asks for it. */
} ServiceCall;

/* Returns when the client asks to close, which is left for the caller to answer, or when it has gone. */
void requests_serve(ServiceConnection *connection);

/* Sends 'reply', or the error if there is one. */
int reply_send(Wire *wire, const json_t *reply, const Error *failure);

/* Decodes what json_bytes() made; absent is "". -EINVAL if it holds a NUL. The caller frees the result. */
int request_text(const json_t *value, char **ret_text, Error *err);

/* -EINVAL unless it can name a 'kind' of thing. */
int request_check_name(const char *name, const char *kind, Error *err);

/* lifecycle.c */
int create_serve(ServiceCall *call, Error *err);
int fork_serve(ServiceCall *call, Error *err);
int destroy_serve(ServiceCall *call, Error *err);
int rename_serve(ServiceCall *call, Error *err);
int label_serve(ServiceCall *call, Error *err);
int spares_serve(ServiceCall *call, Error *err);
/* gateways.c */
int listen_serve(ServiceCall *call, Error *err);
int gateway_serve(ServiceCall *call, Error *err);
/* live/live.c */
int hibernate_serve(ServiceCall *call, Error *err);
/* tags.c */
int snapshot_serve(ServiceCall *call, Error *err);
int untag_serve(ServiceCall *call, Error *err);
int rollback_serve(ServiceCall *call, Error *err);
int changes_serve(ServiceCall *call, Error *err);
int read_serve(ServiceCall *call, Error *err);
/* services.c */
int exec_with_services_serve(ServiceCall *call, Error *err);
int services_start_serve(ServiceCall *call, Error *err);
int services_stop_serve(ServiceCall *call, Error *err);
int service_log_serve(ServiceCall *call, Error *err);
/* exec.c */
int exec_serve(ServiceCall *call, Error *err);
/* The same for a request that starts or stops a service: with no input, as the sandbox's root if it has one, and
 * sparing leftovers. */
int exec_for_service(ServiceCall *call, Error *err);
/* upload.c */
int upload_serve(ServiceCall *call, Error *err);
/* graft.c */
int graft_serve(ServiceCall *call, Error *err);
