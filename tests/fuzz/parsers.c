/* What comes from sandboxes, repositories, models and CI logs. */
#include "base/quantity.h"
#include "base/text.h"
#include "config/config.h"
#include "forge/log.h"
#include "fuzz.h"
#include "gateway/proxy/request.h"
#include "stages/common/glob.h"
#include "stages/common/shell.h"
#include "stages/fixers/agent/dialect.h"
#include "stages/fixers/fixer.h"
#include "stages/results/digest.h"
#include "stages/results/parse.h"
#include "stages/tools/dialect.h"

static void assert_utf8(const char *text, size_t limit) {
    SCOPED(json_release) json_t *valid = json_string(text);
    assert(valid && strlen(text) <= limit);
}

static void results_run(const char *name, const Buffer *input) {
    SCOPED(results_release) TestResults results = {0};

    if (text_equal(name, "test-log"))
        test_log_parse(input->data, input->size, &results);
    else if ((text_equal(name, "tap") ? tap_parse : junit_parse)(input->data, input->size, &results, &(Error){0}) < 0)
        return;
    for (size_t i = 0; i < results.count; i++) {
        assert_utf8(results.items[i].id, SIZE_MAX);
        assert(results_find(&results, results.items[i].id) == &results.items[i]);
    }
}

static void digest_run(const char *name, const Buffer *input) {
    FailureDigest digest = failure_digest(&(FailureOutput){.log = input->data, .size = input->size, .origin = name});

    assert_utf8(digest.excerpt, EXCERPT_BYTES);
    free(digest.excerpt);
}

static void fixes_run(const char *name, const Buffer *input) {
    static const char *const dialects[] = {"rustc", "clang-tidy", "fix-it"};
    static char text[] = "\xef\xbb\xbfint caf\xc3\xa9 = 1\r\n\xf0\x9f\x98\x80\n\nend";

    (void) name;
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        SCOPED(findings_release) Findings findings = {0};
        SCOPED(buffer_release) Buffer out = {0};
        (void) dialect_read(dialects[i], input->data, &findings);
        findings_apply(&findings, "a", &(Buffer){.data = text, .size = sizeof text - 1}, &out);
    }
}

static void model_run(const char *name, const Buffer *input) {
    SCOPED(completion_release) Completion reply = {0};

    if (completion_parse(text_equal(name, "openai") ? &dialect_openai : &dialect_anthropic, input->data, input->size, 1,
                         &reply, &(Error){0}) >= 0)
        FOR_EACH_ITEM (call, reply.calls)
            assert(json_get_text(call, "id"));
}

static void ci_log_run(const char *name, const Buffer *input) {
    const size_t limit = 64 + input->size % 2 * 4000;
    bool cut = false;
    SCOPED(memory_release)
    char *clean = joblog_clean(input->data, input->size, limit, (const char *[]){"hunter22", NULL}, &cut);

    (void) name;
    assert_utf8(clean, limit);
    assert(!strpbrk(clean, "\033\r") && !strstr(clean, "hunter22"));
    json_decref(joblog_merge(input->data, input->size));
}

static void recipe_run(const char *name, const Buffer *input) {
    SCOPED(json_release) json_t *recipe = NULL;
    Error err = {0};

    if (config_parse_recipe(name, input, fixer_kind_at, &recipe, &err) < 0)
        assert(text_after(err.message, name));
}

static void request_run(const char *name, const Buffer *input) {
    SCOPED(request_release) ProxyRequest request = {0};

    (void) name;
    if (request_parse(input->data, input->size, &request, &(Error){0}) >= 0)
        FOR_EACH_STRING (header, &request.headers)
            assert(!strpbrk(header, "\r\n"));
}

static void shell_run(const char *name, const Buffer *input) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};
    SCOPED(strings_release) Strings scripts = {0};

    shell_split(input->data, &commands);
    for (size_t i = 0; i < commands.count; i++)
        assert(commands.items[i].count > 0);
    shell_scripts(input->data, name, &scripts);
}

/* The first line is the pattern, and the rest is the path. */
static void glob_run(const char *name, const Buffer *input) {
    size_t length = strcspn(input->data, "\n");
    SCOPED(memory_release) char *pattern = xstrndup(input->data, length);
    const char *path = input->data + length + (length < input->size);

    (void) name;
    (void) glob_match(pattern, path, GLOB_EXACT_CASE);
    (void) glob_match_words(pattern, path);
}

static void quantity_run(const char *name, const Buffer *input) {
    uint64_t value = 0;
    unsigned minutes = 0;

    (void) name;
    assert(duration_parse(input->data, &value, &(Error){0}) < 0 || value <= 3660 * USEC_PER_DAY);
    assert(size_parse(input->data, &value, &(Error){0}) < 0 || value <= MIB * GIB);
    assert(time_of_day_parse(input->data, &minutes, &(Error){0}) < 0 || minutes < 24 * 60);
}

const FuzzTarget parser_targets[] = {
    {"tap", results_run},       {"junit", results_run},
    {"test-log", results_run},  {"digest", digest_run},
    {"fixes", fixes_run},       {"openai", model_run},
    {"anthropic", model_run},   {"ci-log", ci_log_run},
    {"recipe", recipe_run},     {"request", request_run},
    {"shell", shell_run},       {"glob", glob_run},
    {"quantity", quantity_run}, {0},
};
