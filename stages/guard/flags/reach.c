#include "base/fs.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/common/shell.h"
#include "stages/guard/flags/flags.h"
#include "stages/prepare/detect.h"

enum { SCRIPT_LIMIT = 64 };

/* Goals and package scripts that run the product, and that no check is likely to call. */
#define NO_CHECK "run|start|serve|dev|demo|watch|install|clean|release|deploy|bench"

typedef struct Search {
    const Guard *guard;
    Reach *reach;
    Strings queue; /* Files to read, in the order found. */
} Search;

static void file_enqueue(Search *search, const char *path) {
    if (path_is_clean(path) && !strings_contain(&search->queue, path))
        strings_add(&search->queue, path);
}

static void manifest_enqueue(Search *search, const char *name) {
    SCOPED(memory_release) char *path = path_within(search->guard->prefix, name);
    file_enqueue(search, path);
}

/* With one side of the comparison a file in the commit, the other is the program's output. */
static void comparison_note(Search *search, const Strings *words) {
    const Guard *guard = search->guard;
    SCOPED(strings_release) Strings files = {0};

    for (size_t i = 1; i < words->count; i++) {
        SCOPED(memory_release) char *path = shell_path(guard->prefix, words->items[i]);
        SCOPED(buffer_release) Buffer text = {0};
        if (path_is_clean(path) && detect_read(guard->repo, guard->base, "", path, &text))
            strings_add(&files, path);
    }
    if (files.count == 1 && glob_match_words("*.txt *.out *.ok *.ref *.log *.stdout", files.items[0]))
        strings_add(&search->reach->expected, files.items[0]);
}

static void command_note(Search *search, const Strings *words) {
    const char *program = path_name(words->items[0]);
    Reach *reach = search->reach;

    if (glob_match_words("make gmake", program)) {
        manifest_enqueue(search, "Makefile");
        /* The usual goals count too: the one that was named may depend on them. */
        strings_split(&reach->goals, "all check lint", strlen("all check lint"), ' ');
        strings_extend(&reach->goals, words);
    }
    if (glob_match_words("npm yarn pnpm bun", program))
        manifest_enqueue(search, "package.json");
    if (glob_match_words("diff cmp", program))
        comparison_note(search, words);
    for (size_t i = 1; words->items[i]; i++) {
        const char *word = words->items[i], *equals = strchr(word, '='),
                   *value = equals ? equals + 1 : words->items[i + 1];
        if (value && text_equal(word, "-m") && text_after(program, "python"))
            strings_add(&reach->modules, value);
        else if (value &&
                 match_text("^--?(?:config(?:-file)?|rcfile|ignore-path|exclude-from|suppressions|require)(?:=|$)",
                            word))
            strings_adopt(&reach->scripts, shell_path(search->guard->prefix, value));
    }
}

/* A script may call the project's own program, or read in its library. Only their names tell these from its helpers. */
static bool is_code_under_test(const ShellCommands *commands, const char *path) {
    if (match_text(
            "(?i)check|lint|verify|valid|test|assert|helper|common|suite|gate|(?:^|/)(?:run|(?:scripts?|tools|ci)/)",
            path))
        return false;
    for (const Strings *words = commands->items; words && words < commands->items + commands->count; words++)
        if (words->count > 1 && match_text("^(?:\\.|source)$", words->items[0]) &&
            text_equal(path_name(words->items[1]), path_name(path)))
            return true;
    return glob_match_words("*.py *.js *.mjs *.cjs *.ts *.rb *.pl *.php *.lua", path);
}

/* 'calls' is the part of the text whose programs may be part of the check; if it is the text itself, all are. */
static void shell_note(Search *search, const char *text, const char *calls, const char *folder) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};
    SCOPED(strings_release) Strings scripts = {0};

    shell_split(text, &commands);
    for (size_t i = 0; i < commands.count; i++)
        command_note(search, &commands.items[i]);
    shell_scripts(calls, search->guard->prefix, &scripts);
    shell_scripts(calls, folder, &scripts);
    FOR_EACH_STRING (path, &scripts) {
        if (calls != text && is_code_under_test(&commands, path))
            continue;
        strings_add(&search->reach->scripts, path);
        file_enqueue(search, path);
    }
}

