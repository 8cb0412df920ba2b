/* One item of `services`. */
#include "base/quantity.h"
#include "base/sandbox_bounds.h"
#include "config/loader.h"

static const Option service_options[] = {
    {.key = "name", .type = OPTION_NAME, .required = true},
    {.key = "run", .type = OPTION_TEXT, .required = true},
    {.key = "ready", .type = OPTION_TEXT},
    {.key = "init", .type = OPTION_TEXT},
    {.key = "seed", .type = OPTION_TEXT},
    {.key = "inputs", .type = OPTION_TEXT_LIST},
    {.key = "timeout", .type = OPTION_DURATION, .least = 10 * USEC_PER_MSEC, .most = USEC_PER_DAY},
    {.key = "env", .type = OPTION_TEXT_MAP},
    {.key = "user", .type = OPTION_NAME},
    {0},
};

/* Digits alone are a port. */
static int port_load(const Loader *loader, const Member *ready, json_t *service) {
    const char *text = json_get_label(service, "ready");
    json_t *port = NULL;

    if (!ready || text[strspn(text, "0123456789")])
        return 0;
    int r = loader_value(loader, ready, &(Option){.type = OPTION_INTEGER, .least = 1, .most = UINT16_MAX}, &port);
    if (r < 0)
        return r;
    json_object_set_new(service, "ready", port);
    if (json_integer_value(port) == SANDBOX_PROXY_PORT)
        return loader_fail(loader, ready->line, "ready: port %d is the sandbox's gateway", SANDBOX_PROXY_PORT);
    return 0;
}

int service_load(const Loader *loader, const Member *item, json_t *service) {
    int r = loader_section(loader, item, &(Section){.what = "a service", .options = {service_options}}, service);
    if (r < 0)
        return r;

    const Member *user = node_find(item->value, "user"), *inputs = node_find(item->value, "inputs");
    if (user && !loader->folder)
        return loader_fail(loader, user->line, "user: only the operator's file may choose a service's user");
    if (inputs && !json_object_get(service, "init") && !json_object_get(service, "seed"))
        return loader_fail(loader, inputs->line, "inputs: it lists what 'init' and 'seed' read, and there is neither");
    return port_load(loader, node_find(item->value, "ready"), service);
}
