#include <yaml.h>

#include "base/json.h"
#include "base/text.h"
#include "stages/fixers/lint/dialect.h"

enum { DEPTH_LIMIT = 12, MESSAGES_LIMIT = 1024 * 1024 };

/* The next value, with every scalar a string. NULL at the end of a collection, and with *failed after an error. */
static json_t *value_read(yaml_parser_t *parser, unsigned depth, bool *failed) { /* NOLINT(misc-no-recursion) */
    yaml_event_t event;

    if (*failed || depth > DEPTH_LIMIT || !yaml_parser_parse(parser, &event)) {
        *failed = true;
        return NULL;
    }
    yaml_event_type_t type = event.type;
    json_t *value =
        type == YAML_SCALAR_EVENT ? json_textn((const char *) event.data.scalar.value, event.data.scalar.length) : NULL;
    yaml_event_delete(&event);

    if (type == YAML_STREAM_START_EVENT || type == YAML_DOCUMENT_START_EVENT)
        return value_read(parser, depth, failed);
    if (type == YAML_SEQUENCE_START_EVENT) {
        value = json_array();
        for (json_t *item; (item = value_read(parser, depth + 1, failed));)
            json_array_append_new(value, item);
    } else if (type == YAML_MAPPING_START_EVENT) {
        value = json_object();
        for (json_t *key; (key = value_read(parser, depth + 1, failed)); json_decref(key))
            json_object_set_new(value, json_string_value(key), value_read(parser, depth + 1, failed));
    }
    *failed |= type == YAML_ALIAS_EVENT;
    return value;
}

static json_t *document_read(const char *text) {
    yaml_parser_t parser;
    bool failed = false;

    if (!yaml_parser_initialize(&parser))
        return NULL;
    yaml_parser_set_input_string(&parser, (const unsigned char *) text, strlen(text));
    SCOPED(json_release) json_t *document = value_read(&parser, 0, &failed);
    yaml_parser_delete(&parser);
    return failed ? NULL : MOVE(document);
}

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
    SCOPED(json_release) json_t *document = start ? document_read(start) : NULL;
    SCOPED(strings_release) Strings errors = {0};

    if (!document)
        return false;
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
