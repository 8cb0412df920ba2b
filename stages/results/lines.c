#include "base/json.h"
#include "base/text.h"
#include "base/utf8.h"
#include "stages/results/parse.h"

static char *line_clean(const char *start, const char *end) {
    static Pattern escapes = {.source = "\\x1b(?:\\[[0-9;?]*+[A-Za-z]|\\(B|\\]8;[^\\x07\\x1b]*+(?:\\x07|\\x1b\\\\))"};
    static Pattern stamp = {.source = "^\\d{4}-\\d\\d-\\d\\dT[\\d:.]++Z(?: \\d\\d[OE][ +]| |$)(?:##\\[error\\])?"};

    while (end > start && end[-1] == '\r')
        end--;
    const char *overwritten = memrchr(start, '\r', (size_t) (end - start));
    start = overwritten ? overwritten + 1 : start;
    SCOPED(memory_release) char *raw = text_to_utf8(start, end - start < 2 * LINE_LIMIT ? end - start : 2 * LINE_LIMIT);
    if (strchr(raw, '\033'))
        pattern_replace(&escapes, "", &raw);
    if (*raw == '2')
        pattern_replace(&stamp, "", &raw);

    size_t size = strnlen(raw, LINE_LIMIT);
    while (size > 0 && (raw[size - 1] == ' ' || raw[size - 1] == '\t'))
        size--;
    return text_printable(raw, size, true);
}

/* `go test -json` has the usual output in its events. */
static char *line_unwrap(const char *start, const char *end) {
    bool is_event = end - start > 9 && (memcmp(start, "{\"Time\":\"", 9) == 0 || memcmp(start, "{\"ImportP", 9) == 0);
    SCOPED(json_release) json_t *event = is_event ? json_loadb(start, (size_t) (end - start), 0, NULL) : NULL;
    const char *output = json_get_label(event, "Output");

    if (!json_get_text(event, "Action"))
        return line_clean(start, end);
    return *output ? line_clean(output, strchrnul(output, '\n')) : NULL;
}

void lines_read(const char *data, size_t size, Strings *out) {
    const char *end = data + size;

    if (size >= 3 && memcmp(data, UTF8_BOM, 3) == 0)
        data += 3;
    for (bool was_blank = false; data < end;) {
        const char *stop = memchr(data, '\n', (size_t) (end - data)) ?: end;
        char *line = stop > data || !was_blank ? line_unwrap(data, stop) : NULL;
        if (line)
            strings_adopt(out, line);
        was_blank = stop == data;
        data = stop + (stop < end);
    }
}

void lines_read_log(const char *data, size_t size, Strings *out) {
    size_t kept = size < RESULTS_LOG_LIMIT ? size : RESULTS_LOG_LIMIT;
    lines_read(data + size - kept, kept, out);
}

bool lines_have(const Strings *lines, Pattern *pattern) {
    FOR_EACH_STRING (line, lines)
        if (pattern_match(pattern, line, NULL))
            return true;
    return false;
}
