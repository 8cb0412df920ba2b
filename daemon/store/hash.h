/* Secrets of 256 random bits, and the SHA-256 that is stored in their place. */
#pragma once

typedef struct Hash {
    char hex[65];
} Hash;

Hash hash_of(const char *text);
/* The caller frees it. */
char *secret_invent(const char *prefix);
