#include "gateway/proxy/route.h"

#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>
#include <sys/param.h>

#include "base/redact.h"
#include "base/text.h"
#include "base/utf8.h"
#include "config/config.h"
#include "gateway/proxy/request.h"

#define DECODING_LIMIT 4

DEFINE_RELEASE(url_release, CURLU, curl_url_cleanup)

static bool url_is_plain(const char *text) {
    SCOPED(url_release) CURLU *url = curl_url();
    const char *host = text_after(text, "https://") ?: text_after(text, "http://");

    return host && !strpbrk(host, "?#") && !memchr(host, '@', strcspn(host, "/")) &&
           curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
}

static bool has_control(const char *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char) data[i]))
            return true;
    return false;
}

/* Basic authentication, from the USER:PASSWORD of an address. */
static void userinfo_encode(const char *userinfo, Buffer *out) {
    SCOPED(memory_release) char *whole = xformat("%s%s", userinfo, strchr(userinfo, ':') ? "" : ":");
    gnutls_datum_t encoded = {0};
    int size = 0;

    char *plain = curl_easy_unescape(NULL, whole, 0, &size);
    if (plain && gnutls_base64_encode2(&(gnutls_datum_t){(unsigned char *) plain, (unsigned) size}, &encoded) >= 0)
        buffer_append(out, encoded.data, encoded.size);
    gnutls_free(encoded.data);
    curl_free(plain);
}

int route_load(const json_t *spec, CredentialRoute *route, Error *err) {
    const char *name = json_get_label(spec, "name"), *url = json_get_label(spec, "url");
    const char *header = json_get_text(spec, "header") ?: "Authorization";
    const char *prefix = json_get_text(spec, "prefix") ?: strcasecmp(header, "Authorization") == 0 ? "Bearer " : "";

    if (!text_is_name(name))
        return error_set(err, -EINVAL, "a route's name has 1 to 64 letters, digits, '.', '_' or '-'");
    if (!url_is_plain(url))
        return error_set(err, -EINVAL, "route '%s' needs an http:// or https:// URL with no user or query", name);
    if (!*header || header[token_length(header)] || has_control(prefix, strlen(prefix)))
        return error_set(err, -EINVAL, "route '%s' has an invalid header or prefix", name);

    route->name = xstrdup(name);
    route->url = xstrndup(url, strlen(url) - text_ends_with(url, "/"));
    route->header = xformat("%s:", header);
    route->meter = json_object_get(spec, "meter") ? meter_new(json_object_get(spec, "meter")) : NULL;
    if (route->meter && !json_get_text(spec, "secret_file"))
        return 0;

    if (json_get_text(spec, "userinfo")) {
        prefix = "Basic ";
        userinfo_encode(json_get_label(spec, "userinfo"), &route->secret);
    } else if (json_get_text(spec, "token"))
        buffer_puts(&route->secret, json_get_label(spec, "token"));
    else if (secret_read(json_get_label(spec, "secret_file"), &route->secret, err) < 0)
        return error_add(err, -EINVAL, "route '%s'", name);
    buffer_consume(&route->secret, utf8_bom_size(buffer_text(&route->secret)));
    if (route->secret.size == 0 || has_control(route->secret.data, route->secret.size))
        return error_set(err, -EINVAL, "the secret of route '%s' must be one line of text", name);
    buffer_printf(&route->credential, "%s: %s%s", header, prefix, route->secret.data);
    return 0;
}

void route_release(CredentialRoute *route) {
    free(route->name);
    free(route->url);
    free(route->header);
    meter_free(route->meter);
    secret_release(&route->secret);
    secret_release(&route->credential);
}

const char *route_match(const CredentialRoute *route, const char *path) {
    const char *rest = text_after(path + 1, route->name);
    return rest && (!*rest || *rest == '/' || *rest == '?') ? rest : NULL;
}

bool route_path_is_confined(const char *path) {
    SCOPED(memory_release) char *text = xstrndup(path, strcspn(path, "?"));

    for (int round = 0; round < DECODING_LIMIT; round++) {
        int size = 0;
        char *decoded = curl_easy_unescape(NULL, text, 0, &size);
        bool safe =
            decoded && !has_control(decoded, (size_t) size) && !strchr(decoded, '\\') && !strstr(decoded, "/..");
        bool settled = text_equal(decoded, text);
        if (safe)
            memcpy(text, decoded, (size_t) size + 1);
        curl_free(decoded);
        if (!safe || settled)
            return safe;
    }
    return false;
}

bool route_drops_header(const CredentialRoute *route, const char *header) {
    static const char *const credentials[] = {"Authorization:", "Cookie:",         "X-Api-Key:",    "Api-Key:",
                                              "Private-Token:", "X-Goog-Api-Key:", "X-Auth-Token:", NULL};
    static const char *const steering[] = {"Forwarded:",     "X-Forwarded-",  "X-Original-",
                                           "X-Rewrite-URL:", "X-HTTP-Method", NULL};

    /* A compressed reply could not be searched for the secret. */
    return header_is_any(header, credentials) || header_is_any(header, steering) ||
           HEADER_IS(header, route->header, "Accept-Encoding:");
}

size_t route_mask(const CredentialRoute *route, Buffer *text) {
    const Buffer *secret = &route->secret;
    if (secret->size < MASKED_SIZE_MIN || text->size == 0)
        return 0;

    secret_mask(secret, text);
    const char *end = text->data + text->size;
    size_t tail = MIN(secret->size - 1, text->size);
    while (tail > 0 && memcmp(end - tail, secret->data, tail) != 0)
        tail--;
    return tail;
}
