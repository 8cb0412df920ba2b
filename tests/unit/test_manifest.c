#include "base/text.h"
#include "stages/fixers/dependency/manifest.h"
#include "stages/prepare/versions.h"
#include "unit.h"

typedef bool (*Editor)(Buffer *text, Requirement *requirement);

static bool pyproject_append(Buffer *text, Requirement *requirement) {
    return pyproject_add(text, requirement);
}

static bool requirements_append(Buffer *text, Requirement *requirement) {
    return requirements_add(text, requirement);
}

/* Each asks for a-b 1.0. With no 'after', the edit is declined. */
static const struct {
    Editor edit;
    const char *before, *after;
} cases[] = {
    {package_json_require, "\xef\xbb\xbf{ \"x\":[{\"a-b\":\"}\\\"\"}],\"devDependencies\" : {\"a-b\" :  \"^1\"}}",
     "\xef\xbb\xbf{ \"x\":[{\"a-b\":\"}\\\"\"}],\"devDependencies\" : {\"a-b\" :  \"1.0\"}}"},
    {package_json_require, "{\"private\":true}", "{\"private\":true,\"overrides\":{\"a-b\":\"1.0\"}}"},
    {package_json_require, "{\n   \"overrides\": {}\n}", "{\n   \"overrides\": {\n      \"a-b\": \"1.0\"\n   }\n}"},
    {package_json_require, "{\"overrides\": {\n  \"a\": \"2\"\n}}",
     "{\"overrides\": {\n  \"a\": \"2\",\n  \"a-b\": \"1.0\"\n}}"},
    {package_json_require, "{\"dependencies\": {\"a-b\": \"file:../a\"}}", NULL},
    {package_json_require, "{\"dependencies\": {\"a-b\": ", NULL},
    {requirements_change, "a-bc\r\n# a-b\r\nA.B[x] >= 0.5, <2 ; os_name == 'posix'  # why\r\n",
     "a-bc\r\n# a-b\r\nA.B[x] ==1.0 ; os_name == 'posix'  # why\r\n"},
    {requirements_change, "a_b  # why", "a_b==1.0  # why"},
    {requirements_change, "a-b @ https://example.com/a.whl\n", NULL},
    {requirements_change, "a-b==1.1 \\\n  --hash=sha256:00\n", NULL},
    {requirements_append, "c\r\nd", "c\r\nd\r\na-b==1.0"},
    {pyproject_change, "[project]\nkeywords = [\"a-b\"]\ndependencies = [\n # it's 'a-b'\n 'c[d]', \"a-b<2\",\n]\n",
     "[project]\nkeywords = [\"a-b\"]\ndependencies = [\n # it's 'a-b'\n 'c[d]', \"a-b==1.0\",\n]\n"},
    {pyproject_change, "[dependency-groups]\ndev = ['a-b']", "[dependency-groups]\ndev = ['a-b==1.0']"},
    {pyproject_change, "[tool.x]\ntext = \"\"\"\n[project]\n\"\"\"\ndependencies = ['a-b']", NULL},
    {pyproject_append, "[project]\r\ndependencies = [\r\n  'c', # why\r\n]\r\n",
     "[project]\r\ndependencies = [\r\n  'c', # why\r\n  'a-b==1.0',\r\n]\r\n"},
    {pyproject_append, "[project]\ndependencies = [\"c\"]", "[project]\ndependencies = [\"c\", \"a-b==1.0\"]"},
};

TEST(an_edit_changes_only_what_it_must) {
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(buffer_release) Buffer text = {0};
        buffer_puts(&text, cases[i].before);
        bool done = cases[i].edit(&text, &(Requirement){"a-b", "1.0", .installed = "1.1"});
        assert_string_equal(text.data, cases[i].after ?: cases[i].before);
        assert_int_equal(done, cases[i].after != NULL);
    }
}

