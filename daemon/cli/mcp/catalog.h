/* The tools: their definitions, which are data in tools.json, and the functions behind them. */
#pragma once

#include "cli/mcp/tool.h"

typedef struct Tool {
    const char *name;
    int (*run)(ToolCall *call, Error *err);
    bool uses_sandboxes;
    bool on_sandbox; /* It finds the call's 'sandbox' set. */
    bool spends;     /* A profile whose budget is spent is refused it. */
} Tool;

/* {"instructions", "tools": as tools/list gives them}. The caller owns it. */
json_t *catalog_load(void);

/* Each gives NULL for an unknown name. */
const Tool *catalog_tool(const char *name);
const json_t *catalog_definition(const json_t *catalog, const char *name);

/* Whether a profile's access, or NULL, permits the tool. */
bool catalog_permits(const json_t *definition, const json_t *profile);

/* Checks a tool's arguments against the part of JSON Schema that tools.json uses: -EINVAL with a message that names the
 * argument. Otherwise it drops those that are null, which models send for "none", and fills in the defaults. Lengths
 * are in bytes. No string may hold NUL, so each is whole as a C string. */
int arguments_check(const json_t *schema, json_t *arguments, Error *err);
