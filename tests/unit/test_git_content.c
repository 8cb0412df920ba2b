/* Work trees and normalised patches, compared with what the git program makes. */
#include "git_fixture.h"

#include "git/checkout/view.h"
#include "git/content/lfs.h"
#include "git/content/modules.h"
#include "git/content/normal.h"
#include "git/remote/mirror.h"

static const char *const paths[] = {"a.txt", "b.bat", "d/a.txt", "d/two words.bat", "d/e/-n.c", ":(x)*.c"};

static void file_write(const char *folder, const char *path, const char *text) {
    SCOPED(entry_release) Entry entry = entry_of(ENTRY_FILE, text);
    assert_ok(view_put(folder, path, &entry.content, &err));
}

static const char *random_text(void) {
    static const char *const lines[] = {"one\n", "two\n", "dos\r\n", "$Id$\n", "caf\xc3\xa9\n", "open", "\r"};
    const char *text = "";

    for (unsigned left = random_below(4); left > 0; left--)
        text = kept(xformat("%s%s", text, RANDOM_OF(lines)));
    return text;
}

static void rules_write(const char *path) {
    static const char *const patterns[] = {"*", "*.txt", "*.bat", "/a.txt", "e/**", "*.c"};
    static const char *const rules[] = {
        "text",  "text=auto", "eol=crlf", "text eol=lf", "-text",       "text=auto eol=crlf",
        "ident", "binary",    "crlf",     "filter=turn", "filter=none", "working-tree-encoding=ISO-8859-1"};
    const char *text = "";

    for (unsigned left = random_below(3); left > 0; left--) {
        const char *pattern = RANDOM_OF(patterns);
        text = kept(xformat("%s%s %s\n", text, pattern, RANDOM_OF(rules)));
    }
    file_write("origin", path, kept(xformat("%s.gitattributes !filter\n", text)));
}

/* The blobs are stored as they are, so many are not what the rules would make of them. */
static ObjectId random_history_extend(void) {
    ObjectId tip;

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (random_below(2))
            file_write("origin", paths[i], random_text());
    if (random_below(2))
        rules_write(random_below(2) ? ".gitattributes" : "d/.gitattributes");
    sh("cd origin; save");
    assert_ok(mirror_fetch(repo, "origin", "refs/heads/main", &tip, &err));
    return tip;
}

static void origin_create(void) {
    sh("git init -q origin; echo '* -text -ident -filter !eol !working-tree-encoding' >origin/.git/info/attributes; "
       "git config --global filter.turn.smudge 'tr no on'; git config --global filter.turn.clean 'tr no on'");
}

static int file_put(void *unused, const char *path, const Entry *entry, Error *cause) {
    (void) unused;
    if (entry->mode == ENTRY_ABSENT)
        return tree_remove(AT_FDCWD, kept(xformat("ours/%s", path)), cause);
    return view_put("ours", path, &entry->content, cause);
}

TEST(every_move_ends_as_a_fresh_clone) {
    ObjectId from = {0};

    origin_create();
    random_state = 11;
    for (int run = 0; run < 20; run++) {
        ObjectId to = random_history_extend();
        assert_ok(content_visit(repo, &(ContentSource){0}, run ? &from : NULL, &to, &(ContentVisitor){.file = file_put},
                                &err));
        sh("rm -rf clone; git clone -q origin clone; diff -r -x .git ours clone");
        from = to;
    }
}

TEST(a_patch_holds_what_git_would_add) {
    origin_create();
    random_state = 5;
    for (int run = 0; run < 15; run++) {
        SCOPED(patch_release) Patch patch = {0};
        SCOPED(memory_release) char *refusal = NULL;
        ObjectId base = random_history_extend(), head;
        const char *names = "";

        sh("rm -rf clone; git clone -q origin clone");
        for (size_t i = 0; i < COUNT_OF(paths); i++) {
            if (random_below(2))
                continue;
            Entry before, after = entry_of(ENTRY_FILE, kept(xformat("%d %s", run, random_text())));
            assert_ok(repo_read(repo, &base, paths[i], MIB, &before, &err));
            file_write("clone", paths[i], buffer_text(&after.content));
            names = kept(xformat("%s '%s'", names, paths[i]));
            patch_add(&patch, paths[i], &before, &after);
        }
        assert_ok(normal_patch(repo, &(ContentSource){0}, &base, &patch, &refusal, &err));
        assert_null(refusal);
        assert_ok(patch_commit(repo, &base, &patch, "Mend", &head, &err));
        assert_string_equal(id_of("repo.git", kept(xformat("%s^{tree}", head.hex))).hex,
                            sh("cd clone; git update-index --add -- %s; git write-tree", names));
    }
}

