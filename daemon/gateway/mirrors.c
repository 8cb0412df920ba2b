#include "gateway/mirrors.h"

#include "base/embed.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"

#define SETTINGS_LIMIT (64 * KIB)
enum { MIRROR_LIMIT = 24 };

EMBED_TEXT(mirror_presets, "config/network/mirrors.json");

const char *url_endpoint(const char *url, Endpoint *ret_endpoint) {
    const char *secure = text_after(url, "https://"), *rest = secure ?: text_after(url, "http://");

    if (!rest || strpbrk(rest, "?# "))
        return NULL;
    SCOPED(memory_release) char *authority = xstrndup(rest, strcspn(rest, "/"));
    if (!endpoint_parse(authority, ret_endpoint))
        return NULL;
    ret_endpoint->port = ret_endpoint->port ?: secure ? 443 : 80;
    return rest + strlen(authority);
}

static bool is_public(const Endpoint *endpoint) {
    SCOPED(memory_release) char *preset = allow_preset_for(endpoint);
    return preset != NULL;
}

static char *trimmed(char *text) {
    static const char padding[] = " \t\r\"'";

    text += strspn(text, padding);
    for (char *end = text + strlen(text); end > text && strchr(padding, end[-1]);)
        *--end = '\0';
    return text;
}

/* Adds the lines KEY=VALUE of "/path" or "$NAME/path" to those of earlier files. */
static void settings_read(const char *form, const char *token, json_t *settings, Mirrors *mirrors) {
    const char *rest = strchrnul(form, '/');
    SCOPED(memory_release) char *name = xstrndup(form, (size_t) (rest - form));
    const char *start = *name ? getenv(name + 1) : "";
    SCOPED(memory_release) char *path = xformat("%s%s", start ?: "", rest);
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(strings_release) Strings lines = {0};

    if (!start || *path != '/' || file_read(AT_FDCWD, path, SETTINGS_LIMIT, &text, IGNORE_ERROR("most are absent")) < 0)
        return;
    strings_split(&lines, buffer_text(&text), text.size, '\n');
    FOR_EACH_STRING (line, &lines) {
        char *value = line;
        const char *key = trimmed(strsep(&value, "="));
        if (!value || strchr("#;", *key))
            continue;
        bool secret = (token && text_ends_with(key, token)) || (strstr(value, "://") && strchr(value, '@'));
        if (secret && !json_has_string(mirrors->secret_files, path))
            json_array_append_new(mirrors->secret_files, json_text(path));
        if (!json_object_get(settings, key))
            json_set_text(settings, key, trimmed(value));
    }
}

static void credential_add(Mirrors *mirrors, const char *url, const char *kind, const char *secret) {
    Endpoint endpoint;

    if (text_empty(secret) || !url_endpoint(url, &endpoint) || is_public(&endpoint) ||
        json_array_size(mirrors->credentials) >= MIRROR_LIMIT)
        return;
    redact_learn(secret, strlen(secret));
    json_array_append_new(mirrors->credentials,
                          json_pack("{s:o, s:o}", "url", json_text(url), kind, json_text(secret)));
}

/* Appends one word of a setting without its credential. Returns 1 for a mirror, and -1 for an address that is unfit. */
static int address_take(const char *word, const json_t *preset, Mirrors *mirrors, Buffer *out) {
    const char *mark = strstr(word, "://"), *host = mark ? mark + 3 : word;
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    SCOPED(memory_release) char *url = xformat("%.*s%s", (int) (host - word), word, at ? at + 1 : host);
    Endpoint endpoint;

    buffer_puts(out, url);
    if (!mark)
        return text_is_name(word) || !*word ? 0 : -1;
    if (!url_endpoint(url, &endpoint) || strpbrk(url, "@$") || json_array_size(mirrors->indexes) >= MIRROR_LIMIT)
        return -1;
    if (is_public(&endpoint))
        return 0;
    json_array_append_new(mirrors->indexes, json_pack("{s:o, s:s*, s:b}", "url", json_text(url), "format",
                                                      json_get_text(preset, "format"), "open", true));
    /* A Python index keeps its files beside it. */
    if (text_ends_with(url, "/"))
        url[strlen(url) - 1] = '\0';
    if (TEXT_IS_ANY(path_name(url), "simple", "+simple"))
        *strrchr(url, '/') = '\0';
    SCOPED(memory_release) char *userinfo = at ? xstrndup(host, (size_t) (at - host)) : NULL;
    credential_add(mirrors, url, "userinfo", userinfo);
    return 1;
}

