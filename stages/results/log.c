/* A check's whole output: which parsers read it, and what in it makes their results incomplete. */
#include "stages/results/parse.h"
#include "stages/results/pattern.h"

static const char *trouble_in(const Strings *lines) {
    static struct {
        Pattern sign;
        const char *gap;
    } troubles[] = {
        {{.source = "^(?:!++ (?:stopping after|Interrupted|KeyboardInterrupt|_pytest|xdist)|INTERNALERROR>|"
                    "Test Suites: .* of \\d++ total)"},
         "the tests were stopped early"},
        {{.source = "^(?:panic: |fatal error: |Fatal Python error|==\\d++==ERROR: |\\[gw\\d++\\] node down|"
                    " *+process didn't exit successfully: .*\\(signal|(?:.*: )?(?:Segmentation fault|Aborted|Killed)"
                    "(?: \\(core dumped\\))?$)"},
         "a program crashed"},
        {{.source = "^(?:FAIL\\t.* \\[(?:build|setup) failed\\]|error: could not compile|_++ ERROR collecting |"
                    "  ● Test suite failed to run|ERROR: .*\\(unittest\\.loader\\.|ERROR: (?:setUp|tearDown)"
                    "(?:Class|Module) | ++\\d++\\) (?:\"(?:before|after) (?:all|each)\" hook|Uncaught error outside))"},
         "some tests could not be built, loaded or set up"},
        {{.source = "^(?:FAIL Required test coverage|ERROR: Coverage |Jest: .*(?:threshold|[cC]overage)|"
                    "(?:ℹ|#) Error: | › \\d++ snapshots? (?:files? )?obsolete)"},
         "something failed besides the tests"},
    };

    for (size_t i = 0; i < COUNT_OF(troubles); i++)
        if (lines_have(lines, &troubles[i].sign))
            return troubles[i].gap;
    return NULL;
}

const char *test_log_trouble(const char *data, size_t size) {
    SCOPED(strings_release) Strings lines = {0};

    lines_read_log(data, size, &lines);
    return trouble_in(&lines);
}

void test_log_parse(const char *data, size_t size, TestResults *ret_results) {
    static Pattern tap = {.source = "^(?:1\\.\\.\\d++(?: #|$)|(?:not )?ok \\d++(?: |$))"};
    static Pattern cut = {.source = "^\\[darn left out "};
    SCOPED(strings_release) Strings lines = {0};

    lines_read_log(data, size, &lines);
    if (lines_have(&lines, &tap) && tap_parse_lines(&lines, ret_results, &(Error){0}) < 0)
        ret_results->gap = "there are too many tests to name";
    runners_parse_lines(&lines, ret_results);
    if (size > LOG_LIMIT || lines_have(&lines, &cut))
        ret_results->gap = "part of the output was left out";
    ret_results->gap = trouble_in(&lines) ?: ret_results->gap;
}
