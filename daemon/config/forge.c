#include "config/forge.h"

#include <ctype.h>
#include <strings.h>

#include "base/quantity.h"
#include "base/text.h"

static int label_check(const json_t *value, Error *err) {
    if (json_string_length(value) > 50 || strpbrk(json_string_value(value), ",\r\n"))
        return error_set(err, -EINVAL, "must be one label of at most 50 bytes, with no comma");
    return 0;
}

static const Option forge_options[] = {
    {.key = "type", .type = OPTION_NAME},
    {.key = "url", .type = OPTION_TEXT, .check = base_url_check},
    {.key = "api_url", .type = OPTION_TEXT, .check = base_url_check},
    {.key = "repo", .type = OPTION_TEXT},
    {.key = "token_file", .type = OPTION_SECRET_FILE},
    {.key = "app_id", .type = OPTION_NAME},
    {.key = "app_key_file", .type = OPTION_SECRET_FILE},
    {.key = "ca_file", .type = OPTION_PATH},
    {.key = "poll", .type = OPTION_DURATION, .least = 10 * USEC_PER_MSEC},
    {.key = "status", .type = OPTION_BOOL},
    {.key = "comment_stages", .type = OPTION_TEXT_LIST},
    {.key = "label", .type = OPTION_TEXT, .fallback = "darn", .check = label_check},
    {0},
};

/* Where a remote's pages would be. Both are NULL for a folder. */
typedef struct Address {
    char *origin, *path;
} Address;

static void address_release(Address *address) {
    free(address->origin);
    free(address->path);
}

static void suffix_drop(char *text, const char *suffix) {
    while (text_ends_with(text, suffix))
        text[strlen(text) - strlen(suffix)] = '\0';
}

static Address address_of(const char *remote) {
    const char *scheme_end = strstr(remote, "://"), *host = scheme_end ? scheme_end + strlen("://") : remote;
    bool plain = text_after(remote, "http://"), web = plain || text_after(remote, "https://");

    if (remote[0] == '/' || text_after(remote, "file://"))
        return (Address){0};
    const char *user_end = memrchr(host, '@', strcspn(host, "/"));
    host = user_end ? user_end + 1 : host;
    size_t bracketed = host[0] == '[' ? strcspn(host, "]") : 0;
    size_t name_size = bracketed + strcspn(host + bracketed, ":/");
    const char *path = scheme_end ? host + strcspn(host, "/") : host + name_size + (host[name_size] == ':');

    /* The port of SSH says nothing about the web's. */
    Address address = {
        .origin =
            xformat("%s://%.*s", plain ? "http" : "https", (int) (web ? (size_t) (path - host) : name_size), host),
        .path = xstrdup(path + strspn(path, "/")),
    };
    suffix_drop(address.path, "/");
    suffix_drop(address.path, ".git");
    return address;
}

static size_t line_of(const Member *member, const char *key) {
    return (node_find(member->value, key) ?: member)->line;
}

static const ForgeKind *kind_named(ForgeKindAt kind_at, const char *name) {
    const ForgeKind *kind;

    for (size_t i = 0; (kind = kind_at(i)); i++)
        if (text_equal(kind->name, name))
            return kind;
    return NULL;
}

static const ForgeKind *kind_guess(ForgeKindAt kind_at, const json_t *project, const char *url) {
    const ForgeKind *kind, *hooked = NULL;
    size_t hooks = 0;

    for (size_t i = 0; (kind = kind_at(i)); i++) {
        if (url && strcasecmp(url, kind->public_url) == 0)
            return kind;
        if (json_object_get(json_object_get(project, "hooks"), kind->name) && hooks++ == 0)
            hooked = kind;
    }
    return hooks == 1 ? hooked : NULL;
}

static int type_load(const Loader *loader, const Member *member, const json_t *project, const Address *remote,
                     json_t *forge) {
    SCOPED(strings_release) Strings known = {0};
    SCOPED(buffer_release) Buffer choices = {0};
    const char *type = json_get_text(forge, "type");
    const ForgeKind *kind;

    for (size_t i = 0; (kind = loader->kinds.forge(i)); i++)
        strings_add(&known, kind->name);
    if (type)
        return loader_expect_known(loader, line_of(member, "type"), &(Vocabulary){.noun = "forge type"}, type, &known);
    kind = kind_guess(loader->kinds.forge, project, json_get_text(forge, "url") ?: remote->origin);
    if (kind) {
        json_set_text(forge, "type", kind->name);
        return 0;
    }
    for (size_t i = 0; i < known.count; i++)
        buffer_printf(&choices, "%s%s", i == 0 ? "" : i + 1 < known.count ? ", " : " or ", known.items[i]);
    return loader_fail(loader, member->line, "'forge' needs 'type': %s", buffer_text(&choices));
}

/* Unless groups nest, a repository is the last two parts, and what comes before is where the forge is. */
static const char *repo_in(const ForgeKind *kind, const Address *remote, const json_t *forge) {
    const char *url = json_get_text(forge, "url"), *path = remote->path, *repo = json_get_text(forge, "repo");

    if (repo)
        return text_ends_with(path, repo) ? path + strlen(path) - strlen(repo) : path;
    if (kind->nested_groups) {
        const char *folder = url ? strchr(strstr(url, "://") + strlen("://"), '/') : NULL;
        const char *rest = folder ? text_after(path, folder + 1) : NULL;
        return rest && *rest == '/' ? rest + 1 : path;
    }
    const char *last = strrchr(path, '/'), *before = last ? memrchr(path, '/', (size_t) (last - path)) : NULL;
    return before ? before + 1 : path;
}

