/* What counts as another source in a lockfile, on files that the real tools wrote. */
#include "git_fixture.h"
#include "stages/common/lockfiles.h"
#include "stages/guard/flags/flags.h"

static char *fixtures;
static const char *const tools[] = {"npm",    "npm-1", "yarn",   "berry",  "pnpm",  "bun",     "deno",    "uv",
                                    "poetry", "pdm",   "pylock", "pipenv", "cargo", "bundler", "composer"};

/* Why the change is flagged, or "". */
static const char *doubt_of(const char *path, const char *before, const char *after) {
    SCOPED(entry_release) Entry old = entry_of(ENTRY_FILE, before), new = entry_of(ENTRY_FILE, after);
    SCOPED(flag_set_release) FlagSet raised = {0};

    assert_true(manifest_flag(&(PatchFile){(char *) path, old, new}, &raised));
    return kept(xstrdup(json_get_label(json_array_get(raised.reasons, 0), "reason")));
}

static json_t *recording_of(const char *tool) {
    json_t *recording = json_load_file(kept(xformat("%s/lockfiles/%s.json", fixtures, tool)), 0, NULL);
    assert_non_null(recording);
    return recording;
}

static const char *replaced(const char *text, const char *old, const char *new) {
    Buffer result = {0};

    for (const char *at; (at = strstr(text, old)); text = at + strlen(old))
        buffer_printf(&result, "%.*s%s", (int) (at - text), text, new);
    buffer_puts(&result, text);
    return kept(buffer_take(&result));
}

TEST(an_update_from_the_registry_passes_and_every_other_source_is_flagged) {
    for (size_t i = 0; i < 2 * COUNT_OF(tools); i++) {
        SCOPED(json_release) json_t *recording = recording_of(tools[i / 2]);
        json_t *states = json_object_get(recording, "states"), *text;
        const char *path = kept(xformat("sub/%s", json_get_label(recording, "file"))), *name;

        json_object_foreach (states, name, text) {
            const char *after = replaced(json_string_value(text), "\n", i % 2 ? "\r\n" : "\n");
            const char *doubt = doubt_of(path, json_get_label(states, "before"), after);
            if (text_equal(name, "before") || text_equal(name, "update") ? *doubt : !strstr(doubt, "another source"))
                fail_msg("%s, %s: '%s'", tools[i / 2], name, doubt);
            /* A source that a person chose is no news. */
            assert_string_equal(doubt_of(path, json_string_value(text), kept(xformat("%s\n", after))), "");
        }
    }
}

TEST(a_registry_that_the_file_did_not_name_is_flagged) {
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        SCOPED(json_release) json_t *recording = recording_of(tools[i]);
        const char *before = json_get_label(json_object_get(recording, "states"), "before");
        const char *after = replaced(before, "127.0.0.1", "packages.example.invalid");

        if (!text_equal(before, after) && !*doubt_of(json_get_label(recording, "file"), before, after))
            fail_msg("%s", tools[i]);
    }
}

#define NPM(name, fields) "{\"packages\": {\"node_modules/" name "\": {" fields "}}}"
#define RESOLVED(path) "\"resolved\": \"https://registry.npmjs.org/" path ".tgz\""
#define WHEEL(name, file)                                                                                              \
    "[[package]]\nname = \"" name "\"\nwheels = [{ url = \"https://files.pythonhosted.org/packages/a/b/c/" file "\" "  \
    "}]"
#define COMPOSER(repo)                                                                                                 \
    "{\"packages\": [{\"name\": \"a/b\", \"notification-url\": \"https://packagist.org/downloads/\", \"dist\": "       \
    "{\"url\": \"https://api.github.com/repos/" repo "\"}}]}"
#define MIX(source) "%{\n  \"till\": {" source "},\n}\n"
#define HEX(version) MIX(":hex, :till, \"" version "\", \"a\", [:mix], [{:b, \"~> 1.0\", [hex: :b]}], \"hexpm\", \"c\"")
#define PUB(where, source) "packages:\n  till:\n    description:\n      " where "\n    source: " source "\n"
#define FLAKE(owner, rev) "{\"nodes\": {\"a\": {\"locked\": {\"owner\": \"" owner "\", \"rev\": \"" rev "\"}}}}"

