/* Tags, rollback, renaming, time to live, spares, and what of them survives the service. */
#include <pthread.h>
#include <stdatomic.h>

#include "sandbox_policy_fixture.h"

static void tag(SandboxName name, const char *text) {
    MUST(sandbox_snapshot(client, name.text, text, err));
}

static void roll_back(SandboxName name, const char *text) {
    MUST(sandbox_rollback(client, name.text, text, err));
}

static void destroy(SandboxName name) {
    MUST(sandbox_destroy(client, name.text, err));
}

static void assert_changes(SandboxName name, const char *since, const char *expected) {
    SCOPED(strings_release) Strings paths = {0};
    MUST(sandbox_changes_since(client, name.text, since, &paths, err));
    SCOPED(memory_release) char *joined = strings_join(&paths, " ");
    assert_string_equal(joined, expected);
}

TEST(rollback_goes_back_and_forward_again) {
    size_t volumes = volume_count();
    SandboxName box = create("box", PROJECT);
    JSON labels = json_of("{'step': 2}");

    shell_as(box, true, "echo 1 | tee a /etc/mark ~/mark");
    tag(box, "one");
    shell_as(box, true, "echo 2 | tee a b /etc/mark ~/mark; sleep 1000 &");
    MUST(sandbox_set_labels(client, "box", labels, err));
    tag(box, "two");

    roll_back(box, "one");
    assert_string_equal(shell_as(box, true, "cat * /etc/mark ~/mark; ! grep -qx sleep /proc/[0-9]*/comm"), "1\n1\n1\n");
    assert_described(box, "labels", "{}");
    assert_changes(box, "two", "a b");
    roll_back(box, "two");
    assert_string_equal(shell_as(box, true, "cat * /etc/mark"), "2\n2\n2\n");
    assert_described(box, "labels", "{'step': 2}");

    MUST_FAIL(sandbox_snapshot(client, "box", "one", err), -EEXIST, "already has a tag 'one'");
    MUST_FAIL(sandbox_snapshot(client, "box", "../x", err), -EINVAL, "cannot name a tag");
    MUST_FAIL(sandbox_rollback(client, "box", "three", err), -ENOENT, "has no tag 'three'");
    destroy(box);
    EVENTUALLY(volume_count() == volumes);
}

TEST(a_fork_of_a_fork_keeps_the_source_tag) {
    SandboxName first = create(NULL, PROJECT);
    shell(first, "touch kept gone");
    tag(first, SANDBOX_SOURCE_TAG);
    tag(first, "private");
    shell(first, "touch one");
    SandboxName second = fork_of(first);
    shell(second, "rm gone");
    SandboxName third = fork_of(second);
    destroy(first);
    destroy(second);
    shell(third, "touch three");

    assert_changes(third, NULL, "three");
    assert_changes(third, SANDBOX_SOURCE_TAG, "gone one three");
    MUST_FAIL(sandbox_rollback(client, third.text, "private", err), -ENOENT, "has no tag");
    roll_back(third, SANDBOX_SOURCE_TAG);
    assert_changes(third, NULL, "gone one");
    destroy(third);
}

enum { FILES = 6, TAGS = 4 };

typedef struct Model {
    bool exists;
    int versions[FILES]; /* 0 is absent. */
} Model;

static void assert_like_model(const char *text, const Model *then, const Model *now) {
    SCOPED(strings_release) Strings paths = {0};
    MUST(sandbox_changes_since(client, "walk", text, &paths, err));
    for (int i = 0; i < FILES; i++) {
        SCOPED(memory_release) char *path = xformat("d%d/f%d", i % 2, i);
        SCOPED(entry_release) Entry old = {0}, new = {0};
        MUST(sandbox_read_at(client, "walk", text, path, 100, &old, err));
        MUST(sandbox_read(client, "walk", path, 100, &new, err));
        assert_int_equal(atoi(buffer_text(&old.content)), then->versions[i]);
        assert_int_equal(atoi(buffer_text(&new.content)), now->versions[i]);
        assert_true(then->versions[i] == now->versions[i] || strings_contain(&paths, path));
    }
}

