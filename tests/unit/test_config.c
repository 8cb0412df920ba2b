#include "base/process.h"
#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "config/config.h"
#include "scratch_fixture.h"
#include "unit.h"

#define SHOP "projects:\n  shop:\n    remote: /srv/shop.git\n"

static const Option run_options[] = {{.key = "run", .type = OPTION_TEXT, .required = true}, {0}};
static const Option file_options[] = {{.key = "file", .type = OPTION_PATH}, {0}};
static const Option hook_options[] = {{.key = "secret_file", .type = OPTION_SECRET_FILE, .required = true}, {0}};
static const Option copy_options[] = {
    {.key = "path", .type = OPTION_PATH, .required = true},
    {.key = "soak", .type = OPTION_DURATION, .fallback = "0s"},
    {.key = "room", .type = OPTION_SIZE, .most = GIB},
    {0},
};

static const ConfigKind *fixer_at(size_t index) {
    static const ConfigKind kinds[] = {{.name = "command", .options = run_options},
                                       {.name = "format", .options = file_options}};
    return index < COUNT_OF(kinds) ? &kinds[index] : NULL;
}

static const ConfigKind *stage_at(size_t index) {
    static const ConfigKind kinds[] = {{.name = "copy", .options = copy_options}, {.name = "pr", .publishes = true}};
    return index < COUNT_OF(kinds) ? &kinds[index] : NULL;
}

static const ConfigKind *source_at(size_t index) {
    static const ConfigKind kind = {.name = "generic", .options = hook_options};
    return index == 0 ? &kind : NULL;
}

static int try_load(const char *data, size_t size, json_t **ret_config, Error *err) {
    scratch_write("secret", "s3cret\n", 7);
    scratch_write("darn.yaml", data, size);
    return config_load("darn.yaml", &(ConfigKinds){stage_at, fixer_at, source_at, NULL}, ret_config, err);
}

static json_t *load_bytes(const char *data, size_t size) {
    json_t *config = NULL;
    Error err = {0};

    if (try_load(data, size, &config, &err) < 0)
        fail_msg("%s", err.message);
    return config;
}

static json_t *load(const char *text) {
    return load_bytes(text, strlen(text));
}

static const json_t *shop_key(const json_t *config, const char *key) {
    return json_object_get(json_object_get(json_object_get(config, "projects"), "shop"), key);
}

static void assert_refused(const char *text, const char *cause) {
    SCOPED(json_release) json_t *config = NULL;
    Error err = {0};

    if (try_load(text, strlen(text), &config, &err) != -EINVAL)
        fail_msg("not refused with \"%s\"", cause);
    assert_contains(err.message, cause);
}

TEST(defaults_are_filled_in) {
    SCOPED(json_release) json_t *config = load(SHOP);

    assert_int_equal(json_get_label(config, "file")[0], '/');
    json_object_del(config, "file");
    assert_json(config,
                "{'listen': '127.0.0.1:7420', 'concurrency': 2, 'projects': {'shop': {'name': 'shop',"
                " 'remote': '/srv/shop.git', 'branch': 'main', 'ref': 'refs/heads/main', 'poll_check': true,"
                " 'hooks': {}, 'env': {}, 'protect': [], 'allow': [], 'generated': [], 'timeout': 600000000,"
                " 'stale': {'commits': 0, 'age': 86400000000, 'overlap': true, 'environment': true}, 'daily': {},"
                " 'stages': {}, 'pipelines': {'branch': [], 'pull_request': [], 'files': []}}},"
                " 'retention': {'logs': 2592000000000, 'incidents': 15552000000000},"
                " 'access': {'session': 43200000000}, 'secret_files': []}");
}

