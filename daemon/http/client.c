#include "http/client.h"

#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>
#include <sys/param.h>

#include "base/allow.h"
#include "base/quantity.h"
#include "base/text.h"

#define HEADERS_LIMIT (64 * KIB)
#define CONNECT_USEC (10 * USEC_PER_SEC)
#define WAIT_LIMIT_USEC (365 * USEC_PER_DAY)

static void headers_free(struct curl_slist *list) {
    for (struct curl_slist *item = list; item; item = item->next)
        explicit_bzero(item->data, strlen(item->data));
    curl_slist_free_all(list);
}

DEFINE_RELEASE(curl_release, CURL, curl_easy_cleanup)
DEFINE_RELEASE(headers_release, struct curl_slist, headers_free)

typedef struct Transfer {
    const HttpRequest *request;
    HttpReply *reply;
    size_t headers_size;
    int failure; /* Of a callback, which has filled 'err'. */
    Error *err;
} Transfer;

static void tail_trim(HttpReply *reply, size_t limit) {
    if (reply->tail.size <= limit)
        return;
    reply->skipped += reply->tail.size - limit;
    buffer_keep_tail(&reply->tail, limit);
}

static void ends_keep(const HttpRequest *request, HttpReply *reply, const char *data, size_t size) {
    size_t head = MIN(size, request->reply_limit - reply->body.size);

    buffer_append(&reply->body, data, head);
    buffer_append(&reply->tail, data + head, size - head);
    if (reply->tail.size > 2 * request->tail_limit)
        tail_trim(reply, request->tail_limit);
}

static size_t on_body(const char *data, size_t size, size_t count, void *userdata) {
    Transfer *transfer = userdata;
    size_t limit = transfer->request->reply_limit;

    size *= count;
    if (transfer->request->tail_limit > 0) {
        ends_keep(transfer->request, transfer->reply, data, size);
        return size;
    }
    if (limit == 0)
        return size;
    if (size > limit - transfer->reply->body.size) {
        transfer->failure = error_set(transfer->err, -EFBIG, "the reply is larger than %s", size_text(limit).text);
        return 0;
    }
    buffer_append(&transfer->reply->body, data, size);
    return size;
}

static size_t on_header(const char *data, size_t size, size_t count, void *userdata) {
    Transfer *transfer = userdata;
    size_t length = size * count;

    transfer->headers_size += length;
    if (transfer->headers_size > HEADERS_LIMIT) {
        transfer->failure =
            error_set(transfer->err, -EFBIG, "the reply's headers are larger than %s", size_text(HEADERS_LIMIT).text);
        return 0;
    }
    while (length > 0 && isspace((unsigned char) data[length - 1]))
        length--;
    SCOPED(memory_release) char *line = xstrndup(data, length);
    /* An interim reply, or a proxy's, came before this one. */
    if (text_after(line, "HTTP/"))
        strings_release(&transfer->reply->headers);
    else if (*line)
        strings_add(&transfer->reply->headers, line);
    return size * count;
}

static int on_progress(void *userdata, curl_off_t down_total, curl_off_t down, curl_off_t up_total, curl_off_t up) {
    Transfer *transfer = userdata;

    (void) down_total, (void) down, (void) up_total, (void) up;
    if (transfer->failure == 0 && transfer->request->interrupted)
        transfer->failure = transfer->request->interrupted(transfer->err);
    return transfer->failure < 0;
}

static bool is_token(const char *text) {
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char) *at) && *at != '-' && *at != '_')
            return false;
    return *text;
}

static int headers_build(const HttpRequest *request, struct curl_slist **list, Error *err) {
    /* Without this, a large body waits for a "100 Continue" that many servers never send. */
    *list = curl_slist_append(NULL, "Expect:");
    for (const HttpHeader *header = request->headers; *list && header && header->name; header++) {
        if (!is_token(header->name) || strpbrk(header->value, "\r\n"))
            return error_set(err, -EINVAL, "a header has an invalid name, or a line end in its value");
        SCOPED(memory_release) char *line = xformat("%s: %s", header->name, header->value);
        bool added = curl_slist_append(*list, line);
        explicit_bzero(line, strlen(line));
        if (!added)
            return error_set(err, -ENOMEM, "out of memory");
    }
    return *list ? 0 : error_set(err, -ENOMEM, "out of memory");
}

