#include "cli/mcp/catalog.h"

#include "base/text.h"

__asm__(".pushsection .rodata\n"
        "tools_json: .incbin \"daemon/cli/mcp/tools.json\"\n"
        ".byte 0\n"
        ".popsection");
extern const char tools_json[] __attribute__((visibility("hidden")));

static const Tool tools[] = {
    {"list", tool_list, .uses_sandboxes = true},
    {"create", tool_create, .uses_sandboxes = true, .spends = true},
    {"attach", tool_attach, .uses_sandboxes = true},
    {"exec", tool_exec, .uses_sandboxes = true, .spends = true},
    {"read", tool_read, .uses_sandboxes = true},
    {"write", tool_write, .uses_sandboxes = true, .spends = true},
    {"fork", tool_fork, .uses_sandboxes = true, .spends = true},
    {"snapshot", tool_snapshot, .uses_sandboxes = true, .spends = true},
    {"rollback", tool_rollback, .uses_sandboxes = true},
    {"diff", tool_diff, .uses_sandboxes = true},
    {"try", tool_try, .uses_sandboxes = true, .spends = true},
    {"remove", tool_remove, .uses_sandboxes = true},
    {"incidents", tool_incidents, .uses_sandboxes = false},
    {"incident", tool_incident, .uses_sandboxes = false},
    {"submit", tool_submit, .uses_sandboxes = true, .spends = true},
};

/* Not every client follows references, so each is replaced by what it names. */
json_t *catalog_load(void) {
    json_t *catalog = json_loads(tools_json, 0, NULL), *property;
    const char *name;

    FOR_EACH_ITEM (tool, json_object_get(catalog, "tools")) {
        json_t *properties = json_object_get(json_object_get(tool, "inputSchema"), "properties");
        json_object_foreach (properties, name, property) {
            json_t *shared = json_object_get(json_object_get(catalog, "shared"), json_get_label(property, "$ref"));
            if (shared)
                json_object_set(properties, name, shared);
        }
    }
    return catalog;
}

const Tool *catalog_tool(const char *name) {
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (text_equal(tools[i].name, name))
            return &tools[i];
    return NULL;
}

const json_t *catalog_definition(const json_t *catalog, const char *name) {
    FOR_EACH_ITEM (tool, json_object_get(catalog, "tools"))
        if (text_equal(json_get_text(tool, "name"), name))
            return tool;
    return NULL;
}

bool catalog_permits(const json_t *definition, const json_t *profile) {
    return !profile || text_equal(json_get_text(profile, "access"), "write") ||
           json_get_bool(json_object_get(definition, "annotations"), "readOnlyHint");
}
