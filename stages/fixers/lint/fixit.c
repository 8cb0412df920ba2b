/* fix-it:"FILE":{LINE:COLUMN-LINE:COLUMN}:"TEXT" belongs to the message before it. */
#include <ctype.h>

#include "base/text.h"
#include "stages/fixers/lint/dialect.h"

static bool is_octal(char digit) {
    return digit >= '0' && digit <= '7';
}

/* These three return what follows, or NULL, and pass NULL on. */
static const char *literal_skip(const char *at, const char *literal) {
    return at ? text_after(at, literal) : NULL;
}

static const char *quoted_read(const char *at, Buffer *out) {
    for (at = literal_skip(at, "\""); at && *at && *at != '"'; at++) {
        char byte = *at;
        if (byte == '\\' && at[1] >= '0' && at[1] <= '3' && is_octal(at[2]) && is_octal(at[3])) {
            byte = (char) ((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += 3;
        } else if (byte == '\\') {
            at++;
            byte = (char) (*at == 'n' ? '\n' : *at == 't' ? '\t' : *at == '\\' || *at == '"' ? *at : 0);
        }
        if (!byte)
            return NULL;
        buffer_append(out, &byte, 1);
    }
    return literal_skip(at, "\"");
}

static const char *number_read(const char *at, const char *separator, int64_t *ret_number) {
    char *end;

    if (!at || !isdigit((unsigned char) *at))
        return NULL;
    *ret_number = strtoll(at, &end, 10);
    return text_after(end, separator);
}

static void edit_read(const char *at, Finding *finding) {
    SCOPED(buffer_release) Buffer path = {0}, text = {0};
    Position start = {0}, end = {0};

    at = literal_skip(quoted_read(at, &path), ":{");
    at = number_read(number_read(at, ":", &start.line), "-", &start.at);
    at = number_read(number_read(at, ":", &end.line), "}:", &end.at);
    if (quoted_read(at, &text))
        finding_edit(finding, buffer_text(&path), start, end, buffer_text(&text));
    else
        finding_spoil(finding);
}

/* The option in brackets at the end of a message. The caller frees it. */
static char *rule_of(const char *line) {
    const char *option = strrchr(line, '[');
    return option && text_after(option, "[-") ? xstrndup(option + 1, strcspn(option + 1, "]")) : xstrdup("error");
}

bool fixit_read(const char *text, Findings *out) {
    Finding *finding = NULL;
    bool wanted = false;

    for (const char *at = text, *end; *at; at = end + (*end == '\n')) {
        end = strchrnul(at, '\n');
        SCOPED(memory_release) char *line = text_printable(at, (size_t) (end - at), false);
        const char *edit = text_after(line, "fix-it:");
        bool fatal = strstr(line, ": error: ") || strstr(line, ": fatal error: ");

        if (edit) {
            if (finding && wanted)
                edit_read(edit, finding);
        } else if (*line == ' ') {
            continue; /* Quoted source. */
        } else if (fatal || strstr(line, ": warning: ")) {
            SCOPED(memory_release) char *rule = rule_of(line);
            finding = findings_add(out, rule, fatal, COUNT_LINE_BYTES);
            wanted = true;
        } else if (strstr(line, ": note: ")) {
            /* A note's edit is one of several, or silences a warning. The exception is a missing header, which gcc
             * names once. */
            wanted =
                finding && finding->edit_count == 0 && (strstr(line, "#include <") || strstr(line, ": note: include "));
        }
    }
    return true;
}
