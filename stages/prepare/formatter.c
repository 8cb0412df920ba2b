#include "stages/prepare/formatter.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/common/shell.h"
#include "stages/prepare/detect.h"
#include "stages/prepare/workspace.h"

/* $1 is the program, $2 the preset's script, and the rest are options. */
static const char formatter_script[] =
    "tool=$1 run=$2; shift 2\n"
    "for folder in node_modules/.bin .venv/bin venv/bin \"$DARN_TOP/node_modules/.bin\" "
    "\"$DARN_TOP/.venv/bin\"; do\n"
    "    if [ -x \"$folder/$tool\" ]; then tool=$folder/$tool; break; fi\n"
    "done\n"
    "command -v \"$tool\" >/dev/null || { echo \"$tool is not installed\"; exit 127; }\n"
    "exec xargs -0 /bin/sh -c \"$run\" \"$tool\" \"$@\"";

enum { EVIDENCE_CONFIGURED = 1, EVIDENCE_CALLED = 2, EVIDENCE_IN_LOG = 4 };

/* The checks, and the files that they most likely run in turn. */
static void commands_gather(Fork *fork, ShellCommands *out) {
    const Workspace *workspace = fork->workspace;
    const ObjectId *commit = &workspace->spec.commit;
    SCOPED(strings_release) Strings scripts = {0};
    SCOPED(buffer_release) Buffer text = {0};

    FOR_EACH_CHECK (check, workspace->spec.project) {
        shell_split(check->run, out);
        shell_scripts(check->run, workspace->prefix, &scripts);
    }
    strings_adopt(&scripts, path_within(workspace->prefix, "Makefile"));
    FOR_EACH_STRING (path, &scripts) {
        if (path_is_clean(path) && detect_read(fork->repo, commit, "", path, &text))
            shell_split(buffer_text(&text), out);
        buffer_release(&text);
    }
    (void) detect_read(fork->repo, commit, workspace->prefix, "package.json", &text);
    SCOPED(json_release) json_t *package = json_loads(buffer_text(&text), 0, NULL);
    FOR_EACH_PAIR (name, script, json_object_get(package, "scripts"))
        if (json_is_string(script))
            shell_split(json_string_value(script), out);
}

/* The program's name within the word, with any "-14" after it; NULL if the word does not call it. */
static const char *word_calls(const char *word, const char *program) {
    const char *name = path_name(word + strspn(word, "@-")), *rest = text_after(name, program);

    if (!rest || (*rest && (*rest != '-' || !rest[1] || rest[1 + strspn(rest + 1, "0123456789")])))
        return NULL;
    return name;
}

static void call_find(Formatter *formatter, const ShellCommands *commands) {
    for (size_t i = 0; i < commands->count; i++) {
        for (char *const *word = commands->items[i].items; *word; word++) {
            const char *name = word_calls(*word, json_get_label(formatter->preset, "name"));
            if (!name)
                continue;
            free(formatter->program);
            formatter->program = xstrdup(name);
            formatter->evidence |= EVIDENCE_CALLED;
            preset_options_take(formatter->preset, word + 1, &formatter->options);
            if (formatter->options.count > 0)
                return;
        }
    }
}

static bool is_configured(Fork *fork, const json_t *preset, const Strings *files) {
    const Workspace *workspace = fork->workspace;

    FOR_EACH_STRING (path, files)
        if (glob_match_array(json_object_get(preset, "configured_by"), path_name(path), GLOB_EXACT_CASE) &&
            !path_is_vendored(path))
            return true;
    FOR_EACH_PAIR (name, section, json_object_get(preset, "configured_in")) {
        SCOPED(buffer_release) Buffer text = {0};
        if (detect_read(fork->repo, &workspace->spec.commit, workspace->prefix, name, &text) &&
            strstr(buffer_text(&text), json_string_value(section)))
            return true;
    }
    return false;
}

static void formatter_release(Formatter *formatter) {
    free(formatter->program);
    strings_release(&formatter->options);
}

/* Keeps it, unless one for the same language is likelier. */
static void formatters_offer(Formatters *formatters, Formatter offered) {
    for (size_t i = 0; i < formatters->count; i++) {
        Formatter *rival = &formatters->items[i];
        if (!text_equal(json_get_text(rival->preset, "language"), json_get_text(offered.preset, "language")))
            continue;
        bool wins = offered.evidence > rival->evidence;
        formatter_release(wins ? rival : &offered);
        if (wins)
            *rival = offered;
        return;
    }
    if (offered.evidence > 0)
        *ARRAY_PUSH(formatters->items, formatters->count) = offered;
    else
        formatter_release(&offered);
}

