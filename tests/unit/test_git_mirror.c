#include <signal.h>

#include "git/content/content.h"
#include "git/remote/mirror.h"
#include "git_fixture.h"

#define MAIN "refs/heads/main"

static ObjectId fetched(const char *remote, const char *ref) {
    ObjectId tip;
    assert_ok(mirror_fetch(repo, remote, ref, &tip, &err));
    return tip;
}

static int64_t count_of(ObjectId from, ObjectId to) {
    int64_t count = -1;
    assert_ok(repo_count(repo, &from, &to, &count, &err));
    return count;
}

static void origin_create(void) {
    sh("git init -q origin; cd origin; echo 1 >f; save First; git tag -a -m One v1; echo 2 >f; save Second");
}

static int visit_note(void *notes, const char *path, const Entry *entry, Error *unused) {
    (void) unused;
    strings_adopt(notes, xformat("%s:%o:%s", path, entry->mode, buffer_text(&entry->content)));
    return 0;
}

TEST(a_fetch_follows_pushes_force_pushes_and_tags) {
    ObjectId tip;
    CommitInfo info;

    origin_create();
    assert_fails(mirror_tip(repo, MAIN, &tip, &err), -ENOENT, MAIN);
    ObjectId second = fetched("origin", MAIN);
    assert_ok(repo_commit(repo, "refs/tags/v1", &info, &err));
    assert_string_equal(info.subject, "First");
    assert_int_equal(count_of(info.id, second), 1);
    assert_int_equal(count_of(second, info.id), 0);

    sh("cd origin; git commit -q --amend -m Other; git tag -d v1; git tag v1/again");
    assert_string_equal(fetched("origin", MAIN).hex, id_of("origin", "HEAD").hex);
    assert_ok(mirror_tip(repo, MAIN, &tip, &err));
    assert_string_equal(tip.hex, id_of("origin", "HEAD").hex);
    assert_ok(repo_commit(repo, second.hex, &info, &err));

    sh("git -C origin branch -m main main/next");
    assert_string_equal(fetched("origin", MAIN "/next").hex, tip.hex);
    assert_fails(mirror_fetch(repo, "origin", MAIN, &tip, &err), -ENOENT, MAIN);
}

TEST(a_commit_is_asked_for_by_id) {
    origin_create();
    ObjectId first = id_of("origin", "HEAD^"), unknown = {"1234567890123456789012345678901234567890"};
    ObjectId tree = id_of("origin", "HEAD^{tree}");

    assert_ok(mirror_require(repo, "origin", &first, &err));
    assert_ok(mirror_require(repo, "nowhere", &first, &err));
    assert_fails(mirror_require(repo, "origin", &unknown, &err), -ENOENT, unknown.hex);
    assert_fails(mirror_require(repo, "origin", &tree, &err), -ENOENT, tree.hex);
    assert_fails(mirror_require(repo, "nowhere", &unknown, &err), -EHOSTUNREACH, "nowhere");
}

TEST(a_bad_remote_is_named_without_its_password_and_runs_nothing) {
    ObjectId tip;

    assert_fails(mirror_fetch(repo, "nowhere", MAIN, &tip, &err), -EHOSTUNREACH,
                 "does not appear to be a git repository");
    assert_fails(mirror_fetch(repo, "unknown://me:s3cret@127.0.0.1/x?token=s3cret", MAIN, &tip, &err), -EHOSTUNREACH,
                 "127.0.0.1/x");
    assert_null(strstr(err.message, "s3cret"));
    sh("git config --global protocol.ext.allow always");
    assert_fails(mirror_fetch(repo, kept(xformat("ext::touch %s/ran", fixture_folder)), MAIN, &tip, &err),
                 -EHOSTUNREACH, "not allowed");
    assert_fails(mirror_fetch(repo, "--upload-pack=touch ran", MAIN, &tip, &err), -EHOSTUNREACH, "cannot fetch");
    assert_fails(mirror_fetch(repo, "origin", "refs/heads/*", &tip, &err), -EINVAL, "not a valid ref");
    sh("test ! -e ran");
}