TEST(a_mangled_manifest_is_pinned_or_left_alone) {
    static const char letters[] = "\"'[]{},:\\#\r\n =1";
    unsigned seed = 5;

    for (size_t i = 0; i < 20000; i++) {
        SCOPED(buffer_release) Buffer text = {0};
        Editor edit = cases[i % COUNT_OF(cases)].edit;
        buffer_puts(&text, cases[i % COUNT_OF(cases)].before);
        for (int n = rand_r(&seed) % 4; n >= 0; n--) {
            size_t at = (size_t) rand_r(&seed) % (text.size + 1);
            char letter[2] = {letters[(size_t) rand_r(&seed) % sizeof letters]};
            manifest_splice(&text, at, at + (at < text.size && rand_r(&seed) % 2), letter);
        }
        SCOPED(memory_release) char *before = xstrdup(text.data);
        if (!edit(&text, &(Requirement){"a-b", "1.0", .installed = "1.1"})) {
            assert_string_equal(text.data, before);
            continue;
        }
        assert_non_null(strstr(text.data, "1.0"));
        SCOPED(json_release) json_t *valid = json_loads(text.data + manifest_bom_size(&text), 0, NULL);
        assert_true(valid || edit != package_json_require);
    }
}

TEST(only_the_copy_that_moved_is_overridden) {
    SCOPED(buffer_release) Buffer text = {0};

    buffer_puts(&text, "{\"dependencies\":{\"a\":\"^2\"}}");
    assert_true(package_json_require(&text, &(Requirement){"a", "1.0.0", "1.1.0", .several = true}));
    assert_string_equal(text.data, "{\"dependencies\":{\"a\":\"^2\"},\"overrides\":{\"a@1.1.0\":\"1.0.0\"}}");
}

TEST(a_range_starts_at_its_lower_bound) {
    assert_true(range_starts_above("^1.10.0", "1.9.0"));
    assert_true(range_starts_above("<3, >=2", "1.9"));
    assert_false(range_starts_above("<3,!=2.*", "1.9"));
    assert_false(range_starts_above("1.x || ^2", "1.0.0"));
    assert_false(range_starts_above("latest", "1.0.0"));
}

TEST(a_range_keeps_its_floor_and_gains_an_upper_bound) {
    static const struct {
        Editor edit;
        const char *before, *after;
    } bounded[] = {
        {package_json_require, "{\"dependencies\":{\"a\":\"^1.0.0\"}}",
         "{\"dependencies\":{\"a\":\"^1.0.0 <=1.2.0\"}}"},
        {package_json_require, "{\"dependencies\":{\"a\":\"*\"}}", "{\"dependencies\":{\"a\":\"<=1.2.0\"}}"},
        {package_json_require, "{\"dependencies\":{\"a\":\"^0 || ^1\"}}", "{\"dependencies\":{\"a\":\"1.2.0\"}}"},
        {requirements_change, "a>=1, <2", "a>=1,<=1.2.0"},
        {requirements_change, "a<2,>=1", "a>=1,<=1.2.0"},
        {requirements_change, "a<2", "a<=1.2.0"},
        {requirements_change, "a>=1.3", "a==1.2.0"},
        {pyproject_change, "[tool.poetry.group.dev.dependencies]\nA = {version = '^1'}",
         "[tool.poetry.group.dev.dependencies]\nA = {version = '^1,<=1.2.0'}"},
        {pyproject_append, "[tool.poetry.dependencies]\nb = '1'",
         "[tool.poetry.dependencies]\na = \"<=1.2.0\"\nb = '1'"},
    };

    for (size_t i = 0; i < COUNT_OF(bounded); i++) {
        SCOPED(buffer_release) Buffer text = {0};
        buffer_puts(&text, bounded[i].before);
        assert_true(bounded[i].edit(&text, &(Requirement){"a", "1.2.0", "1.3.0", .bounds = true}));
        assert_string_equal(text.data, bounded[i].after);
    }
}

