#include "words/render.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/utf8.h"
#include "words/markdown.h"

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