TEST(no_change_is_missed_in_any_order_of_tags_and_rollbacks) {
    static const char *const names[TAGS] = {SANDBOX_SOURCE_TAG, "b", "c", "d"};
    SandboxName box = create("walk", PROJECT);
    Model now = {.exists = true}, tags[TAGS] = {0};
    unsigned seed = 7;

    for (int step = 1; step <= 80; step++) {
        int pick = rand_r(&seed) % TAGS, file = rand_r(&seed) % FILES, action = rand_r(&seed) % 8;
        SCOPED(memory_release) char *path = xformat("d%d/f%d", file % 2, file), *content = xformat("%d", step);
        now.versions[file] = action == 0 ? 0 : step;
        put(box, path, action == 0 ? ENTRY_ABSENT : ENTRY_FILE, action == 0 ? "" : content);
        if (action >= 4 && !tags[pick].exists) {
            tag(box, names[pick]);
            tags[pick] = now;
        } else if (action >= 6) {
            roll_back(box, names[pick]);
            now = tags[pick];
        } else if (action == 5) {
            MUST(sandbox_untag(client, "walk", names[pick], err));
            tags[pick].exists = false;
        }
        if (step == 40)
            service_restart();
        for (int i = 0; i < TAGS; i++)
            if (tags[i].exists)
                assert_like_model(names[i], &tags[i], &now);
    }
    destroy(box);
}

static void roll_back_on_output(void *other, int fd, const char *data, size_t size) {
    (void) fd, (void) data, (void) size;
    MUST(sandbox_rollback(other, "busy", "clean", err));
}

TEST(a_rollback_ends_a_running_command_with_an_error) {
    SCOPED(sandbox_client_release) SandboxClient *other = NULL;
    SandboxName box = create("busy", PROJECT);
    tag(box, "clean");
    MUST(sandbox_connect(state, &other, err));

    SandboxCommand command = {.argv = (const char *[]){"sh", "-c", "touch a; echo; sleep 1000", NULL},
                              .on_output = roll_back_on_output,
                              .userdata = other};
    MUST_FAIL(sandbox_exec(client, "busy", &command, &(SandboxResult){0}, err), -ESTALE, "rolled back");
    assert_string_equal(shell(box, "ls"), "");
    destroy(box);
}

static void kill_on_output(void *unused, int fd, const char *data, size_t size) {
    (void) unused, (void) fd, (void) data, (void) size;
    service_kill();
}

TEST(a_killed_service_is_an_error_and_loses_no_named_sandbox) {
    SandboxName box = make(NULL, "kept", "{'output': 5000, 'env': {'A': 'é'}}");
    shell(box, "echo 1 > a");
    tag(box, "one");
    size_t volumes = volume_count();
    SandboxName unnamed = fork_of(box);

    SandboxCommand command = {.argv = (const char *[]){"sh", "-c", "echo 2 > a; echo; sleep 1000", NULL},
                              .on_output = kill_on_output};
    MUST_FAIL(sandbox_exec(client, "kept", &command, &(SandboxResult){0}, err), -ECONNRESET, "stopped or killed");
    service_restart();

    assert_int_equal(volume_count(), volumes);
    MUST_FAIL(sandbox_describe(client, unnamed.text, NULL, err), -ENOENT, "no sandbox named");
    assert_string_equal(shell(box, "cat a; echo $A"), "2\né\n");
    roll_back(box, "one");
    assert_string_equal(shell(box, "cat a"), "1\n");
    destroy(box);
}

TEST(an_expired_sandbox_ends_its_command_and_is_gone) {
    SandboxName box = make(NULL, "brief", "{'ttl': 1000000}");
    SandboxResult result = run_with(box, (SandboxCommand){0}, "sleep 1000");
    assert_int_equal(result.end, SANDBOX_EXPIRED);
    assert_int_not_equal(result.status, 0);
    MUST_FAIL(sandbox_describe(client, "brief", NULL, err), -ENOENT, "no sandbox named");
}

