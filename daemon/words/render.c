#include "words/render.h"

#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "base/utf8.h"

#define ID_DIGITS 12
#define ZERO_WIDTH_SPACE "\u200b"

static void plain_quote(Buffer *out, const char *text, size_t limit) {
    SCOPED(memory_release) char *clean = text_printable(text, strlen(text), false);
    size_t size = utf8_head_size(clean, limit);

    buffer_printf(out, "%.*s%s", (int) size, clean, clean[size] ? "\u2026" : "");
}

/* Slack needs three characters escaped, and has no escape for a backtick. Other services with its API find mentions and
 * links even in code, so 'break_links' splits those. */
static void slack_escape(Buffer *out, const char *text, bool break_links) {
    for (const char *at = text; *at; at++) {
        const char *entity = *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : *at == '`' ? "'" : NULL;
        buffer_append(out, entity ?: at, entity ? strlen(entity) : 1);
        if (break_links && (*at == '@' || text_after(at, "://") || text_after(at, "](")))
            buffer_puts(out, ZERO_WIDTH_SPACE);
    }
}

static void slack_quote(Buffer *out, const char *text, size_t limit) {
    SCOPED(buffer_release) Buffer plain = {0};

    plain_quote(&plain, text, limit);
    buffer_puts(out, "`");
    slack_escape(out, plain.size > 0 ? plain.data : " ", true);
    buffer_puts(out, "`");
}

static const struct {
    void (*quote)(Buffer *out, const char *text, size_t limit);
    size_t name_bytes, reason_bytes, list_items;
} formats[] = {
    [FORMAT_TERMINAL] = {plain_quote, SIZE_MAX, SIZE_MAX, 5}, [FORMAT_PLAIN] = {plain_quote, 300, 300, 5},
    [FORMAT_MARKDOWN] = {markdown_span, 300, 300, 5},         [FORMAT_SLACK] = {slack_quote, 300, 300, 5},
    [FORMAT_COMMENT] = {markdown_span, 120, 500, 10},
};

void renderer_release(Renderer *out) {
    buffer_release(&out->text);
    strings_release(&out->pieces);
}

static const char *piece_keep(Renderer *out, char *piece) {
    strings_adopt(&out->pieces, piece);
    return piece;
}

void render_put(Renderer *out, const char *format, ...) {
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format);
    buffer_puts(&out->text, text);
}

void render_clause(Renderer *out, const char *before, const char *piece, const char *after) {
    if (*piece)
        render_put(out, "%s%s%s", before, piece, after);
}

const char *render_piece(Renderer *out, const char *format, ...) {
    char *piece = FORMAT_ARGUMENTS(format);
    return piece_keep(out, piece);
}

static const char *quoted(Renderer *out, const char *text, size_t limit) {
    Buffer piece = {0};

    formats[out->format].quote(&piece, text, limit);
    return piece_keep(out, buffer_take(&piece));
}

const char *render_name(Renderer *out, const char *name) {
    return quoted(out, name, formats[out->format].name_bytes);
}

const char *render_reason(Renderer *out, const char *reason) {
    return *reason ? quoted(out, reason, formats[out->format].reason_bytes) : "";
}

static const char *listed(Renderer *out, const json_t *names, size_t most) {
    size_t count = json_array_size(names);
    Buffer piece = {0};

    for (size_t i = 0; i < count && i < most; i++)
        buffer_printf(&piece, "%s%s", i > 0 ? ", " : "",
                      render_name(out, json_string_value(json_array_get(names, i)) ?: ""));
    if (count > most)
        buffer_printf(&piece, " and %zu more", count - most);
    return piece_keep(out, buffer_take(&piece));
}

const char *render_list(Renderer *out, const json_t *names) {
    return listed(out, names, formats[out->format].list_items);
}

const char *render_whole_list(Renderer *out, const json_t *names) {
    return listed(out, names, SIZE_MAX);
}

const char *render_id(Renderer *out, const char *hex) {
    size_t size = strspn(hex, "0123456789abcdef");
    return piece_keep(out, xstrndup(hex, size < ID_DIGITS ? size : ID_DIGITS));
}

const char *render_link(Renderer *out, const char *url, const char *label) {
    SCOPED(buffer_release) Buffer escaped = {0};

    if (url && out->format == FORMAT_MARKDOWN)
        return render_piece(out, "[%s](<%s>)", label, url);
    if (!url || out->format != FORMAT_SLACK)
        return label;
    slack_escape(&escaped, url, false);
    return render_piece(out, "<%s|%s>", buffer_text(&escaped), label);
}

const char *render_count(Renderer *out, int64_t count, const char *noun) {
    return render_piece(out, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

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
