#include "git_fixture.h"

static const char *tree_of(const ObjectId *commit) {
    CommitInfo info;
    assert_ok(repo_commit(repo, commit->hex, &info, &err));
    return kept(xstrdup(info.tree.hex));
}

static const char *digest_of(const Patch *patch) {
    PatchSummary summary;
    assert_ok(patch_summarize(patch, &summary, &err));
    return kept(xstrdup(summary.digest));
}

/* 'files' is a patch that adds them. */
static int files_read(void *files, const char *path, Entry *ret_entry, Error *unused) {
    const PatchFile *file = patch_find(files, path);
    (void) unused;
    *ret_entry = file ? entry_copy(&file->after)
                      : (Entry){.mode = patch_reaches_into(files, path) ? ENTRY_DIRECTORY : ENTRY_ABSENT};
    return 0;
}

static const char *merged(const char *before, const char *after, const char *current) {
    SCOPED(patch_release) Patch patch = {0}, files = {0}, result = {0};

    patch_put(&patch, "f", before, after);
    patch_put(&files, "f", NULL, current);
    int r = patch_merge(&patch, files_read, &files, &result, &err);
    if (r < 0)
        return r == PATCH_CONFLICT && strstr(err.message, "changes to f") ? "conflict" : err.message;
    if (result.count == 0)
        return "nothing to do";
    return result.files[0].after.mode == ENTRY_ABSENT ? "removed"
                                                      : kept(xstrdup(buffer_text(&result.files[0].after.content)));
}

TEST(git_apply_of_the_diff_gives_the_tree_that_was_committed) {
    ObjectId empty = empty_commit();

    for (unsigned seed = 1; seed <= 40; seed++) {
        SCOPED(patch_release) Patch patch = {0};
        SCOPED(buffer_release) Buffer text = {0};
        random_state = seed;
        ObjectId base = random_commit(&empty), head = random_commit(&empty), commit;

        assert_ok(patch_between(repo, &base, &head, &patch, &err));
        assert_ok(patch_commit(repo, &base, &patch, "Mend", &commit, &err));
        assert_string_equal(tree_of(&commit), tree_of(&head));
        assert_ok(patch_format(&patch, &text, &err));
        assert_ok(file_replace(AT_FDCWD, "diff", text.data, text.size, 0644, &err));
        assert_string_equal(sh("cd repo.git; git read-tree %s; git apply --cached ../diff; git write-tree", base.hex),
                            tree_of(&commit));
    }
    sh("git -C repo.git fsck --strict");
}

TEST(json_keeps_every_byte) {
    for (unsigned seed = 1; seed <= 200; seed++) {
        random_state = seed;
        SCOPED(patch_release) Patch patch = random_files(), again = {0};
        SCOPED(buffer_release) Buffer text = {0};
        Entry binary = {.mode = ENTRY_EXECUTABLE};

        for (int i = 0; i < 300; i++)
            buffer_append(&binary.content, &(char){(char) random_below(256)}, 1);
        patch_add(&patch, "binary", &binary, &(Entry){0});
        SCOPED(json_release) json_t *sent = patch_to_json(&patch), *received = NULL;
        json_append_line(&text, sent);
        assert_ok(json_parse(text.data, text.size, &received, &err));
        assert_ok(patch_from_json(received, &again, &err));
        assert_patches_equal(&patch, &again);
    }
}

TEST(json_with_a_bad_path_or_mode_is_refused) {
    static const char *const paths[] = {"", "/etc/x", "../x", "a//b", "a/./b", ".git/config", "a/.GIT", "a\xc4\x80z"};
    Patch patch = {0};

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        SCOPED(json_release)
        json_t *value = json_pack("[{s:s, s:n, s:{s:i, s:s}}]", "path", paths[i], "before", "after", "mode", ENTRY_FILE,
                                  "content", "");
        assert_fails(patch_from_json(value, &patch, &err), -EINVAL, "forbidden path");
    }
    SCOPED(json_release)
    json_t *value =
        json_pack("[{s:s, s:n, s:{s:i, s:s}}]", "path", "a", "before", "after", "mode", 0104755, "content", "");
    assert_fails(patch_from_json(value, &patch, &err), -EINVAL, "mode");
    assert_fails(patch_from_json(NULL, &patch, &err), -EINVAL, "list");
}

/* Each side edits lines of its own, with two untouched ones between any two edits. */
TEST(a_merge_keeps_the_lines_of_both_sides_and_the_digest) {
    for (unsigned seed = 1; seed <= 300; seed++) {
        SCOPED(buffer_release) Buffer base = {0}, ours = {0}, theirs = {0}, both = {0};
        SCOPED(patch_release) Patch patch = {0}, files = {0}, rebased = {0};

        random_state = seed;
        for (int i = 0; i < 40; i++) {
            const char *line = kept(xformat("line %d\n", i));
            const char *edits[] = {"", kept(xformat("new %d\n", i)), kept(xformat("%smore %d\n", line, i))};
            const char *edit = RANDOM_OF(edits);
            unsigned side = i == 0 ? 1 : i % 3 ? 0 : random_below(3);
            buffer_puts(&base, line);
            buffer_puts(&ours, side == 1 ? edit : line);
            buffer_puts(&theirs, side == 2 ? edit : line);
            buffer_puts(&both, side ? edit : line);
        }
        patch_put(&patch, "f", base.data, ours.data);
        patch_put(&files, "f", NULL, theirs.data);
        assert_ok(patch_merge(&patch, files_read, &files, &rebased, &err));
        assert_string_equal(rebased.files[0].before.content.data, theirs.data);
        assert_string_equal(rebased.files[0].after.content.data, both.data);
        assert_string_equal(digest_of(&rebased), digest_of(&patch));

        rebased.files[0].after.content.data[random_below(both.size)] = '#';
        assert_string_not_equal(digest_of(&rebased), digest_of(&patch));
    }
}