static const char full[] = SHOP "    branch: refs/heads/release/é\n"
                                "    poll: 250ms\n"
                                "    nightly: 2:30\n"
                                "    hooks: {generic: {secret_file: ./secret}}\n"
                                "    watch: {path: /srv/my dev/}\n"
                                "    env: {DEBUG: no, LEVEL: 010, EMPTY: ''}\n"
                                "    protect: '*.pem'\n"
                                "    setup: |\n      one\n      two\n"
                                "    check: true\n"
                                "    fixers:\n"
                                "      - use: format\n"
                                "      - {name: gen, run: make gen, round: 2}\n"
                                "    pipelines: {branch: [sandbox, verify, b, a]}\n"
                                "    stages:\n"
                                "      a: &a {type: copy, path: /a, approve: Off, room: 2M}\n"
                                "      b: {soak: 1m 30s, path: /b, <<: *a, auto: gen}\n";

static void values_get_the_type_of_their_key(void **state) {
    SCOPED(json_release) json_t *config = load(full);
    SCOPED(memory_release) char *hooks = xformat("{'generic': {'secret_file': '%s/secret'}}", (char *) *state);

    assert_json(shop_key(config, "branch"), "'release/é'");
    assert_json(shop_key(config, "poll"), "250000");
    assert_json(shop_key(config, "poll_check"), "false");
    assert_json(shop_key(config, "nightly"), "'02:30'");
    assert_json(shop_key(config, "hooks"), hooks);
    assert_json(shop_key(config, "watch"), "{'path': '/srv/my dev', 'idle': 120000000}");
    assert_json(shop_key(config, "env"), "{'DEBUG': 'no', 'LEVEL': '010', 'EMPTY': ''}");
    assert_json(shop_key(config, "protect"), "['*.pem']");
    assert_json(shop_key(config, "setup"), "'one\\ntwo\\n'");
    assert_json(shop_key(config, "checks"), "[{'name': 'check', 'run': 'true'}]");
    assert_json(shop_key(config, "fixers"), "[{'name': 'format', 'use': 'format', 'round': 1},"
                                            " {'name': 'gen', 'use': 'command', 'round': 2, 'run': 'make gen'}]");
    assert_json(json_object_get(shop_key(config, "pipelines"), "branch"), "['b', 'a']");
    assert_json(json_object_get(shop_key(config, "stages"), "b"),
                "{'name': 'b', 'type': 'copy', 'approve': false, 'auto': ['gen'], 'path': '/b', 'soak': 90000000,"
                " 'room': 2097152, 'approval_ttl': 86400000000}");
}

TEST(the_first_of_several_merged_mappings_wins) {
    SCOPED(json_release)
    json_t *config = load("x-a: &a {branch: one}\nx-b: &b {branch: two, poll: 1s}\n" SHOP "    <<: [*a, *b]\n");

    assert_json(shop_key(config, "branch"), "'one'");
    assert_json(shop_key(config, "poll"), "1000000");
}

