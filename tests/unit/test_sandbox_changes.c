/* The list of changed files, against a plain comparison of the two trees. */
#include "sandbox_fixture.h"

#define ROUNDS 25

static char *changes_of(SandboxName box) {
    SCOPED(strings_release) Strings paths = {0};
    MUST(sandbox_changes(client, box.text, &paths, err));
    return strings_join(&paths, " ");
}

static void changes_check(SandboxName base, const char *script, const char *expected) {
    SandboxName box = fork_of(base);
    shell(box, script);
    SCOPED(memory_release) char *listed = changes_of(box);
    assert_string_equal(listed, expected);
}

TEST(lists_what_each_kind_of_edit_touches_and_no_more) {
    SandboxName base = create(NULL, PROJECT);
    shell(base, "mkdir -p d/e .git; for f in a b d/c d/e/f .git/x; do echo text >$f; done; ln a hard");
    SCOPED(memory_release) char *all = changes_of(base);
    assert_string_equal(all, "a b d/c d/e/f hard");

    changes_check(base, "cat a d/c; ls -R; touch ~/x /tmp/x .git/x .git/y; mkdir empty", "");
    changes_check(base, "echo more >>a", "a hard");
    changes_check(base, "cp b c; mv c b", "b");
    changes_check(base, "chmod +x d/c", "d/c");
    changes_check(base, "rm -r d/e", "d/e/f");
    changes_check(base, "mv d z", "d/c d/e/f z/c z/e/f");
    changes_check(base, "rm -r d; touch d", "d d/c d/e/f");
    changes_check(base, "rm b; mkdir b; ln -s x b/.git", "b b/.git");
    changes_check(base, "mv .git git", "git/x");
    changes_check(base, "cp -p d/c /tmp/c; echo TEXT >d/c; touch -r /tmp/c d/c", "d/c");
    changes_check(base, "/usr/bin/python3 -c \"import mmap; f = open('d/c', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 65\"",
                  "d/c");
}

TEST(a_file_with_very_many_names_is_listed_under_all) {
    SandboxName base = create(NULL, PROJECT);
    SCOPED(strings_release) Strings paths = {0};
    shell(base, "mkdir d; touch a other d/other; for i in $(seq 40); do ln a d/$(printf %0200d $i); done");
    SandboxName box = fork_of(base);
    shell(box, "echo more >a; rm d/other");
    MUST(sandbox_changes(client, box.text, &paths, err));
    assert_int_equal(paths.count, 42);
    assert_false(strings_contain(&paths, "other"));
}

TEST(a_path_too_long_to_report_is_an_error) {
    SandboxName box = fork_of(create(NULL, PROJECT));
    SCOPED(strings_release) Strings paths = {0};
    shell(box, "n=$(printf %0250d 0); mkdir $n; touch $n/f; for i in $(seq 20); do mkdir t; mv $n t; mv t $n; done");
    MUST_FAIL(sandbox_changes(client, box.text, &paths, err), -ENAMETOOLONG, "longer than");
}

static void path_append(Buffer *script, unsigned *seed) {
    static const char *const names[] = {"a", "b", "o257-9-0", "-é \n\xff"};
    buffer_puts(script, "'.");
    for (int depth = rand_r(seed) % 3; depth >= 0; depth--)
        buffer_printf(script, "/%s", names[(size_t) rand_r(seed) % COUNT_OF(names)]);
    buffer_puts(script, "'");
}

/* Few names make edits collide. Many fail, which is as good as any other outcome. */
static void edits_run(SandboxName box, unsigned *seed, int count, bool only_add) {
    static const char *const edits[] = {
        "mkdir -p \"${p%/*}\"; echo $n >\"$p\"",
        "mkdir -p \"$p\"; echo $n >\"$p/a\"",
        "ln \"$p\" \"$q\"",
        "ln -sfT $n \"$p\"",
        "rm -rf \"$p\"",
        "mv -T \"$p\" \"$q\"",
        "chmod +x \"$p\"",
        "echo $n >>\"$p\"",
        "rm -rf \"$p\"; echo $n >\"$p\"",
        "rm -f \"$p\"; mkdir \"$p\"",
        "truncate -cs 1 \"$p\"",
        "mv -T \"$p\" t && { mv -T \"$q\" \"$p\"; mv -T t \"$q\"; }",
        "rm -rf \"$q\"; mv -T \"$p\" \"$q\"",
    };
    SCOPED(buffer_release) Buffer script = {0};
    buffer_puts(&script, "set +e\n");
    for (int i = 0; i < count; i++) {
        buffer_printf(&script, "n=%d p=", rand_r(seed));
        path_append(&script, seed);
        buffer_puts(&script, " q=");
        path_append(&script, seed);
        buffer_printf(&script, "; %s\n", edits[(size_t) rand_r(seed) % (only_add ? 3 : COUNT_OF(edits))]);
    }
    buffer_puts(&script, "true");
    shell(box, script.data);
}

