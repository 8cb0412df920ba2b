/* The HTTP listener, run from the daemon's event loop. */
#pragma once

#include "hooks/delivery.h"
#include "incident/engine.h"

typedef struct WebServer WebServer;

/* Listens as the engine's `listen` and `tls` say. The engine must outlive the server. Hooks are taken at once;
 * /healthz answers 503 until web_server_ready(). */
int web_server_start(Engine *engine, DeliverySink sink, WebServer **ret_server, Error *err);
/* Routes by another configuration, whose `listen` and `tls` are the same. */
void web_server_reload(WebServer *server, json_t *config);
void web_server_ready(WebServer *server);
/* Stores what has been read, so the sink must still work. */
void web_server_free(WebServer *server);
DEFINE_RELEASE(web_server_release, WebServer, web_server_free)
