#include "stages/fixers/lint/dialect.h"

#include "base/json.h"
#include "base/text.h"

/* A wrapper such as npx may print lines of its own around the array. */
static json_t *array_find(const char *text) {
    const char *start = *text == '[' ? text : strstr(text, "\n[");
    return start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
}

/* What is no integer lies in no file. */
static Position offset_of(const json_t *value) {
    return (Position){.at = json_is_integer(value) ? json_integer_value(value) : -1};
}

static Position ruff_position(const json_t *edit, const char *key) {
    const json_t *place = json_object_get(edit, key);
    return (Position){json_get_int(place, "row"), json_get_int(place, "column")};
}

static bool ruff_read(const char *text, Findings *out) {
    SCOPED(json_release) json_t *report = array_find(text);

    FOR_EACH_ITEM (item, report) {
        const json_t *fix = json_object_get(item, "fix");
        bool fatal = !text_equal(json_get_text(item, "severity"), "warning");
        Finding *finding = findings_add(out, json_get_label(item, "code"), fatal, COUNT_LINE_CHARACTERS);
        /* In a notebook, rows count from the cell. */
        if (!text_equal(json_get_text(fix, "applicability"), "safe") || json_is_integer(json_object_get(item, "cell")))
            continue;
        FOR_EACH_ITEM (edit, json_object_get(fix, "edits"))
            finding_edit(finding, json_get_text(item, "filename"), ruff_position(edit, "location"),
                         ruff_position(edit, "end_location"), json_get_text(edit, "content"));
    }
    return report;
}

/* Its "suggestions" may change behaviour, and are not read. */
static bool eslint_read(const char *text, Findings *out) {
    SCOPED(json_release) json_t *report = array_find(text);

    FOR_EACH_ITEM (file, report) {
        FOR_EACH_ITEM (message, json_object_get(file, "messages")) {
            const json_t *fix = json_object_get(message, "fix"), *range = json_object_get(fix, "range");
            bool fatal = json_get_int(message, "severity") == 2;
            Finding *finding = findings_add(out, json_get_label(message, "ruleId"), fatal, COUNT_UTF16);
            finding_edit(finding, json_get_text(file, "filePath"), offset_of(json_array_get(range, 0)),
                         offset_of(json_array_get(range, 1)), json_get_text(fix, "text"));
        }
    }
    return report;
}

static bool rustc_help_is_safe(const json_t *help) {
    const json_t *spans = json_object_get(help, "spans");

    FOR_EACH_ITEM (span, spans)
        if (!text_equal(json_get_text(span, "suggestion_applicability"), "MachineApplicable"))
            return false;
    return json_array_size(spans) > 0;
}

static void rustc_read_one(const json_t *message, Findings *out) {
    const char *rule = json_get_text(json_object_get(message, "code"), "code") ?: "syntax";
    Finding *finding = findings_add(out, rule, text_equal(json_get_text(message, "level"), "error"), COUNT_BYTES);

    FOR_EACH_ITEM (help, json_object_get(message, "children")) {
        if (!rustc_help_is_safe(help))
            continue;
        FOR_EACH_ITEM (span, json_object_get(help, "spans"))
            finding_edit(finding, json_get_text(span, "file_name"), offset_of(json_object_get(span, "byte_start")),
                         offset_of(json_object_get(span, "byte_end")), json_get_text(span, "suggested_replacement"));
        return; /* Any further ones are alternatives. */
    }
}

static bool rustc_read(const char *text, Findings *out) {
    bool understood = false;

    for (const char *line = text, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        SCOPED(json_release) json_t *message = *line == '{' ? json_loadb(line, (size_t) (end - line), 0, NULL) : NULL;
        if (json_get_text(message, "level")) {
            rustc_read_one(message, out);
            understood = true;
        }
    }
    return understood;
}

bool dialect_read(const char *dialect, const char *text, Findings *out) {
    static const struct {
        const char *name;
        bool (*read)(const char *text, Findings *out);
    } dialects[] = {{"ruff", ruff_read},
                    {"eslint", eslint_read},
                    {"rustc", rustc_read},
                    {"clang-tidy", tidy_read},
                    {"fix-it", fixit_read}};

    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        if (text_equal(dialects[i].name, dialect))
            return dialects[i].read(text, out);
    return false;
}