static bool repo_is_valid(const char *repo, bool nested) {
    size_t parts = 0;

    for (const char *at = repo;; at++) {
        size_t size = strcspn(at, "/");
        if (strspn(at, ".") >= size)
            return false;
        for (parts++; size > 0; size--, at++)
            if (!isalnum((unsigned char) *at) && !strchr("._-", *at))
                return false;
        if (!*at)
            return at - repo <= 255 && (parts == 2 || (nested && parts > 2));
    }
}

static void url_set(json_t *forge, const char *key, const char *text) {
    SCOPED(memory_release) char *url = xstrdup(text);

    suffix_drop(url, "/");
    json_set_text(forge, key, url);
}

/* People give the API's address as often as the pages'. */
static void urls_tidy(ForgeKindAt kind_at, json_t *forge) {
    const ForgeKind *kind;

    if (json_object_get(forge, "api_url"))
        url_set(forge, "api_url", json_get_label(forge, "api_url"));
    if (!json_object_get(forge, "url"))
        return;
    SCOPED(memory_release) char *url = xstrdup(json_get_label(forge, "url"));
    suffix_drop(url, "/");
    for (size_t i = 0; (kind = kind_at(i)); i++)
        suffix_drop(url, kind->api_path);
    json_set_text(forge, "url", url);
    for (size_t i = 0; (kind = kind_at(i)); i++)
        if (kind->hosted_suffix &&
            text_equal(text_after(url, "https://api."), text_after(kind->public_url, "https://")))
            json_set_text(forge, "url", kind->public_url);
}

static json_t *api_url_of(const ForgeKind *kind, const char *url) {
    const char *host = text_after(url, "https://");

    if (host && kind->hosted_suffix &&
        (strcasecmp(url, kind->public_url) == 0 || text_ends_with(host, kind->hosted_suffix)))
        return json_sprintf("https://api.%s", host);
    return json_sprintf("%s%s", url, kind->api_path);
}

static int place_load(const Loader *loader, const Member *member, const ForgeKind *kind, const Address *remote,
                      json_t *forge) {
    if (remote->path) {
        const char *repo = repo_in(kind, remote, forge);
        SCOPED(memory_release)
        char *url = xformat("%s/%.*s", remote->origin, (int) (repo - remote->path), remote->path);
        if (!json_object_get(forge, "url"))
            url_set(forge, "url", url);
        if (!json_object_get(forge, "repo"))
            json_set_text(forge, "repo", repo);
    }
    if (!json_object_get(forge, "url") || !json_object_get(forge, "repo"))
        return loader_fail(loader, member->line, "'forge' needs 'url' and 'repo', since the remote is a folder");
    if (base_url_check(json_object_get(forge, "url"), IGNORE_ERROR("the next line says it better")) < 0)
        return loader_fail(loader, member->line, "'forge' needs 'url', since the remote names no host");
    if (!repo_is_valid(json_get_label(forge, "repo"), kind->nested_groups))
        return loader_fail(loader, line_of(member, "repo"), "'forge' needs 'repo' in the form OWNER/NAME");
    if (!json_object_get(forge, "api_url"))
        json_object_set_new(forge, "api_url", api_url_of(kind, json_get_label(forge, "url")));
    return 0;
}

static int credentials_check(const Loader *loader, const Member *member, const ForgeKind *kind, const json_t *forge) {
    bool token = json_object_get(forge, "token_file");
    bool id = json_object_get(forge, "app_id"), key = json_object_get(forge, "app_key_file");

    if ((id || key) && !kind->has_apps)
        return loader_fail(loader, line_of(member, id ? "app_id" : "app_key_file"),
                           "only GitHub has Apps: give 'token_file'");
    if (token ? id || key : !id || !key)
        return loader_fail(loader, member->line, "'forge' needs either 'token_file', or 'app_id' and 'app_key_file'");
    return 0;
}

int forge_load(const Loader *loader, const Node *map, json_t *project) {
    const Member *member = node_find(map, "forge");
    if (!member)
        return 0;

    SCOPED(json_release) json_t *forge = json_object();
    SCOPED(address_release) Address remote = address_of(json_get_label(project, "remote"));
    int r = loader_section(loader, member, &(Section){.what = "'forge'", .options = {forge_options}}, forge);
    if (r < 0)
        return r;
    urls_tidy(loader->kinds.forge, forge);
    r = type_load(loader, member, project, &remote, forge);
    if (r < 0)
        return r;
    const ForgeKind *kind = kind_named(loader->kinds.forge, json_get_text(forge, "type"));
    r = place_load(loader, member, kind, &remote, forge);
    if (r >= 0)
        r = credentials_check(loader, member, kind, forge);
    if (r < 0)
        return r;
    if (!json_object_get(forge, "status"))
        json_object_set_new(forge, "status", json_boolean(!kind->status_joins_ci));
    json_object_set(project, "forge", forge);
    return 0;
}

json_t *forge_guess(ForgeKindAt kind_at, const char *remote, const char *hint) {
    SCOPED(address_release) Address address = address_of(remote);
    const ForgeKind *kind, *found = kind_guess(kind_at, NULL, address.origin);
    const Loader loader = {.origin = "remote", .err = IGNORE_ERROR("there is then no guess")};

    for (size_t i = 0; (kind = kind_at(i)); i++)
        if (!found && address.origin && strcasestr(address.origin, kind->name))
            found = kind;
    found = found ?: kind_named(kind_at, hint);
    if (!found)
        return NULL;
    SCOPED(json_release) json_t *forge = json_pack("{s:s}", "type", found->name);
    if (place_load(&loader, &(Member){.value = &(Node){.kind = NODE_MAP}}, found, &address, forge) < 0)
        return NULL;
    json_object_del(forge, "api_url");
    return MOVE(forge);
}
