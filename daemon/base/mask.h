#pragma once

#include "base/buffer.h"

/* A shorter secret is a placeholder, and masking it would damage ordinary text. */
#define MASKED_SIZE_MIN 8

/* Overwrites each copy of the secret with stars. */
static inline void secret_mask(const Buffer *secret, Buffer *text) {
    if (secret->size < MASKED_SIZE_MIN || text->size == 0)
        return;
    const char *end = text->data + text->size;
    for (char *at = text->data; (at = memmem(at, (size_t) (end - at), secret->data, secret->size)); at += secret->size)
        memset(at, '*', secret->size);
}