TEST(rare_forms_and_other_lockfiles_are_told_apart_too) {
    static const struct {
        bool flagged;
        const char *path, *before, *after;
    } cases[] = {
        {false, "package-lock.json", NULL, NPM("@a/b", RESOLVED("@a/b/-/b-1.0.0"))},
        {true, "package-lock.json", "{}", NPM("till", RESOLVED("bell/-/bell-1.0.0"))},
        {true, "package-lock.json", "{}", NPM("till", RESOLVED("@a/till/-/till-1.0.0"))},
        {true, "package-lock.json", "{}", NPM("till", "\"\\u006cink\":true")},
        {true, "package-lock.json", NPM("bell", "\"link\": true"), NPM("till", "\"link\": true")},
        {true, "package-lock.json", "{}", "{"},
        {true, "package-lock.json", "{}", NULL},
        {false, "yarn.lock", "", "\"@a/b@^1.0.0\", \"@a/b@^1.1.0\":\n  version \"1.1.0\"\n"},
        {false, "yarn.lock", "", "\"b-cjs@npm:b@^1.0.0\", b@^1.0.0:\n  version \"1.1.0\"\n"},
        {true, "yarn.lock", "", "bell@^1.0.0, till@^1.0.0:\n  version \"1.1.0\"\n"},
        {false, "yarn.lock", "", "\"b@npm:^1.0.0\":\n  bin:\n    b: ./bin/b.js\n"},
        {true, "yarn.lock", "", "b@^1.0.0:\n  dependencies:\n    c \"../c\"\n"},
        {true, "bun.lockb", "a", "b"},
        {false, "uv.lock", "", WHEEL("coin-box", "Coin_Box-1.0-py3-none-any.whl")},
        {false, "uv.lock", "", WHEEL("a-2b", "a-2b-1.0.tar.gz")},
        {true, "uv.lock", "", WHEEL("till", "bell-1.0-py3-none-any.whl")},
        {false, "uv.lock", NULL, "[[package]]\nname = \"shop\"\nsource = { editable = \".\" }\n"},
        {true, "pylock.dev.toml", "", "[[packages]]\nname = 'till'\ndirectory.path='till'\n"},
        {false, "poetry.lock", "", "[[package]]\nname = \"a\"\n[package.dependencies]\npath = \">=16\"\n"},
        {false, "composer.lock", COMPOSER("a/b/zipball/1"), COMPOSER("a/b/zipball/2")},
        {true, "composer.lock", COMPOSER("a/b/zipball/1"), COMPOSER("fork/b/zipball/2")},
        {false, "mix.lock", HEX("1.0.0"), HEX("1.1.0")},
        {true, "mix.lock", HEX("1.0.0"), MIX(":git, \"https://example.invalid/till.git\", \"a1\", []")},
        {false, "pubspec.lock", "", PUB("url: \"https://pub.dev\"", "hosted")},
        {true, "pubspec.lock", "", PUB("path: \"../till\"", "path")},
        {false, "flake.lock", FLAKE("a", "1"), FLAKE("a", "2")},
        {true, "flake.lock", FLAKE("a", "1"), FLAKE("b", "1")},
        {true, "packages.lock.json", "{}", "{\"dependencies\": {\"net8.0\": {\"till\": {\"type\": \"Project\"}}}}"},
        {false, "gradle.lockfile", "a:b:1=c\n", "a:b:2=c\n"},
        {false, "go.mod", "", "replace a.io/b => a.io/b v1.0.0\nreplace (\n\ta.io/c v1.1.0 => a.io/c v1.0.0\n)\n"},
        {true, "go.mod", "", "replace a.io/b => \"../b\"\n"},
        {true, "go.mod", "", "replace (\n\ta.io/b v1.0.0 => fork.io/b v1.0.0\n)\n"},
        {true, "Gemfile", "gem 'till'\n", "gem 'till', path: 'till'\n"},
        {false, "Gemfile", "gem 'till'\n", "gem 'till', '1.1'\n"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *doubt = doubt_of(cases[i].path, cases[i].before, cases[i].after);
        if (cases[i].flagged != (*doubt != '\0'))
            fail_msg("%s, %s: '%s'", cases[i].path, cases[i].after, doubt);
    }
}

TEST(a_damaged_file_is_read_without_harm_and_explained_in_one_line) {
    for (int round = 0; round < 300; round++) {
        SCOPED(json_release) json_t *recording = recording_of(RANDOM_OF(tools));
        const char *before = json_get_label(json_object_get(recording, "states"), "folder");
        SCOPED(memory_release) char *after = xstrdup(before);

        for (unsigned left = 1 + random_below(6); left > 0; left--)
            after[random_below(strlen(before))] = RANDOM_OF("\"{}[]:@/\\\r\n\t\xff\033 ");
        assert_null(strpbrk(doubt_of(json_get_label(recording, "file"), before, after), "\r\n\033"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(an_update_from_the_registry_passes_and_every_other_source_is_flagged),
        FIXTURE_TEST(a_registry_that_the_file_did_not_name_is_flagged),
        FIXTURE_TEST(rare_forms_and_other_lockfiles_are_told_apart_too),
        FIXTURE_TEST(a_damaged_file_is_read_without_harm_and_explained_in_one_line),
    };
    fixtures = realpath("tests/fixtures", NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