TEST(a_failing_filter_and_a_wrong_encoding_are_named) {
    SCOPED(patch_release) Patch patch = {0};
    SCOPED(memory_release) char *refusal = NULL;
    ObjectId tip;

    sh("git init -q origin; cd origin; printf 'f filter=broken\\nw working-tree-encoding=UTF-16' >.gitattributes; "
       "echo 1 >f; save; git config --global filter.broken.smudge false");
    assert_ok(mirror_fetch(repo, "origin", "refs/heads/main", &tip, &err));
    assert_fails(content_visit(repo, &(ContentSource){0}, NULL, &tip, &(ContentVisitor){0}, &err), -EPROTO,
                 "f: smudge");
    assert_fails(content_visit(repo, &(ContentSource){.untrusted = true}, NULL, &tip, &(ContentVisitor){0}, &err),
                 -EPERM, "broken file 'f'");
    patch_put(&patch, "w", NULL, "no mark\n");
    assert_ok(normal_patch(repo, &(ContentSource){0}, &tip, &patch, &refusal, &err));
    assert_non_null(strstr(refusal, "BOM"));
}

TEST(a_filter_finds_no_file_of_the_repository) {
    SCOPED(patch_release) Patch patch = {0};
    SCOPED(memory_release) char *refusal = NULL;
    ObjectId tip;

    sh("git init -q origin; cd origin; printf '*.sh text eol=crlf filter=look' >.gitattributes; touch a.sh b.sh; save; "
       "for way in clean smudge; do git config --global filter.look.$way 'ls >>~/seen; cat'; done");
    assert_ok(mirror_fetch(repo, "origin", "refs/heads/main", &tip, &err));
    patch_put(&patch, "a.sh", "", "1\n");
    patch_put(&patch, "b.sh", "", "2\n");
    assert_ok(normal_patch(repo, &(ContentSource){0}, &tip, &patch, &refusal, &err));
    assert_string_equal(sh("cat seen"), "");
}

TEST(plain_content_never_takes_the_place_of_a_pointer_or_of_encrypted_text) {
    ObjectId tip;

    sh("git init -q origin; cd origin; printf '*.big filter=lfs\\n*.key filter=git-crypt-ops' >.gitattributes; save");
    assert_ok(mirror_fetch(repo, "origin", "refs/heads/main", &tip, &err));
    for (const char *const *path = WORDS("d/new.big", "new.key"); *path; path++) {
        SCOPED(patch_release) Patch patch = {0};
        SCOPED(memory_release) char *refusal = NULL;
        patch_put(&patch, *path, NULL, "plain\n");
        assert_ok(normal_refusal(repo, &tip, &patch, &refusal, &err));
        assert_non_null(strstr(refusal, *path));
    }
}

TEST(relative_addresses_keep_their_host) {
    static const char *const cases[][3] = {
        {"https://me@host/a/b.git", "../c.git", "https://me@host/a/c.git"},
        {"https://host/a/b.git/", "../../x/c", "https://host/x/c"},
        {"https://host/a/b", "./c", "https://host/a/b/c"},
        {"git@host:a/b.git", "../c.git", "git@host:a/c.git"},
        {"git@host:a/b.git", "../../x/c", "git@host:x/c"},
        {"host:/b", "../c", "host:/c"},
        {"/srv/a.git", "../b.git", "/srv/b.git"},
        {"https://host/a", "git@other:b", "git@other:b"},
        {"https://me:word@host/a", "../../other/b", NULL},
        {"git@host:a", "../../b", NULL},
        {NULL, "../b", NULL},
        {"/srv/a", "plain", NULL},
        {"/srv/a", "", NULL},
        {"/srv/a", "-u:x", NULL},
        {"/srv/a", "https://host/a\nb", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(memory_release) char *address = module_address(cases[i][0], cases[i][1]);
        assert_string_equal(address ?: "none", cases[i][2] ?: "none");
    }
}

TEST(a_damaged_pointer_never_names_another_file) {
    const char *good = kept(xformat("version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 12\n", 7));
    LfsPointer pointer;

    random_state = 3;
    for (int run = 0; run < 5000; run++) {
        SCOPED(buffer_release) Buffer blob = {0};
        buffer_append(&blob, good, run % 2 ? random_below(strlen(good)) + 1 : strlen(good));
        if (run > 0)
            blob.data[random_below(blob.size)] = "/.\n 0g-"[random_below(8)];
        if (lfs_pointer_parse(&blob, &pointer))
            assert_int_equal(strspn(pointer.oid, "0123456789abcdef"), 64);
        else
            assert_int_not_equal(run, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_move_ends_as_a_fresh_clone),
        FIXTURE_TEST(a_patch_holds_what_git_would_add),
        FIXTURE_TEST(a_failing_filter_and_a_wrong_encoding_are_named),
        FIXTURE_TEST(a_filter_finds_no_file_of_the_repository),
        FIXTURE_TEST(plain_content_never_takes_the_place_of_a_pointer_or_of_encrypted_text),
        FIXTURE_TEST(relative_addresses_keep_their_host),
        FIXTURE_TEST(a_damaged_pointer_never_names_another_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
