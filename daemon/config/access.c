#include "config/access.h"

#include "base/fields.h"
#include "base/quantity.h"

static const char *const role_names[] = {"none", "viewer", "submitter", "approver", "admin", NULL};

const char *role_name(Role role) {
    return role_names[role];
}

static Role role_from_name(const char *name) {
    int found = enum_from_name(role_names, name);
    return found < 0 ? ROLE_NONE : (Role) found;
}

Role roles_in(const json_t *roles, const char *project) {
    Role everywhere = role_from_name(json_get_text(roles, EVERY_PROJECT));
    Role here = project ? role_from_name(json_get_text(roles, project)) : ROLE_NONE;
    return here > everywhere ? here : everywhere;
}

static void roles_raise(json_t *roles, const char *project, Role role) {
    if (role > role_from_name(json_get_text(roles, project)))
        json_set_text(roles, project, role_name(role));
}

int roles_grant(json_t *roles, const char *grant, const json_t *config, Error *err) {
    const char *colon = strchr(grant, ':'), *name = colon ? colon + 1 : grant;
    SCOPED(memory_release) char *project = colon ? xstrndup(grant, (size_t) (colon - grant)) : NULL;

    if (role_from_name(name) == ROLE_NONE)
        return error_set(err, -EINVAL, "there is no role '%.64s'; the roles are viewer, submitter, approver and admin",
                         name);
    if (project && !json_object_get(json_object_get(config, "projects"), project))
        return error_set(err, -EINVAL, "there is no project '%.64s'", project);
    roles_raise(roles, project ?: EVERY_PROJECT, role_from_name(name));
    return 0;
}

void roles_merge(json_t *roles, const json_t *more) {
    FOR_EACH_PAIR (project, name, more)
        roles_raise(roles, project, role_from_name(json_string_value(name)));
}

static const Option tls_options[] = {
    {.key = "cert_file", .type = OPTION_PATH, .required = true},
    {.key = "key_file", .type = OPTION_SECRET_FILE, .required = true},
    {0},
};

static const Option access_options[] = {
    {.key = "session", .type = OPTION_DURATION, .fallback = "12h", .least = USEC_PER_SEC, .most = 90 * USEC_PER_DAY},
    {.key = "users", .type = OPTION_SECTION},
    {.key = "groups", .type = OPTION_SECTION},
    {0},
};

static int holder_load(const Loader *loader, const Member *holder, const json_t *config, json_t *holders) {
    SCOPED(json_release) json_t *grants = NULL, *roles = json_object();

    int r = loader_value(loader, holder, &(Option){.key = holder->key, .type = OPTION_TEXT_LIST}, &grants);
    if (r < 0)
        return r;
    FOR_EACH_ITEM (grant, grants)
        if (roles_grant(roles, json_string_value(grant), config, loader->err) < 0)
            return loader_blame(loader, holder);
    json_object_set(holders, holder->key, roles);
    return 0;
}

static int holders_load(const Loader *loader, const Member *member, json_t *config) {
    if (!member)
        return 0;
    SCOPED(memory_release) char *what = xformat("'%s'", member->key);
    json_t *holders = json_object();

    json_object_set_new(json_object_get(config, "access"), member->key, holders);
    int r = loader_expect_map(loader, member, what);
    FOR_EACH_MEMBER (holder, member->value)
        if (r >= 0)
            r = holder_load(loader, holder, config, holders);
    return r;
}

/* The console's URLs are absolute, so it cannot live below a path. */
static int public_url_trim(const Loader *loader, const Member *member, json_t *config) {
    const char *url = json_get_label(config, "public_url"), *path = strchrnul(strstr(url, "://") + 3, '/');

    if (strlen(path) > 1)
        return loader_fail(loader, member->line, "public_url: must have no path, as in https://darn.example.com");
    json_object_set_new(config, "public_url", json_stringn(url, (size_t) (path - url)));
    return 0;
}

int access_load(const Loader *loader, const Node *map, json_t *config) {
    const Node *access = node_find_or_empty(map, "access").value;
    const Member *url = node_find(map, "public_url");

    int r = loader_part(loader, map, "access", access_options, config);
    if (r >= 0)
        r = holders_load(loader, node_find(access, "users"), config);
    if (r >= 0)
        r = holders_load(loader, node_find(access, "groups"), config);
    if (r >= 0 && node_find(map, "tls"))
        r = loader_part(loader, map, "tls", tls_options, config);
    return r >= 0 && url ? public_url_trim(loader, url, config) : r;
}
