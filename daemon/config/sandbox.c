/* The keys that say what a project's sandboxes may use and reach. They are the operator's alone. */
#include "base/allow.h"
#include "base/quantity.h"
#include "base/text.h"
#include "config/loader.h"

enum { ROUTE_LIMIT = 16, EXPOSE_LIMIT = 32, CPU_LIMIT = 4096 };

static int runtime_check(const json_t *value, Error *err) {
    return choice_check(value, "crun", "runsc", err);
}

static const Option limit_options[] = {
    {.key = "memory", .type = OPTION_SIZE, .least = 16 * MIB},
    {.key = "disk", .type = OPTION_SIZE, .least = MIB},
    {.key = "pids", .type = OPTION_INTEGER, .least = 8, .most = 4194304},
    {.key = "cpus", .type = OPTION_TEXT},
    {.key = "output", .type = OPTION_SIZE, .least = KIB},
    {0},
};

static const Option runtime_options[] = {
    {.key = "trusted", .type = OPTION_TEXT, .check = runtime_check},
    {.key = "untrusted", .type = OPTION_TEXT, .check = runtime_check},
    {0},
};

static const Option route_options[] = {
    {.key = "url", .type = OPTION_TEXT, .required = true, .check = base_url_check},
    {.key = "secret_file", .type = OPTION_SECRET_FILE, .required = true},
    {.key = "header", .type = OPTION_NAME},
    {.key = "prefix", .type = OPTION_TEXT},
    {0},
};

static int limits_load(const Loader *loader, const Node *map, json_t *project) {
    const Member *cpus = node_find(node_find(map, "limits")->value, "cpus");
    char *end = NULL;

    int r = loader_part(loader, map, "limits", limit_options, project);
    if (r < 0 || !cpus)
        return r;
    json_t *limits = json_object_get(project, "limits");
    double count = strtod(json_get_label(limits, "cpus"), &end);
    if (*end || !(count >= 0.01 && count <= CPU_LIMIT))
        return loader_fail(loader, cpus->line, "cpus: must be a number from 0.01 to %d, such as 2 or 0.5", CPU_LIMIT);
    json_set_int(limits, "cpus", (int64_t) (count * 1000 + 0.5));
    return 0;
}

static int runtime_load(const Loader *loader, const Member *member, json_t *project) {
    SCOPED(json_release) json_t *runtime = json_object(), *both = NULL;

    int r = member->value->kind == NODE_MAP
                ? loader_section(loader, member, &(Section){.what = "'runtime'", .options = {runtime_options}}, runtime)
                : loader_value(loader, member, &runtime_options[0], &both);
    if (r < 0)
        return r;
    if (both)
        json_object_set(runtime, "trusted", both);
    if (!json_object_get(runtime, "untrusted") && json_object_get(runtime, "trusted"))
        json_object_set(runtime, "untrusted", json_object_get(runtime, "trusted"));
    if (text_equal(json_get_text(runtime, "trusted"), "runsc") &&
        text_equal(json_get_text(runtime, "untrusted"), "crun"))
        return loader_fail(loader, member->line, "runtime: untrusted work may not get the weaker runtime");
    json_object_set(project, "runtime", runtime);
    return 0;
}

static int route_load(const Loader *loader, const Member *member, const json_t *project, json_t *route) {
    (void) project;
    return loader_section(loader, member, &(Section){.what = "a route", .options = {route_options}}, route);
}

static int registry_load(const Loader *loader, const Member *member, const json_t *project, json_t *registry) {
    (void) project;
    return loader_section(loader, member, &(Section){.what = "a registry", .options = {route_options}}, registry);
}

/* They are written as a mapping, and kept as a list. */
static int routes_load(const Loader *loader, const Node *map, const NamedItems *items, json_t *project) {
    json_t *routes = json_array();

    int r = loader_named_items(loader, map, items, project);
    FOR_EACH_PAIR (name, route, json_object_get(project, items->key))
        json_array_append(routes, route);
    json_object_set_new(project, items->key, routes);
    return r;
}

static int host_check(const json_t *value, Error *err) {
    return allow_check(json_string_value(value), err);
}

int sandbox_keys_load(const Loader *loader, const Node *map, json_t *project) {
    FOR_EACH_MEMBER (member, map) {
        int r = 0;
        if (text_equal(member->key, "network"))
            r = loader_list(loader, member, &(Option){.type = OPTION_TEXT, .check = host_check}, ALLOW_ENTRY_LIMIT,
                            project);
        else if (text_equal(member->key, "expose"))
            r = loader_list(loader, member, &(Option){.type = OPTION_PATH}, EXPOSE_LIMIT, project);
        else if (text_equal(member->key, "limits"))
            r = limits_load(loader, map, project);
        else if (text_equal(member->key, "runtime"))
            r = runtime_load(loader, member, project);
        else if (text_equal(member->key, "routes"))
            r = routes_load(loader, map, &(NamedItems){"routes", "route", ROUTE_LIMIT, route_load}, project);
        else if (text_equal(member->key, "registries"))
            r = routes_load(loader, map, &(NamedItems){"registries", "registry", ROUTE_LIMIT, registry_load}, project);
        if (r < 0)
            return r;
    }
    return 0;
}

int sandbox_keys_refuse(const Loader *loader, const Node *map) {
    static const char *const keys[] = {"network", "expose", "env",    "rootfs",  "limits",
                                       "runtime", "routes", "images", "offline", "registries"};

    for (size_t i = 0; map->kind == NODE_MAP && i < COUNT_OF(keys); i++) {
        const Member *member = node_find(map, keys[i]);
        if (member)
            return loader_fail(loader, member->line,
                               "a repository may not set '%s'; only the operator's file or an option can", keys[i]);
    }
    return 0;
}
