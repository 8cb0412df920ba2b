#include "git/checkout/checkout.h"
#include "git/content/content.h"
#include "git/ignore.h"
#include "git_fixture.h"

/* Files older than the index are the ones whose stamps are believed. */
#define SETTLE "git ls-files -z | xargs -0 touch -c -h -d '1 hour ago'; git update-index -q --refresh || true; "

static CommitInfo snapshot_with(const char *directory, CheckoutHistory history) {
    SCOPED(checkout_release) Checkout checkout = {0};
    CommitInfo commit;

    assert_ok(checkout_open(directory, &checkout, &err));
    assert_ok(checkout_snapshot(&checkout, repo, history, &commit, &err));
    return commit;
}

static int file_note(void *notes, const char *path, const Entry *entry, Error *unused) {
    (void) unused;
    strings_adopt(notes, xformat("%s=%s", path, buffer_text(&entry->content)));
    return 0;
}

/* Checks both ways of taking history, each in a new repository, and that git can read the result whole. */
static CommitInfo assert_snapshot(const char *directory, const char *files) {
    CommitInfo commits[2];

    for (CheckoutHistory history = CHECKOUT_BORROW; history <= CHECKOUT_COPY; history++) {
        Strings notes = {0};
        repo_release(&repo);
        sh("rm -rf repo.git export; mkdir export");
        assert_ok(repo_open("repo.git", &repo, &err));
        commits[history] = snapshot_with(directory, history);
        assert_ok(content_visit(repo, &(ContentSource){0}, NULL, &commits[history].id,
                                &(ContentVisitor){.file = file_note, .userdata = &notes}, &err));
        assert_string_equal(joined(&notes), files);
        assert_ok(repo_export_git(repo, NULL, &commits[history].id, NULL, "export", &err));
        sh("git --git-dir=export fsck");
    }
    assert_string_equal(commits[0].id.hex, commits[1].id.hex);
    return commits[0];
}

static const char *description_of(const char *directory) {
    SCOPED(checkout_release) Checkout checkout = {0};
    assert_ok(checkout_open(directory, &checkout, &err));
    return kept(xformat("%s [%s] %s %s %s", path_name(checkout.top), checkout.prefix,
                        checkout.managed ? "managed" : "plain", checkout.branch ?: "-", checkout.busy ?: "-"));
}

static void project_create(void) {
    sh("git init -q p; cd p; mkdir d; printf 0 >a; printf 2 >d/b; save; git tag v1; printf 1 >a; save; " SETTLE);
}

TEST(a_clean_checkout_is_its_head) {
    project_create();
    assert_string_equal(assert_snapshot("p", "a=1 d/b=2").id.hex, id_of("p", "HEAD").hex);
    assert_string_equal(description_of("p/d"), "p [d] managed refs/heads/main -");
    snapshot_with("p", CHECKOUT_BORROW);
    assert_string_equal(sh("git -C repo.git tag"), "v1");
}

TEST(uncommitted_work_is_taken_and_the_checkout_is_not_touched) {
    static const char listing[] = "find p -printf '%p %T@ %C@\\n' | sort";

    project_create();
    sh("cd p; cp -p a ../stamp; printf 9 >a; touch -r ../stamp a; rm d/b; printf 3 >\"$(printf 'raw\\377\\n x')\"; "
       "printf '*.o' >.gitignore; printf 4 >x.o; printf 5 >kept.o; git add -f kept.o; mkfifo pipe; ln -s /etc link");
    const char *before = sh("%s", listing);
    CommitInfo commit = assert_snapshot("p/d", ".gitignore=*.o a=9 kept.o=5 link=/etc raw\377\n x=3");
    assert_string_equal(sh("%s", listing), before);
    assert_string_equal(commit.parent.hex, id_of("p", "HEAD").hex);
    sh("rm -rf p; git -C repo.git rev-list --objects %s", commit.id.hex);
}

TEST(a_folder_that_became_a_link_is_not_followed) {
    project_create();
    sh("mv p/d outside; ln -s ../outside p/d; rm p/a; mkdir p/a; printf 3 >p/a/c");
    assert_snapshot("p", "a/c=3 d=../outside");
}

TEST(linked_shallow_partial_and_sparse_checkouts_work) {
    project_create();
    sh("git -C p worktree add -q ../linked; git -C p config uploadpack.allowFilter true; url=\"file://$PWD/p\"; "
       "git clone -q --depth 1 $url shallow; git clone -q --filter=blob:none $url partial; git clone -q p sparse; "
       "git -C sparse sparse-checkout set --sparse-index other; git clone -q p split; git -C split update-index "
       "--split-index");
    ObjectId head = id_of("p", "HEAD");
    assert_string_equal(description_of("linked"), "linked [] managed refs/heads/linked -");
    assert_string_equal(assert_snapshot("linked", "a=1 d/b=2").id.hex, head.hex);
    assert_string_equal(assert_snapshot("shallow", "a=1 d/b=2").id.hex, head.hex);
    assert_string_equal(assert_snapshot("split", "a=1 d/b=2").id.hex, head.hex);
    assert_string_equal(assert_snapshot("sparse", "a=1").parent.hex, head.hex);
    const char *packs = sh("ls partial/.git/objects/pack");
    assert_string_equal(assert_snapshot("partial", "a=1 d/b=2").parent.hex, "");
    assert_string_equal(sh("ls partial/.git/objects/pack"), packs);
}

