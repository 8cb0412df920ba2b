#include "store/hash.h"

#include <openssl/rand.h>

#include "base/sha256.h"
#include "base/text.h"

Hash hash_of(const char *text) {
    SCOPED(memory_release) char *hex = sha256_hex(text, strlen(text), 64);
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
