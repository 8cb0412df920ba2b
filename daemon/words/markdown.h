/* Other people's text in Markdown. It goes only into code, where no forge looks for mentions, links, HTML or commands.
 * Any bytes will do: what is not printable becomes a visible escape, and cuts fall between characters. */
#pragma once

#include "base/buffer.h"

/* A code span of at most 'limit' bytes of the text, and an ellipsis if there was more. Not for the start of a line. */
void markdown_span(Buffer *out, const char *text, size_t limit);

/* A fenced block and a blank line, which take at most 'room' bytes together. The text loses its end to fit.
 * True if a reader who copies the block gets exactly the text. */
bool markdown_block(Buffer *out, const char *language, const char *data, size_t size, size_t room);