TEST(another_users_remote_is_fetched_without_running_its_commands) {
    skip_unless(geteuid() == 0, "giving files away needs root");
    origin_create();
    ObjectId head = id_of("origin", "HEAD");
    sh("for key in uploadpack.packObjectsHook core.fsmonitor core.alternateRefsCommand; do "
       "git -C origin config $key \"touch $PWD/ran;\"; done; chown -R 65534:65534 origin");
    setenv("GIT_DIR", "/nowhere", true);
    assert_string_equal(fetched("origin", MAIN).hex, head.hex);
    assert_int_equal(access("ran", F_OK), -1);
}

TEST(a_shallow_remote_works_and_its_history_fills_in) {
    origin_create();
    sh("git clone -q --depth 1 \"file://$PWD/origin\" shallow");
    ObjectId second = fetched("shallow", MAIN);
    sh("cd shallow; echo 3 >f; save Third");
    ObjectId third = fetched("shallow", MAIN);
    assert_int_equal(count_of(second, third), 1);

    sh("mkdir -p copy/.git");
    assert_ok(repo_export_git(repo, NULL, &third, MAIN, "copy/.git", &err));
    assert_string_equal(sh("cd copy; git fsck >&2; git log --format=%%s"), "Third\nSecond");
    fetched("origin", MAIN);
    assert_int_equal(count_of(id_of("origin", "HEAD^"), third), 2);
}

TEST(a_mirror_outlives_being_killed_at_any_moment) {
    origin_create();
    for (useconds_t delay = 0; delay < 40000; delay += 100 + delay / 2) {
        repo_release(&repo);
        sh("rm -rf repo.git || rm -rf repo.git");
        pid_t child = fork();
        if (child == 0)
            _exit(repo_open("repo.git", &repo, &err) < 0 ||
                  mirror_fetch(repo, "origin", MAIN, &(ObjectId){0}, &err) < 0);
        usleep(delay);
        kill(child, SIGKILL);
        process_wait(child);
        assert_ok(repo_open("repo.git", &repo, &err));
        assert_string_equal(fetched("origin", MAIN).hex, id_of("origin", "HEAD").hex);
    }

    sh("cd origin; save; git tag v2; cd ../repo.git; for ref in refs/darn/tips/* refs/tags/v2 shallow packed-refs; do "
       "touch $ref.lock; done; touch objects/pack/tmp_pack_x");
    assert_string_equal(fetched("origin", MAIN).hex, id_of("origin", "HEAD").hex);
    assert_string_equal(sh("cd repo.git; git fsck >&2; find . -name '*.lock' -o -name 'tmp_*'"), "");
}

TEST(many_packs_are_merged_and_no_object_is_lost) {
    origin_create();
    sh("cd repo.git; for i in $(seq 55); do printf 'blob\\ndata 3\\n%%03d\\n' $i | git -c fastimport.unpackLimit=0 "
       "fast-import --quiet; done");
    ObjectId tip = fetched("origin", MAIN);
    assert_in_range(strtol(sh("ls repo.git/objects/pack/*.pack | wc -l"), NULL, 10), 1, 5);
    assert_string_equal(sh("cd repo.git; git cat-file -p $(printf 007 | git hash-object --stdin)"), "007");
    assert_int_equal(count_of(id_of("origin", "HEAD^"), tip), 1);
}

TEST(a_visit_gives_removals_first_and_raw_entries) {
    SCOPED(entry_release) Entry entry = {0};
    Strings notes = {0};

    sh("git init -q origin; cd origin; mkdir z; printf 1 >z/x; printf 2 >same; save; rm -r z; printf 3 >z; chmod +x z; "
       "ln -s same link; git add -A; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit "
       "-qm Next");
    ObjectId to = fetched("origin", MAIN), from = id_of("origin", "HEAD^");
    assert_ok(content_visit(repo, &(ContentSource){0}, &from, &to,
                            &(ContentVisitor){.file = visit_note, .userdata = &notes}, &err));
    assert_string_equal(joined(&notes), "z/x:0: link:120000:same sub:0: sub:160000: z:100755:3");
    assert_ok(repo_changes(repo, NULL, &from, &notes, &err));
    assert_string_equal(joined(&notes), "same z/x");
    assert_fails(repo_read(repo, &to, "link", 3, &entry, &err), -EFBIG, "link");
    assert_ok(repo_read(repo, &to, "z/x", 3, &entry, &err));
    assert_int_equal(entry.mode, ENTRY_ABSENT);
}