TEST(the_time_to_live_runs_on_across_a_restart) {
    SandboxName lasting = make(NULL, "lasting", "{'ttl': 3600000000}");
    JSON before = describe(lasting);
    make(NULL, "brief", "{'ttl': 500000}");
    service_restart();

    JSON after = describe(lasting);
    assert_int_equal(json_get_int(after, "expires_usec"), json_get_int(before, "created_usec") + USEC_PER_HOUR);
    destroy(lasting);
    EVENTUALLY(volume_count() == 0);
}

static int64_t pool_size(void) {
    JSON info = NULL;
    MUST(sandbox_info(client, &info, err));
    return json_get_int(json_object_get(info, "pool"), "size");
}

TEST(the_pool_grows_under_a_process_in_the_background) {
    int64_t before = pool_size();
    if (before > (int64_t) GIB) {
        print_message("SKIPPED: the pool is not a new image\n");
        skip();
    }
    SandboxName box = create("lingering", PROJECT);
    shell(box, "(until test -e go; do sleep .01; done; fallocate -l 450M big; sleep 1000) &");
    put(box, "go", ENTRY_FILE, "");
    EVENTUALLY(pool_size() > before);
    destroy(box);
}

static int64_t spare_count(SandboxName name) {
    JSON description = describe(name);
    return json_get_int(description, "spares");
}

static bool is_running(SandboxName name) {
    JSON description = describe(name);
    return json_get_bool(description, "running");
}

/* Only a fork that was a spare is running before its first command. */
static void assert_fork_holds(SandboxName base, bool from_spare, const char *content) {
    if (from_spare)
        EVENTUALLY(spare_count(base) == 2);
    SandboxName fork = make(base.text, NULL, "{'env': {'A': 'own'}}");
    assert_true(!from_spare || is_running(fork));
    assert_string_equal(shell(fork, "test $A = own; cat a; touch b"), content);
    assert_changes(fork, NULL, "b");
    destroy(fork);
}

TEST(no_stale_spare_is_handed_out) {
    SandboxName base = create("base", PROJECT);
    put(base, "a", ENTRY_FILE, "first");
    tag(base, "first");
    MUST(sandbox_keep_spares(client, "base", 2, err));
    assert_fork_holds(base, true, "first");

    put(base, "a", ENTRY_FILE, "uploaded");
    assert_fork_holds(base, false, "uploaded");
    assert_fork_holds(base, true, "uploaded");
    shell(base, "printf written > a");
    assert_fork_holds(base, false, "written");
    assert_fork_holds(base, true, "written");
    roll_back(base, "first");
    assert_fork_holds(base, false, "first");
    assert_fork_holds(base, true, "first");

    SandboxName next = create(NULL, PROJECT);
    put(next, "a", ENTRY_FILE, "replaced");
    MUST_FAIL(sandbox_rename(client, next.text, "base", false, err), -EEXIST, "already exists");
    MUST(sandbox_rename(client, next.text, "base", true, err));
    assert_fork_holds(base, false, "replaced");
    assert_fork_holds(base, true, "replaced");

    SandboxName narrower = make("base", NULL, "{'pids': 50}");
    assert_false(is_running(narrower));
    MUST_FAIL(sandbox_keep_spares(client, "base", 17, err), -EINVAL, "at most 16");
    MUST(sandbox_rename(client, "base", "moved", false, err));
    service_restart();
    assert_string_equal(shell((SandboxName){"moved"}, "cat a"), "replaced");
    destroy((SandboxName){"moved"});
    EVENTUALLY(volume_count() == 0);
}

TEST(a_named_fork_leaves_a_spare_for_the_next_which_outlives_the_service) {
    SandboxName base = create("base", PROJECT);
    put(base, "a", ENTRY_FILE, "first");
    assert_false(is_running(make("base", "one", "{}")));
    EVENTUALLY(spare_count(base) == 1);
    SandboxName second = make("base", "two", "{}");
    assert_true(is_running(second));
    shell(second, "printf more >>a");
    service_restart();
    assert_string_equal(shell(second, "cat a"), "firstmore");
    destroy(second);
    destroy((SandboxName){"one"});
    destroy(base);
}

