#include "stages/results/runner.h"

#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"

enum { FIRST_SHELL_STATUS = 126 };

/* Words with nothing in them that could start another command. */
#define WORDS "(?:[^\\n;&|<>()`#\\\\'\"]|'[^'\\n]*+'|\"[^\"`$\\\\\\n]*+\")*+"
#define PREAMBLE "^\\s*+((?:(?:cd|cmake|export) " WORDS "&& *+)*+)(?:\\w++=[\\w./:,=-]*+ ++)*+"
#define LAUNCHER "(?:npx |(?:uv|poetry) run )?(?:[\\w./-]*/)?"
#define PYTHON "python[\\d.]*+ (?:-[BEIsSu]++ )*+-m "
#define CALL(program)                                                                                                  \
    { .source = PREAMBLE LAUNCHER program "(?: " WORDS ")?\\s*+$" }

static struct {
    Pattern call;
    TestRunner runner;
} runners[] = {
    {CALL("(?:" PYTHON ")?pytest"), {"pytest", 1, " -rpfE"}},
    {CALL(PYTHON "unittest"), {"unittest", 1, " -v"}},
    {CALL("go test"), {"go", 1, " -v"}},
    {CALL("cargo test"), {"cargo", 101, " --no-fail-fast"}},
    {CALL("ctest"), {"ctest", 8, ""}},
    {CALL("jest"), {"jest", 1, " --verbose"}},
    {CALL("mocha"), {"mocha", 0, ""}},
    {CALL("node --test"), {"node", 1, ""}},
};

typedef struct Tree {
    Repo *repo;
    const ObjectId *commit;
    const char *prefix;
} Tree;

static int tree_file_read(const Tree *tree, const char *name, Entry *ret_file) {
    SCOPED(memory_release) char *path = path_within(tree->prefix, name);
    return repo_read(tree->repo, tree->commit, path, MIB, ret_file, &(Error){0});
}

/* Alone among the runners, mocha does not say when it stopped at the first failure. */
static bool mocha_may_bail(const Tree *tree) {
    static const char *const names[] = {"package.json",   ".mocharc.js",  ".mocharc.cjs", ".mocharc.json",
                                        ".mocharc.jsonc", ".mocharc.yml", ".mocharc.yaml"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        SCOPED(entry_release) Entry file = {0};
        if (tree_file_read(tree, names[i], &file) < 0 || strstr(buffer_text(&file.content), "bail"))
            return true;
    }
    return false;
}

static const TestRunner *runner_called(const Tree *tree, const char *script) {
    Match match;

    if (MATCHES(" (?:-[a-z]*[xfb][a-z]*+|--?(?:exitfirst|maxfail|bail|failfast|stop-on-failure|stepwise|sw))(?:[ =]|$)",
                strrchr(script, '&') ?: script, NULL))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(runners); i++) {
        const TestRunner *runner = &runners[i].runner;
        if (!pattern_match(&runners[i].call, script, &match))
            continue;
        if (text_equal(runner->program, "mocha") &&
            (*match.group[1] || strstr(script, "--config") || mocha_may_bail(tree)))
            return NULL;
        /* Without it cargo stops after the first program with a failure, and after "--" it cannot be added. */
        if (text_equal(runner->program, "cargo") && strstr(script, " -- ") && !strstr(script, runner->naming))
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
        json_parse(buffer_text(&file.content), file.content.size, &package, &(Error){0}) < 0)
        return NULL;
    const json_t *scripts = json_object_get(package, "scripts");
    if (json_object_get(scripts, "pretest") || json_object_get(scripts, "posttest"))
        return NULL;
    return json_get_text(scripts, "test") ? xstrdup(json_get_label(scripts, "test")) : NULL;
}

const TestRunner *runner_of(const Check *check, Repo *repo, const ObjectId *commit, const char *prefix,
                            char **ret_script) {
    static const TestRunner vouched = {"", -1, ""};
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
