/* Small steps through UTF-8. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define UTF8_BOM "\xef\xbb\xbf"

/* The size of the byte order mark that the text starts with, or 0. */
static inline size_t utf8_bom_size(const char *text) {
    return strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0 ? strlen(UTF8_BOM) : 0;
}

static inline bool utf8_continues(char byte) {
    return ((unsigned char) byte & 0xc0) == 0x80;
}

/* The size of the longest start of the text that has at most 'limit' bytes and splits no character. */
static inline size_t utf8_head_size(const char *text, size_t limit) {
    size_t size = strnlen(text, limit);

    while (size > 0 && utf8_continues(text[size]))
        size--;
    return size;
}

/* The first character that starts at or after 'at', or the text's end. */
static inline const char *utf8_align(const char *at) {
    while (utf8_continues(*at))
        at++;
    return at;
}
