#include "stages/tools/dialect.h"

#include <ctype.h>

#include "base/json.h"
#include "base/text.h"
#include "config/document.h"

/* fix-it:"FILE":{LINE:COLUMN-LINE:COLUMN}:"TEXT" belongs to the message before it. */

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

/* The lines of -fdiagnostics-parseable-fixits, among a compiler's messages. */
static bool fixit_read(const char *text, Findings *out) {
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

/* clang-tidy's messages, followed by the YAML of its --export-fixes. */

enum { MESSAGES_LIMIT = 1024 * 1024 };

static int64_t number_of(const json_t *object, const char *key) {
    const char *text = json_get_label(object, key);
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits < 10 && !text[digits] ? strtoll(text, NULL, 10) : -1;
}

static void replacement_read(const json_t *replacement, const char *folder, Finding *finding) {
    const char *name = json_get_label(replacement, "FilePath");
    SCOPED(memory_release) char *path = *name == '/' || !*folder ? xstrdup(name) : xformat("%s/%s", folder, name);
    int64_t offset = number_of(replacement, "Offset"), length = number_of(replacement, "Length");

    finding_edit(finding, path, (Position){.at = offset}, (Position){.at = length < 0 ? -1 : offset + length},
                 json_get_text(replacement, "ReplacementText"));
}

/* Older versions export a warning that counts as an error as a warning, so only the messages tell. */
static void errors_gather(const char *text, size_t size, Strings *out) {
    SCOPED(memory_release) char *plain = text_printable(text, size < MESSAGES_LIMIT ? size : MESSAGES_LIMIT, true);
    SCOPED(strings_release) Strings lines = {0};

    strings_split(&lines, plain, strlen(plain), '\n');
    FOR_EACH_STRING (line, &lines) {
        const char *names = strrchr(line, '[');
        if (names && text_ends_with(names, ",-warnings-as-errors]"))
            strings_split(out, names + 1, strlen(names + 1), ',');
    }
    strings_sort(out);
}

/* clang-tidy's messages, followed by its --export-fixes. */
static bool tidy_read(const char *text, Findings *out) {
    const char *start = strstr(text, "---\nMainSourceFile:");
    SCOPED(document_release) Document yaml = {0};
    SCOPED(strings_release) Strings errors = {0};

    if (!start || document_parse("fixes", &(Buffer){.data = (char *) start, .size = strlen(start)}, &yaml,
                                 IGNORE_ERROR("such a report offers no fix")) < 0)
        return false;
    SCOPED(json_release) json_t *document = node_to_json(yaml.root);
    errors_gather(text, (size_t) (start - text), &errors);
    FOR_EACH_ITEM (diagnostic, json_object_get(document, "Diagnostics")) {
        const char *rule = json_get_label(diagnostic, "DiagnosticName");
        bool fatal = text_equal(json_get_text(diagnostic, "Level"), "Error") || strings_search(&errors, rule);
        Finding *finding = findings_add(out, rule, fatal, COUNT_BYTES);
        /* Those under "Notes" are alternatives, which --fix leaves too. */
        FOR_EACH_ITEM (replacement, json_object_get(json_object_get(diagnostic, "DiagnosticMessage"), "Replacements"))
            replacement_read(replacement, json_get_label(diagnostic, "BuildDirectory"), finding);
    }
    return true;
}

/* What is no integer lies in no file. */
static Position offset_of(const json_t *value) {
    return (Position){.at = json_is_integer(value) ? json_integer_value(value) : -1};
}

static bool rustc_help_is(const json_t *help, const char *applicability) {
    const json_t *spans = json_object_get(help, "spans");

    FOR_EACH_ITEM (span, spans)
        if (!text_equal(json_get_text(span, "suggestion_applicability"), applicability))
            return false;
    return json_array_size(spans) > 0;
}

static void rustc_read_one(const json_t *message, const char *applicability, Findings *out) {
    const char *rule = json_get_text(json_object_get(message, "code"), "code") ?: "syntax";
    Finding *finding = findings_add(out, rule, text_equal(json_get_text(message, "level"), "error"), COUNT_BYTES);

    FOR_EACH_ITEM (help, json_object_get(message, "children")) {
        if (!rustc_help_is(help, applicability))
            continue;
        FOR_EACH_ITEM (span, json_object_get(help, "spans"))
            finding_edit(finding, json_get_text(span, "file_name"), offset_of(json_object_get(span, "byte_start")),
                         offset_of(json_object_get(span, "byte_end")), json_get_text(span, "suggested_replacement"));
        return; /* Any further ones are alternatives. */
    }
}

static bool rustc_lines_read(const char *text, const char *applicability, Findings *out) {
    bool understood = false;

    for (const char *line = text, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        SCOPED(json_release) json_t *message = *line == '{' ? json_loadb(line, (size_t) (end - line), 0, NULL) : NULL;
        if (json_get_text(message, "level")) {
            rustc_read_one(message, applicability, out);
            understood = true;
        }
    }
    return understood;
}

static bool rustc_read(const char *text, Findings *out) {
    return rustc_lines_read(text, "MachineApplicable", out);
}

static bool rustc_guesses_read(const char *text, Findings *out) {
    return rustc_lines_read(text, "MaybeIncorrect", out);
}

bool dialect_read(const char *dialect, const char *text, Findings *out) {
    static const struct {
        const char *name;
        bool (*read)(const char *text, Findings *out);
    } dialects[] = {{"rustc", rustc_read},
                    {"rustc-guesses", rustc_guesses_read},
                    {"clang-tidy", tidy_read},
                    {"fix-it", fixit_read}};

    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        if (text_equal(dialects[i].name, dialect))
            return dialects[i].read(text, out);
    return false;
}
