#include "forge/api.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <sys/param.h>

#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"
#include "config/config.h"
#include "forge/shape.h"
#include "http/client.h"

#define REPLY_LIMIT (32 * MIB)
#define DOWNLOAD_HEAD_LIMIT (512 * KIB)
#define REDIRECT_LIMIT 5

/* Signing in as a GitHub App. A token is asked for by each process that needs one, is good for the one repository, and
 * is written nowhere. */

/* Of a token's hour, this leaves enough for a slow push. */
#define TOKEN_USE_USEC (45 * USEC_PER_MINUTE)

DEFINE_RELEASE(bio_release, BIO, BIO_free)
DEFINE_RELEASE(key_release, EVP_PKEY, EVP_PKEY_free)
DEFINE_RELEASE(digest_release, EVP_MD_CTX, EVP_MD_CTX_free)

static void base64url_append(Buffer *out, const void *data, size_t size) {
    SCOPED(memory_release) char *text = xalloc(size / 3 * 4 + 5);

    EVP_EncodeBlock((unsigned char *) text, data, (int) size);
    for (char *at = text; *at; at++)
        *at = (char) (*at == '+' ? '-' : *at == '/' ? '_' : *at);
    buffer_append(out, text, strcspn(text, "="));
}

static int jwt_make(const Forge *forge, Buffer *jwt, Error *err) {
    static const char header[] = "{\"alg\":\"RS256\",\"typ\":\"JWT\"}";
    SCOPED(bio_release) BIO *pem = BIO_new_mem_buf(forge->app.key.data, (int) forge->app.key.size);
    /* The empty passphrase keeps OpenSSL from asking a terminal for one. */
    SCOPED(key_release) EVP_PKEY *key = PEM_read_bio_PrivateKey(pem, NULL, NULL, (char[]){""});
    if (!key || !EVP_PKEY_is_a(key, "RSA"))
        return error_set(err, -EACCES, "'%s' is not an RSA private key in PEM form with no passphrase",
                         forge->options.app_key_file);

    /* GitHub allows ten minutes. This is valid also if the clocks are some minutes apart. */
    uint64_t now = realtime_usec() / USEC_PER_SEC;
    SCOPED(memory_release)
    char *claims = xformat("{\"iat\":%" PRIu64 ",\"exp\":%" PRIu64 ",\"iss\":\"%s\"}", now - 120, now + 420,
                           forge->options.app_id);
    base64url_append(jwt, header, strlen(header));
    buffer_puts(jwt, ".");
    base64url_append(jwt, claims, strlen(claims));

    size_t size = (size_t) EVP_PKEY_get_size(key);
    SCOPED(memory_release) unsigned char *signature = xalloc(size);
    SCOPED(digest_release) EVP_MD_CTX *digest = EVP_MD_CTX_new();
    if (!digest || EVP_DigestSignInit(digest, NULL, EVP_sha256(), NULL, key) != 1 ||
        EVP_DigestSign(digest, signature, &size, (const unsigned char *) jwt->data, jwt->size) != 1)
        return error_set(err, -EACCES, "cannot sign with '%s'", forge->options.app_key_file);
    buffer_puts(jwt, ".");
    base64url_append(jwt, signature, size);
    return 0;
}

static int token_ask(Forge *forge, json_t **ret_grant, Error *err) {
    const char *repo = forge->options.repo;
    SCOPED(secret_release) Buffer jwt = {0};
    SCOPED(json_release) json_t *installation = NULL;

    int r = jwt_make(forge, &jwt, err);
    if (r >= 0)
        r = api_call(forge, &(ApiCall){.path = "installation", .token = jwt.data}, &installation, err);
    if (r == -ENOENT)
        return error_set(err, -EACCES, "the App is not installed on %s", repo);
    if (r < 0)
        return r;

    SCOPED(memory_release)
    char *path = xformat("/app/installations/%" PRId64 "/access_tokens", json_get_int(installation, "id"));
    SCOPED(json_release) json_t *body = json_pack("{s:[s]}", "repositories", strrchr(repo, '/') + 1);
    r = api_call(forge, &(ApiCall){.method = "POST", .path = path, .body = body, .token = jwt.data}, ret_grant, err);
    /* The caller would take this for an answer to its own request. */
    return r == -ENOENT ? -EACCES : r;
}

