#include "base/sha256.h"

#include <openssl/sha.h>

#include "base/text.h"

char *sha256_hex(const void *data, size_t size, size_t digits) {
    unsigned char digest[SHA256_DIGEST_LENGTH];

    if (!SHA256(data, size, digest))
        abort(); /* Out of memory. */
    SCOPED(memory_release) char *hex = text_hex(digest, sizeof digest);
    return xstrndup(hex, digits);
}