static void recipes_read(const Buffer *makefile, Buffer *out) {
    SCOPED(buffer_release) Buffer checking = {0};
    SCOPED(strings_release) Strings lines = {0};

    match_remove("^(?:" NO_CHECK ")[ \\t]*:.*\\n(?:\\t.*\\n?)*", makefile, &checking);
    (void) match_all("^\\t[@+-]*(.*)", &checking, &lines);
    FOR_EACH_STRING (line, &lines) {
        /* A variable in the program's place is most likely an interpreter. */
        bool indirect = match_text("^\\$[({](?:PYTHON\\w*|PY|NODE|SHELL|SH|BASH|PERL|RUBY)[)}]", line);
        buffer_printf(out, "%s%s\n", indirect ? "sh" : "", indirect ? line + strcspn(line, ")}") + 1 : line);
    }
}

static void package_scripts_read(const Buffer *content, Buffer *out) {
    SCOPED(json_release) json_t *package = json_loads(buffer_text(content), 0, NULL);

    FOR_EACH_PAIR (name, script, json_object_get(package, "scripts"))
        if (json_is_string(script) && !match_text("^(?:" NO_CHECK ")\\b", name))
            buffer_printf(out, "%s\n", json_string_value(script));
}

/* A program whose output a script looks at, or that a test runs, is the thing being checked. */
static void calls_select(const char *path, const Buffer *text, Buffer *out) {
    SCOPED(buffer_release) Buffer relative = {0};

    /* A script's own folder is searched anyway. */
    match_remove("\\$\\(dirname [^)\\n]*\\)/|\\$\\{0%/\\*\\}/", text, &relative);
    if (path_is_test(path))
        match_remove("^(?!.*(?i:check|lint|verify|test|assert|helper|common)[\\w-]*\\.(?:sh|bash)\\b).*", &relative,
                     out);
    else
        match_remove("^.*(?:(?:\\$\\(|`)(?:\\.|sh|bash|python|node)|\\|\\s*(?:grep|diff|cmp)\\b|>(?!\\s*(?:&|/dev/"
                     "null|\\S*log))).*",
                     &relative, out);
}

static void script_read(Search *search, const char *path) {
    SCOPED(buffer_release) Buffer content = {0}, text = {0}, calls = {0};
    const char *name = path_name(path);

    if (!detect_read(search->guard->repo, search->guard->base, "", path, &content))
        return;
    if (glob_match_words("Makefile *.mk", name))
        recipes_read(&content, &text);
    else if (text_equal(name, "package.json"))
        package_scripts_read(&content, &text);
    else if (glob_match_words("*.sh *.bash", name) ||
             (!strchr(name, '.') && !match_text("\\A#!(?!.*sh\\b)", buffer_text(&content))))
        buffer_puts(&text, buffer_text(&content));
    else if (!path_is_test(path))
        buffer_puts(&search->reach->runners, buffer_text(&content));
    calls_select(path, &text, &calls);
    SCOPED(memory_release) char *folder = xstrndup(path, (size_t) (name - path));
    shell_note(search, buffer_text(&text), buffer_text(&calls), folder);
}

void reach_find(const Guard *guard, Reach *ret_reach) {
    Search search = {.guard = guard, .reach = ret_reach};
    const char *setup = guard->project->setup;

    shell_note(&search, setup, setup, guard->prefix);
    /* What a service runs is the code under test, but these decide what the check meets. */
    FOR_EACH_ITEM (service, guard->project->services)
        for (const char *const *key = (const char *[]){"init", "seed", "ready", NULL}; *key; key++)
            shell_note(&search, json_get_label(service, *key), json_get_label(service, *key), guard->prefix);
    FOR_EACH_CHECK (check, guard->project)
        shell_note(&search, check->run, check->run, guard->prefix);
    for (size_t i = 0; i < search.queue.count && i < SCRIPT_LIMIT; i++)
        script_read(&search, search.queue.items[i]);
    strings_release(&search.queue);
}

void reach_release(Reach *reach) {
    strings_release(&reach->scripts);
    strings_release(&reach->expected);
    strings_release(&reach->goals);
    strings_release(&reach->modules);
    buffer_release(&reach->runners);
}
