#include "gateway/proxy/registry.h"

#include "base/text.h"
#include "gateway/mirrors.h"

static int registry_load(const json_t *spec, const json_t *all, bool has_credential, PackageRegistry *registry,
                         Error *err) {
    const char *url = json_get_label(spec, "url"), *path = url_endpoint(url, &registry->endpoint);

    if (!path)
        return error_set(err, -EINVAL, "a registry needs an http:// or https:// URL with no user or query");
    registry->secure = text_after(url, "https:");
    registry->path = xstrndup(path, strlen(path) - text_ends_with(path, "/"));
    registry->open = json_get_bool(spec, "open");
    registry->named = json_get_text(spec, "name");
    if (json_get_text(all, "as_of") && json_get_text(spec, "format"))
        registry->format = xstrdup(json_get_text(spec, "format"));
    if (has_credential) {
        SCOPED(json_release) json_t *route = json_pack("{s:s}", "name", "registry");
        json_object_update(route, (json_t *) spec);
        int r = route_load(route, &registry->route, err);
        if (r < 0)
            return error_add(err, r, "the registry %s", url);
    }
    if (!registry->secure || (!has_credential && !registry->format))
        return 0;
    return authority_issue(json_get_label(all, "authority"), &registry->endpoint, &registry->identity, err);
}

int registries_load(const json_t *spec, Registries *registries, Error *err) {
    text_assign(&registries->as_of, json_get_label(spec, "as_of"));
    for (const char *const *key = (const char *[]){"private", "credentials", "indexes", NULL}; *key; key++)
        FOR_EACH_ITEM (item, json_object_get(spec, *key)) {
            PackageRegistry *registry = ARRAY_PUSH(registries->items, registries->count);
            *registry = (PackageRegistry){0};
            int r = registry_load(item, spec, !text_equal(*key, "indexes"), registry, err);
            if (r < 0)
                return r;
        }
    return 0;
}

void registries_release(Registries *registries) {
    for (size_t i = 0; i < registries->count; i++) {
        PackageRegistry *registry = &registries->items[i];
        free(registry->path);
        free(registry->format);
        route_release(&registry->route);
        if (registry->identity)
            gnutls_certificate_free_credentials(registry->identity);
    }
    free(registries->items);
    free(registries->as_of);
}

Treatment registries_treat(const Registries *registries, const ProxyRequest *request, bool secure) {
    bool reads = TEXT_IS_ANY(request->method, "GET", "HEAD") && request->remaining == 0 && !request->chunked;
    Treatment treatment = {0};
    size_t longest = 0;

    for (size_t i = 0; i < registries->count; i++) {
        const PackageRegistry *registry = &registries->items[i];
        if (!text_equal(registry->endpoint.host, request->target.host) ||
            registry->endpoint.port != request->target.port)
            continue;
        treatment.reachable |= registry->open;
        if (request->kind == REQUEST_TUNNEL) {
            treatment.identity = treatment.identity ?: registry->identity;
            treatment.reads |= registry->route.name || registry->format;
            treatment.reachable |= registry->named;
            continue;
        }
        const char *rest = text_after(request->path, registry->path);
        if (!reads || registry->secure != secure || !rest || !strchr("/?", *rest) || !route_path_is_confined(rest))
            continue;
        treatment.reachable |= registry->named;
        if (registry->route.name && (!treatment.route || strlen(registry->path) > longest)) {
            treatment.route = &registry->route;
            longest = strlen(registry->path);
        }
        if (!treatment.format && text_equal(request->method, "GET"))
            treatment.format = index_format_find(registry->format, rest);
    }
    return treatment;
}
