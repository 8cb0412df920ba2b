#include "config/forge.h"

#include <ctype.h>
#include <strings.h>

#include "base/quantity.h"
#include "base/text.h"

static const struct {
    const char *name, *api_path;
} types[] = {{"github", "/api/v3"}, {"gitlab", "/api/v4"}, {"gitea", "/api/v1"}, {"forgejo", "/api/v1"}};

static const struct {
    const char *url, *type;
} public_forges[] = {
    {"https://github.com", "github"},
    {"https://gitlab.com", "gitlab"},
    {"https://gitea.com", "gitea"},
    {"https://codeberg.org", "forgejo"},
};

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

static const char *type_guess(const json_t *project, const char *url) {
    const char *found = NULL;

    for (size_t i = 0; url && i < COUNT_OF(public_forges); i++)
        if (strcasecmp(url, public_forges[i].url) == 0)
            return public_forges[i].type;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (!json_object_get(json_object_get(project, "hooks"), types[i].name))
            continue;
        if (found)
            return NULL;
        found = types[i].name;
    }
    return found;
}

static int type_load(const Loader *loader, const Member *member, const json_t *project, const Address *remote,
                     json_t *forge) {
    SCOPED(strings_release) Strings known = {0};
    const char *type = json_get_text(forge, "type");

    for (size_t i = 0; i < COUNT_OF(types); i++)
        strings_add(&known, types[i].name);
    if (type)
        return loader_expect_known(loader, line_of(member, "type"), &(Vocabulary){.noun = "forge type"}, type, &known);
    type = type_guess(project, json_get_text(forge, "url") ?: remote->origin);
    if (!type)
        return loader_fail(loader, member->line, "'forge' needs 'type': github, gitlab, gitea or forgejo");
    json_set_text(forge, "type", type);
    return 0;
}

/* GitLab's groups nest. Elsewhere a repository is the last two parts, and what comes before is where the forge is. */
static const char *repo_in(const Address *remote, const json_t *forge) {
    const char *url = json_get_text(forge, "url"), *path = remote->path, *repo = json_get_text(forge, "repo");

    if (repo)
        return text_ends_with(path, repo) ? path + strlen(path) - strlen(repo) : path;
    if (text_equal(json_get_text(forge, "type"), "gitlab")) {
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
static void urls_tidy(json_t *forge) {
    if (json_object_get(forge, "api_url"))
        url_set(forge, "api_url", json_get_label(forge, "api_url"));
    if (!json_object_get(forge, "url"))
        return;
    SCOPED(memory_release) char *url = xstrdup(json_get_label(forge, "url"));
    suffix_drop(url, "/");
    for (size_t i = 0; i < COUNT_OF(types); i++)
        suffix_drop(url, types[i].api_path);
    json_set_text(forge, "url", text_equal(url, "https://api.github.com") ? "https://github.com" : url);
}

static void api_url_default(json_t *forge) {
    const char *url = json_get_label(forge, "url"), *type = json_get_label(forge, "type");
    const char *host = text_after(url, "https://");

    if (host && text_equal(type, "github") && (strcasecmp(host, "github.com") == 0 || text_ends_with(host, ".ghe.com")))
        json_object_set_new(forge, "api_url", json_sprintf("https://api.%s", host));
    for (size_t i = 0; i < COUNT_OF(types) && !json_object_get(forge, "api_url"); i++)
        if (text_equal(type, types[i].name))
            json_object_set_new(forge, "api_url", json_sprintf("%s%s", url, types[i].api_path));
}

static int place_load(const Loader *loader, const Member *member, const Address *remote, json_t *forge) {
    if (remote->path) {
        const char *repo = repo_in(remote, forge);
        SCOPED(memory_release)
        char *url = xformat("%s/%.*s", remote->origin, (int) (repo - remote->path), remote->path);
        if (!json_object_get(forge, "url"))
            url_set(forge, "url", url);
        if (!json_object_get(forge, "repo"))
            json_set_text(forge, "repo", repo);
    }
    if (!json_object_get(forge, "url") || !json_object_get(forge, "repo"))
        return loader_fail(loader, member->line, "'forge' needs 'url' and 'repo', since the remote is a folder");
    if (base_url_check(json_object_get(forge, "url"), &(Error){0}) < 0)
        return loader_fail(loader, member->line, "'forge' needs 'url', since the remote names no host");
    if (!repo_is_valid(json_get_label(forge, "repo"), text_equal(json_get_text(forge, "type"), "gitlab")))
        return loader_fail(loader, line_of(member, "repo"), "'forge' needs 'repo' in the form OWNER/NAME");
    if (!json_object_get(forge, "api_url"))
        api_url_default(forge);
    return 0;
}

static int credentials_check(const Loader *loader, const Member *member, const json_t *forge) {
    bool token = json_object_get(forge, "token_file");
    bool id = json_object_get(forge, "app_id"), key = json_object_get(forge, "app_key_file");

    if ((id || key) && !text_equal(json_get_text(forge, "type"), "github"))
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
    urls_tidy(forge);
    r = type_load(loader, member, project, &remote, forge);
    if (r >= 0)
        r = place_load(loader, member, &remote, forge);
    if (r >= 0)
        r = credentials_check(loader, member, forge);
    if (r < 0)
        return r;
    if (!json_object_get(forge, "status"))
        json_object_set_new(forge, "status", json_boolean(!text_equal(json_get_text(forge, "type"), "gitlab")));
    json_object_set(project, "forge", forge);
    return 0;
}

json_t *forge_guess(const char *remote, const char *hint) {
    SCOPED(address_release) Address address = address_of(remote);
    const char *type = type_guess(NULL, address.origin);
    const Loader loader = {.origin = "remote", .err = &(Error){0}};

    for (size_t i = 0; !type && address.origin && i < COUNT_OF(types); i++)
        if (strcasestr(address.origin, types[i].name))
            type = types[i].name;
    SCOPED(json_release) json_t *forge = json_pack("{s:s*}", "type", type ?: hint);
    if (!(type ?: hint) || place_load(&loader, &(Member){.value = &(Node){.kind = NODE_MAP}}, &address, forge) < 0)
        return NULL;
    json_object_del(forge, "api_url");
    return MOVE(forge);
}
