/* The file that tells darn of one formatter, linter or test runner. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/text.h"
#include "config/loader.h"

enum { FIX_LIMIT = 32 };

static int pattern_check(const json_t *value, Error *err) {
    PCRE2_UCHAR message[120];
    PCRE2_SIZE offset = 0;
    int problem = 0;

    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR) json_string_value(value), PCRE2_ZERO_TERMINATED, 0, &problem, &offset, NULL);
    pcre2_code_free(code);
    /* Such a verb must come first in a pattern, and darn puts its own options there. */
    if (code && text_after(json_string_value(value), "(*"))
        return error_set(err, -EINVAL, "a pattern may not start with '(*'");
    if (code)
        return 0;
    pcre2_get_error_message(problem, message, sizeof message);
    return error_set(err, -EINVAL, "the pattern is wrong at character %zu: %s", offset, (const char *) message);
}

static int finder_check(const json_t *value, Error *err) {
    return strstr(json_string_value(value), "(?<file>") ? pattern_check(value, err)
                                                        : error_set(err, -EINVAL, "needs a group (?<file>...)");
}

static int fixer_check(const json_t *value, Error *err) {
    return TEXT_IS_ANY(json_string_value(value), "format", "lint", "expect")
               ? 0
               : error_set(err, -EINVAL, "must be format, lint or expect");
}

static int report_check(const json_t *value, Error *err) {
    return TEXT_IS_ANY(json_string_value(value), "fix-it", "rustc", "rustc-guesses", "clang-tidy")
               ? 0
               : error_set(err, -EINVAL, "must be fix-it, rustc, rustc-guesses or clang-tidy");
}

static const Option tool_options[] = {
    {.key = "programs", .type = OPTION_TEXT_LIST, .required = true},
    {.key = "drop", .type = OPTION_TEXT_LIST},
    {.key = "rules", .type = OPTION_TEXT, .check = pattern_check},
    {.key = "version", .type = OPTION_TEXT},
    {.key = "fixes", .type = OPTION_SECTION},
    {.key = "focus", .type = OPTION_SECTION},
    {0},
};

static const Option focus_options[] = {
    {.key = "shows", .type = OPTION_TEXT, .required = true, .check = pattern_check},
    {.key = "run", .type = OPTION_TEXT, .required = true},
    {.key = "none", .type = OPTION_TEXT, .check = pattern_check},
    {0},
};

static const Option fix_options[] = {
    {.key = "fixer", .type = OPTION_TEXT, .required = true, .check = fixer_check},
    {.key = "run", .type = OPTION_TEXT, .required = true},
    {.key = "when", .type = OPTION_TEXT, .check = pattern_check},
    {.key = "shows", .type = OPTION_TEXT, .check = pattern_check},
    {.key = "finds", .type = OPTION_TEXT, .check = finder_check},
    {.key = "sign", .type = OPTION_TEXT, .check = pattern_check},
    {.key = "usual", .type = OPTION_TEXT_LIST},
    {.key = "report", .type = OPTION_TEXT, .check = report_check},
    {.key = "guessed_rules", .type = OPTION_TEXT_LIST},
    {.key = "guess", .type = OPTION_TEXT},
    {.key = "only_in_code", .type = OPTION_BOOL},
    {0},
};

/* Reads the list under 'key', which may be absent, into that key of the tool. */
static int forms_read(const Loader *loader, const Node *root, const char *key, const Section *section, json_t *tool) {
    const Member *list = node_find(root, key);

    int r = list ? loader_expect_list(loader, list, 0, FIX_LIMIT) : 0;
    if (r < 0 || !list)
        return r;
    FOR_EACH_MEMBER (item, list->value) {
        json_t *form = json_object();
        json_array_append_new(json_object_get(tool, key), form);
        if ((r = loader_section(loader, item, section, form)) < 0)
            return r;
        if (!json_object_get(form, "sign") != !json_array_size(json_object_get(form, "usual")))
            return loader_fail(loader, item->line, "'sign' and 'usual' go together");
    }
    return 0;
}

int config_parse_tool(const char *origin, const Buffer *text, json_t **ret_tool, Error *err) {
    SCOPED(document_release) Document document = {0};
    SCOPED(json_release) json_t *tool = json_pack("{s:[], s:[]}", "fixes", "focus");
    const Loader loader = {origin, .err = err};

    int r = document_parse(origin, text, &document, err);
    if (r < 0)
        return r;
    const Member root = {"", document.root->line ?: 1, document.root};
    if ((r = loader_section(&loader, &root, &(Section){"a tool", .options = {tool_options}}, tool)) < 0)
        return r;
    if (!node_find(document.root, "fixes") && !node_find(document.root, "focus"))
        return loader_fail(&loader, root.line, "a tool needs 'fixes' or 'focus'");
    if ((r = forms_read(&loader, document.root, "fixes", &(Section){"a fix", .options = {fix_options}}, tool)) < 0 ||
        (r = forms_read(&loader, document.root, "focus", &(Section){"a focus", .options = {focus_options}}, tool)) < 0)
        return r;
    *ret_tool = MOVE(tool);
    return 0;
}
