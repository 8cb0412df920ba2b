/* Needs libcrypto, so it is for darnd alone. */
#pragma once

#include <stddef.h>

/* The first 'digits' (at most 64) hex digits of the SHA-256. The caller frees them. */
char *sha256_hex(const void *data, size_t size, size_t digits);
