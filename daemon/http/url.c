#include "http/url.h"

#include <curl/curl.h>
#include <strings.h>

#include "base/allow.h"
#include "base/text.h"

DEFINE_RELEASE(url_release, CURLU, curl_url_cleanup)
DEFINE_RELEASE(part_release, char, curl_free)

static char *part_of(const char *text, CURLUPart which) {
    SCOPED(url_release) CURLU *url = curl_url();
    char *part = NULL;

    if (curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK)
        (void) curl_url_get(url, which, &part, CURLU_DEFAULT_PORT);
    return part;
}

char *url_resolve(const char *base, const char *reference) {
    SCOPED(url_release) CURLU *url = curl_url();
    SCOPED(part_release) char *whole = NULL, *user = NULL;

    if (curl_url_set(url, CURLUPART_URL, base, 0) != CURLUE_OK ||
        curl_url_set(url, CURLUPART_URL, reference, 0) != CURLUE_OK ||
        curl_url_get(url, CURLUPART_USER, &user, 0) == CURLUE_OK ||
        curl_url_get(url, CURLUPART_URL, &whole, 0) != CURLUE_OK)
        return NULL;
    return text_after(whole, "http://") || text_after(whole, "https://") ? xstrdup(whole) : NULL;
}

bool url_same_origin(const char *a, const char *b) {
    static const CURLUPart parts[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        SCOPED(part_release) char *left = part_of(a, parts[i]), *right = part_of(b, parts[i]);
        if (!left || !right || strcasecmp(left, right) != 0)
            return false;
    }
    return true;
}

bool url_is_secure(const char *url) {
    SCOPED(part_release) char *scheme = part_of(url, CURLUPART_SCHEME);
    return text_equal(scheme, "https");
}

bool url_is_loopback(const char *url) {
    SCOPED(part_release) char *host = part_of(url, CURLUPART_HOST);
    Endpoint endpoint;

    return host && endpoint_parse(host, &endpoint) && endpoint_is_loopback(&endpoint);
}
