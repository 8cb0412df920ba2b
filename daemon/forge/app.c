/* Signing in as a GitHub App. A token is asked for by each process that needs one, is good for the one repository, and
 * is written nowhere. */
#include <openssl/evp.h>
#include <openssl/pem.h>

#include "base/quantity.h"
#include "base/text.h"
#include "config/config.h"
#include "forge/api.h"
#include "forge/shape.h"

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
