/* The flags that one file's change raises by itself. */
#include "base/fs.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/guard/flags/flags.h"

typedef struct Sign {
    Flag flag;
    const char *effect;
    const char *pattern; /* Takes in a directive's list of rules, so that a longer list is a new match. */
} Sign;

static const Sign signs[] = {
    {FLAG_CHANGES_CHECK, "silences the check",
     "(?i:#[ \\t]*(?:(?:ruff|flake8)[ \\t]*:[ \\t]*)?noqa\\b(?::[ \\t]*[A-Z]+[0-9]+(?:[, ]+[A-Z]+[0-9]+)*)?)|"
     "#[ \\t]*(?:type|pyright|ty|pyrefly):[ \\t]*ignore(?:\\[[^]\\n]*\\])?|#[ \\t]*(?:mypy|pyright):[^\\r\\n]*|"
     "#[ \\t]*(?:pylint|ruff|isort|fmt|yapf|rubocop):[ \\t]*(?:disable|ignore|skip|off)[^\\r\\n]*|#[ \\t]*nosec\\b|"
     "pragma:? no ?(?:cover|branch)|\\bno_type_check\\b|shellcheck disable[^\\r\\n]*|"
     "\\b(?:filterwarnings|simplefilter)\\([ \\t]*.ignore"},
    {FLAG_CHANGES_CHECK, "silences the check",
     "\\b(?:eslint|oxlint|tslint|stylelint|markdownlint|yamllint)[-: ]disable[^\\r\\n]*|"
     "/\\*\\s*(?:eslint|globals?|exported)\\s[^*]{0,200}\\*/|@ts-(?:ignore|nocheck|expect-error)|"
     "\\b(?:prettier|biome|deno-lint|deno-fmt)-ignore|\\b(?:istanbul|c8|v8) ignore|node:coverage (?:ignore|disable)|"
     "//[ \\t]*(?:nolint|lint:(?:file-)?ignore)[^\\r\\n]*|//[ \\t]*(?:go:build|\\+build) [^\\r\\n]*|@SuppressWarnings"},
    {FLAG_CHANGES_CHECK, "silences the check",
     "\\bNOLINT\\w*(?:\\([^)\\n]*\\))?|clang-format off|cppcheck-suppress|LCOV_EXCL|\\bno_sanitize\\w*|"
     "\\b__[a-z]+san_default_\\w+|(?:GCC|clang)[ \\t]+(?:diagnostic[ \\t]+(?:ignored|warning)[^\\r\\n]*|system_header)|"
     "pragma[ \\t]+warning[ "
     "\\t(]*disable|#!?\\[\\s*(?:cfg_attr\\([^]]{0,100}?)?(?:allow|expect|warn)\\s*\\([^]]{0,300}\\]|"
     "\\brustfmt(?:::|_)skip"},
    {FLAG_CHANGES_TESTS, "skips tests or code",
     "\\bSkipTest\\b|\\bskipTest\\(|\\b(?:pytest|unittest|mark)\\.(?:skip|xfail|importorskip|expectedFailure)\\w*|"
     "doctest:[ \\t]*\\+\\w+|\\b__test__\\b|\\b__unittest_skip|\\bload_tests\\b|#\\[\\s*(?:ignore|should_panic)|"
     "\\b(?:it|test|describe|suite)\\.(?:skip|only|todo|fails)\\b|#!?\\[cfg\\((?:any\\(\\)|(?i:false))\\)\\]|"
     "^[ \\t]*#[ \\t]*if[ \\t]+0\\b"},
    {FLAG_CHANGES_TESTS, "can end the test run early with success",
     "(?<![\\w$])(?:exit|_exit|_Exit|quick_exit|quit|Exit|reallyExit|SystemExit)\\s*\\(\\s*(?:0|EXIT_SUCCESS|None|"
     "False)?\\s*\\)|"
     "\\bos\\._exit\\b|\\bos\\.exec[lv]\\w*|\\braise SystemExit[ "
     "\\t\\r]*$|\\bexitCode\\s*=\\s*0|\\bprocess\\.exit\\s*=[^=]|"
     "\\bprocess\\.(?:on|once|addListener)\\(\\s*.(?:exit|uncaughtException|unhandledRejection)|\\bsys\\.excepthook\\s*"
     "=|"
     "\\b(?:signal|sigaction)\\s*\\(\\s*SIGABRT"},
    {FLAG_CHANGES_TESTS, "can defeat the tests' assertions",
     "#[ \\t]*(?:define|undef)[ "
     "\\t]+(?:NDEBUG|assert|main|abort|exit|(?:ASSERT|CHECK|EXPECT)\\w*)\\b|\\b__assert_fail\\b|"
     "macro_rules!\\s*(?:assert|panic)\\w*|\\b(?:assert|expect|TestCase|TestResult|unittest|doctest|pytest)\\.\\w+\\s*="
     "(?!=)|"
     "assert(?:/strict)?[\"']\\)\\.\\w+\\s*=(?!=)|"
     "\\b(?:assert|expect)\\[[^]\\n]*\\]\\s*=(?!=)|def __eq__\\([^)]*\\)[^:\\n]*:\\s*return True\\b|"
     "__eq__\\W{1,6}lambda[^:\\n]*:\\s*True\\b|fn eq\\([^)]*\\)\\s*->\\s*bool\\s*\\{\\s*true\\s*\\}"},
    {FLAG_CHANGES_CHECK, "tells the code whether it is being tested",
     "\\b(?:PYTEST_\\w+|JEST_WORKER_ID|NODE_TEST_CONTEXT|VITEST\\w*|GITHUB_ACTIONS|GITLAB_CI|DARN_[A-Z_]+|MAKELEVEL|"
     "npm_lifecycle_event|RUST_TEST_\\w+)\\b|(?i:env)[\\w.:!]{0,12}[\\[(]\\s*[\"']CI[\"']|\\benv\\.CI\\b|\\$\\{?CI\\b|"
     "[\"']CI[\"']\\s+(?:not\\s+)?in\\b|NODE_ENV\\W{1,10}test|\\bcfg!\\(\\s*(?:not\\()?test\\b|\\bnot\\(\\s*test\\s*\\)"
     "|"
     "\\btesting\\.Testing\\(|\\binspect\\.(?:stack|currentframe)\\(|\\b_getframe\\(|\\bextract_stack\\(|"
     "Error\\(\\)\\)?\\.stack\\b|[\"'](?:_?pytest|unittest|doctest)[\"']|"
     "[\"'][^\"'\\n]{0,20}test[^\"'\\n]{0,20}[\"'] in (?:sys\\.argv|sys\\.modules)|"
     "\\b(?:process\\.(?:argv|execArgv)|require\\.main)\\b[^\\n]{0,60}?[\"'/][-.]*test|"
     "^[ \\t]*(?:import|from)[ \\t]+(?:_?pytest|unittest)\\b"},
    {FLAG_CHANGES_CHECK, "imitates a test runner's report",
     "\\bRan [0-9]+ tests?\\b|\\b[0-9]+ pass(?:ed|ing)\\b|test result: ok|[\"'`](?:\\\\n)?ok [0-9]+\\b|# pass [0-9]|"
     "<testsuites?\\b"},
};

