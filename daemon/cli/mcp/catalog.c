#include "cli/mcp/session.h"

#include "base/embed.h"
#include "base/text.h"

EMBED_TEXT(tools_json, "daemon/cli/mcp/tools.json");

static const McpTool tools[] = {
    {"list", tool_list, .uses_sandboxes = true},
    {"create", tool_create, .uses_sandboxes = true, .spends = true},
    {"attach", tool_attach, .uses_sandboxes = true, .on_sandbox = true},
    {"exec", tool_exec, .uses_sandboxes = true, .spends = true},
    {"read", tool_read, .uses_sandboxes = true, .on_sandbox = true},
    {"write", tool_write, .uses_sandboxes = true, .spends = true},
    {"fork", tool_fork, .uses_sandboxes = true, .spends = true},
    {"snapshot", tool_snapshot, .uses_sandboxes = true, .on_sandbox = true, .spends = true},
    {"rollback", tool_rollback, .uses_sandboxes = true, .on_sandbox = true},
    {"diff", tool_diff, .uses_sandboxes = true, .on_sandbox = true},
    {"try", tool_try, .uses_sandboxes = true, .on_sandbox = true, .spends = true},
    {"remove", tool_remove, .uses_sandboxes = true},
    {"incidents", tool_incidents, .uses_sandboxes = false},
    {"incident", tool_incident, .uses_sandboxes = false},
    {"submit", tool_submit, .uses_sandboxes = true, .spends = true},
};

/* Not every client follows references, so each is replaced by what it names. */
json_t *catalog_load(void) {
    json_t *catalog = json_loads(tools_json, 0, NULL);

    FOR_EACH_ITEM (tool, json_object_get(catalog, "tools")) {
        json_t *properties = json_object_get(json_object_get(tool, "inputSchema"), "properties");
        FOR_EACH_PAIR (name, property, properties) {
            json_t *shared = json_object_get(json_object_get(catalog, "shared"), json_get_label(property, "$ref"));
            if (shared)
                json_object_set(properties, name, shared);
        }
    }
    return catalog;
}

const McpTool *catalog_tool(const char *name) {
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (text_equal(tools[i].name, name))
            return &tools[i];
    return NULL;
}

const json_t *catalog_definition(const json_t *catalog, const char *name) {
    return json_find(json_object_get(catalog, "tools"), "name", name);
}

bool catalog_permits(const json_t *definition, const json_t *profile) {
    return !profile || text_equal(json_get_text(profile, "access"), "write") ||
           json_get_bool(json_object_get(definition, "annotations"), "readOnlyHint");
}

static int value_check(const json_t *schema, json_t *value, const char *what, Error *err);

static int range_check(const json_t *schema, const char *least_key, const char *most_key, double amount,
                       const char *what, const char *unit, Error *err) {
    const json_t *least = json_object_get(schema, least_key), *most = json_object_get(schema, most_key);

    if (least && amount < json_number_value(least))
        return error_set(err, -EINVAL, "%s must be at least %.10g%s", what, json_number_value(least), unit);
    if (most && amount > json_number_value(most))
        return error_set(err, -EINVAL, "%s must be at most %.10g%s", what, json_number_value(most), unit);
    return 0;
}

static int string_check(const json_t *schema, const json_t *value, const char *what, Error *err) {
    const json_t *choices = json_object_get(schema, "enum");
    SCOPED(strings_release) Strings names = {0};

    if (strlen(json_string_value(value)) != json_string_length(value))
        return error_set(err, -EINVAL, "%s holds a NUL character", what);
    if (!choices || json_has_string(choices, json_string_value(value)))
        return range_check(schema, "minLength", "maxLength", (double) json_string_length(value), what, " bytes long",
                           err);
    json_to_strings(choices, &names);
    SCOPED(memory_release) char *list = strings_join(&names, ", ");
    return error_set(err, -EINVAL, "%s must be one of: %s", what, list);
}

static int members_check(const json_t *schema, json_t *value, const char *what, Error *err) {
    SCOPED(memory_release) char *each = xformat("each item of %s", what);

    int r = range_check(schema, "minItems", "maxItems", (double) json_array_size(value), what, " items long", err);
    for (size_t i = 0; r >= 0 && i < json_array_size(value); i++)
        r = value_check(json_object_get(schema, "items"), json_array_get(value, i), each, err);
    FOR_EACH_PAIR (key, member, value)
        r = r < 0 ? r : value_check(json_object_get(schema, "additionalProperties"), member, each, err);
    return r;
}

static int value_check(const json_t *schema, json_t *value, const char *what, Error *err) {
    const char *type = json_get_label(schema, "type");

    if (text_equal(type, "string") && json_is_string(value))
        return string_check(schema, value, what, err);
    if ((text_equal(type, "integer") && json_is_integer(value)) ||
        (text_equal(type, "number") && json_is_number(value)))
        return range_check(schema, "minimum", "maximum", json_number_value(value), what, "", err);
    if ((text_equal(type, "array") && json_is_array(value)) || (text_equal(type, "object") && json_is_object(value)))
        return members_check(schema, value, what, err);
    if (text_equal(type, "boolean") && json_is_boolean(value))
        return 0;
    return error_set(err, -EINVAL, "%s must be %s %s", what, strchr("aio", *type) ? "an" : "a", type);
}

static int unknown_refuse(json_t *properties, const char *given, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    FOR_EACH_PAIR (name, property, properties)
        strings_add(&names, name);
    SCOPED(memory_release) char *list = strings_join(&names, ", ");
    return error_set(err, -EINVAL, "there is no argument '%.64s'; this tool takes %s", given, *list ? list : "none");
}

int arguments_check(const json_t *schema, json_t *arguments, Error *err) {
    json_t *properties = json_object_get(schema, "properties"), *value;
    const char *name;
    void *next;

    json_object_foreach_safe (arguments, next, name, value) {
        if (!json_object_get(properties, name))
            return unknown_refuse(properties, name, err);
        SCOPED(memory_release) char *what = xformat("'%s'", name);
        if (json_is_null(value))
            json_object_del(arguments, name);
        else if (value_check(json_object_get(properties, name), value, what, err) < 0)
            return -EINVAL;
    }
    FOR_EACH_ITEM (required, json_object_get(schema, "required"))
        if (!json_object_get(arguments, json_string_value(required)))
            return error_set(err, -EINVAL, "'%s' is required", json_string_value(required));
    json_object_foreach (properties, name, value)
        if (!json_object_get(arguments, name) && json_object_get(value, "default"))
            json_object_set(arguments, name, json_object_get(value, "default"));
    return 0;
}
