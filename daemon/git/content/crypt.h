/* Files that git-crypt encrypted. Its program decrypts them on the host, so no key goes anywhere else. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

bool crypt_is_filter(const char *name);
bool crypt_is_encrypted(const Buffer *blob);

/* Decrypts in place, with the first of the key files that fits. */
int crypt_decrypt(const Strings *keys, Buffer *blob, Error *err);