int app_token_ensure(Forge *forge, Error *err) {
    SCOPED(json_release) json_t *grant = NULL;

    if (!forge_is_app(forge) || realtime_usec() < forge->app.renew_usec)
        return 0;
    int r = token_ask(forge, &grant, err);
    if (r >= 0 && (text_empty(json_get_text(grant, "token")) || strpbrk(json_get_label(grant, "token"), " \r\n")))
        r = error_set(err, -EPROTO, "the reply holds no token");
    if (r < 0)
        return error_add(err, r, "signing in as the App %s", forge->options.app_id);

    secret_release(&forge->token);
    buffer_puts(&forge->token, json_get_label(grant, "token"));
    forge->app.renew_usec = realtime_usec() + TOKEN_USE_USEC;
    forge->app.can_push = text_equal(json_get_text(json_object_get(grant, "permissions"), "contents"), "write");
    return 0;
}

int app_self(Forge *forge, json_t **ret_user, Error *err) {
    SCOPED(secret_release) Buffer jwt = {0};
    SCOPED(json_release) json_t *app = NULL, *user = NULL;

    int r = jwt_make(forge, &jwt, err);
    if (r >= 0)
        r = api_call(forge, &(ApiCall){.path = "/app", .token = jwt.data}, &app, err);
    if (r < 0)
        return error_add(err, r, "signing in as the App %s", forge->options.app_id);

    SCOPED(memory_release) char *slug = api_escape(json_get_label(app, "slug"));
    r = api_get(forge, &user, err, "/users/%s%%5Bbot%%5D", slug);
    if (r >= 0)
        *ret_user = shape_user(user);
    return r;
}