TEST(submodules_and_nested_repositories_come_with_their_files) {
    project_create();
    sh("git init -q top; cd top; git submodule -q add ../p sub; git submodule -q add ../p unused; git rm -q --cached "
       ".gitmodules; "
       "git commit -qm Add; git submodule -q deinit -f unused || rm -rf unused/* unused/.git; rm .gitmodules; printf 7 "
       ">sub/a; "
       "git init -q nested; printf 8 >nested/n; touch nested/skip; echo skip >nested/.git/info/exclude");
    assert_snapshot("top", "nested/n=8 sub/a=7 sub/d/b=2 unused=");
}

TEST(a_checkout_without_readable_history_has_no_parent) {
    sh("git init -q --object-format=sha256 new; cd new; printf 1 >a; save; " SETTLE
       "cd ..; git init -q unborn; printf 2 >unborn/b; "
       "mkdir -p plain/d; printf x >plain/d/.gitignore; printf 3 >plain/x; touch plain/d/x; mkdir empty");
    assert_string_equal(assert_snapshot("new", "a=1").parent.hex, "");
    assert_string_equal(assert_snapshot("unborn", "b=2").parent.hex, "");
    assert_string_equal(assert_snapshot("plain", "d/.gitignore=x x=3").parent.hex, "");
    assert_snapshot("empty", "");
    assert_string_equal(description_of("unborn"), "unborn [] managed refs/heads/main -");
    assert_string_equal(description_of("plain"), "plain [] plain - -");
}

TEST(an_ignored_folder_stands_alone) {
    project_create();
    sh("cd p; printf 'scratch/\\nd/' >.gitignore; mkdir scratch; printf 3 >scratch/c");
    assert_string_equal(description_of("p/scratch"), "scratch [] plain - -");
    assert_string_equal(description_of("p/d"), "p [d] managed refs/heads/main -");
    assert_snapshot("p/scratch", "c=3");
}

TEST(files_are_raw_and_no_filter_or_monitor_runs) {
    sh("git init -q p; cd p; git config filter.turn.clean 'tr a-y b-z'; printf 'f filter=turn\\nt text' "
       ">.git/info/attributes; "
       "printf abc >f; printf 'x\\r\\n' >t; printf abc >dirty; save; " SETTLE "echo >>.git/info/attributes; "
       "echo 'dirty filter=turn' >>.git/info/attributes; printf abd >dirty; "
       "for key in filter.turn.clean core.fsmonitor core.pager; do git config $key \"touch $PWD/../ran; cat\"; done");
    assert_snapshot("p", "dirty=abd f=abc t=x\r\n");
    sh("test ! -e ran");
}

TEST(large_file_storage_gives_real_content) {
    skip_unless(*sh("command -v git-lfs || true"), "git-lfs is not installed");
    sh("git init -q p; cd p; git lfs install --local; echo 'big filter=lfs' >.git/info/attributes; printf real >big; "
       "save; " SETTLE "git show HEAD:big | grep -q oid");
    assert_snapshot("p", "big=real");
}

TEST(a_conflicted_merge_is_reported_and_read_from_disk) {
    SCOPED(checkout_release) Checkout checkout = {0};

    project_create();
    sh("cd p; git checkout -q -b side v1; printf 5 >a; save; ! git merge -q main; printf 6 >a");
    assert_string_equal(description_of("p"), "p [] managed refs/heads/side merge");
    assert_snapshot("p", "a=6 d/b=2");

    ObjectId first = id_of("p", "v1"), other = id_of("p", "main");
    assert_ok(checkout_open("p", &checkout, &err));
    assert_true(checkout_contains(&checkout, &first));
    assert_false(checkout_contains(&checkout, &other));
    sh("cd p; git reset -q --hard; ! git rebase main");
    assert_string_equal(description_of("p"), "p [] managed - rebase");
}

TEST(another_users_checkout_is_read_but_does_not_claim_our_folder) {
    skip_unless(geteuid() == 0, "giving files away needs root");
    project_create();
    sh("chown -R 65534:65534 p; mkdir p/ours");
    assert_string_equal(assert_snapshot("p/d", "a=1 d/b=2").id.hex, id_of("p", "HEAD").hex);
    assert_string_equal(description_of("p/ours"), "ours [] plain - -");
}

