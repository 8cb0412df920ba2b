/* One client's session: its messages and tool calls in protocol.c, and its streams in server.c. */
#pragma once

#include <poll.h>

#include "base/quantity.h"
#include "cli/mcp/tool.h"

/* The tools: their definitions, which are data in tools.json, and the functions behind them. */

typedef struct McpTool {
    const char *name;
    int (*run)(ToolCall *call, Error *err);
    bool uses_sandboxes;
    bool on_sandbox; /* It finds the call's 'sandbox' set. */
    bool spends;     /* A profile whose budget is spent is refused it. */
} McpTool;

/* {"instructions", "tools": as tools/list gives them}. The caller owns it. */
json_t *catalog_load(void);

/* Each gives NULL for an unknown name. */
const McpTool *catalog_tool(const char *name);
const json_t *catalog_definition(const json_t *catalog, const char *name);

/* Whether a profile's access, or NULL, permits the tool. */
bool catalog_permits(const json_t *definition, const json_t *profile);

/* Checks a tool's arguments against the part of JSON Schema that tools.json uses: -EINVAL with a message that names the
 * argument. Otherwise it drops those that are null, which models send for "none", and fills in the defaults. Lengths
 * are in bytes. No string may hold NUL, so each is whole as a C string. */
int arguments_check(const json_t *schema, json_t *arguments, Error *err);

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
