#include "words/markdown.h"

#include <strings.h>

#include "base/text.h"
#include "base/utf8.h"

#define ELLIPSIS "\u2026"
#define WORD_JOINER "\u2060"
#define SHORTEST_FENCE 3
/* Some parsers count a run of backticks in one byte, or give up on a long one. */
#define LONGEST_RUN 64

/* Splits runs of backticks that are too long, and returns the length of the longest that is left. */
static size_t runs_tame(const char *text, size_t size, Buffer *out) {
    size_t longest = 0;

    for (size_t i = 0, run = 0; i < size; i++) {
        if (text[i] == '`' && run == LONGEST_RUN) {
            buffer_puts(out, WORD_JOINER);
            run = 0;
        }
        run = text[i] == '`' ? run + 1 : 0;
        longest = run > longest ? run : longest;
        buffer_append(out, text + i, 1);
    }
    return longest;
}

static void backticks_put(Buffer *out, size_t count) {
    while (count-- > 0)
        buffer_puts(out, "`");
}

/* Whoever scans the source line by line, as event_command() does, would lose track of the fences after these. */
static bool opens_html_block(const char *at) {
    static const char *const openers[] = {"<!", "<pre", "<code", "<blockquote"};

    for (size_t i = 0; i < COUNT_OF(openers); i++)
        if (strncasecmp(at, openers[i], strlen(openers[i])) == 0)
            return true;
    return false;
}

void markdown_span(Buffer *out, const char *text, size_t limit) {
    SCOPED(memory_release) char *clean = text_printable(text, strlen(text), false);
    SCOPED(buffer_release) Buffer tame = {0};
    size_t size = utf8_head_size(clean, limit), ticks = runs_tame(clean, size, &tame) + 1;

    buffer_puts(&tame, clean[size] ? ELLIPSIS : size == 0 ? " " : "");
    backticks_put(out, ticks);
    buffer_puts(out, ticks > 1 ? " " : "");
    for (const char *at = buffer_text(&tame); *at; at++) {
        buffer_append(out, at, 1);
        if (*at == '<' && opens_html_block(at))
            buffer_puts(out, WORD_JOINER);
    }
    buffer_puts(out, ticks > 1 ? " " : "");
    backticks_put(out, ticks);
}

/* GitLab's search for quick actions has not always known fences, so no line starts with a slash. */
static char *lines_clean(const char *data, size_t size) {
    SCOPED(buffer_release) Buffer unix_lines = {0};
    Buffer out = {0};

    for (size_t i = 0; i < size; i++)
        if (data[i] != '\r' || i + 1 == size || data[i + 1] != '\n')
            buffer_append(&unix_lines, data + i, 1);
    SCOPED(memory_release) char *clean = text_printable(buffer_text(&unix_lines), unix_lines.size, true);
    for (const char *at = clean; *at; at++) {
        if (*at == '/' && (at == clean || at[-1] == '\n'))
            buffer_puts(&out, " ");
        buffer_append(&out, at, 1);
    }
    return buffer_take(&out);
}

bool markdown_block(Buffer *out, const char *language, const char *data, size_t size, size_t room) {
    SCOPED(memory_release) char *clean = lines_clean(data, size < room ? size : room);
    SCOPED(buffer_release) Buffer tame = {0};
    size_t longest = runs_tame(clean, strlen(clean), &tame);
    size_t fence = longest < SHORTEST_FENCE ? SHORTEST_FENCE : longest + 1;
    size_t frame = 2 * fence + strlen(language) + strlen("\n" ELLIPSIS "\n\n\n");

    if (room <= frame)
        return false;
    const char *text = buffer_text(&tame);
    size_t kept = utf8_head_size(text, room - frame);
    bool cut = kept < tame.size || size > room;
    backticks_put(out, fence);
    buffer_printf(out, "%s\n%.*s%s", language, (int) kept, text, cut ? ELLIPSIS : "");
    buffer_puts(out, !cut && kept > 0 && text[kept - 1] == '\n' ? "" : "\n");
    backticks_put(out, fence);
    buffer_puts(out, "\n\n");
    return !cut && kept == size && memcmp(text, data, size) == 0;
}
