#include "hooks/signature.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <strings.h>

#include "base/quantity.h"
#include "base/text.h"
#include "config/config.h"
#include "hooks/reduce.h"

#define WINDOW_SECONDS 300

DEFINE_RELEASE(mac_release, EVP_MAC, EVP_MAC_free)
DEFINE_RELEASE(mac_context_release, EVP_MAC_CTX, EVP_MAC_CTX_free)

static bool digest_decode(const char *hex, unsigned char ret_digest[SHA256_DIGEST_LENGTH]) {
    if (!hex || strlen(hex) != (size_t) 2 * SHA256_DIGEST_LENGTH)
        return false;
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        int high = OPENSSL_hexchar2int((unsigned char) hex[2 * i]);
        int low = OPENSSL_hexchar2int((unsigned char) hex[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        ret_digest[i] = (unsigned char) (high << 4 | low);
    }
    return true;
}

/* Into an empty buffer. The padding may be left out. */
static bool base64_decode(const char *text, Buffer *out) {
    size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
    SCOPED(secret_release) Buffer padded = {0};

    if (length == 0 || length % 4 == 1 || text[length + strspn(text + length, "=")])
        return false;
    buffer_printf(&padded, "%.*s%.*s", (int) length, text, (int) (-length % 4), "==");
    *out = (Buffer){xalloc(padded.size + 1), length * 3 / 4, padded.size + 1};
    return EVP_DecodeBlock((unsigned char *) out->data, (unsigned char *) padded.data, (int) padded.size) >= 0;
}

/* Of 'lead' followed by 'text'. */
static int hmac_compute(const Buffer *key, const char *lead, const Buffer *text,
                        unsigned char ret_digest[SHA256_DIGEST_LENGTH], Error *err) {
    const OSSL_PARAM params[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 6), OSSL_PARAM_END};
    SCOPED(mac_release) EVP_MAC *mac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    SCOPED(mac_context_release) EVP_MAC_CTX *context = mac ? EVP_MAC_CTX_new(mac) : NULL;
    size_t size = 0;

    if (!context || !EVP_MAC_init(context, (const unsigned char *) buffer_text(key), key->size, params) ||
        !EVP_MAC_update(context, (const unsigned char *) lead, strlen(lead)) ||
        !EVP_MAC_update(context, (const unsigned char *) buffer_text(text), text->size) ||
        !EVP_MAC_final(context, ret_digest, &size, SHA256_DIGEST_LENGTH))
        return error_set(err, -EIO, "cannot compute the signature");
    return 0;
}

static int mismatch(Error *err) {
    return error_set(err, -EACCES, "the signature does not match: sign the exact body with the project's secret");
}

int signature_check_hex(const HookRequest *request, const char *header, const char *prefix, const Buffer *text,
                        const Buffer *secret, Error *err) {
    const char *value = request->header(request->userdata, header);
    unsigned char given[SHA256_DIGEST_LENGTH], expected[SHA256_DIGEST_LENGTH];

    if (text_empty(value))
        return error_set(err, -EACCES, "the signature header %s is missing", header);
    if (!digest_decode(text_after(value, prefix), given))
        return *prefix ? error_set(err, -EACCES, "the signature in %s must be '%s' and 64 hex digits", header, prefix)
                       : error_set(err, -EACCES, "the signature in %s must be 64 hex digits", header);
    int r = hmac_compute(secret, "", text, expected, err);
    if (r < 0)
        return r;
    return CRYPTO_memcmp(given, expected, sizeof expected) == 0 ? 0 : mismatch(err);
}

int signature_check_payload(const HookRequest *request, const char *header, const Buffer *secret, Error *err) {
    SCOPED(buffer_release) Buffer storage = {0};
    const Buffer *text = request->body;

    if (!text_empty(request->header(request->userdata, header)) && form_payload(request, &storage, &text, err) < 0)
        return error_add(err, -EACCES, "cannot check the signature");
    return signature_check_hex(request, header, "", text, secret, err);
}

