#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/text.h"
#include "hooks/webhook.h"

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

int hook_signature_check(const HookRequest *request, const char *header, const char *prefix, const Buffer *secret,
                         Error *err) {
    const char *value = request->header(request->userdata, header);
    unsigned char given[SHA256_DIGEST_LENGTH], expected[SHA256_DIGEST_LENGTH];

    if (!value)
        return error_set(err, -EACCES, "the signature header %s is missing", header);
    if (!digest_decode(text_after(value, prefix), given))
        return error_set(err, -EACCES, "the signature in %s must be '%s' and 64 hex digits", header, prefix);
    if (!HMAC(EVP_sha256(), secret->data, (int) secret->size, (const unsigned char *) buffer_text(request->body),
              request->body->size, expected, NULL))
        return error_set(err, -EIO, "cannot compute the signature");
    if (CRYPTO_memcmp(given, expected, sizeof expected) != 0)
        return error_set(err, -EACCES, "the signature does not match: sign the exact body with the project's secret");
    return 0;
}
