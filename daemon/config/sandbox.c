/* The keys that say what a project's sandboxes may use and reach. They are the operator's alone. */
#include "base/allow.h"
#include "base/quantity.h"
#include "base/text.h"
#include "config/loader.h"

enum { ROUTE_LIMIT = 16, EXPOSE_LIMIT = 32, CPU_LIMIT = 4096 };

static int runtime_check(const json_t *value, Error *err) {
    const char *name = json_string_value(value);
    return text_equal(name, "crun") || text_equal(name, "runsc")
               ? 0
               : error_set(err, -EINVAL, "must be crun or runsc, not '%.60s'", name);
}

int base_url_check(const json_t *value, Error *err) {
    const char *url = json_string_value(value), *rest = text_after(url, "https://") ?: text_after(url, "http://");

    if (text_empty(rest) || *rest == '/' || strpbrk(rest, " \t\r\n?#") || memchr(rest, '@', strcspn(rest, "/")))
        return error_set(err, -EINVAL, "must be an http:// or https:// address with no user, query or fragment");
    return 0;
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

static int limits_load(const Loader *loader, const Member *member, json_t *project) {
    SCOPED(json_release) json_t *limits = json_object();
    const Member *cpus = NULL;
    char *end = NULL;

    json_object_set(project, "limits", limits);
    int r = loader_section(loader, member, &(Section){.what = "'limits'", .options = {limit_options}}, limits);
    if (r < 0 || !(cpus = node_find(member->value, "cpus")))
        return r;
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

static int routes_load(const Loader *loader, const Member *member, json_t *project) {
    SCOPED(json_release) json_t *routes = json_array();

    int r = loader_expect_map(loader, member, "'routes'");
    if (r < 0)
        return r;
    if (member->value->count > ROUTE_LIMIT)
        return loader_fail(loader, member->line, "routes: there may be at most %d", ROUTE_LIMIT);
    FOR_EACH_MEMBER (pair, member->value) {
        SCOPED(json_release) json_t *route = json_pack("{s:s}", "name", pair->key);
        r = loader_expect_name(loader, pair, "route");
        if (r >= 0)
            r = loader_section(loader, pair, &(Section){.what = "a route", .options = {route_options}}, route);
        if (r < 0)
            return r;
        json_array_append(routes, route);
    }
    json_object_set(project, "routes", routes);
    return 0;
}

int loader_list(const Loader *loader, const Member *member, const Option *option, size_t most, json_t *project) {
    SCOPED(json_release) json_t *list = json_array();
    bool several = member->value->kind == NODE_LIST;

    int r = several ? loader_expect_list(loader, member, 0, most) : 0;
    for (size_t i = 0; r >= 0 && i < (several ? member->value->count : 1); i++) {
        Member item = several ? member->value->members[i] : *member;
        json_t *value = NULL;
        item.key = member->key;
        if ((r = loader_value(loader, &item, option, &value)) >= 0)
            json_array_append_new(list, value);
    }
    json_object_set(project, member->key, list);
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
            r = limits_load(loader, member, project);
        else if (text_equal(member->key, "runtime"))
            r = runtime_load(loader, member, project);
        else if (text_equal(member->key, "routes"))
            r = routes_load(loader, member, project);
        if (r < 0)
            return r;
    }
    return 0;
}

int sandbox_keys_refuse(const Loader *loader, const Node *map) {
    static const char *const keys[] = {"network", "expose", "env", "rootfs", "limits", "runtime", "routes"};

    for (size_t i = 0; map->kind == NODE_MAP && i < COUNT_OF(keys); i++) {
        const Member *member = node_find(map, keys[i]);
        if (member)
            return loader_fail(loader, member->line,
                               "a repository may not set '%s'; only the operator's file or an option can", keys[i]);
    }
    return 0;
}