static bool signatures_include(const char *list, const unsigned char expected[SHA256_DIGEST_LENGTH]) {
    SCOPED(strings_release) Strings entries = {0};
    bool found = false;

    strings_split(&entries, list, strlen(list), ' ');
    FOR_EACH_STRING (entry, &entries) {
        SCOPED(buffer_release) Buffer given = {0};
        const char *encoded = text_after(entry, "v1,");
        found |= encoded && base64_decode(encoded, &given) && given.size == SHA256_DIGEST_LENGTH &&
                 CRYPTO_memcmp(given.data, expected, given.size) == 0;
    }
    return found;
}

int signature_check_standard(const HookRequest *request, const Buffer *secret, uint64_t now_usec, Error *err) {
    const char *id = request->header(request->userdata, "webhook-id");
    const char *stamp = request->header(request->userdata, "webhook-timestamp");
    const char *list = request->header(request->userdata, "webhook-signature");
    const char *encoded = text_after(buffer_text(secret), SIGNING_TOKEN_PREFIX);
    SCOPED(secret_release) Buffer key = {0};
    unsigned char expected[SHA256_DIGEST_LENGTH];

    if (text_empty(id) || text_empty(stamp) || text_empty(list))
        return error_set(err, -EACCES, "a signature needs webhook-id, webhook-timestamp and webhook-signature");
    if (strlen(stamp) > 12 || stamp[strspn(stamp, "0123456789")])
        return error_set(err, -EACCES, "webhook-timestamp must be a number of seconds");
    if (!encoded || !base64_decode(encoded, &key))
        return error_set(err, -EACCES, "the hook's secret is not a whole signing token");

    SCOPED(memory_release) char *lead = xformat("%s.%s.", id, stamp);
    int r = hmac_compute(&key, lead, request->body, expected, err);
    if (r < 0)
        return r;
    if (!signatures_include(list, expected))
        return mismatch(err);
    long long skew = llabs(strtoll(stamp, NULL, 10) - (long long) (now_usec / USEC_PER_SEC));
    if (skew > WINDOW_SECONDS)
        return error_set(err, -EACCES, "the signature's time is %lld s from darnd's clock; the limit is %d s", skew,
                         WINDOW_SECONDS);
    return 0;
}

/* Compares digests, so that the length stays secret too. */
static bool secret_equal(const char *given, size_t size, const Buffer *secret) {
    unsigned char a[SHA256_DIGEST_LENGTH], b[SHA256_DIGEST_LENGTH];

    return SHA256((const unsigned char *) given, size, a) &&
           SHA256((const unsigned char *) secret->data, secret->size, b) && CRYPTO_memcmp(a, b, sizeof a) == 0;
}

int signature_check_token(const HookRequest *request, const char *header, const Buffer *secret, Error *err) {
    const char *value = request->header(request->userdata, header);

    if (text_empty(value))
        return error_set(err, -EACCES, "the header %s is missing", header);
    return secret_equal(value, strlen(value), secret) ? 0
                                                      : error_set(err, -EACCES, "%s is not the hook's secret", header);
}

static const char *scheme_skip(const char *value, const char *scheme) {
    size_t length = strlen(scheme);
    return value && strncasecmp(value, scheme, length) == 0 ? value + length + strspn(value + length, " ") : NULL;
}

int signature_check_authorization(const HookRequest *request, const Buffer *secret, Error *err) {
    const char *value = request->header(request->userdata, "Authorization");
    const char *token = scheme_skip(value, "Bearer "), *basic = scheme_skip(value, "Basic ");
    SCOPED(secret_release) Buffer pair = {0};

    const char *colon = basic && base64_decode(basic, &pair) ? memchr(pair.data, ':', pair.size) : NULL;
    if (!token && !colon)
        return error_set(err, -EACCES, "Authorization must hold the hook's secret, as a bearer token or a password");
    if (token ? secret_equal(token, strlen(token), secret)
              : secret_equal(colon + 1, (size_t) (pair.data + pair.size - colon - 1), secret))
        return 0;
    return error_set(err, -EACCES, "the credentials in Authorization are not the hook's secret");
}