static void addresses_take(const json_t *preset, const json_t *settings, Mirrors *mirrors) {
    SCOPED(buffer_release) Buffer value = {0};
    const char *given = NULL;
    int count = 0;

    FOR_EACH_ITEM (name, json_object_get(preset, "variables"))
        given = text_empty(given) ? getenv(json_string_value(name)) : given;
    if (text_empty(given))
        given = json_get_label(settings, json_get_label(preset, "key"));
    while (*given) {
        SCOPED(memory_release) char *word = xstrndup(given, strcspn(given, ",| \t\n"));
        int r = address_take(word, preset, mirrors, &value);
        if (r < 0)
            return;
        count += r;
        given += strlen(word);
        if (*given)
            buffer_append(&value, given++, 1);
    }
    if (count == 0)
        return;
    for (const char *const *key = (const char *[]){"variables", "also", NULL}; *key; key++)
        FOR_EACH_ITEM (name, json_object_get(preset, *key))
            json_set_text(mirrors->env, json_string_value(name), value.data);
    FOR_EACH_ITEM (item, json_object_get(preset, "with")) {
        const char *name = json_string_value(item), *setting = getenv(name) ?: json_get_text(settings, name);
        if (setting && !strchr(setting, '@'))
            json_set_text(mirrors->env, name, setting);
    }
}

static void tokens_take(const char *suffix, const json_t *settings, Mirrors *mirrors) {
    FOR_EACH_PAIR (key, value, settings) {
        if (!text_after(key, "//") || !text_ends_with(key, suffix))
            continue;
        const char *token = json_string_value(value), *reference = text_after(token, "${"), *scheme = "https";
        SCOPED(memory_release) char *name = reference ? xstrndup(reference, strcspn(reference, "}")) : NULL;
        SCOPED(memory_release) char *place = xstrndup(key, strlen(key) - strlen(suffix));
        FOR_EACH_ITEM (index, mirrors->indexes) {
            SCOPED(memory_release) char *folder = xformat("%s/", json_get_label(index, "url"));
            if (text_after(text_after(folder, "http:") ?: "", place))
                scheme = "http";
        }
        SCOPED(memory_release) char *url = xformat("%s:%s", scheme, place);
        credential_add(mirrors, url, "token", name ? getenv(name) : token);
    }
}

void mirrors_find(const json_t *allow, Mirrors *ret_mirrors) {
    SCOPED(json_release) json_t *presets = json_loads(mirror_presets, 0, NULL);

    *ret_mirrors = (Mirrors){json_object(), json_array(), json_array(), json_array()};
    FOR_EACH_ITEM (preset, presets) {
        SCOPED(json_release) json_t *settings = json_object();
        const char *token = json_get_text(preset, "token");
        if (!json_has_string(allow, json_get_label(preset, "preset")))
            continue;
        FOR_EACH_ITEM (file, json_object_get(preset, "files"))
            settings_read(json_string_value(file), token, settings, ret_mirrors);
        addresses_take(preset, settings, ret_mirrors);
        if (token)
            tokens_take(token, settings, ret_mirrors);
    }
    FOR_EACH_ITEM (preset, presets)
        FOR_EACH_ITEM (url, json_object_get(preset, "public"))
            json_array_append_new(ret_mirrors->indexes,
                                  json_pack("{s:O, s:O}", "url", url, "format", json_object_get(preset, "format")));
}

void mirrors_release(Mirrors *mirrors) {
    json_release(&mirrors->env);
    json_release(&mirrors->indexes);
    json_release(&mirrors->credentials);
    json_release(&mirrors->secret_files);
}
