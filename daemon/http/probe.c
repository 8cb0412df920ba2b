#include "http/probe.h"

#include <curl/curl.h>

#include "base/quantity.h"

DEFINE_RELEASE(curl_release, CURL, curl_easy_cleanup)

static size_t discard(const char *data, size_t size, size_t count, void *userdata) {
    (void) data, (void) userdata;
    return size * count;
}

int http_probe(const char *url, uint64_t timeout_usec, Error *err) {
    SCOPED(curl_release) CURL *curl = curl_easy_init();
    if (!curl)
        return error_set(err, -ENOMEM, "cannot start libcurl");

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "darn/" DARN_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long) (timeout_usec / USEC_PER_MSEC));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);

    long status = 0;
    CURLcode code = curl_easy_perform(curl);
    if (code != CURLE_OK)
        return error_set(err, -EHOSTUNREACH, "%s", curl_easy_strerror(code));
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status / 100 == 2 ? 0 : error_set(err, -EPROTO, "the reply was HTTP %ld", status);
}
