#include "stages/results/runner.h"

#include "base/quantity.h"
#include "stages/common/paths.h"

enum { FIRST_SHELL_STATUS = 126 };

typedef struct Tree {
    Repo *repo;
    const ObjectId *commit;
    const char *prefix;
} Tree;

static int tree_file_read(const Tree *tree, const char *name, Entry *ret_file) {
    SCOPED(memory_release) char *path = path_within(tree->prefix, name);
    return repo_read(tree->repo, tree->commit, path, MIB, ret_file,
                     IGNORE_ERROR("the check then counts as more than tests"));
}

static bool settings_may_bail(const Tree *tree, const json_t *names) {
    FOR_EACH_ITEM (name, names) {
        SCOPED(entry_release) Entry file = {0};
        if (tree_file_read(tree, json_string_value(name), &file) < 0 || strstr(buffer_text(&file.content), "bail"))
            return true;
    }
    return false;
}

static const TestRunner *runner_called(const Tree *tree, const char *script) {
    Match match;

    if (MATCHES(" (?:-[a-z]*[xfb][a-z]*+|--?(?:exitfirst|maxfail|bail|failfast|stop-on-failure|stepwise|sw))(?:[ =]|$)",
                strrchr(script, '&') ?: script, NULL))
        return NULL;
    for (TestRunner *runner = test_runners(); runner->name; runner++) {
        if (!runner->call.source || !pattern_match(&runner->call, script, &match))
            continue;
        /* After a `cd`, or with --config, its settings may be anywhere. */
        if (runner->bail_files &&
            (*match.group[1] || strstr(script, "--config") || settings_may_bail(tree, runner->bail_files)))
            return NULL;
        /* Nothing can be added after "--". */
        if (runner->needs_naming && strstr(script, " -- ") && !strstr(script, runner->naming))
            return NULL;
        return runner;
    }
    return NULL;
}

/* NULL if there is none, or if npm would run another script before or after it. The caller frees it. */
static char *npm_test_script(const Tree *tree) {
    SCOPED(entry_release) Entry file = {0};
    SCOPED(json_release) json_t *package = NULL;

    if (tree_file_read(tree, "package.json", &file) < 0 ||
        json_parse(buffer_text(&file.content), file.content.size, &package, IGNORE_ERROR("it has no script then")) < 0)
        return NULL;
    const json_t *scripts = json_object_get(package, "scripts");
    if (json_object_get(scripts, "pretest") || json_object_get(scripts, "posttest"))
        return NULL;
    return json_get_text(scripts, "test") ? xstrdup(json_get_label(scripts, "test")) : NULL;
}

const TestRunner *runner_of(const Check *check, Repo *repo, const ObjectId *commit, const char *prefix,
                            char **ret_script) {
    static const TestRunner vouched = {.name = "", .status = -1, .naming = ""};
    const Tree tree = {repo, commit, prefix};
    const char *run = check->run;
    SCOPED(memory_release)
    char *inner = MATCHES("^npm (?:run )?test\\s*+$", run, NULL) ? npm_test_script(&tree) : NULL;
    const char *script = inner ?: run;
    const TestRunner *runner = runner_called(&tree, script);

    if (!runner && check->only_tests)
        runner = &vouched;
    if (!runner || !ret_script)
        return runner;
    bool adds = *runner->naming && !strstr(script, runner->naming) && !strstr(script, " -- ");
    int size = (int) strlen(run);
    while (size > 0 && strchr(" \t\r\n", run[size - 1]))
        size--;
    *ret_script = adds ? xformat("%.*s%s%s", size, run, inner ? " --" : "", runner->naming) : xstrdup(run);
    return runner;
}

bool runner_blames_tests(const TestRunner *runner, int status, size_t failed) {
    if (runner->status < 0)
        return status < FIRST_SHELL_STATUS;
    return runner->status > 0 ? status == runner->status : (size_t) status == failed;
}