TEST(the_digest_covers_paths_modes_and_line_ends) {
    static const char *const cases[][3] = {{"f", "a\n", "b\n"}, {"g", "a\n", "b\n"},   {"f", "b\n", "a\n"},
                                           {"f", "a\n", "b"},   {"f", "a\n", "b\r\n"}, {"f", "a\n", ""},
                                           {"f", "a\n", NULL}};
    SCOPED(strings_release) Strings digests = {0};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(patch_release) Patch patch = {0};
        patch_put(&patch, cases[i][0], cases[i][1], cases[i][2]);
        strings_add(&digests, digest_of(&patch));
        patch.files[0].before.mode = ENTRY_EXECUTABLE;
        strings_add(&digests, digest_of(&patch));
    }
    strings_sort(&digests);
    assert_int_equal(digests.count, 2 * COUNT_OF(cases));
}

TEST(lines_are_counted_and_binary_files_are_only_named) {
    SCOPED(patch_release) Patch patch = {0};
    SCOPED(buffer_release) Buffer text = {0};
    PatchSummary summary;

    patch_put(&patch, "binary", NULL, "?hidden\n");
    patch.files[0].after.content.data[0] = '\0';
    patch_put(&patch, "f", "a\nb\n", "a\nc\nd");
    assert_ok(patch_summarize(&patch, &summary, &err));
    assert_int_equal(summary.added, 2);
    assert_int_equal(summary.removed, 1);
    assert_ok(patch_format(&patch, &text, &err));
    assert_non_null(strstr(text.data, "Binary files /dev/null and b/binary differ\n"));
    assert_null(memmem(text.data, text.size, "hidden", 6));
}

TEST(clashing_edits_conflict_and_shared_ones_drop_out) {
    assert_string_equal(merged("a\n", "b\n", "c\n"), "conflict");
    assert_string_equal(merged("a\n", "b\n", NULL), "conflict");
    assert_string_equal(merged("a\n", NULL, "c\n"), "conflict");
    assert_string_equal(merged(NULL, "b\n", "c\n"), "conflict");
    assert_string_equal(merged("a\n", "b\n", ""), "conflict");
    assert_string_equal(merged("a\n", "b\n", "b\n"), "nothing to do");
    assert_string_equal(merged("a\n", NULL, NULL), "nothing to do");
    assert_string_equal(merged("a\n1\n2\nz\n", "b\n1\n2\nz\n", "b\n1\n2\ny\n"), "nothing to do");
}

TEST(a_merge_keeps_the_line_ends_that_a_file_was_saved_with) {
    assert_string_equal(merged("a\n1\n2\nz\n", "b\n1\n2\nz\n", "a\r\n1\r\n2\r\ny\r\n"), "b\r\n1\r\n2\r\ny\r\n");
    assert_string_equal(merged("a\r\nz", "b\r\nz", "a\nz"), "b\nz");
    assert_string_equal(merged("a\n", NULL, "a\r\n"), "removed");
    assert_string_equal(merged("a\r\n", "a\n", "a\r\n"), "a\n");
}

TEST(a_file_and_a_folder_never_share_a_name) {
    SCOPED(patch_release) Patch start = {0}, swap = {0}, below = {0}, result = {0};
    ObjectId empty = empty_commit(), base, commit;

    patch_put(&start, "d/old", NULL, "1");
    patch_put(&start, "d/theirs", NULL, "2");
    patch_put(&start, "f", NULL, "3");
    assert_ok(patch_commit(repo, &empty, &start, "Start", &base, &err));
    patch_put(&swap, "d", NULL, "file");
    patch_put(&swap, "d/old", "1", NULL);
    patch_put(&below, "f/new", NULL, "4");
    assert_fails(patch_rebase(repo, &swap, &base, &result, &err), PATCH_CONFLICT, "'d'");
    assert_fails(patch_rebase(repo, &below, &base, &result, &err), PATCH_CONFLICT, "f/new");
    assert_fails(patch_commit(repo, &base, &below, "Mend", &commit, &err), PATCH_CONFLICT, "'f'");
    assert_fails(patch_commit(repo, &base, &start, "Mend", &commit, &err), PATCH_CONFLICT, "d/old");

    patch_put(&swap, "d/theirs", "2", NULL);
    assert_ok(patch_rebase(repo, &swap, &base, &result, &err));
    assert_patches_equal(&result, &swap);
    assert_string_equal(sh("git -C repo.git log -1 --format='%%an %%cn %%s' %s", base.hex), "darn darn Start");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(git_apply_of_the_diff_gives_the_tree_that_was_committed),
        FIXTURE_TEST(json_keeps_every_byte),
        FIXTURE_TEST(json_with_a_bad_path_or_mode_is_refused),
        FIXTURE_TEST(a_merge_keeps_the_lines_of_both_sides_and_the_digest),
        FIXTURE_TEST(the_digest_covers_paths_modes_and_line_ends),
        FIXTURE_TEST(lines_are_counted_and_binary_files_are_only_named),
        FIXTURE_TEST(clashing_edits_conflict_and_shared_ones_drop_out),
        FIXTURE_TEST(a_merge_keeps_the_line_ends_that_a_file_was_saved_with),
        FIXTURE_TEST(a_file_and_a_folder_never_share_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