char *api_escape(const char *text) {
    Buffer out = {0};

    for (const unsigned char *at = (const unsigned char *) text; *at; at++)
        buffer_printf(&out, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
    return buffer_take(&out);
}

int api_optional(int r, Error *err) {
    if (r != -ENOENT && r != -EACCES)
        return r;
    *err = (Error){0};
    return 0;
}

/* The number in "\uXXXX", or -1. */
static long escape_value(const char *at) {
    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    for (int i = 2; i < 6; i++)
        if (!isxdigit((unsigned char) at[i]))
            return -1;
    return strtol((char[]){at[2], at[3], at[4], at[5], '\0'}, NULL, 16);
}

json_t *api_parse(const Buffer *body) {
    SCOPED(memory_release) char *text = text_to_utf8(buffer_text(body), body->size);

    for (char *at = text; (at = strchr(at, '\\')) && at[1]; at += 2) {
        long value = escape_value(at);
        if (value >> 10 == 0xd800 >> 10 && escape_value(at + 6) >> 10 == 0xdc00 >> 10)
            at += 6;
        else if (value == 0 || value >> 11 == 0xd800 >> 11)
            at[2] = at[3] = at[4] = 'f', at[5] = 'd';
    }
    return json_loads(text, JSON_DECODE_ANY, NULL);
}

static int hop_send(Forge *forge, const ApiCall *call, const char *url, bool home, HttpReply *reply, Error *err) {
    SCOPED(secret_release) Buffer authorization = {0};
    SCOPED(buffer_release) Buffer body = {0};
    const ForgeType *type = forge->type;

    buffer_printf(&authorization, "%s %s", type->scheme, call->token ?: buffer_text(&forge->token));
    if (call->body)
        json_append_line(&body, call->body);
    const HttpHeader headers[] = {
        {"Authorization", authorization.data},
        {"Accept", type->accept ?: "application/json, */*"},
        {"Content-Type", "application/json"},
        {type->version ? "X-GitHub-Api-Version" : NULL, type->version},
        {0},
    };
    HttpRequest request = {
        .method = call->method,
        .url = url,
        .headers = home ? headers : NULL,
        .body = call->body ? &body : NULL,
        .reply_limit = call->tail_limit ? DOWNLOAD_HEAD_LIMIT : REPLY_LIMIT,
        .tail_limit = call->tail_limit,
        .timeout_usec = call->tail_limit ? 2 * USEC_PER_MINUTE : 30 * USEC_PER_SEC,
        .ca_file = forge->options.ca_file,
        .interrupted = forge->interrupted,
    };

    http_reply_release(reply);
    int r = http_send(&request, reply, err);
    /* A private forge may keep its logs with a public provider. */
    if (r == -EKEYREJECTED && !home && request.ca_file) {
        *err = (Error){0};
        request.ca_file = NULL;
        http_reply_release(reply);
        r = http_send(&request, reply, err);
    }
    if (r == -EKEYREJECTED)
        return error_add(err, r, "the certificate is not trusted ('ca_file' names a private authority)");
    return r == -ETIMEDOUT ? (err->code = -EHOSTUNREACH) : r;
}

static int redirects_follow(Forge *forge, const ApiCall *call, HttpReply *reply, Error *err) {
    const char *api = forge->options.api_url;
    bool absolute = call->path[0] == '/';
    SCOPED(memory_release)
    char *url = xformat("%s%s%s%s", api, absolute ? "" : forge->root, absolute || !*call->path ? "" : "/", call->path);
    bool home = true;

    for (int hops = 0; hops <= REDIRECT_LIMIT; hops++) {
        int r = hop_send(forge, call, url, home, reply, err);
        const char *location = http_header(reply, "Location");
        if (r < 0 || reply->status / 100 != 3 || !location)
            return r;

        SCOPED(memory_release) char *next = url_resolve(url, location);
        if (!next || (url_is_secure(url) && !url_is_secure(next)))
            return error_set(err, -EPROTO, "a redirect leads to an address that is invalid or not encrypted");
        home = home && url_same_origin(api, next);
        if (!home && !call->tail_limit)
            return error_set(err, -EPROTO, "a redirect leads to another server, which gets no token; check 'url'");
        if (call->method && reply->status != 307 && reply->status != 308)
            return error_set(err, -EPROTO, "the repository has moved; check 'url' and 'repo'");
        free(url);
        url = MOVE(next);
    }
    return error_set(err, -EPROTO, "there are more than %d redirects", REDIRECT_LIMIT);
}

/* The forge's own words for a refusal, fit to show. */
static char *complaint_of(const Forge *forge, const ApiCall *call, const HttpReply *reply) {
    SCOPED(json_release) json_t *body = api_parse(&reply->body);
    SCOPED(buffer_release) Buffer words = {0};
    const json_t *message = json_object_get(body, "message");

    if (json_is_object(message) || json_is_array(message)) {
        json_append_line(&words, message);
        words.data[--words.size] = '\0';
    } else {
        buffer_puts(&words, json_string_value(message) ?: json_get_text(body, "error_description")
                                                       ?: json_get_label(body, "error"));
    }
    FOR_EACH_ITEM (item, json_object_get(body, "errors"))
        buffer_printf(&words, "; %s", json_string_value(item) ?: json_get_text(item, "message")
                                                              ?: json_get_label(item, "code"));

    SCOPED(memory_release) char *printable = text_printable(buffer_text(&words), words.size, false);
    SCOPED(memory_release)
    char *safe = redact(printable, (const char *const[]){buffer_text(&forge->token), call->token, NULL});
    return shape_cut(safe, 300);
}

/* 0 unless the reply is a rate limit. */
static uint64_t wait_of(const HttpReply *reply, const char *complaint) {
    const char *left = http_header(reply, "X-RateLimit-Remaining") ?: http_header(reply, "RateLimit-Remaining");
    const char *reset = http_header(reply, "X-RateLimit-Reset") ?: http_header(reply, "RateLimit-Reset");
    uint64_t now = realtime_usec(), wait = 0;
    bool told = http_retry_after(reply, now, &wait), spent = text_equal(left, "0");

    if (reply->status != 429 && (reply->status != 403 || !(told || spent || strcasestr(complaint, "rate limit"))))
        return 0;
    if (!told && reset && (spent || !left)) {
        uint64_t until = strtoull(reset, NULL, 10), seconds = now / USEC_PER_SEC;
        wait = until > seconds ? MIN(until - seconds, USEC_PER_HOUR / USEC_PER_SEC) * USEC_PER_SEC : 0;
    } else if (!told) {
        wait = USEC_PER_MINUTE;
    }
    return MIN(MAX(wait, USEC_PER_SEC), USEC_PER_HOUR);
}

static int code_of(int status, const char *complaint) {
    if (status == 401 || status == 403)
        return -EACCES;
    if (status == 404 || status == 410)
        return -ENOENT;
    if ((status == 409 || status == 422) && strcasestr(complaint, "already exists"))
        return -EEXIST;
    if (status >= 500 || status == 408)
        return -EHOSTUNREACH;
    return status >= 400 ? -EINVAL : -EPROTO;
}

static int refusal_explain(Forge *forge, const ApiCall *call, const HttpReply *reply, Error *err) {
    SCOPED(memory_release) char *complaint = complaint_of(forge, call, reply);
    uint64_t wait = wait_of(reply, complaint);

    if (wait > 0) {
        forge->resume_usec = monotonic_usec() + wait;
        return error_set(err, -EAGAIN, "the forge's rate limit asks for a wait of %s", duration_text(wait).text);
    }
    const char *meaning = reply->status == 401   ? "the forge does not accept darn's credentials"
                          : reply->status == 403 ? "the forge does not allow it"
                          : reply->status == 404 ? "it does not exist, or the token may not see it"
                          : reply->status >= 500 ? "the forge has a fault"
                                                 : "the forge refused";
    return error_set(err, code_of(reply->status, complaint), "%s (HTTP %d%s%s)", meaning, reply->status,
                     *complaint ? ": " : "", complaint);
}

static int attempt(Forge *forge, const ApiCall *call, HttpReply *reply, Error *err) {
    int r = call->token ? 0 : app_token_ensure(forge, err);
    if (r < 0)
        return r;
    r = redirects_follow(forge, call, reply, err);
    forge->status = reply->status;
    if (r >= 0 && reply->status / 100 != 2)
        r = refusal_explain(forge, call, reply, err);
    if (r >= 0)
        return 0;
    return error_add(err, r, "%s %s%s%.*s", call->method ?: "GET", call->path[0] == '/' ? "" : forge->options.repo,
                     call->path[0] == '/' || !*call->path ? "" : "/", (int) strcspn(call->path, "?"), call->path);
}

int api_fetch(Forge *forge, const ApiCall *call, HttpReply *ret_reply, Error *err) {
    if (monotonic_usec() < forge->resume_usec)
        return error_set(err, -EAGAIN, "the forge's rate limit has not passed yet");

    int r = attempt(forge, call, ret_reply, err);
    /* An App's token can end early. The forge did nothing, so a write is safe to send again. */
    if (r < 0 && ret_reply->status == 401 && forge_is_app(forge) && !call->token) {
        *err = (Error){0};
        forge->app.renew_usec = 0;
        r = attempt(forge, call, ret_reply, err);
    }
    return r;
}

int api_call(Forge *forge, const ApiCall *call, json_t **ret_object, Error *err) {
    SCOPED(http_reply_release) HttpReply reply = {0};

    int r = api_fetch(forge, call, &reply, err);
    if (r < 0 || !ret_object)
        return r;
    SCOPED(json_release) json_t *object = api_parse(&reply.body);
    if (!json_is_object(object))
        return error_set(err, -EPROTO, "the reply of %s is not a JSON object; check 'url' and 'type'",
                         forge->options.api_url);
    *ret_object = MOVE(object);
    return 0;
}

int api_get(Forge *forge, json_t **ret_object, Error *err, const char *format, ...) {
    SCOPED(memory_release) char *path = FORMAT_ARGUMENTS(format);
    return api_call(forge, &(ApiCall){.path = path}, ret_object, err);
}

int api_send(Forge *forge, const char *method, json_t *body, json_t **ret_object, Error *err, const char *format, ...) {
    SCOPED(memory_release) char *path = FORMAT_ARGUMENTS(format);
    int r = body ? api_call(forge, &(ApiCall){.method = method, .path = path, .body = body}, ret_object, err)
                 : error_set(err, -EINVAL, "a name to send to the forge is missing, or is not UTF-8");
    json_decref(body);
    return r;
}
