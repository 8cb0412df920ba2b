#include "cli/output.h"

#include <sys/ioctl.h>

#include "base/text.h"
#include "words/phrases.h"

static const char *const style_codes[] = {
    [STYLE_BOLD] = "1",   [STYLE_DIM] = "2",     [STYLE_RED] = "31",
    [STYLE_GREEN] = "32", [STYLE_YELLOW] = "33", [STYLE_CYAN] = "36",
};

bool stream_is_terminal(FILE *stream) {
    return isatty(fileno(stream)) && !text_equal(getenv("TERM"), "dumb");
}

size_t stream_columns(FILE *stream) {
    struct winsize size = {0};
    return ioctl(fileno(stream), TIOCGWINSZ, &size) < 0 ? 0 : size.ws_col;
}

Style style_of_status(const char *status) {
    static const struct {
        Style style;
        const char *words; /* Each between spaces. */
    } groups[] = {
        {STYLE_GREEN, " passed fixed green verified promoted ok "},
        {STYLE_YELLOW, " waiting needs-review partial flaky undone rolled-back limited "},
        {STYLE_CYAN, " queued repairing promoting running "},
        {STYLE_RED, " failed refused timeout oom disk-full too-many-processes too-much-output expired error "
                    "unfixed infra needs-human missing "},
    };
    SCOPED(memory_release) char *word = xformat(" %s ", status);

    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (strstr(groups[i].words, word))
            return groups[i].style;
    return STYLE_DIM;
}

static void print_clean(FILE *stream, Style style, const char *data, size_t size) {
    SCOPED(memory_release) char *clean = text_printable(data, size, true);

    if (style == STYLE_PLAIN || !*clean || !text_empty(getenv("NO_COLOR")) || !stream_is_terminal(stream))
        fputs(clean, stream);
    else
        fprintf(stream, "\033[%sm%s\033[0m", style_codes[style], clean);
}

void print_styled(FILE *stream, Style style, const char *format, ...) {
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format);
    print_clean(stream, style, text, strlen(text));
}

/* A reviewer must see every byte that a patch adds, also those that text_printable() drops as harmless in a log. */
static void diff_line_reveal(const char *line, size_t size, Buffer *out) {
    for (size_t i = 0; i < size; i++) {
        if (line[i] == '\033' || line[i] == '\r')
            buffer_puts(out, line[i] == '\r' ? "^M" : "\\x1b");
        else
            buffer_append(out, line + i, 1);
    }
}

static Style diff_line_style(const char *line, bool *in_header) {
    if (text_after(line, "diff --git "))
        *in_header = true;
    if (text_after(line, "@@")) {
        *in_header = false;
        return STYLE_CYAN;
    }
    if (*in_header)
        return STYLE_BOLD;
    return line[0] == '+' ? STYLE_GREEN : line[0] == '-' ? STYLE_RED : STYLE_PLAIN;
}

void print_diff(FILE *stream, const char *diff, size_t size) {
    bool in_header = true;

    for (size_t at = 0; at < size;) {
        const char *end = memchr(diff + at, '\n', size - at);
        size_t length = end ? (size_t) (end - diff) - at : size - at;
        SCOPED(buffer_release) Buffer line = {0};

        diff_line_reveal(diff + at, length, &line);
        print_clean(stream, diff_line_style(buffer_text(&line), &in_header), buffer_text(&line), line.size);
        fputc('\n', stream);
        at += length + 1;
    }
}

static void bytes_drop(json_t *value) {
    const char *key = NULL;
    json_t *member = NULL;
    void *next = NULL;

    FOR_EACH_ITEM (item, value)
        bytes_drop(item);
    json_object_foreach_safe (value, next, key, member) {
        if (json_is_string(member) && text_ends_with(key, "_bytes"))
            json_object_del(value, key);
        else
            bytes_drop(member);
    }
}

void print_json(const json_t *value) {
    SCOPED(json_release) json_t *copy = json_deep_copy(value);

    bytes_drop(copy);
    /* In ASCII, no control character of any script reaches a terminal. */
    json_dumpf(copy, stdout, JSON_ENCODE_ANY | (isatty(STDOUT_FILENO) ? JSON_INDENT(2) | JSON_ENSURE_ASCII : 0));
    fputc('\n', stdout);
}

int print_result(bool json, const json_t *document, const char *format, ...) {
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format);
    if (json)
        print_json(document);
    else
        print_clean(stdout, STYLE_PLAIN, text, strlen(text));
    return EXIT_DONE;
}

void print_patch(const json_t *document) {
    SCOPED(buffer_release) Buffer patch = {0};

    json_bytes_read(json_object_get(document, "patch_bytes"), &patch);
    if (isatty(STDOUT_FILENO))
        print_diff(stdout, buffer_text(&patch), patch.size);
    else
        (void) fwrite(buffer_text(&patch), 1, patch.size, stdout);
    (void) fflush(stdout);
}

void print_names(const json_t *names) {
    FOR_EACH_ITEM (name, names)
        print_styled(stdout, STYLE_PLAIN, "  %s\n", json_string_value(name) ?: "");
}

void print_alerts(FILE *stream, const json_t *alerts) {
    SCOPED(renderer_release) Renderer words = {0};

    FOR_EACH_ITEM (alert, alerts) {
        print_styled(stream, STYLE_YELLOW, "Alert: %s\n", words_alert(&words, alert));
        print_styled(stream, STYLE_PLAIN, "  %s\n\n", words_alert_advice(&words, alert));
    }
}