static void request_apply(CURL *curl, const HttpRequest *request) {
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "darn/" DARN_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long) (CONNECT_USEC / USEC_PER_MSEC));
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long) howmany(request->timeout_usec ?: USEC_PER_MINUTE, USEC_PER_MSEC));
    if (request->direct || url_is_loopback(request->url))
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (request->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, request->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (request->cert_file) {
        curl_easy_setopt(curl, CURLOPT_SSLCERT, request->cert_file);
        curl_easy_setopt(curl, CURLOPT_SSLKEY, request->key_file);
    }
    if (request->body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) request->body->size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buffer_text(request->body));
    }
    if (text_equal(request->method, "HEAD"))
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    else
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
}

static int errno_of(CURLcode code) {
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
        return -ETIMEDOUT;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return -EKEYREJECTED;
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return -EINVAL;
    default:
        return -EHOSTUNREACH;
    }
}

static void library_start(void) {
    (void) curl_global_init(CURL_GLOBAL_DEFAULT);
}

int http_send(const HttpRequest *request, HttpReply *ret_reply, Error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    SCOPED(headers_release) struct curl_slist *headers = NULL;
    Transfer transfer = {.request = request, .reply = ret_reply, .err = err};
    long status = 0;
    curl_off_t connected_usec = 0;

    pthread_once(&once, library_start);
    SCOPED(curl_release) CURL *curl = curl_easy_init();
    if (!curl)
        return error_set(err, -ENOMEM, "cannot start libcurl");
    if (request->method && !is_token(request->method))
        return error_set(err, -EINVAL, "the request's method is invalid");
    int r = headers_build(request, &headers, err);
    if (r < 0)
        return r;
    request_apply(curl, request);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(curl, CURLINFO_PRETRANSFER_TIME_T, &connected_usec);
    tail_trim(ret_reply, request->tail_limit);
    ret_reply->status = (int) status;
    ret_reply->sent = connected_usec > 0 && code != CURLE_COULDNT_CONNECT && code != CURLE_COULDNT_RESOLVE_HOST &&
                      errno_of(code) != -EKEYREJECTED;
    if (transfer.failure < 0)
        return transfer.failure;
    return code == CURLE_OK ? 0 : error_set(err, errno_of(code), "%s", curl_easy_strerror(code));
}

void http_reply_release(HttpReply *reply) {
    strings_release(&reply->headers);
    buffer_release(&reply->body);
    buffer_release(&reply->tail);
    *reply = (HttpReply){0};
}

const char *http_header(const HttpReply *reply, const char *name) {
    size_t length = strlen(name);

    FOR_EACH_STRING (line, &reply->headers)
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    return NULL;
}

static bool wait_parse(const char *text, uint64_t unit_usec, uint64_t *ret_usec) {
    char *end = NULL;

    if (text_empty(text) || text[strspn(text, "0123456789.")])
        return false;
    double usec = strtod(text, &end) * (double) unit_usec;
    *ret_usec = usec < (double) WAIT_LIMIT_USEC ? (uint64_t) usec : WAIT_LIMIT_USEC;
    return !*end;
}

bool http_retry_after(const HttpReply *reply, uint64_t now_realtime_usec, uint64_t *ret_usec) {
    const char *text = http_header(reply, "Retry-After");

    if (wait_parse(http_header(reply, "Retry-After-Ms"), USEC_PER_MSEC, ret_usec) ||
        wait_parse(text, USEC_PER_SEC, ret_usec))
        return true;
    time_t date = text ? curl_getdate(text, NULL) : -1;
    if (date < 0)
        return false;
    uint64_t now = now_realtime_usec / USEC_PER_SEC, seconds = (uint64_t) date > now ? (uint64_t) date - now : 0;
    *ret_usec = MIN(seconds, WAIT_LIMIT_USEC / USEC_PER_SEC) * USEC_PER_SEC;
    return true;
}

int http_probe(const char *url, uint64_t timeout_usec, Error *err) {
    SCOPED(http_reply_release) HttpReply reply = {0};

    int r = http_send(&(HttpRequest){.url = url, .timeout_usec = timeout_usec, .direct = true}, &reply, err);
    if (r < 0)
        return r;
    return reply.status / 100 == 2 ? 0 : error_set(err, -EPROTO, "the reply was HTTP %d", reply.status);
}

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
