/* Closing a socket with unread input resets it, and a client that is still sending then never sees why it was refused.
 * So the rest of a refused request is read and dropped, for a few seconds and on a bounded number of sockets. */
#pragma once

#include <systemd/sd-event.h>

#define LINGER_LIMIT 64

typedef struct Lingering {
    sd_event_source *input, *deadline;
} Lingering;

/* Starts zeroed, and must not move. */
typedef struct Linger {
    Lingering sockets[LINGER_LIMIT];
} Linger;

/* Takes the non-blocking socket, and closes it in the end. */
void linger_add(Linger *linger, sd_event *event, int fd);
void linger_release(Linger *linger);