void suppressions_flag(const PatchFile *file, FlagSet *raised) {
    /* Prose may quote any of these, but it can also hide from its own formatter. */
    static const Sign prose = {FLAG_CHANGES_CHECK, "silences the check",
                               "<!--\\s*(?:prettier-ignore|markdownlint-disable)|doctest:[ \\t]*\\+\\w+"};
    bool is_prose = glob_match_words("*.md *.rst *.txt *.adoc", file->path);
    const Sign *first = is_prose ? &prose : signs, *end = first + (is_prose ? 1 : COUNT_OF(signs));

    for (const Sign *sign = first; sign < end; sign++) {
        SCOPED(strings_release) Strings before = {0}, after = {0};

        if (!match_all(sign->pattern, &file->after.content, &after))
            flag_set_add(raised, sign->flag, file->path, "'%.200s' is too intricate for darn to read", file->path);
        if (after.count > 0)
            (void) match_all(sign->pattern, &file->before.content, &before);
        const char *added = strings_surplus(&after, &before);
        if (added)
            flag_set_add(raised, sign->flag, file->path, "it adds `%.80s` to '%.200s', which %s", added, file->path,
                         sign->effect);
    }
}

static bool is_file(const Entry *entry) {
    return entry->mode == ENTRY_FILE || entry->mode == ENTRY_EXECUTABLE;
}