TEST(a_commit_with_a_forbidden_path_is_refused) {
    static const char *const names[] = {".git", ".GiT", ".."};
    SCOPED(strings_release) Strings paths = {0};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ObjectId commit = id_of("repo.git", sh("cd repo.git; git commit-tree -m Bad $(printf '100644 blob %%s\\t%s\\n' "
                                               "$(git hash-object -w config) | git mktree)",
                                               names[i]));
        assert_fails(repo_changes(repo, NULL, &commit, &paths, &err), -EINVAL, "forbidden path");
    }
}

TEST(an_object_that_does_not_match_its_id_is_refused) {
    SCOPED(entry_release) Entry entry = {0};
    ObjectId commit = id_of("repo.git", sh("cd repo.git; file() { echo \"$1\" | sed 's|..|objects/&/|'; };"
                                           "ours=$(echo ours | git hash-object -w --stdin);"
                                           "git commit-tree -m A $(printf '100644 blob %%s\\tf' $ours | git mktree);"
                                           "cp -f $(file $(echo else | git hash-object -w --stdin)) $(file $ours)"));

    assert_fails(repo_read(repo, &commit, "f", KIB, &entry, &err), -EIO, "hash mismatch");
}

TEST(an_exported_git_has_history_and_tags_and_can_be_moved_on) {
    SCOPED(patch_release) Patch patch = {0};
    ObjectId next;

    repo_release(&repo);
    assert_ok(repo_open("odd: \"place\"/repo.git", &repo, &err));
    origin_create();
    sh("cd origin; git checkout -q -b side; save Secret; git tag elsewhere; cd ..; mkdir -p copy/.git more");
    ObjectId tip = fetched("origin", MAIN);
    assert_ok(repo_export_git(repo, NULL, &tip, MAIN, "copy/.git", &err));
    assert_string_equal(
        sh("cd copy; git fsck >&2; git reset -q --hard; git describe --abbrev=0; git tag; git remote; git branch"),
        "v1\nv1\n* main");

    patch_put(&patch, "f", "2\n", "3\n");
    patch_put(&patch, ".gitattributes", NULL, "* text eol=crlf\n");
    assert_ok(patch_commit(repo, &tip, &patch, "Mend", &next, &err));
    assert_ok(repo_export_git(repo, &tip, &next, NULL, "more", &err));
    assert_string_equal(sh("cat more/objects/pack/*.idx | git -C copy show-index | wc -l"), "4");
    assert_string_equal(sh("cp -r more/. copy/.git; cd copy; git fsck >&2; git reset -q --hard; touch f; git status "
                           "-sb; git log --format=%%s"),
                        "## HEAD (no branch)\nMend\nSecond\nFirst");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_fetch_follows_pushes_force_pushes_and_tags),
        FIXTURE_TEST(a_commit_is_asked_for_by_id),
        FIXTURE_TEST(a_bad_remote_is_named_without_its_password_and_runs_nothing),
        FIXTURE_TEST(another_users_remote_is_fetched_without_running_its_commands),
        FIXTURE_TEST(a_shallow_remote_works_and_its_history_fills_in),
        FIXTURE_TEST(a_mirror_outlives_being_killed_at_any_moment),
        FIXTURE_TEST(many_packs_are_merged_and_no_object_is_lost),
        FIXTURE_TEST(a_visit_gives_removals_first_and_raw_entries),
        FIXTURE_TEST(a_commit_with_a_forbidden_path_is_refused),
        FIXTURE_TEST(an_object_that_does_not_match_its_id_is_refused),
        FIXTURE_TEST(an_exported_git_has_history_and_tags_and_can_be_moved_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
