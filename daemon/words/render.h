/* Builds text for people, in one of several formats. The format decides how other people's text is quoted, so whatever
 * darn did not write itself goes through render_name(), render_reason(), render_list() or render_id():
 *
 *     render_put(out, "The check %s failed\n", render_name(out, check));
 *
 * Every piece that a call returns is safe in its renderer's format, and lives until the renderer is released. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

typedef enum TextFormat {
    FORMAT_TERMINAL, /* What commands print: nothing is cut. */
    FORMAT_PLAIN,    /* Reports and notifications. Safe for a terminal; only headings start in the first column. */
    FORMAT_MARKDOWN,
    FORMAT_SLACK,
    FORMAT_COMMENT, /* Markdown, for a forge's comment. */
} TextFormat;

/* Starts zeroed but for 'format'. */
typedef struct Renderer {
    TextFormat format;
    Buffer text;
    Strings pieces;
} Renderer;

void renderer_release(Renderer *out);

/* Appends to the text. */
PRINTF_LIKE(2, 3) void render_put(Renderer *out, const char *format, ...);
/* Appends all three, unless the piece is empty. */
void render_clause(Renderer *out, const char *before, const char *piece, const char *after);

/* A piece made of darn's own words and of other pieces. */
PRINTF_LIKE(2, 3) const char *render_piece(Renderer *out, const char *format, ...);
/* Quoted, on one line, and cut to the format's limit. */
const char *render_name(Renderer *out, const char *name);
/* The same with room for a sentence. "" stays "". */
const char *render_reason(Renderer *out, const char *reason);
/* The first few strings of an array, and how many more there are. "" for none. */
const char *render_list(Renderer *out, const json_t *names);
const char *render_whole_list(Renderer *out, const json_t *names);
/* The start of a commit's id or of a digest. It is not quoted, so that forges link it; only hex digits pass. */
const char *render_id(Renderer *out, const char *hex);
/* Only the label if 'url', which must be darn's own, is NULL or the format has no links. */
const char *render_link(Renderer *out, const char *url, const char *label);
/* "1 file", "2 files". */
const char *render_count(Renderer *out, int64_t count, const char *noun);

/* Other people's text in Markdown. It goes only into code, where no forge looks for mentions, links, HTML or commands.
 * Any bytes will do: what is not printable becomes a visible escape, and cuts fall between characters. */

/* A code span of at most 'limit' bytes of the text, and an ellipsis if there was more. Not for the start of a line. */
void markdown_span(Buffer *out, const char *text, size_t limit);

/* A fenced block and a blank line, which take at most 'room' bytes together. The text loses its end to fit.
 * True if a reader who copies the block gets exactly the text. */
bool markdown_block(Buffer *out, const char *language, const char *data, size_t size, size_t room);