static void files_list(SandboxName box, Strings *out) {
    shell(box, "find . ! -type d -printf '%P\\0'");
    strings_split(out, buffer_text(&output), output.size, '\0');
}

/* Returns how many files differ. */
static size_t differences_check(SandboxName old, SandboxName new, int round) {
    SCOPED(strings_release) Strings listed = {0}, files = {0};
    size_t differing = 0;
    MUST(sandbox_changes(client, new.text, &listed, err));
    files_list(old, &files);
    files_list(new, &files);
    strings_sort(&files);

    FOR_EACH_STRING (path, &files) {
        SCOPED(entry_release) Entry before = {0}, after = {0};
        MUST(sandbox_read(client, old.text, path, MIB, &before, err));
        MUST(sandbox_read(client, new.text, path, MIB, &after, err));
        differing += !entry_equal(&before, &after);
        if (!entry_equal(&before, &after) && !strings_contain(&listed, path))
            fail_msg("round %d: '%s' changed and is not listed", round, path);
    }
    FOR_EACH_STRING (path, &listed)
        assert_true(strings_contain(&files, path));
    return differing;
}

TEST(random_edits_are_all_listed) {
    SandboxName old = create(NULL, PROJECT);
    unsigned seed = 1;
    size_t differing = 0;

    /* Each round forks the last, so inode numbers get freed and used again. */
    for (int round = 0; round < ROUNDS; round++) {
        edits_run(old, &seed, 10, true);
        SandboxName new = fork_of(old);
        edits_run(new, &seed, 1 + round, false);
        differing += differences_check(old, new, round);
        MUST(sandbox_destroy(client, old.text, err));
        old = new;
    }
    assert_true(differing > 4 * ROUNDS);
}

static int copy_fixture_start(void **unused) {
    (void) unused;
    SCOPED(memory_release) char *folder = xformat("%s/copies/pool", scratch), *parent = path_parent(folder);
    SCOPED(memory_release) char *choice = xformat("%s/copy", folder);
    SCOPED(json_release) json_t *info = NULL;
    sandbox_client_release(&client);
    MUST(directory_create(AT_FDCWD, folder, 0700, err));
    MUST(file_replace(AT_FDCWD, choice, "", 0, 0600, err));
    MUST(sandbox_connect(parent, &client, err));
    MUST(sandbox_info(client, &info, err));
    assert_string_equal(json_get_label(info, "backend"), "copy");
    return 0;
}

TEST(copies_list_what_differs_or_was_rewritten) {
    SandboxName base = create(NULL, PROJECT);
    shell(base, "mkdir d .git; echo text | tee a b d/c; ln a hard; ln -s a link; mkfifo pipe; truncate -s 1T sparse");
    changes_check(base, "touch .git/x; cp -p b c; mv c b", "");
    changes_check(base, "cp b c; cat c >b; rm c", "b");
    changes_check(base, "echo more >>a; chmod +x b; ln -sf b link", "a b hard link");
    changes_check(base, "cp -p d/c /tmp/c; echo TEXT >d/c; touch -r /tmp/c d/c", "d/c");
    changes_check(base, "echo x | dd of=sparse bs=1M seek=5000 conv=notrunc", "sparse");
    changes_check(base, "rm -r d; touch d", "d d/c");
}

TEST(copies_keep_owners_times_and_changes_to_the_system) {
    const char *show = "stat -c '%n %a %u %y %h' a d link; ls -A /etc/apt; test ! -e /usr/bin/yes";
    SandboxName base = create(NULL, PROJECT);
    shell(base, "echo text >a; ln a hard; ln -s /etc link; mkdir d; touch -h -d 2001-02-03 a d link; chmod 500 a d");
    shell_as(base, true, "rm -r /usr/bin/yes /etc/apt; mkdir /etc/apt; touch /etc/apt/new");
    SCOPED(memory_release) char *before = xstrdup(shell(base, show));
    assert_string_equal(shell(fork_of(base), show), before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_what_each_kind_of_edit_touches_and_no_more),
        cmocka_unit_test(a_file_with_very_many_names_is_listed_under_all),
        cmocka_unit_test(a_path_too_long_to_report_is_an_error),
        cmocka_unit_test(random_edits_are_all_listed),
        /* From here on the client talks to a service with the copy back end. */
        cmocka_unit_test_setup(copies_list_what_differs_or_was_rewritten, copy_fixture_start),
        cmocka_unit_test(copies_keep_owners_times_and_changes_to_the_system),
        {.name = "random_edits_are_all_listed_in_copies", .test_func = random_edits_are_all_listed},
    };
    root_require();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
