/* A check's whole output: which parsers read it, and what in it makes their results incomplete. */
#include <pthread.h>

#include "base/text.h"
#include "base/utf8.h"
#include "stages/common/presets.h"
#include "stages/results/parse.h"

#define LOG_LIMIT ((size_t) 4 * 1024 * 1024)

static char *line_clean(const char *start, const char *end) {
    static Pattern escapes = {.source = "\\x1b(?:\\[[0-9;?]*+[A-Za-z]|\\(B|\\]8;[^\\x07\\x1b]*+(?:\\x07|\\x1b\\\\))"};
    static Pattern stamp = {.source = "^\\d{4}-\\d\\d-\\d\\dT[\\d:.]++Z(?: \\d\\d[OE][ +]| |$)(?:##\\[error\\])?"};

    while (end > start && end[-1] == '\r')
        end--;
    const char *overwritten = memrchr(start, '\r', (size_t) (end - start));
    start = overwritten ? overwritten + 1 : start;
    SCOPED(memory_release) char *raw = text_to_utf8(start, end - start < 2 * LINE_LIMIT ? end - start : 2 * LINE_LIMIT);
    if (strchr(raw, '\033'))
        pattern_replace(&escapes, "", &raw);
    if (*raw == '2')
        pattern_replace(&stamp, "", &raw);

    size_t size = strnlen(raw, LINE_LIMIT);
    while (size > 0 && (raw[size - 1] == ' ' || raw[size - 1] == '\t'))
        size--;
    return text_printable(raw, size, true);
}

void lines_read(const char *data, size_t size, Strings *out) {
    const char *end = data + size;

    if (size >= 3 && memcmp(data, UTF8_BOM, 3) == 0)
        data += 3;
    for (bool was_blank = false; data < end;) {
        const char *stop = memchr(data, '\n', (size_t) (end - data)) ?: end;
        if (stop > data || !was_blank)
            strings_adopt(out, line_clean(data, stop));
        was_blank = stop == data;
        data = stop + (stop < end);
    }
}

void lines_read_log(const char *data, size_t size, Strings *out) {
    size_t kept = size < LOG_LIMIT ? size : LOG_LIMIT;
    lines_read(data + size - kept, kept, out);
}

bool lines_have(const Strings *lines, Pattern *pattern) {
    FOR_EACH_STRING (line, lines)
        if (pattern_match(pattern, line, NULL))
            return true;
    return false;
}

static struct {
    const char *key; /* In config/runners.json. */
    const char *of_any_program, *gap;
    Pattern sign;
} troubles[] = {
    {"stopped", "", .gap = "the tests were stopped early"},
    {"crashed", "|==\\d++==ERROR: |(?:.*: )?(?:Segmentation fault|Aborted|Killed)(?: \\(core dumped\\))?$",
     .gap = "a program crashed"},
    {"unloaded", "", .gap = "some tests could not be built, loaded or set up"},
    {"other_failure", "", .gap = "something failed besides the tests"},
};

static void troubles_load(void) {
    for (size_t i = 0; i < COUNT_OF(troubles); i++) {
        SCOPED(memory_release) char *signs = presets_alternatives(PRESET_RUNNER, troubles[i].key);
        troubles[i].sign.source = xformat("^(?:%s%s)", signs, troubles[i].of_any_program);
    }
}

static const char *trouble_in(const Strings *lines) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, troubles_load);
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
    if (lines_have(&lines, &tap) && tap_parse_lines(&lines, ret_results, IGNORE_ERROR("the gap says so")) < 0)
        ret_results->gap = "there are too many tests to name";
    runners_parse_lines(&lines, ret_results);
    if (size > LOG_LIMIT || lines_have(&lines, &cut))
        ret_results->gap = "part of the output was left out";
    ret_results->gap = trouble_in(&lines) ?: ret_results->gap;
}
