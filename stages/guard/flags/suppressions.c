#include "stages/common/glob.h"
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