TEST(a_graft_replaces_whole_folders_and_follows_no_link) {
    SandboxName source = create(NULL, PROJECT), target = create(NULL, PROJECT);
    shell(source,
          "mkdir -p ~/a/b out; printf 1 >~/a/b/one; ln ~/a/b/one ~/a/b/two; printf 2 >out/x; ln -s /etc ~/link");
    shell(target, "mkdir out ~/other; touch out/old; ln -s other ~/a");
    MUST(sandbox_graft(client, target.text, source.text, &(Strings){(char *[]){"home/a/b", "project/out", NULL}, 2},
                       err));
    assert_string_equal(shell(target, "cat ~/a/b/* out/*; ls out ~/other | wc -l; touch ~/a/b/new"), "1124\n");

    MUST_FAIL(sandbox_graft(client, target.text, source.text, &(Strings){(char *[]){"home/link", NULL}, 1}, err),
              -ELOOP, "cannot open");
    MUST_FAIL(sandbox_graft(client, target.text, source.text, &(Strings){(char *[]){"home/../..", NULL}, 1}, err),
              -EINVAL, "no folder");
    destroy(source);
    destroy(target);
}

typedef struct Race {
    atomic_int published; /* The base holds this version or a later one. */
    atomic_bool over;
} Race;

/* Returns an Error, or NULL. */
static void *race_fork(void *userdata) {
    SCOPED(sandbox_client_release) SandboxClient *own = NULL;
    Race *race = userdata;
    Error err = {0};

    for (int r = sandbox_connect(state, &own, &err); r >= 0;) {
        SCOPED(memory_release) char *script = xformat("test $(cat version) -ge %d", race->published);
        SandboxCommand command = {.argv = (const char *[]){"sh", "-c", script, NULL}};
        SandboxResult result;
        SandboxName fork;
        if (race->over)
            return NULL;
        if ((r = sandbox_fork(own, "raced", NULL, &fork, &err)) >= 0 &&
            (r = sandbox_exec(own, fork.text, &command, &result, &err)) >= 0)
            r = result.status == 0 ? sandbox_destroy(own, fork.text, &err) : error_set(&err, -ESTALE, "a stale fork");
    }
    return memcpy(xalloc(sizeof err), &err, sizeof err);
}

TEST(forks_that_race_a_replaced_base_are_never_stale) {
    static Race race;
    pthread_t threads[3];
    put(create("raced", PROJECT), "version", ENTRY_FILE, "0");
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, race_fork, &race), 0);

    for (int version = 1; version <= 15; version++) {
        SCOPED(memory_release) char *script = xformat("echo %d > version", version);
        SandboxName next = create(NULL, PROJECT);
        shell(next, script);
        MUST(sandbox_keep_spares(client, next.text, 2, err));
        MUST(sandbox_rename(client, next.text, "raced", true, err));
        race.published = version;
    }
    race.over = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        if (failure)
            fail_msg("%s", ((Error *) failure)->message);
    }
    destroy((SandboxName){"raced"});
    EVENTUALLY(volume_count() == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rollback_goes_back_and_forward_again),
        cmocka_unit_test(a_fork_of_a_fork_keeps_the_source_tag),
        cmocka_unit_test(no_change_is_missed_in_any_order_of_tags_and_rollbacks),
        cmocka_unit_test(a_rollback_ends_a_running_command_with_an_error),
        cmocka_unit_test(a_killed_service_is_an_error_and_loses_no_named_sandbox),
        cmocka_unit_test(an_expired_sandbox_ends_its_command_and_is_gone),
        cmocka_unit_test(the_time_to_live_runs_on_across_a_restart),
        cmocka_unit_test(no_stale_spare_is_handed_out),
        cmocka_unit_test(a_named_fork_leaves_a_spare_for_the_next_which_outlives_the_service),
        cmocka_unit_test(a_graft_replaces_whole_folders_and_follows_no_link),
        cmocka_unit_test(forks_that_race_a_replaced_base_are_never_stale),
        cmocka_unit_test(the_pool_grows_under_a_process_in_the_background),
    };
    root_require();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
