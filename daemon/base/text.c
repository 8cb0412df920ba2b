#include "base/text.h"

#include <ctype.h>

#define REPLACEMENT "\xef\xbf\xbd"

bool text_is_listed(const char *text, const char *const *list) {
    while (*list && !text_equal(text, *list))
        list++;
    return *list != NULL;
}

const char *text_after(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_is_name(const char *text) {
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return length >= 1 && length <= 64 && !text[length] && isalnum((unsigned char) text[0]) && !strstr(text, "..");
}

/* The length of the character at 'data', or 0 if it is not valid UTF-8. */
static size_t utf8_decode(const char *data, size_t size, uint32_t *ret_point) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char) data[0];
    size_t length = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf8 ? 4 : 0;
    if (length == 0 || length > size)
        return 0;

    uint32_t point = length == 1 ? lead : lead & (0xffU >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((data[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (data[i] & 0x3f);
    }
    if (point < smallest[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        return 0;
    *ret_point = point;
    return length;
}

char *text_to_utf8(const char *data, size_t size) {
    Buffer text = {0};
    size_t clean_from = 0;

    for (size_t at = 0; at < size;) {
        uint32_t point = 0;
        size_t length = utf8_decode(data + at, size - at, &point);
        if (length > 0 && point != 0) {
            at += length;
            continue;
        }
        buffer_append(&text, data + clean_from, at - clean_from);
        buffer_puts(&text, REPLACEMENT);
        clean_from = ++at;
    }
    if (size > clean_from)
        buffer_append(&text, data + clean_from, size - clean_from);
    return buffer_take(&text);
}

/* The length of the colour or erase-line sequence at 'data', or 0. */
static size_t colour_length(const char *data, size_t size) {
    if (size < 3 || data[0] != '\033' || data[1] != '[')
        return 0;
    size_t at = 2;
    while (at < size && (isdigit((unsigned char) data[at]) || data[at] == ';'))
        at++;
    return at < size && (data[at] == 'm' || data[at] == 'K') ? at + 1 : 0;
}

void text_append_colourless(Buffer *out, const char *data, size_t size) {
    const char *end = data + size;

    for (const char *code; (code = memchr(data, '\033', (size_t) (end - data)));) {
        size_t length = colour_length(code, (size_t) (end - code));
        buffer_append(out, data, (size_t) (code - data) + (length == 0));
        data = code + (length ?: 1);
    }
    buffer_append(out, data, (size_t) (end - data));
}

static bool steers_terminal(uint32_t point) {
    return point < 0x20 || (point >= 0x7f && point < 0xa0) || (point >= 0x202a && point <= 0x202e) ||
           (point >= 0x2066 && point <= 0x2069);
}

char *text_printable(const char *data, size_t size, bool multiline) {
    Buffer text = {0};

    for (size_t at = 0; at < size;) {
        size_t length = colour_length(data + at, size - at);
        if (length > 0) {
            at += length;
            continue;
        }
        uint32_t point = 0;
        length = utf8_decode(data + at, size - at, &point);
        bool crlf = point == '\r' && at + 1 < size && data[at + 1] == '\n';
        if (length == 0)
            buffer_puts(&text, REPLACEMENT);
        else if (point == '\n' || point == '\t')
            buffer_append(&text, multiline ? data + at : " ", 1);
        else if (!steers_terminal(point))
            buffer_append(&text, data + at, length);
        else if (!crlf)
            buffer_printf(&text, point < 0x100 ? "\\x%02x" : "\\u%04x", (unsigned) point);
        at += length > 0 ? length : 1;
    }
    return buffer_take(&text);
}

char *text_shell_quote(const char *text) {
    if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@+,")])
        return xstrdup(text);

    Buffer quoted = {0};
    buffer_puts(&quoted, "'");
    for (; *text; text++) {
        if (*text == '\'')
            buffer_puts(&quoted, "'\\''");
        else
            buffer_append(&quoted, text, 1);
    }
    buffer_puts(&quoted, "'");
    return buffer_take(&quoted);
}

static size_t edit_distance(const char *a, const char *b) {
    enum { LONGEST = 64 };
    size_t a_length = strnlen(a, LONGEST), b_length = strnlen(b, LONGEST), row[LONGEST + 1];

    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replace = diagonal + (tolower((unsigned char) a[i - 1]) != tolower((unsigned char) b[j - 1]));
            size_t shift = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = replace < shift ? replace : shift;
        }
    }
    return row[b_length];
}

const char *text_nearest(const char *word, const Strings *choices) {
    const char *nearest = NULL;
    size_t best = SIZE_MAX;

    FOR_EACH_STRING (choice, choices) {
        size_t distance = edit_distance(word, choice);
        if (distance < best) {
            best = distance;
            nearest = choice;
        }
    }
    return nearest;
}

char *text_hex(const void *data, size_t size) {
    Buffer hex = {0};
    for (size_t i = 0; i < size; i++)
        buffer_printf(&hex, "%02x", ((const unsigned char *) data)[i]);
    return buffer_take(&hex);
}