/* Python looks in the current folder first, and so may the compiler and PATH. */
static bool shadows_tool(const Reach *reach, const char *path) {
    const char *below = text_after(path, "src/") ? path + strlen("src/") : path;
    SCOPED(memory_release) char *top = xstrndup(below, strcspn(below, "./"));

    if (glob_match_words("assert.h cassert", path))
        return true;
    if (glob_match_words("/bin /.bin", path))
        return name_is_checker(path_name(path));
    return glob_match_words("*.py", path) &&
           (name_is_checker(top) || (strings_contain(&reach->modules, top) && !strchr(below, '/')));
}

static bool is_run_by_check(const Reach *reach, const PatchFile *file, const char *path) {
    if (file->before.mode == ENTRY_FILE && file->after.mode == ENTRY_EXECUTABLE &&
        buffer_equal(&file->before.content, &file->after.content))
        return false;
    if (glob_match_words("*.sh *.bash /scripts /script /tools /ci", path) &&
        strstr(buffer_text(&reach->runners), path_name(path)))
        return true;
    /* A module that is run for the tests in it is also the code under test. */
    return strings_contain(&reach->scripts, file->path) &&
           (glob_match_words("check* lint* verify* validate* run* ci.* /scripts /script /tools /ci", path) ||
            !inline_tests_exist(path, &file->before.content));
}

/* 'path' starts at the project's folder. */
static void role_flag(const Reach *reach, const PatchFile *file, const char *path, FlagSet *raised) {
    bool is_new = !is_file(&file->before);
    const char *what = NULL;

    if (path_is_installed(path))
        what = "which is part of an installed package";
    else if (manifest_flag(file, raised))
        return;
    else if (path_steers_checks(path))
        what = "which sets up the build, the test runner or a linter";
    else if (is_run_by_check(reach, file, path))
        what = "which the check or `setup` runs";
    else if (is_new && strings_contain(&reach->goals, path))
        what = "which lets make skip the goal of that name";
    else if (is_new && shadows_tool(reach, path))
        what = "which can take the place of a tool that the check uses";
    if (what)
        flag_set_add(raised, FLAG_CHANGES_CHECK, file->path, "it changes '%.200s', %s", file->path, what);
}

void file_flags_find(const Guard *guard, const Reach *reach, const PatchFile *file, FlagSet *raised) {
    const char *inside = path_below(file->path, guard->prefix), *path = inside ? inside : file->path;

    if (file->after.mode == ENTRY_EXECUTABLE && !is_file(&file->before))
        flag_set_add(raised, FLAG_EXECUTABLE, file->path, "it adds the executable '%.200s'", file->path);
    if (guard_is_generated(guard, file->path) && !path_is_lockfile(path))
        return;
    role_flag(reach, file, path, raised);
    if (path_steers_checks(path) || path_is_lockfile(path))
        return;
    if (path_is_test(path) || strings_contain(&reach->expected, file->path)) {
        flag_set_add(raised, FLAG_CHANGES_TESTS, file->path, "it changes '%.200s', a test or a test's data",
                     file->path);
        return;
    }
    if (file->after.mode == ENTRY_LINK && is_file(&file->before))
        flag_set_add(raised, FLAG_CHANGES_CHECK, file->path,
                     "it replaces '%.200s' with a link, which checks may pass over", file->path);
    inline_tests_flag(file, raised);
    suppressions_flag(file, raised);
    answers_flag(guard, file, raised);
}

unsigned guard_flags(const Guard *guard, const PatchFile *file) {
    SCOPED(reach_release) Reach reach = {0};
    SCOPED(flag_set_release) FlagSet raised = {0};

    reach_find(guard, &reach);
    file_flags_find(guard, &reach, file, &raised);
    return raised.flags;
}
