#include "forge/log.h"

#include <ctype.h>

#include "base/redact.h"
#include "base/text.h"
#include "base/utf8.h"

#define DIGITS "0123456789"
#define HEX "0123456789abcdef"

/* '0' stands for any digit. */
static const char *pattern_after(const char *at, const char *pattern) {
    for (; *pattern; at++, pattern++)
        if (*pattern == '0' ? !isdigit((unsigned char) *at) : *at != *pattern)
            return NULL;
    return at;
}

/* GitLab adds the stream after the time, and a '+' if the line goes on from the one before. */
static const char *stamp_skip(const char *line, bool *ret_continues) {
    line += utf8_bom_size(line);
    const char *at = pattern_after(line, "0000-00-00T00:00:00");

    *ret_continues = false;
    if (at && *at == '.')
        at += 1 + strspn(at + 1, DIGITS);
    if (!at || at[0] != 'Z' || (at[1] != ' ' && at[1] != '\n' && at[1] != '\r' && at[1]))
        return line;
    at += at[1] == ' ' ? 2 : 1;
    if (!isxdigit((unsigned char) at[0]) || !isxdigit((unsigned char) at[1]) || (at[2] != 'O' && at[2] != 'E') ||
        (at[3] != ' ' && at[3] != '+'))
        return at;
    *ret_continues = at[3] == '+';
    return at + 4;
}

static char *stamps_remove(const char *text) {
    Buffer out = {0};

    while (*text) {
        bool continues = false;
        text = stamp_skip(text, &continues);
        if (continues && out.size > 0)
            out.size--;
        size_t size = strcspn(text, "\n");
        buffer_append(&out, text, size);
        buffer_puts(&out, "\n");
        text += size + (text[size] == '\n');
    }
    return buffer_take(&out);
}

static const char *escape_skip(const char *at) {
    if (*++at == '[') {
        for (at++; *at >= ' ' && *at <= '?';)
            at++;
    } else if (*at == ']') {
        at += strcspn(at, "\a\033\n");
        return at + (*at == '\a');
    } else {
        while (*at >= ' ' && *at <= '/')
            at++;
    }
    return at + (*at >= '0' && *at <= '~');
}

static const char *section_skip(const char *at) {
    const char *rest = *at == 's' ? text_after(at, "section_start:") ?: text_after(at, "section_end:") : NULL;
    size_t digits = rest ? strspn(rest, DIGITS) : 0;

    if (digits == 0 || rest[digits] != ':')
        return NULL;
    rest += strcspn(rest, "\r\n\033");
    return rest + (*rest == '\r');
}

/* Reads one line as a terminal would leave it, and returns the start of the next. */
static const char *line_read(const char *at, Buffer *line, bool *ret_marked) {
    bool overwritten = false;

    while (*at && *at != '\n') {
        const char *after = section_skip(at);
        if (after) {
            *ret_marked = true;
            at = after;
        } else if (*at == '\033') {
            at = escape_skip(at);
        } else if (iscntrl((unsigned char) *at) && *at != '\t') {
            overwritten |= *at++ == '\r';
        } else {
            line->size = overwritten ? 0 : line->size;
            overwritten = false;
            buffer_append(line, at++, 1);
        }
    }
    return at + (*at == '\n');
}

typedef struct Cleaner {
    Buffer out;
    bool failed;
    size_t cleanup_at; /* Where the cleaning up after the last error starts; 0 if it has not. */
} Cleaner;

static void line_add(Cleaner *cleaner, const char *line) {
    const char *error = text_after(line, "##[error]"), *warning = text_after(line, "##[warning]");

    if (text_after(line, "##[endgroup]") || text_after(line, "::endgroup::"))
        return;
    if (error) {
        cleaner->failed = true;
        cleaner->cleanup_at = 0;
    } else if (cleaner->failed && cleaner->cleanup_at == 0 && text_equal(line, "Post job cleanup.")) {
        cleaner->cleanup_at = cleaner->out.size;
    }
    const char *rest = error ?: warning ?: text_after(line, "##[group]") ?: text_after(line, "::group::");
    buffer_printf(&cleaner->out, "%s%s\n", error ? "Error: " : warning ? "Warning: " : "", rest ?: line);
}

static char *noise_remove(const char *text) {
    Cleaner cleaner = {0};

    while (*text) {
        SCOPED(buffer_release) Buffer line = {0};
        bool marked = false;
        text = line_read(text, &line, &marked);
        if (line.size > 0 || !marked)
            line_add(&cleaner, buffer_text(&line));
    }
    if (cleaner.cleanup_at > 0)
        cleaner.out.data[cleaner.cleanup_at] = '\0';
    return buffer_take(&cleaner.out);
}

static char *utf8_without_nul(const char *data, size_t size) {
    SCOPED(buffer_release) Buffer bytes = {0};

    for (size_t at = 0, length = 0; at < size; at += length + 1) {
        length = strnlen(data + at, size - at);
        buffer_append(&bytes, data + at, length);
    }
    return text_to_utf8(buffer_text(&bytes), bytes.size);
}

char *joblog_clean(const char *data, size_t size, size_t limit, const char *const *secrets, bool *ret_cut) {
    SCOPED(memory_release) char *valid = utf8_without_nul(data, size);
    SCOPED(memory_release) char *unstamped = stamps_remove(valid);
    SCOPED(memory_release) char *quiet = noise_remove(unstamped);
    /* After colours, which may split a secret, and before the cut, which may too. */
    SCOPED(memory_release) char *masked = redact(quiet, secrets);
    SCOPED(memory_release) char *text = text_printable(masked, strlen(masked), true);
    size_t length = strlen(text);

    *ret_cut = length > limit;
    if (!*ret_cut)
        return MOVE(text);
    const char *start = text + length - limit, *line_end = strchr(start - 1, '\n');
    if (line_end && line_end[1])
        start = line_end + 1;
    return xstrdup(utf8_align(start));
}

/* Takes a hash of at least 'least' digits and the words after it. NULL if they are not there. */
static const char *hash_take(const char *at, size_t least, const char *words, json_t *merge, const char *key) {
    size_t size = at ? strspn(at, HEX) : 0;

    if (size < least || size > 64)
        return NULL;
    json_object_set_new(merge, key, json_stringn(at, size));
    return text_after(at + size, words);
}

json_t *joblog_merge(const char *data, size_t size) {
    static const char lead[] = "HEAD is now at ";
    SCOPED(memory_release) char *text = utf8_without_nul(data, size);
    SCOPED(json_release) json_t *merge = json_object();

    for (const char *at = text; (at = strstr(at, lead));) {
        at += strlen(lead);
        const char *rest = hash_take(at, 7, " Merge ", merge, "sha");
        if (!hash_take(hash_take(rest, 40, " into ", merge, "head"), 40, "", merge, "base"))
            continue;
        /* The commands around it show the whole hash. */
        SCOPED(memory_release) char *start = xstrdup(json_get_label(merge, "sha"));
        for (const char *whole = text; (whole = strstr(whole, start)); whole += strspn(whole, HEX))
            if (hash_take(whole, 40, "", merge, "sha"))
                break;
        return MOVE(merge);
    }
    return NULL;
}
