#include "stages/tools/tool.h"

#include <fnmatch.h>

#include "base/embed.h"
#include "base/fields.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "config/config.h"
#include "stages/common/pattern.h"

#define OPERATOR_FOLDER "/etc/darn/tools"
#define FILE_LIMIT (64 * KIB)
enum { TOOL_LIMIT = 1000, LAUNCHER_LIMIT = 6 };

/* Each file's name and then its text, with a NUL after both. */
EMBED_BYTES(tool_files, TOOL_FILES);

static json_t *files; /* By name. The tools point into it. */
static Tool *tools;
static Error fault;

static int file_add(const char *path, const Buffer *text, Error *err) {
    SCOPED(memory_release) char *name = xstrndup(path_name(path), (size_t) (strrchr(path, '.') - path_name(path)));
    json_t *tool = NULL;

    if (!text_is_name(name))
        return error_set(err, -EINVAL, "%s: a tool's name is up to 64 letters, digits, '.', '_' and '-'", path);
    int r = config_parse_tool(path, text, &tool, err);
    if (r >= 0)
        json_object_set_new(files, name, tool);
    return r;
}

static int folder_add(const char *folder, bool optional, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    if (optional && access(folder, F_OK) < 0)
        return 0;
    int r = directory_list(AT_FDCWD, folder, &names, err);
    if (r >= 0 && names.count > TOOL_LIMIT)
        return error_set(err, -EINVAL, "'%s' holds more than %d files", folder, TOOL_LIMIT);
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        SCOPED(buffer_release) Buffer text = {0};
        if (r >= 0 && *name != '.' && (text_ends_with(name, ".yml") || text_ends_with(name, ".yaml")) &&
            (r = file_read(AT_FDCWD, path, FILE_LIMIT, &text, err)) >= 0)
            r = file_add(path, &text, err);
    }
    return r;
}

static Tool tool_read(const char *name, const json_t *json) {
    static const char *const kinds[] = {"format", "lint", "expect", NULL};
#define KEY(member) FIELD(ToolFix, member)
    /* clang-format off */
    static const Field fix_fields[] = {
        FIELD_ENUM(ToolFix, fixer, kinds), KEY(run), KEY(when), KEY(shows), KEY(finds), KEY(sign), KEY(report),
        KEY(guess), KEY(usual), KEY(guessed_rules), KEY(only_in_code), {0},
    };
    /* clang-format on */
    static const Field fields[] = {FIELD(Tool, programs), FIELD(Tool, drop),    FIELD(Tool, focus),
                                   FIELD(Tool, rules),    FIELD(Tool, version), {0}};
    Tool tool = {.name = name};

    fields_read(fields, json, &tool);
    FOR_EACH_ITEM (fix, json_object_get(json, "fixes"))
        fields_read(fix_fields, fix, ARRAY_PUSH(tool.fixes, tool.fix_count));
    return tool;
}

static void tools_read(void) {
    const char *chosen = getenv("DARN_TOOLS");
    size_t count = 0;

    files = json_object();
    for (const char *at = tool_files, *text; at < tool_files + EMBEDDED_SIZE(tool_files); at = strchr(text, 0) + 1) {
        text = strchr(at, 0) + 1;
        (void) file_add(at, &(Buffer){.data = (char *) text, .size = strlen(text)}, &fault);
    }
    if (fault.code == 0)
        (void) folder_add(text_empty(chosen) ? OPERATOR_FOLDER : chosen, text_empty(chosen), &fault);
    FOR_EACH_PAIR (name, tool, files)
        *ARRAY_PUSH(tools, count) = tool_read(name, tool);
    *ARRAY_PUSH(tools, count) = (Tool){0};
}

const Tool *tools_known(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, tools_read);
    return tools;
}

int tools_load(Error *err) {
    (void) tools_known();
    return fault.code < 0 ? error_set(err, -EINVAL, "%s", fault.message) : 0;
}

/* Without its folder, a version, a script's ending, or the target that a compiler has before its name. */
static bool word_names(const char *word, const json_t *programs) {
    static Pattern extras = {.source =
                                 "^\\w++(?:-\\w++)?-linux-\\w++-|@.*|-?[\\d.]++$|(?:\\.cli)?\\.(?:[cm]?js|py|sh|exe)$"};
    SCOPED(memory_release) char *name = xstrndup(path_name(word), strnlen(path_name(word), NAME_MAX));

    if (json_has_string(programs, name))
        return true;
    pattern_replace(&extras, "", &name);
    return json_has_string(programs, name);
}

size_t tool_launcher_size(const Tool *tool, const Strings *words) {
    if (words->count == 0 || word_names(words->items[0], tool->programs))
        return words->count > 0;
    const char *first = path_name(words->items[0]);
    bool is_go = text_equal(first, "go") && TEXT_IS_ANY(words->items[1], "run", "tool");
    size_t at = is_go ? 2 : 1;

    if (!is_go && !MATCHES("^(?:(?:python|pypy|ruby|perl)[\\d.]*+t?|node(?:js)?|(?:ba|da)?sh|env|bun)$", first, NULL))
        return 0;
    for (; at < words->count && at < LAUNCHER_LIMIT && *words->items[at] == '-'; at++)
        if (TEXT_IS_ANY(words->items[at], "-c", "-ec"))
            return 0;
    return at < words->count && word_names(words->items[at], tool->programs) ? at + 1 : 0;
}

/* How many words from here on the entry of "drop" takes: "--check", or "--format VALUE", which may be one word. */
static size_t entry_takes(const char *entry, char *const *words) {
    SCOPED(memory_release) char *option = xstrndup(entry, strcspn(entry, " "));
    bool has_value = strchr(entry, ' ');

    if (fnmatch(option, *words, 0) == 0)
        return has_value && words[1] ? 2 : 1;
    return has_value && text_after(text_after(*words, option) ?: "", "=");
}

void tool_arguments_keep(const Tool *tool, char *const *arguments, Strings *out) {
    for (bool options = true; *arguments;) {
        size_t dropped = 0;

        options &= !text_equal(*arguments, "--");
        FOR_EACH_ITEM (entry, options ? tool->drop : NULL)
            dropped = dropped ?: entry_takes(json_string_value(entry), arguments);
        if (dropped == 0)
            strings_add(out, *arguments);
        arguments += dropped ?: 1;
    }
}
