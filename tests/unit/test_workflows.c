/* Reading CI's files: expressions, matrices, versions, and what each job is taken to be. */
#include "git_fixture.h"
#include "stages/ci/matrix.h"
#include "stages/ci/reader.h"
#include "stages/prepare/job/tool_cache.h"

static json_t *parsed(const char *text) {
    SCOPED(memory_release) char *copy = xstrdup(text);

    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

static int expand(const char *expression, char **ret_text) {
    SCOPED(json_release)
    json_t *contexts =
        parsed("{'matrix': {'Node': 20, 'os': 'Linux', 'list': [{'n': 'a'}, {'n': 'b'}], 'off': false}}");
    SCOPED(json_release) json_t *template = json_sprintf("${{ %s }}", expression);

    err = (Error){0};
    return template_text(&(ExpressionScope){.contexts = contexts}, template, ret_text, &err);
}

TEST(expressions_have_the_values_that_actions_gives_them) {
    static const char *const rows[][2] = {
        {"matrix.node", "20"},
        {"MATRIX['os']", "Linux"},
        {"matrix.absent.deeper", ""},
        {"matrix.os == 'LINUX'", "true"},
        {"matrix.node == '20' && 'yes' || 'no'", "yes"},
        {"matrix.off || 0 || '' || null || 'last'", "last"},
        {"'' == 0 && null == false && 'a' != 0", "true"},
        {"!matrix.off == true", "true"},
        {"0xff > 2.5e1 && -1 <= 0 && 'a' < 'B'", "true"},
        {"'it''s }} here'", "it's }} here"},
        {"format('{{{0}}} {1}{0}', 'a', 1.5)", "{a} 1.5a"},
        {"join(matrix.list.*.n, '+')", "a+b"},
        {"contains(matrix.list.*.n, 'B') && !contains('abc', 'd')", "true"},
        {"startsWith(matrix.os, 'li') && endsWith(matrix.node, 0)", "true"},
        {"fromJSON('{\"a\": [1, 2]}').a[1]", "2"},
        {"toJSON(matrix.os)", "\"Linux\""},
        {"success() && always() && !failure() && !cancelled()", "true"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(memory_release) char *text = NULL;
        if (expand(rows[i][0], &text) != 0 || !text_equal(text, rows[i][1]))
            fail_msg("%s gave '%s': %s", rows[i][0], text, err.message);
    }
}

TEST(what_is_malformed_is_refused_and_what_a_run_decides_is_unknown) {
    static const char *const wrong[] = {"1 +", "(1", "'open", "matrix.", "nope(1)", "fromJSON('{')", "1 1"};
    SCOPED(memory_release) char *text = NULL, *deep = xalloc(1001);

    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        if (expand(wrong[i], &text) != -EINVAL)
            fail_msg("%s", wrong[i]);
    assert_int_equal(expand(memset(deep, '(', 1000), &text), -EINVAL);
    assert_int_equal(expand("steps.a.outputs.b == 'c'", &text), EXPRESSION_UNKNOWN);
}

/* Writes a random condition with as few brackets as its operators' order allows, and returns its value. */
static bool condition_write(unsigned depth, unsigned binding, Buffer *out) {
    static const char *const leaves[] = {"0", "matrix.os", "''", "1 < 2", "matrix.off", "'}}'"};
    unsigned kind = depth == 0 ? 3 : random_below(4), leaf = random_below(COUNT_OF(leaves));
    bool value = leaf % 2, bracketed = kind < binding || (kind == 3 && binding == 2);

    buffer_puts(out, bracketed ? "(" : "");
    if (kind < 2) {
        bool left = condition_write(depth - 1, kind, out);
        buffer_puts(out, kind ? " && " : "||");
        bool right = condition_write(depth - 1, kind, out);
        value = kind ? left && right : left || right;
    } else if (kind == 2) {
        buffer_puts(out, "!");
        value = !condition_write(depth - 1, kind, out);
    } else {
        buffer_puts(out, leaves[leaf]);
    }
    buffer_puts(out, bracketed ? ")" : "");
    return value;
}

TEST(random_conditions_agree_with_c_and_no_part_of_one_does_harm) {
    for (random_state = 1; random_state < 300;) {
        uint64_t seed = random_state;
        SCOPED(buffer_release) Buffer condition = {0};
        SCOPED(memory_release) char *text = NULL, *cut_text = NULL;

        buffer_puts(&condition, "!!(");
        bool value = condition_write(5, 0, &condition);
        buffer_puts(&condition, ")");
        if (expand(condition.data, &text) != 0 || !text_equal(text, value ? "true" : "false"))
            fail_msg("%s gave '%s': %s", condition.data, text, err.message);
        condition.data[3 + random_below(condition.size - 3)] = '\0';
        assert_int_equal(expand(condition.data, &cut_text), -EINVAL);
        random_state = seed + 1;
    }
}

TEST(a_matrix_is_the_product_less_its_exclusions_with_its_inclusions) {
    SCOPED(json_release)
    json_t *matrix = parsed("{'a': [1, 2], 'b': ['x', 'y'], 'exclude': [{'a': 1, 'b': 'y'}],"
                            " 'include': [{'c': 0}, {'a': 2, 'c': 5}, {'a': 3}]}");
    SCOPED(json_release)
    json_t *expected =
        parsed("[{'a': 1, 'b': 'x', 'c': 0}, {'a': 2, 'b': 'x', 'c': 5}, {'a': 2, 'b': 'y', 'c': 5}, {'a': 3}]");
    SCOPED(json_release) json_t *entries = NULL, *none = NULL, *wide = json_object();

    assert_ok(matrix_expand(matrix, &entries, &err));
    assert_int_equal(json_array_size(entries), json_array_size(expected));
    FOR_EACH_ITEM (entry, entries)
        assert_true(json_equal(json_object_get(entry, "values"), json_array_get(expected, entry_index)));
    for (const char *name = "abcdefghijklmnopqrstuvwxyz"; *name; name++)
        json_object_set_new(wide, name, parsed("[1, 2, 3]"));
    assert_fails(matrix_expand(wide, &none, &err), -E2BIG, "256");
}

TEST(versions_are_read_as_projects_write_them) {
    static const char *const rows[][2] = {
        {"3.10", "3.10.*"},
        {" v22\r", "22.*"},
        {"1.21.x", "1.21.*"},
        {"go1.22.3", "1.22.3.*"},
        {"^1.22", "1.*"},
        {"~18.2.1", "18.2.*"},
        {">= 18 <21", ">=18,<21"},
        {"^18 || >=20", "18.*|>=20"},
        {"stable", "*"},
        {"==0.4.1", "0.4.1.*"},
        {"3.x", "3.*"},
        {"--prefix=/", NULL},
        {"3 python", NULL},
        {"", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(memory_release) char *spec = version_spec(rows[i][0]);
        if (!text_equal(spec, rows[i][1]))
            fail_msg("'%s' gave '%s'", rows[i][0], spec ?: "nothing");
    }
}

TEST(a_script_counts_as_set_up_only_if_it_checks_nothing) {
    static const struct {
        const char *script, *name;
        StepKind kind;
    } rows[] = {
        {"sudo -E apt-get -y install x\npython3 -m pip install -e .", NULL, STEP_PREPARES},
        {"if [ -f a ]; then pip install -r a; fi", "Install", STEP_PREPARES},
        {"npm ci && npm test", "Install", STEP_CHECKS},
        {"go install example.com/tool@latest", NULL, STEP_PREPARES},
        {"make install", NULL, STEP_CHECKS},
        {"cargo install --path .", NULL, STEP_CHECKS},
        {"git diff --exit-code", NULL, STEP_CHECKS},
        {"test -f a", NULL, STEP_CHECKS},
        {"echo a >>$GITHUB_ENV; node --version", NULL, STEP_NEUTRAL},
        {"make && twine upload dist/*", NULL, STEP_DELIVERS},
        {"cargo publish --dry-run", NULL, STEP_CHECKS},
        {"coveralls --service=github", NULL, STEP_ASIDE},
        {"sudo docker run x", NULL, STEP_NEEDS_ENGINE},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (script_kind(rows[i].script, rows[i].name) != rows[i].kind)
            fail_msg("%s is of kind %d", rows[i].script, script_kind(rows[i].script, rows[i].name));
}

static json_t *jobs_of(const char *workflow) {
    sh("mkdir -p work/.github/workflows");
    assert_int_equal(file_write_text(AT_FDCWD, "work/.github/workflows/ci.yml", O_CREAT | O_TRUNC, 0644, workflow), 0);
    ObjectId commit = object_id_of(
        sh("cd work; export GIT_DIR=../repo.git GIT_WORK_TREE=.; git add -A; git commit-tree -m A $(git write-tree)"));
    return ci_jobs_read(&(CiSource){repo, &commit, "", "/work", "refs/heads/main", .default_branch = "main"});
}

TEST(every_known_action_can_be_read) {
    FOR_EACH_ITEM (action, ci_data(CI_ACTIONS)) {
        char *name = (char *) kept(xstrdup(json_string_value(json_array_get(json_object_get(action, "names"), 0))));
        *strchrnul(name, '*') = strchr(name, '*') ? 'x' : '\0';
        SCOPED(json_release)
        json_t *jobs =
            jobs_of(kept(xformat("on: push\njobs: {a: {steps: [{run: make test}, {uses: '%s@v1'}]}}", name)));
        CiJob job = ci_job_read(json_array_get(jobs, 0));
        if (job.role == CI_JOB_UNSUPPORTED || json_array_size(job.doubts) > 0)
            fail_msg("%s: %s", name, json_dumps(job.json, 0));
    }
}

TEST(a_job_is_left_out_only_if_it_checks_nothing) {
    static const struct {
        const char *steps;
        CiJobRole role;
    } rows[] = {
        {"{uses: github/codeql-action/init@v3}, {run: make}", CI_JOB_UNRELATED},
        {"{uses: aws-actions/configure-aws-credentials@v4}, {run: make site}", CI_JOB_UNRELATED},
        {"{run: 'echo \"${{ github.event.pull_request.title }}\" | grep :'}", CI_JOB_UNRELATED},
        {"{run: make test}, {uses: SonarSource/sonarqube-scan-action@v5}", CI_JOB_CHECK},
        {"{run: make test}, {run: npm publish}", CI_JOB_CHECK},
        {"{uses: docker/login-action@v3}, {run: make test}", CI_JOB_UNSUPPORTED},
        {"{uses: snyk/actions/node@master}, {run: npm test}", CI_JOB_UNSUPPORTED},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(json_release) json_t *jobs = jobs_of(kept(xformat("on: push\njobs: {a: {steps: [%s]}}", rows[i].steps)));
        if (ci_job_read(json_array_get(jobs, 0)).role != rows[i].role)
            fail_msg("%s: %s", rows[i].steps, json_dumps(jobs, 0));
    }
}

TEST(a_forge_and_a_person_may_name_a_job_in_many_ways) {
    static const char *const rows[][2] = {
        {"test (a, 1)", "test (a, 1)"},          {"test (2, b)", "test (b, 2)"},
        {"CI / test (a, 2)", "test (a, 2)"},     {"lint", "Lint it"},
        {"test (b*", "test (b, 1) test (b, 2)"}, {"tes", ""},
    };
    SCOPED(json_release)
    json_t *jobs = jobs_of("name: CI\non: push\njobs:\n  lint: {name: Lint it, steps: [{run: make}]}\n"
                           "  test: {strategy: {matrix: {x: [a, b], n: [1, 2]}}, steps: [{run: make}]}");

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(json_release) json_t *found = json_array();
        Strings names = {0};
        ci_jobs_named(jobs, rows[i][0], NULL, found);
        FOR_EACH_ITEM (job, found)
            strings_add(&names, ci_job_read(job).name);
        assert_string_equal(joined(&names), rows[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_have_the_values_that_actions_gives_them),
        cmocka_unit_test(what_is_malformed_is_refused_and_what_a_run_decides_is_unknown),
        cmocka_unit_test(random_conditions_agree_with_c_and_no_part_of_one_does_harm),
        cmocka_unit_test(a_matrix_is_the_product_less_its_exclusions_with_its_inclusions),
        cmocka_unit_test(versions_are_read_as_projects_write_them),
        cmocka_unit_test(a_script_counts_as_set_up_only_if_it_checks_nothing),
        FIXTURE_TEST(every_known_action_can_be_read),
        FIXTURE_TEST(a_job_is_left_out_only_if_it_checks_nothing),
        FIXTURE_TEST(a_forge_and_a_person_may_name_a_job_in_many_ways),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
