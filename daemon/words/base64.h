/* Base64 as in RFC 4648, for `darn`, which links no library that has it. */
#pragma once

#include "base/buffer.h"

void base64_encode(const char *data, size_t size, Buffer *out);
/* Skips line ends, and accepts missing padding. False for anything else that is not base64. */
bool base64_decode(const char *text, Buffer *out);
