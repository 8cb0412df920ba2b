#include "store/hash.h"

#include <openssl/rand.h>
#include <openssl/sha.h>

#include "base/text.h"

Hash hash_of(const char *text) {
    unsigned char sum[SHA256_DIGEST_LENGTH];
    SCOPED(memory_release) char *hex = text_hex(SHA256((const unsigned char *) text, strlen(text), sum), sizeof sum);
    Hash hash;

    memcpy(hash.hex, hex, sizeof hash.hex);
    return hash;
}

char *secret_invent(const char *prefix) {
    unsigned char bytes[32];

    if (RAND_bytes(bytes, sizeof bytes) != 1)
        abort();
    SCOPED(memory_release) char *hex = text_hex(bytes, sizeof bytes);
    return xformat("%s%s", prefix, hex);
}
