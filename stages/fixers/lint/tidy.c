/* clang-tidy's messages, followed by the YAML of its --export-fixes. */
#include "base/text.h"
#include "config/document.h"
#include "stages/fixers/lint/dialect.h"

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

bool tidy_read(const char *text, Findings *out) {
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