void formatters_choose(Fork *fork, const Strings *files, const Buffer *log, Formatters *ret_formatters) {
    SCOPED(memory_release) char *output = text_printable(buffer_text(log), log->size, true);
    SCOPED(shell_commands_release) ShellCommands commands = {0};

    commands_gather(fork, &commands);
    FOR_EACH_PRESET (preset, PRESET_FORMATTER) {
        Formatter formatter = {.preset = preset, .program = xstrdup(json_get_label(preset, "name"))};
        call_find(&formatter, &commands);
        if (is_configured(fork, preset, files))
            formatter.evidence |= EVIDENCE_CONFIGURED;
        if (preset_shows(preset, output))
            formatter.evidence |= EVIDENCE_IN_LOG;
        formatters_offer(ret_formatters, formatter);
    }
}

void formatters_release(Formatters *formatters) {
    for (size_t i = 0; i < formatters->count; i++)
        formatter_release(&formatters->items[i]);
    free(formatters->items);
    *formatters = (Formatters){0};
}

/* The file that the text names, or NULL. The caller frees it. */
static char *file_named(const char *text, const char *root, const char *prefix, const Strings *files) {
    const char *absolute = path_below(text, root), *relative = text_after(text, "./");

    if (absolute)
        return strings_search(files, absolute) ? xstrdup(absolute) : NULL;
    SCOPED(memory_release) char *path = path_within(prefix, relative ? relative : text);
    if (strings_search(files, path))
        return MOVE(path);
    if (strings_search(files, text))
        return xstrdup(text);
    return text_after(text, "b/") && strings_search(files, text + 2) ? xstrdup(text + 2) : NULL;
}

/* The name in a line that reads like 'complaint' with "%s" in its place, or NULL. The caller frees it. */
static char *complaint_subject(const char *complaint, const char *line) {
    const char *hole = strstr(complaint, "%s"), *after = hole + 2;

    line += strspn(line, " ");
    if (strncmp(line, complaint, (size_t) (hole - complaint)) != 0 || !strstr(line, after))
        return NULL;
    line += hole - complaint;
    const char *position = strstr(line, " at line ");
    return xstrndup(line, position ? (size_t) (position - line) : strcspn(line, ":\t"));
}

void formatter_blames(const Formatter *formatter, const Buffer *log, const char *root, const char *prefix,
                      const Strings *files, Strings *out) {
    SCOPED(memory_release) char *output = text_printable(buffer_text(log), log->size, true);
    /* Any formatter's check may print a diff, or a bare list of files. */
    SCOPED(json_release) json_t *complaints = json_pack("[s, s, s]", "--- %s", "+++ %s", "%s");
    SCOPED(strings_release) Strings lines = {0};

    json_array_extend(complaints, json_object_get(formatter->preset, "complaints"));
    strings_split(&lines, output, strlen(output), '\n');
    FOR_EACH_STRING (line, &lines) {
        FOR_EACH_ITEM (complaint, complaints) {
            bool bare = text_equal(json_string_value(complaint), "%s");
            SCOPED(memory_release)
            char *name = bare ? xstrdup(line) : complaint_subject(json_string_value(complaint), line);
            SCOPED(memory_release) char *path = name ? file_named(name, root, prefix, files) : NULL;
            if (path && preset_handles(formatter->preset, path) && path_below(path, prefix))
                strings_adopt(out, MOVE(path));
        }
    }
}

int formatter_run(const Formatter *formatter, Fork *fork, const Strings *paths, const char *part, ForkRun *ret_run,
                  Error *err) {
    SCOPED(json_release) json_t *env = json_pack("{s:o}", "DARN_TOP", json_text(fork->workspace->root));
    SCOPED(strings_release) Strings arguments = {0};
    SCOPED(buffer_release) Buffer input = {0};

    FOR_EACH_STRING (path, paths)
        buffer_printf(&input, "./%s%c", path_below(path, fork->workspace->prefix), '\0');
    strings_add(&arguments, formatter->program);
    strings_add(&arguments, json_get_label(formatter->preset, "run"));
    FOR_EACH_STRING (option, &formatter->options)
        strings_add(&arguments, option);
    ForkCommand command = {.script = formatter_script,
                           .arguments = (const char *const *) arguments.items,
                           .env = env,
                           .input = &input,
                           .part = part};
    return fork_run(fork, &command, ret_run, err);
}