TEST(mistakes_name_their_line_and_cause) {
    static const char *const cases[][2] = {
        {"", "darn.yaml:1: the file needs the key 'projects'"},
        {"- a\n", ":1: the file must be a mapping"},
        {"projcts: {}\n", ":1: unknown key 'projcts'; the nearest is 'projects'"},
        {SHOP "listen: 7420\n", ":4: listen: '7420' is not an IP address and a port"},
        {SHOP "listen: 127.0.0.1:65536\n", ":4: listen: the port must be"},
        {SHOP "    active: 22-6\n", ":4: active: "},
        {SHOP "    active: 6:00-06:00\n", ":4: active: '6:00-06:00' starts when it ends"},
        {SHOP "    daily: {incident: 3}\n", ":4: unknown key 'incident'; the nearest is 'incidents'"},
        {SHOP "concurrency: 0\n", ":4: concurrency: must be at least 1"},
        {SHOP "concurrency: 99999999999999999999\n", "is out of range"},
        {SHOP "---\nprojects: {}\n", ":4: a second YAML document"},
        {"projects:\n  a/b: {remote: /r}\n", ":2: 'a/b' cannot name a project"},
        {"projects:\n  shop:\n", ":2: the project 'shop' needs the key 'remote'"},
        {"projects:\n  shop: {remote: '-oX:y'}\n", ":2: remote: an address"},
        {"projects:\n  shop: {remote: ~/shop}\n", ":2: remote: '~' would depend"},
        {SHOP "    remote: /b\n", ":4: duplicate key 'remote'; the first is on line 3"},
        {SHOP "\tcheck: x\n", ":4: this line is indented with a tab"},
        {SHOP "    check: a: b\n", ":4: not valid YAML"},
        {SHOP "    check: caf\xe9 x\n", "saved as UTF-8"},
        {SHOP "    check: ! grep -q bug log\n", ":4: YAML reads '!' as a tag"},
        {SHOP "    check: [ -f done ]\n", ":4: check: must be one value, not a list"},
        {SHOP "    check: make\u00a0test\n", ":4: there is a no-break space"},
        {"listen:\u00a0localhost:80\n" SHOP, ":1: there is a no-break space"},
        {SHOP "    check:\n", ":4: check: has no value"},
        {SHOP "    check: \"a\\0b\"\n", ":4: a value holds a NUL"},
        {SHOP "    env: &e {A: *e}\n", ":4: '*e' names no anchor"},
        {SHOP "    env: [A=1]\n", ":4: env must be a mapping"},
        {SHOP "    poll: 60\n", ":4: poll: '60' is not a duration"},
        {SHOP "    poll: 0s\n", ":4: poll: must be at least 10ms"},
        {SHOP "    poll_check: true\n", ":4: poll_check: has no effect without 'poll'"},
        {SHOP "    nightly: '24:00'\n", ":4: nightly: '24:00' is not a time of day"},
        {SHOP "    branch: a..b\n", ":4: branch: 'a..b' is not a branch or ref name"},
        {SHOP "    branch: refs/tags/v1\n", ":4: branch: 'refs/tags/v1' is not a branch"},
        {SHOP "    check: a\n    checks: [{name: b, run: b}]\n", ":5: 'checks' and the 'check' on line 4 exclude"},
        {SHOP "    checks: []\n", ":4: checks: takes 1 to 64 items"},
        {SHOP "    checks: [{name: b, run: b, reports: ../a}]\n", ":4: reports: '../a' must be a pattern"},
        {SHOP "    network:\n    - npm\n    - https://a.example/\n", ":6: network: "},
        {SHOP "    limits: {memroy: 1G}\n", ":4: unknown key 'memroy'; the nearest is 'memory'"},
        {SHOP "    limits: {memory: 512}\n", ":4: memory: must be at least 16M"},
        {SHOP "    limits: {cpus: nan}\n", ":4: cpus: must be a number"},
        {SHOP "    runtime: runc\n", ":4: runtime: must be crun or runsc"},
        {SHOP "    runtime: {trusted: runsc, untrusted: crun}\n", ":4: runtime: untrusted work may not"},
        {SHOP "    rootfs: /srv/root\n", ":4: rootfs: '/srv/root' is not a name"},
        {SHOP "    routes: {a: {url: 'https://u:p@a.example', secret_file: secret}}\n", ":4: url: must be an http"},
        {SHOP "    hooks: {jenkins: {}}\n", ":4: unknown hook source 'jenkins'"},
        {SHOP "    hooks: {generic: {secret_file: gone}}\n", ":4: secret_file: cannot read"},
        {SHOP "    fixers: [{run: x, count: 9}]\n", ":4: count: must be at most 8"},
        {SHOP "    fixers: [{use: fromat}]\n", "the nearest is 'format'"},
        {SHOP "    fixers: [{use: format, run: x}]\n", ":4: unknown key 'run'"},
        {SHOP "    fixers:\n    - run: a\n    - run: b\n", ":6: fixers: line 5 has the name 'command' already"},
        {SHOP "    pipelines: {branch: [verify, sandbox]}\n", ":4: branch: a pipeline starts with sandbox, verify"},
        {SHOP "    pipelines: {files: [sandbox]}\n", ":4: files: a pipeline starts with sandbox, verify"},
        {SHOP "    pipelines: {branch: [sandbox, verify, pul]}\n", ":4: unknown stage 'pul'; the nearest is"},
        {SHOP "    pipelines: {branch: [sandbox, verify, dev]}\n", ":4: unknown stage 'dev'"},
        {SHOP "    pipelines: {branch: [sandbox, verify, a, a]}\n    stages: {a: {type: copy, path: /a}}\n",
         ":4: branch: the stage 'a' is listed twice"},
        {SHOP "    stages: {verify: {type: copy, path: /a}}\n", ":4: the stage 'verify' is built in"},
        {SHOP "    stages: {a: {typ: copy, path: /a}}\n", ":4: unknown key 'typ'; the nearest is 'type'"},
        {SHOP "    stages: {a: {path: /a}}\n", ":4: the stage 'a' needs the key 'type', one of: copy"},
        {SHOP "    stages: {a: {type: push}}\n", ":4: unknown stage type 'push'"},
        {SHOP "    stages: {a: {type: copy, path: /a, approve: never}}\n", ":4: approve: must be true or false"},
        {SHOP "    stages: {a: {type: copy, path: /a, room: 2G}}\n", ":4: room: must be at most 1G"},
        {SHOP "    fixers: [{use: format}]\n    stages: {a: {type: copy, path: /a, auto: [fmt]}}\n",
         ":5: unknown fixer 'fmt'; the nearest is 'format'"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

TEST(size_depth_and_alias_expansion_are_bounded) {
    SCOPED(buffer_release) Buffer large = {0}, deep = {0}, laughs = {0};

    buffer_printf(&large, SHOP "#%*s", (int) MIB, "");
    assert_refused(large.data, "larger than 1M");
    for (int i = 0; i < 100000; i++)
        buffer_puts(&deep, "[");
    assert_refused(deep.data, "more than 32 levels");
    buffer_puts(&laughs, "x-0: &a0 ha\n");
    for (int i = 0; i < 60; i++)
        buffer_printf(&laughs, "x-%d: &a%d [*a%d, *a%d]\n", i + 1, i + 1, i, i);
    assert_refused(laughs.data, "with its aliases written out");
}

static int recipe_parse(const char *text, json_t **ret_recipe, Error *err) {
    const Buffer buffer = {.data = (char *) text, .size = strlen(text)};
    return config_parse_recipe(".darn.yaml", &buffer, fixer_at, ret_recipe, err);
}

TEST(sandbox_keys_are_the_operators_alone) {
    static const char *const cases[][3] = {
        {"network", "npm", "['npm']"},
        {"expose", "[/srv/a, /srv/b/]", "['/srv/a', '/srv/b']"},
        {"env", "{A: b}", "{'A': 'b'}"},
        {"rootfs", "trixie", "'trixie'"},
        {"limits", "{memory: 1G, cpus: 0.5, pids: 64}", "{'memory': 1073741824, 'cpus': 500, 'pids': 64}"},
        {"runtime", "runsc", "{'trusted': 'runsc', 'untrusted': 'runsc'}"},
        {"runtime", "{untrusted: runsc}", "{'untrusted': 'runsc'}"},
        {"routes", "{}", "[]"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(memory_release) char *line = xformat("%s: %s\n", cases[i][0], cases[i][1]);
        SCOPED(memory_release) char *text = xformat(SHOP "    %s", line), *expected = xformat("[%s]", cases[i][2]);
        SCOPED(json_release) json_t *config = load(text), *refused = NULL;
        SCOPED(json_release) json_t *loaded = json_pack("[O]", shop_key(config, cases[i][0]));
        Error err = {0};
        assert_json(loaded, expected);
        assert_int_equal(recipe_parse(line, &refused, &err), -EINVAL);
        assert_contains(err.message, ".darn.yaml:1: a repository may not set");
    }
}

TEST(a_repository_may_say_only_what_to_run) {
    SCOPED(json_release) json_t *empty = NULL, *recipe = NULL, *refused = NULL;
    Error err = {0};

    assert_int_equal(recipe_parse("# nothing\n", &empty, &err), 0);
    assert_json(empty, "{}");
    assert_int_equal(recipe_parse("setup: a\nchecks: [{name: b, run: c, env: {D: e}}]", &recipe, &err), 0);
    assert_json(recipe, "{'setup': 'a', 'checks': [{'name': 'b', 'run': 'c', 'env': {'D': 'e'}}]}");
    assert_int_equal(recipe_parse("check: a\nstages: {}", &refused, &err), -EINVAL);
    assert_contains(err.message, ".darn.yaml:2: unknown key 'stages'");
    assert_int_equal(recipe_parse("fixers: [{use: format, file: /srv/a}]", &refused, &err), -EINVAL);
    assert_contains(err.message, "only the operator's file");
}

TEST(a_secret_loses_only_its_final_line_end) {
    static const char *const cases[][2] = {{"a", "a"},       {"a\n", "a"}, {" a \r\n", " a "},
                                           {"a\n\n", "a\n"}, {"\n", NULL}, {"", NULL}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(secret_release) Buffer secret = {0};
        scratch_write("secret", cases[i][0], strlen(cases[i][0]));
        assert_int_equal(secret_read("secret", &secret, &(Error){0}), cases[i][1] ? 0 : -EINVAL);
        assert_true(text_equal(secret.data, cases[i][1]));
    }
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_int_equal(secret_read("pipe", &(Buffer){0}, &(Error){0}), -EINVAL);
}

TEST(a_damaged_file_loads_or_is_refused_with_its_line) {
    static const char marks[] = "\n\t :-[]{},&*!|>'\"#%?<~\\\xff";
    unsigned seed = 1, loaded = 0;

    for (int round = 0; round < 3000; round++) {
        SCOPED(memory_release) char *text = xstrdup(full);
        SCOPED(json_release) json_t *config = NULL;
        Error err = {0};
        for (int edits = 1 + rand_r(&seed) % 3; edits > 0; edits--)
            text[rand_r(&seed) % (sizeof full - 1)] = marks[rand_r(&seed) % sizeof marks];

        int r = try_load(text, sizeof full - 1, &config, &err);
        const char *line = text_after(err.message, "darn.yaml:");
        assert_true(r == 0 ? config != NULL : r == -EINVAL && line && strtol(line, NULL, 10) > 0);
        loaded += r == 0;
    }
    assert_in_range(loaded, 1, 1500);
}

TEST(ref_names_are_judged_as_git_judges_them) {
    static const char *const pieces[] = {"a", "b", "é", "x", "/", "/",  ".", ".lock",
                                         "@", "{", "-", " ", "~", "\\", "\n"};
    unsigned seed = 2;

    for (int round = 0; round < 200; round++) {
        SCOPED(buffer_release) Buffer name = {0};
        SCOPED(memory_release) char *ref = NULL;
        SCOPED(process_result_release) ProcessResult git = {0};
        buffer_puts(&name, "refs/pull/");
        for (int count = rand_r(&seed) % 5; count > 0; count--)
            buffer_puts(&name, pieces[rand_r(&seed) % COUNT_OF(pieces)]);

        ProcessRun run = {.process.argv = (const char *[]){"git", "check-ref-format", name.data, NULL}};
        assert_int_equal(process_run(&run, &git, &(Error){0}), 0);
        if ((ref_parse(name.data, &ref, &(Error){0}) == 0) != (git.status == 0))
            fail_msg("git and darn differ on '%s'", name.data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(defaults_are_filled_in),
        scratch_test(values_get_the_type_of_their_key),
        scratch_test(the_first_of_several_merged_mappings_wins),
        scratch_test(mistakes_name_their_line_and_cause),
        scratch_test(size_depth_and_alias_expansion_are_bounded),
        scratch_test(sandbox_keys_are_the_operators_alone),
        scratch_test(a_repository_may_say_only_what_to_run),
        scratch_test(a_secret_loses_only_its_final_line_end),
        scratch_test(a_damaged_file_loads_or_is_refused_with_its_line),
        scratch_test(ref_names_are_judged_as_git_judges_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
