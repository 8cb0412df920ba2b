#include "base/allow.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/embed.h"
#include "base/text.h"

EMBED_TEXT(network_presets, "config/network/presets.json");

static bool port_parse(const char *text, uint16_t *ret_port) {
    size_t digits = strspn(text, "0123456789");
    unsigned long port = digits <= 5 && !text[digits] ? strtoul(text, NULL, 10) : 0;
    *ret_port = (uint16_t) port;
    return port >= 1 && port <= UINT16_MAX;
}

static bool address_normalise(int family, Endpoint *endpoint) {
    struct in6_addr address;
    endpoint->is_address = inet_pton(family, endpoint->host, &address) == 1 &&
                           inet_ntop(family, &address, endpoint->host, sizeof endpoint->host);
    return endpoint->is_address;
}

static bool name_normalise(char *name) {
    size_t size = strlen(name);
    if (size > 0 && name[size - 1] == '.')
        name[--size] = '\0';
    for (char *at = name; *at; at++)
        *at = (char) tolower((unsigned char) *at);
    for (const char *label = name;;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (length == 0 || length > 63 || *label == '-' || (label[length] && label[length] != '.'))
            return false;
        if (!label[length])
            return size <= 253 && strspn(label, "0123456789") < length && !text_after(label, "0x");
        label += length + 1;
    }
}

bool endpoint_parse(const char *text, Endpoint *ret_endpoint) {
    bool bracketed = *text == '[', bare_ipv6 = !bracketed && strchr(text, ':') != strrchr(text, ':');
    const char *host = text + bracketed;
    size_t size = strcspn(host, bracketed ? "]" : bare_ipv6 ? "" : ":");

    *ret_endpoint = (Endpoint){0};
    if (size >= sizeof ret_endpoint->host || (bracketed && !host[size]))
        return false;
    memcpy(ret_endpoint->host, host, size);
    const char *rest = host + size + bracketed;
    if (*rest && (*rest != ':' || !port_parse(rest + 1, &ret_endpoint->port)))
        return false;
    if (bracketed || bare_ipv6)
        return address_normalise(AF_INET6, ret_endpoint);
    return address_normalise(AF_INET, ret_endpoint) || name_normalise(ret_endpoint->host);
}

bool endpoint_is_loopback(const Endpoint *endpoint) {
    return text_equal(endpoint->host, "localhost") || text_equal(endpoint->host, "::1") ||
           (endpoint->is_address && text_after(endpoint->host, "127."));
}

char *endpoint_text(const Endpoint *endpoint) {
    if (endpoint->port == 0)
        return xstrdup(endpoint->host);
    return xformat(strchr(endpoint->host, ':') ? "[%s]:%u" : "%s:%u", endpoint->host, endpoint->port);
}

static bool rule_parse(const char *text, Endpoint *ret_rule) {
    const char *domain = text_after(text, "*.");
    if (!endpoint_parse(domain ? domain : text, ret_rule) || (domain && ret_rule->is_address))
        return false;
    if (domain) {
        memmove(ret_rule->host + 1, ret_rule->host, strlen(ret_rule->host) + 1);
        ret_rule->host[0] = '.';
    }
    return true;
}

static int entry_refuse(const char *entry, json_t *presets, Error *err) {
    SCOPED(memory_release) char *shown = text_printable(entry, strnlen(entry, 300), false);
    SCOPED(strings_release) Strings names = {0};
    for (void *at = json_object_iter(presets); at; at = json_object_iter_next(presets, at))
        strings_add(&names, json_object_iter_key(at));
    SCOPED(memory_release) char *known = strings_join(&names, ", ");

    if (strchr(entry, '/'))
        return error_set(err, -EINVAL, "'%s' is not a host: write HOST or HOST:PORT, with no scheme or path", shown);
    if (text_is_name(entry) && !strchr(entry, '.') && isalpha((unsigned char) *entry))
        return error_set(err, -EINVAL, "'%s' is not a preset (%s): did you mean '%s'? For a host, write %s:PORT", shown,
                         known, text_nearest(entry, &names), shown);
    return error_set(err, -EINVAL, "'%s' is not HOST, HOST:PORT, *.DOMAIN or a preset (%s)", shown, known);
}

static int entry_parse(const char *entry, AllowList *list, Error *err) {
    SCOPED(json_release) json_t *presets = json_loads(network_presets, 0, NULL);
    const json_t *preset = json_object_get(presets, entry);
    Endpoint rule;

    FOR_EACH_ITEM (host, preset)
        if (rule_parse(json_string_value(host), &rule))
            *ARRAY_PUSH(list->rules, list->count) = rule;
    if (preset)
        return 0;
    /* A lone word is more often a misspelt preset than a host. */
    if (!rule_parse(entry, &rule) || (!strpbrk(entry, ".:") && !text_equal(rule.host, "localhost")))
        return entry_refuse(entry, presets, err);
    *ARRAY_PUSH(list->rules, list->count) = rule;
    return 0;
}

int allow_check(const char *entry, Error *err) {
    SCOPED(allow_release) AllowList list = {0};
    return entry_parse(entry, &list, err);
}

int allow_parse(const json_t *entries, AllowList *list, Error *err) {
    if (json_array_size(entries) > ALLOW_ENTRY_LIMIT)
        return error_set(err, -EINVAL, "an allow-list has at most %d entries", ALLOW_ENTRY_LIMIT);
    FOR_EACH_ITEM (entry, entries) {
        int r = entry_parse(json_is_string(entry) ? json_string_value(entry) : "", list, err);
        if (r < 0)
            return r;
    }
    return 0;
}

bool allow_covers(const AllowList *list, const Endpoint *endpoint) {
    for (size_t i = 0; i < list->count; i++) {
        const Endpoint *rule = &list->rules[i];
        bool host = rule->host[0] == '.' ? !endpoint->is_address && text_ends_with(endpoint->host, rule->host)
                                         : text_equal(endpoint->host, rule->host);
        if (host && (rule->port == 0 || rule->port == endpoint->port))
            return true;
    }
    return false;
}

void allow_release(AllowList *list) {
    free(list->rules);
    *list = (AllowList){0};
}

int allow_check_narrower(const json_t *parent, const json_t *child, Error *err) {
    SCOPED(allow_release) AllowList wide = {0}, all = {0};
    int r = allow_parse(parent, &wide, err);
    if (r >= 0)
        r = allow_parse(child, &all, err);
    if (r < 0)
        return r;

    FOR_EACH_ITEM (entry, child) {
        SCOPED(allow_release) AllowList narrow = {0};
        (void) entry_parse(json_string_value(entry), &narrow, err);
        for (size_t i = 0; i < narrow.count; i++)
            if (!allow_covers(&wide, &narrow.rules[i]))
                return error_set(err, -EPERM, "a fork may only narrow 'network', and its parent does not allow '%s'",
                                 json_string_value(entry));
    }
    return 0;
}

char *allow_preset_for(const Endpoint *endpoint) {
    SCOPED(json_release) json_t *presets = json_loads(network_presets, 0, NULL);

    FOR_EACH_PAIR (name, hosts, presets) {
        SCOPED(allow_release) AllowList list = {0};
        if (allow_parse(hosts, &list, IGNORE_ERROR("the presets are valid")) >= 0 && allow_covers(&list, endpoint))
            return xstrdup(name);
    }
    return NULL;
}
