/* The readers of TOML, shell and YAML on generated text, and the presets. */
#include "base/text.h"
#include "config/document.h"
#include "stages/common/lockfiles.h"
#include "stages/common/runners.h"
#include "stages/common/shell.h"
#include "stages/common/toml.h"
#include "stages/guard/flags/flags.h"
#include "unit.h"

static unsigned seed = 3;

#define PICK(choices) (choices)[(size_t) rand_r(&seed) % COUNT_OF(choices)]

static void words_append(Buffer *out) {
    static const char *const pieces[] = {"a", " ", "'", "\"", "\\", "(", "}", "`", "$(", ";", "#", ": ", "\t", "é"};

    for (int count = 1 + rand_r(&seed) % 6; count > 0; count--)
        buffer_puts(out, PICK(pieces));
}

TEST(toml_finds_each_header_and_item_and_none_in_strings_or_comments) {
    static const char *const headers[] = {"[a]", "[[b.c]]", "[d.\"e/*\"] # \"\"\"", "[ f ]"};
    static const char *const items[] = {"\"]\"", "'\\'", "\"\\\"#\"", "\"\"\"\n[x]\n\"\"\"\"", "'''\"'''"};
    static const char *const others[] = {"k = '''\n[x]\n'''", "# [x] \"",
                                         "k = [\n[true, \"\"\"\n[x]\n\"\"\"],\n['n']\n]", "\"k\" = 1", ""};

    for (int run = 0; run < 2000; run++) {
        SCOPED(buffer_release) Buffer text = {0}, wanted = {0}, found = {0};
        SCOPED(toml_release) Toml toml = {0};
        const char *header = "", *end = run % 2 ? "\r\n" : "\n";

        buffer_puts(&text, run % 3 ? "" : "\xef\xbb\xbf");
        for (int count = rand_r(&seed) % 8; count > 0; count--) {
            const char *item = PICK(items);
            if (rand_r(&seed) % 2) {
                buffer_printf(&text, "%s%s", header = PICK(headers), end);
                buffer_printf(&wanted, "%s %s\n", header, header);
            }
            buffer_printf(&text, "%s%s  list = [ # '%s %s,%s]%s", PICK(others), end, end, item, end, end);
            buffer_printf(&wanted, "%slist = [ # ' %s\n", header, item);
        }
        toml_read(&text, &toml);
        FOR_EACH_TOML_PART (part, &toml)
            if (part->kind != TOML_LINE)
                buffer_printf(&found, "%s%s %.*s\n", part->header, part->entry, (int) (part->end - part->start),
                              text.data + part->start);
        assert_string_equal(buffer_text(&found), buffer_text(&wanted));
    }
}

static unsigned pyproject_flags(const char *before, const char *after) {
    SCOPED(flag_set_release) FlagSet flag_set = {0};
    PatchFile file = {.path = "pyproject.toml",
                      .before = {.mode = ENTRY_FILE, .content = {.data = (char *) before, .size = strlen(before)}},
                      .after = {.mode = ENTRY_FILE, .content = {.data = (char *) after, .size = strlen(after)}}};

    assert_true(manifest_flag(&file, &flag_set));
    return flag_set.flags;
}

TEST(a_header_in_a_string_does_not_hide_a_change_to_the_check) {
    assert_int_equal(
        pyproject_flags("[tool.x]\na = '''\n[project]\n'''\nb = 1\n", "[tool.x]\na = '''\n[project]\n'''\nb = 2\n"),
        FLAG_CHANGES_CHECK);
    assert_int_equal(pyproject_flags("[project]\n[tool.x.\"a/*\"]\nb = 1\n", "[project]\n[tool.x.\"a/*\"]\nb = 2\n"),
                     FLAG_CHANGES_CHECK);
    assert_int_equal(pyproject_flags("[project]\ndependencies = [\n'a\n[tool.x]\nb = 1\n",
                                     "[project]\ndependencies = [\n'a']\n[tool.x]\nb = 1\n"),
                     0);
}

TEST(shell_gives_back_quoted_words_and_knows_what_is_left_open) {
    static const char *const pairs[][2] = {{"(", ")"}, {"{ ", "; }"}, {"`", "`"}, {"echo \"$(", ")\""}};

    for (int run = 0; run < 2000; run++) {
        SCOPED(buffer_release) Buffer word = {0};
        SCOPED(shell_commands_release) ShellCommands commands = {0};
        const char *const *pair = PICK(pairs);

        words_append(&word);
        SCOPED(memory_release) char *quoted = text_shell_quote(word.data), *open = xformat("%srun %s", pair[0], quoted);
        SCOPED(memory_release) char *closed = xformat("%s%s", open, pair[1]);
        assert_false(shell_split(open, &commands));
        assert_string_equal(commands.items[commands.count - 1].items[1], word.data);
        assert_true(shell_split(closed, &commands));
    }
}

static json_t *value_make(int depth) {
    SCOPED(buffer_release) Buffer text = {0};
    int kind = rand_r(&seed) % (depth > 0 ? 4 : 2);

    words_append(&text);
    if (kind < 2)
        return kind ? json_text(text.data) : json_null();
    json_t *value = kind == 2 ? json_array() : json_object();
    for (int count = rand_r(&seed) % 4; count > 0; count--, words_append(&text))
        if (kind == 2)
            json_array_append_new(value, value_make(depth - 1));
        else
            json_object_set_new(value, text.data, value_make(depth - 1));
    return value;
}

TEST(json_read_as_yaml_comes_back_the_same) {
    for (int run = 0; run < 1000; run++) {
        SCOPED(json_release) json_t *value = json_pack("[o]", value_make(3));
        SCOPED(buffer_release) Buffer text = {0};
        SCOPED(document_release) Document document = {0};
        Error err = {0};

        json_append_line(&text, value);
        assert_int_equal(document_parse("text", &text, &document, &err), 0);
        SCOPED(json_release) json_t *read = node_to_json(document.root);
        assert_true(json_equal(read, value));
    }
}

TEST(presets_name_only_what_exists) {
    for (PresetKind kind = 0; kind <= PRESET_CODER; kind++)
        assert_true(json_array_size(presets_of(kind)) > 0);
    FOR_EACH_PRESET (lockfile, PRESET_LOCKFILE) {
        const char *layout = json_get_text(lockfile, "layout"), *ecosystem = json_get_text(lockfile, "ecosystem");
        assert_true(!layout || preset_named(PRESET_LAYOUT, layout));
        assert_true(!ecosystem || preset_named(PRESET_ECOSYSTEM, ecosystem));
    }
    for (TestRunner *runner = test_runners(); runner->name; runner++) {
        assert_false(runner->call.source &&
                     (pattern_match(&runner->call, "", NULL) || pattern_match(&runner->log, "", NULL)));
        for (const Detection *clue = runner->clues; clue && clue < runner->clues + runner->clue_count; clue++) {
            assert_in_range(clue->rank, 1, DETECTION_RANK_LIMIT);
            assert_true(*clue->run && (!clue->ecosystem || preset_named(PRESET_ECOSYSTEM, clue->ecosystem)));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(toml_finds_each_header_and_item_and_none_in_strings_or_comments),
        cmocka_unit_test(a_header_in_a_string_does_not_hide_a_change_to_the_check),
        cmocka_unit_test(shell_gives_back_quoted_words_and_knows_what_is_left_open),
        cmocka_unit_test(json_read_as_yaml_comes_back_the_same),
        cmocka_unit_test(presets_name_only_what_exists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
