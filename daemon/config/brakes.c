#include "config/brakes.h"

#include "base/quantity.h"

static const Option stale_options[] = {
    {.key = "commits", .type = OPTION_INTEGER, .fallback = "0"},
    {.key = "age", .type = OPTION_DURATION, .fallback = "24h", .least = USEC_PER_SEC},
    {.key = "overlap", .type = OPTION_BOOL, .fallback = "true"},
    {.key = "environment", .type = OPTION_BOOL, .fallback = "true"},
    {0},
};

static const Option daily_options[] = {
    {.key = "incidents", .type = OPTION_INTEGER, .least = 1},
    {.key = "promotions", .type = OPTION_INTEGER, .least = 1},
    {0},
};

static const Option retention_options[] = {
    {.key = "logs", .type = OPTION_DURATION, .fallback = "30d", .least = USEC_PER_SEC},
    {.key = "incidents", .type = OPTION_DURATION, .fallback = "180d", .least = USEC_PER_SEC},
    {0},
};

static int section_load(const Loader *loader, const Node *map, const char *key, const Option *options, json_t *out) {
    SCOPED(memory_release) char *what = xformat("'%s'", key);
    const Member absent = {.key = key, .line = map->line, .value = &(Node){.kind = NODE_MAP}};
    json_t *section = json_object();

    json_object_set_new(out, key, section);
    return loader_section(loader, node_find(map, key) ?: &absent, &(Section){.what = what, .options = {options}},
                          section);
}

int brakes_load(const Loader *loader, const Node *map, json_t *project) {
    int r = section_load(loader, map, "stale", stale_options, project);
    return r < 0 ? r : section_load(loader, map, "daily", daily_options, project);
}

int retention_load(const Loader *loader, const Node *map, json_t *config) {
    return section_load(loader, map, "retention", retention_options, config);
}
