#include "words/base64.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(const char *data, size_t size, Buffer *out) {
    for (size_t at = 0; at < size; at += 3) {
        char quad[] = "====";
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < size ? (unsigned char) data[at + i] : 0);
        for (size_t i = 0; i < 4 && at + i <= size; i++)
            quad[i] = digits[group >> (18 - 6 * i) & 63];
        buffer_append(out, quad, 4);
    }
}

bool base64_decode(const char *text, Buffer *out) {
    uint32_t pending = 0;
    unsigned bits = 0;

    for (; *text && *text != '='; text++) {
        const char *digit = strchr(digits, *text);
        if (*text == '\r' || *text == '\n')
            continue;
        if (!digit)
            return false;
        pending = pending << 6 | (uint32_t) (digit - digits);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            buffer_append(out, &(unsigned char){(unsigned char) (pending >> bits)}, 1);
        }
    }
    return bits < 6 && !text[strspn(text, "=\r\n")];
}
