/* One client's requests: their deadlines, their bodies and their replies. Private to the HTTP listener. */
#pragma once

#include <microhttpd.h>
#include <systemd/sd-event.h>

#include "web/routes.h"

/* Closing a socket with unread input resets it, and a client that is still sending then never sees why it was refused.
 * So the rest of a refused request is read and dropped, for a few seconds and on a bounded number of sockets. */

#define LINGER_LIMIT 64

typedef struct Lingering {
    sd_event_source *input, *deadline;
} Lingering;

/* Starts zeroed, and must not move. */
typedef struct Linger {
    Lingering sockets[LINGER_LIMIT];
} Linger;

void linger_release(Linger *linger);

typedef struct Connection Connection;

/* What all connections share. */
typedef struct Connections {
    sd_event *event;
    Site site;
    Linger linger;
    sd_event_source *wake;   /* The timer that runs libmicrohttpd. */
    Connection *waiting;     /* Those whose route will answer later, as a list. */
    size_t shared_used;      /* Bytes that all bodies hold beyond each one's own allowance. */
    uint64_t log_window_end; /* Anyone can cause a refusal, so only so many are logged until then. */
    unsigned log_count;
    unsigned arriving; /* Connections whose first request is still to come, or that are in the middle of one. */
    bool stopping;     /* No route is asked any more. */
} Connections;

Connection *connection_open(Connections *all, struct MHD_Connection *http);
void connection_close(Connection *connection);

/* As libmicrohttpd's access handler: called with the head, with each piece of the body, and at the end. */
enum MHD_Result connection_serve(Connection *connection, const char *method, const char *path, const char *data,
                                 size_t *size);
/* The request is over, answered or not. */
void connection_reset(Connection *connection);
/* Answers 503 to those that still wait for their route. libmicrohttpd cannot stop before that. */
void connections_dismiss(Connections *all);
