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

int brakes_load(const Loader *loader, const Node *map, json_t *project) {
    int r = loader_part(loader, map, "stale", stale_options, project);
    return r < 0 ? r : loader_part(loader, map, "daily", daily_options, project);
}
