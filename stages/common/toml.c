#include "stages/common/toml.h"

#include "base/utf8.h"
#include "stages/common/pattern.h"

/* Moves *at past the string that starts there. False if it is not closed, and so ends with its line or the text. */
static bool string_skip(const Buffer *text, size_t *at) {
    const char *open = text->data + *at;
    size_t width = open[1] == *open && open[2] == *open ? 3 : 1;

    for (*at += width; *at < text->size && (width == 3 || text->data[*at] != '\n'); ++*at) {
        const char *here = text->data + *at;
        if (strncmp(here, open, width) == 0) {
            /* Up to two quotes before the closing three belong to the text. */
            *at += width + (width == 3 && here[3] == *open ? 1 + (here[4] == *open) : 0);
            return true;
        }
        *at += *open == '"' && *here == '\\' && (here[1] == '"' || here[1] == '\\');
    }
    return false;
}

static TomlPart *part_add(Toml *toml, const Buffer *text, TomlPart part) {
    part.text = xstrndup(text->data + part.start, part.end - part.start);
    return memcpy(ARRAY_PUSH(toml->parts, toml->count), &part, sizeof part);
}

void toml_read(const Buffer *text, Toml *ret_toml) {
    const char *data = buffer_text(text), *header = "", *entry = "";
    size_t at = utf8_bom_size(data), depth = 0;

    for (size_t line = at, next; line < text->size; line = next + 1) {
        const char *newline = memchr(data + line, '\n', text->size - line);
        size_t start = line + strspn(data + line, " \t"), end = next = newline ? (size_t) (newline - data) : text->size;
        bool in_string = at > line;

        while (end > start && data[end - 1] == '\r')
            end--;
        if (start == end || (!in_string && data[start] == '#'))
            continue;
        TomlPart *part = part_add(ret_toml, text, (TomlPart){TOML_LINE, start, end, NULL, header, entry});
        /* What cannot be a nested array ends one that was left open. */
        if (!in_string && data[start] == '[' &&
            (depth == 0 || MATCHES("^[[ \\t]++(?!true|false|inf|nan)[A-Za-z]", part->text, NULL))) {
            *part = (TomlPart){TOML_HEADER, start, end, part->text, header = part->text, entry = ""};
            depth = 0;
            continue;
        }
        if (!in_string && depth == 0)
            part->entry = entry = part->text;
        for (at = in_string ? at : start; at < next && data[at] != '#';) {
            size_t first = at;
            if (data[at] != '"' && data[at] != '\'') {
                depth += data[at] == '[' || data[at] == '{';
                depth -= (data[at] == ']' || data[at] == '}') && depth > 0;
                at++;
            } else if (string_skip(text, &at) && depth == 1 && at - first > 2) {
                part_add(ret_toml, text, (TomlPart){TOML_ITEM, first, at, NULL, header, entry});
            }
        }
    }
}

void toml_release(Toml *toml) {
    for (size_t i = 0; i < toml->count; i++)
        free(toml->parts[i].text);
    free(toml->parts);
    *toml = (Toml){0};
}
