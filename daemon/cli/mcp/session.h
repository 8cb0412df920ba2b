/* One client's session: its messages and tool calls in protocol.c, and its streams in server.c. */
#pragma once

#include <poll.h>

#include "base/quantity.h"
#include "cli/mcp/catalog.h"

#define MESSAGE_LIMIT (8 * MIB)
#define RUNNING_LIMIT 16
#define CALL_LIMIT 64 /* Those that run and those that wait. */

enum { RPC_PARSE_ERROR = -32700, RPC_INVALID_REQUEST = -32600, RPC_NO_METHOD = -32601, RPC_INVALID_PARAMS = -32602 };

typedef struct PendingCall PendingCall;

typedef struct Session {
    const Invocation *invocation;
    json_t *catalog;
    json_t *profile; /* As it was at the start, or NULL. Each call asks darnd afresh. */
    char *attached;
    Buffer output;            /* Whole lines that the client has yet to read. */
    PendingCall *calls;       /* Oldest first. */
    SandboxClient *keepalive; /* Keeps a private sandbox service, and so the sandboxes' processes, between calls. */
} Session;

/* Handles one line from the client, after which there is a NUL. */
void protocol_receive(Session *session, const char *line, size_t size);
/* 'id' may be NULL. */
PRINTF_LIKE(4, 5) void protocol_refuse(Session *session, const json_t *id, int code, const char *format, ...);

/* Ends that call, or with NULL all of them, without an answer. */
void calls_cancel(Session *session, const json_t *id);
/* Fills RUNNING_LIMIT entries with what to wait for. */
void calls_want(const Session *session, struct pollfd *fds);
/* Starts, reads and ends what is due. It waits for no call, and must run at least once a second while there are any. */
void calls_advance(Session *session);