TEST(a_missing_or_broken_checkout_is_named) {
    Checkout checkout = {0};

    sh("mkdir broken; echo 'gitdir: /nowhere' >broken/.git; touch file");
    assert_fails(checkout_open("missing", &checkout, &err), -ENOENT, "missing");
    assert_fails(checkout_open("file", &checkout, &err), -ENOTDIR, "not a folder");
    assert_fails(checkout_open("broken", &checkout, &err), -EPROTO, "/nowhere");
}

TEST(ignored_folders_are_listed_once) {
    SCOPED(checkout_release) Checkout checkout = {0};
    Strings paths = {0};

    project_create();
    sh("cd p; printf '*.o\\nbuild/' >.gitignore; mkdir -p build/x only mixed; git init -q nested; echo n "
       ">nested/.gitignore; "
       "touch build/x/y d/a.o only/a.o mixed/a.o mixed/a.c nested/n");
    assert_ok(checkout_open("p", &checkout, &err));
    assert_ok(checkout_ignored(&checkout, &paths, &err));
    assert_string_equal(joined(&paths), "build/ d/a.o mixed/a.o nested/n only/");
}

TEST(a_commits_rules_spare_tracked_files_and_take_in_the_checkouts) {
    static const char names[] = "tracked.o new.o local global edited :(odd) sub/new.o";
    Strings paths = {0};

    sh("git init -q p; cd p; touch tracked.o; save; printf '*.o\\r\\n:*\\r\\n' >.gitignore; save; echo edited "
       ">.gitignore; "
       "echo local >.git/info/exclude; mkdir -p ../.config/git; echo global >../.config/git/ignore");
    ObjectId head = id_of("p", "HEAD");
    snapshot_with("p", CHECKOUT_COPY);
    strings_split(&paths, names, strlen(names), ' ');
    assert_ok(ignore_filter(repo, &head, NULL, &paths, &err));
    assert_string_equal(kept(strings_join(&paths, " ")), "tracked.o local global edited");
    assert_ok(ignore_filter(repo, &head, "p", &paths, &err));
    assert_string_equal(joined(&paths), "tracked.o edited");
}

TEST(the_filter_agrees_with_git_on_random_rules) {
    static const char *const rules[] = {"*.o",      "!*.o", "a/",     "!a/",  "/b", "b/*", "!b/x.c",
                                        "**/b/x.o", "a/**", "x.[co]", "!x.*", "*",  "!*/", "y"};
    static const char *const folders[] = {".", "a", "b", "a/b", "b/a"};
    static const char files[] = "a/b/x.c a/b/x.o a/x.c a/x.o a/y b/a/x.o b/a/y b/x.c b/x.o x.c x.o y";

    sh("git init -q p; cd p; mkdir -p a/b b/a; touch %s", files);
    for (unsigned seed = 1; seed <= 20; seed++) {
        SCOPED(buffer_release) Buffer script = {0};
        Strings paths = {0}, expected = {0}, ignored = {0};

        random_state = seed;
        for (int i = 0; i < 6; i++) {
            const char *rule = RANDOM_OF(rules);
            buffer_printf(&script, "echo '%s' >>%s/.gitignore; git add -f '*.gitignore'; ", rule, RANDOM_OF(folders));
        }
        const char *answer =
            sh("cd p; git rm -qf --ignore-unmatch '*.gitignore'; %s git commit -qm Rules; git check-ignore %s || true",
               script.data, files);
        strings_split(&ignored, answer, strlen(answer), '\n');
        strings_split(&expected, files, strlen(files), ' ');
        strings_subtract(&expected, &ignored);
        strings_release(&ignored);

        snapshot_with("p", CHECKOUT_BORROW);
        ObjectId commit = id_of("p", "HEAD");
        strings_split(&paths, files, strlen(files), ' ');
        assert_ok(ignore_filter(repo, &commit, NULL, &paths, &err));
        assert_string_equal(joined(&paths), joined(&expected));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_clean_checkout_is_its_head),
        FIXTURE_TEST(uncommitted_work_is_taken_and_the_checkout_is_not_touched),
        FIXTURE_TEST(a_folder_that_became_a_link_is_not_followed),
        FIXTURE_TEST(linked_shallow_partial_and_sparse_checkouts_work),
        FIXTURE_TEST(submodules_and_nested_repositories_come_with_their_files),
        FIXTURE_TEST(a_checkout_without_readable_history_has_no_parent),
        FIXTURE_TEST(an_ignored_folder_stands_alone),
        FIXTURE_TEST(files_are_raw_and_no_filter_or_monitor_runs),
        FIXTURE_TEST(large_file_storage_gives_real_content),
        FIXTURE_TEST(a_conflicted_merge_is_reported_and_read_from_disk),
        FIXTURE_TEST(another_users_checkout_is_read_but_does_not_claim_our_folder),
        FIXTURE_TEST(a_missing_or_broken_checkout_is_named),
        FIXTURE_TEST(ignored_folders_are_listed_once),
        FIXTURE_TEST(a_commits_rules_spare_tracked_files_and_take_in_the_checkouts),
        FIXTURE_TEST(the_filter_agrees_with_git_on_random_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
