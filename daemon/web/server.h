/* The HTTP listener, run from the daemon's event loop. */
#pragma once

#include "hooks/source.h"
#include "incident/core/engine.h"

typedef struct WebServer WebServer;

/* Listens as the engine's `listen` and `tls` say. The engine must outlive the server. Hooks are taken at once;
 * /healthz answers 503 until web_server_ready(). */
int web_server_start(Engine *engine, DeliverySink sink, WebServer **ret_server, Error *err);
/* Routes by another configuration, whose `listen` and `tls` are the same. */
void web_server_reload(WebServer *server, json_t *config);
void web_server_ready(WebServer *server);
/* Where systemd holds the socket: leaves new clients to the next darnd, and calls 'done' once the requests that were
 * on their way have been taken, or after 10 seconds. Otherwise it calls 'done' at once. */
void web_server_drain(WebServer *server, void (*done)(void *userdata), void *userdata);
/* Stores what has been read, so the sink must still work. */
void web_server_free(WebServer *server);
DEFINE_RELEASE(web_server_release, WebServer, web_server_free)