TEST(versions_are_ordered_as_their_ecosystem_orders_them) {
    static const char *const rising[][2] = {
        {"npm", "1.9.0 1.10.0 2.0.0-1 2.0.0-alpha 2.0.0-alpha.1 2.0.0-alpha.beta 2.0.0-beta.2 2.0.0-beta.11 2.0.0-rc.1 "
                "2.0.0 2.0.1"},
        {"go", "v0.0.0-20200101000000-abc v0.1.0 v2.0.0-rc.1 v2.0.0+incompatible"},
        {"pip", "1.9 2.0.dev1 2.0a1.dev1 2.0a1 2.0b2 2.0rc1 2.0rc10 2.0 2.0.post1 2.0.1 1!0.1"},
        {"maven", "2.0-alpha-1 2.0-M1 2.0-RC1 2.0-SNAPSHOT 2.0.Final 2.0-sp1 2.0.1"},
    };

    for (size_t i = 0; i < COUNT_OF(rising); i++) {
        SCOPED(strings_release) Strings all = {0};
        strings_split(&all, rising[i][1], strlen(rising[i][1]), ' ');
        for (size_t a = 0; a < all.count; a++)
            for (size_t b = 0; b < all.count; b++) {
                int order = version_compare(rising[i][0], all.items[a], all.items[b]);
                if ((order > 0) - (order < 0) != (a > b) - (a < b))
                    fail_msg("%s against %s gives %d", all.items[a], all.items[b], order);
            }
    }
    assert_int_equal(version_compare("pip", "2.0", "2.0.0"), 0);
}

TEST(a_lockfile_gains_no_address) {
    SCOPED(buffer_release) Buffer before = {0}, after = {0};

    buffer_puts(&before, "\xef\xbb\xbf{\r\n\"resolved\": \"https://own.example/a/-/a-1.tgz\"\r\n}");
    buffer_puts(&after, "{\n\"resolved\": \"https://own.example/b/-/b-1.tgz\",\n"
                        " \"resolved\": \"http://127.0.0.1:3128/c/-/c-1.tgz\",\n\"version\": \"1\",\n"
                        "\"resolved\": \"https://mirror.example/d/-/d-1.tgz\"\n}");
    assert_true(manifest_tidy(&before, &after));
    assert_string_equal(
        after.data, "\xef\xbb\xbf{\r\n\"resolved\": \"https://own.example/b/-/b-1.tgz\",\r\n\"version\": \"1\"\r\n}");
    buffer_puts(&after, "source = \"sparse+http://localhost:8000/\"");
    assert_false(manifest_tidy(&before, &after));
}

TEST(only_plain_names_and_versions_can_have_moved) {
    SCOPED(json_release)
    json_t *before =
        json_pack("{s:{ss ss ss ss ss}}", "npm", "a", "1.0.0 2.0.0", "b", "1", "--x", "1", "c\"", "1", "d", "1\"; x");
    SCOPED(json_release)
    json_t *after = json_pack("{s:{ss ss ss ss ss ss}}", "npm", "a", "1.0.0 2.1.0", "b", "1", "--x", "2", "c\"", "2",
                              "d", "2", "new", "1");
    SCOPED(json_release) json_t *moves = versions_moved(before, after);
    SCOPED(memory_release) char *text = json_dumps(moves, JSON_COMPACT);

    assert_string_equal(text, "[{\"ecosystem\":\"npm\",\"name\":\"a\",\"from\":\"2.0.0\",\"to\":\"2.1.0\"}]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edit_changes_only_what_it_must),
        cmocka_unit_test(a_mangled_manifest_is_pinned_or_left_alone),
        cmocka_unit_test(only_the_copy_that_moved_is_overridden),
        cmocka_unit_test(a_range_starts_at_its_lower_bound),
        cmocka_unit_test(a_range_keeps_its_floor_and_gains_an_upper_bound),
        cmocka_unit_test(versions_are_ordered_as_their_ecosystem_orders_them),
        cmocka_unit_test(a_lockfile_gains_no_address),
        cmocka_unit_test(only_plain_names_and_versions_can_have_moved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
