/* The sandbox service's everyday work, through its client. */
#include <pthread.h>

#include "sandbox_fixture.h"

TEST(runs_as_an_ordinary_user_in_the_project) {
    SandboxName box = create(NULL, PROJECT);
    assert_string_equal(shell(box, "pwd; id -un; echo $HOME; uname -n; touch a ~/a /tmp/a /var/tmp/a /dev/shm/a"),
                        PROJECT "\nsandbox\n/home/sandbox\nsandbox\n");
    assert_string_equal(shell(box, "git init -q; git add a; git commit -qm a; git log --format=%an"), "darn\n");
    assert_string_equal(shell_as(box, true, "id -u; git log --format=%s"), "0\na\n");
    assert_string_equal(shell(box, "echo out >/dev/stdout; script -qc tty /dev/null"), "out\n/dev/pts/0\r\n");
}

TEST(reports_status_signal_and_missing_program) {
    SandboxName box = create(NULL, PROJECT);
    SandboxResult result;
    assert_int_equal(run_with(box, (SandboxCommand){0}, "exit 42").status, 42);
    assert_int_equal(run_with(box, (SandboxCommand){0}, "kill -TERM $$").status, 143);
    /* Only the ordinary signals: under make, those that glibc keeps for itself are inherited as ignored. */
    assert_string_equal(shell(box, "grep -E 'Sig(Ign|Blk)' /proc/self/status | cut -f2 | cut -c10- | uniq"),
                        "0000000\n");
    MUST(sandbox_exec(client, box.text, &(SandboxCommand){.argv = (const char *[]){"no-such", NULL}}, &result, err));
    assert_int_equal(result.status, 127);
    assert_int_equal(result.end, SANDBOX_EXITED);
}

TEST(passes_input_environment_and_directory) {
    SandboxName box = create(NULL, PROJECT);
    SCOPED(buffer_release) Buffer input = {0};
    for (uint32_t i = 0; i < MIB; i++)
        buffer_append(&input, &i, sizeof i);
    run_with(box, (SandboxCommand){.input = &input}, "cat");
    assert_true(buffer_equal(&output, &input));

    put(box, "a b/c", ENTRY_FILE, "");
    run_with(box, (SandboxCommand){.env = (const char *[]){"LANG=C", "X=1", "X=\xff=2", NULL}, .directory = "a b"},
             "echo $LANG $X $TMPDIR; ls; cat");
    assert_string_equal(output.data, "C \xff=2 /tmp\nc\n");
}

TEST(a_fork_copies_everything_and_then_stands_alone) {
    SandboxName parent = create(NULL, PROJECT);
    shell(parent, "echo 1 >a; echo 2 >~/b; echo 3 >/tmp/c");
    shell_as(parent, true, "echo 4 >/usr/bin/darn-test; rm /etc/debian_version");
    SandboxName first = fork_of(parent);
    shell(parent, "echo 5 >a");
    SandboxName second = fork_of(parent);
    put(parent, "a", ENTRY_FILE, "6\n");
    SandboxName third = fork_of(parent);
    MUST(sandbox_destroy(client, parent.text, err));
    MUST(sandbox_destroy(client, parent.text, err));

    assert_string_equal(shell(first, "cat a ~/b /tmp/c /usr/bin/darn-test; test ! -e /etc/debian_version"),
                        "1\n2\n3\n4\n");
    assert_string_equal(shell(second, "cat a"), "5\n");
    assert_string_equal(shell(fork_of(third), "cat a"), "6\n");
    MUST_FAIL(sandbox_fork(client, parent.text, &(SandboxSpec){0}, &first, err), -ENOENT, parent.text);
}

TEST(root_can_install_a_package) {
    SandboxName box = create(NULL, PROJECT);
    shell_as(box, true,
             "mkdir -p p/DEBIAN p/usr/bin; echo hello >p/usr/bin/darn-test\n"
             "printf 'Package: darn-test\\nVersion: 1\\nArchitecture: all\\nMaintainer: darn\\nDescription: x\\n' "
             ">p/DEBIAN/control; dpkg-deb -b p p.deb; dpkg -i p.deb; useradd --system darn-test");
    assert_string_equal(shell(fork_of(box), "dpkg -L darn-test | tail -n1"), "/usr/bin/darn-test\n");
    assert_int_equal(access("/usr/bin/darn-test", F_OK), -1);
}

TEST(the_project_may_lie_anywhere) {
    const char *roots[] = {"/root/a",     "/tmp/x/y",   "/home/x/café, b:c",    "/usr/src/a", "/var/lib/darn/a",
                           "/top",        "/dev/shm/a", "/run/user/1/\xff\n\\", "/opt",       "/etc/ssl/private/a",
                           "/var/lib/apt"};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        SandboxName box = create(NULL, roots[i]);
        SCOPED(memory_release) char *expected = xformat("%s\na\nb\n", roots[i]);
        put(box, "a", ENTRY_FILE, "");
        assert_string_equal(shell(box, "touch b; pwd; ls"), expected);
    }
}

TEST(refuses_bad_requests_and_carries_on) {
    SandboxName box = create(NULL, PROJECT), made;
    SandboxResult result;
    Entry entry;
    const char *roots[] = {"/", "//usr/.", "/proc", "/proc/1", "/dev/a", "/lib/a", "/a/../usr", "relative", ""};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        MUST_FAIL(sandbox_create(client, &(SandboxSpec){.root = roots[i]}, &made, err), -EINVAL, roots[i]);
    MUST_FAIL(sandbox_create(client, &(SandboxSpec){.name = "../a", .root = PROJECT}, &made, err), -EINVAL, "../a");
    MUST_FAIL(sandbox_read(client, box.text, "../own", MIB, &entry, err), -EINVAL, "../own");

    SandboxCommand command = {.argv = (const char *[]){NULL}};
    MUST_FAIL(sandbox_exec(client, box.text, &command, &result, err), -EINVAL, "empty");
    command = (SandboxCommand){.argv = (const char *[]){"true", NULL}, .input = &(Buffer){"abc", 3, 0}};
    MUST_FAIL(sandbox_exec(client, "nothing", &command, &result, err), -ENOENT, "nothing");
    command.directory = "/etc";
    MUST_FAIL(sandbox_exec(client, box.text, &command, &result, err), -EINVAL, "/etc");
    assert_string_equal(shell(box, "echo fine"), "fine\n");
}

TEST(uploads_replace_what_is_in_the_way) {
    SandboxName box = create(NULL, PROJECT);
    shell(box, "mkdir -p folder/deep gone/with/it; touch folder/deep/x file gone/with/it/x; echo old >a; ln a b");
    put(box, "folder", ENTRY_EXECUTABLE, "#!/bin/sh\n");
    put(box, "file/inside", ENTRY_LINK, "../a");
    put(box, "b", ENTRY_FILE, "new\n");
    put(box, "gone/with/it/x", ENTRY_ABSENT, "");
    put(box, "never/there", ENTRY_ABSENT, "");
    assert_string_equal(shell(box, "find . -mindepth 1 -printf '%P %y %m %u\\n' | sort; cat a b"),
                        "a f 644 sandbox\nb f 644 sandbox\nfile d 755 sandbox\nfile/inside l 777 sandbox\n"
                        "folder f 755 sandbox\nold\nnew\n");

    SCOPED(entry_release) Entry link = {0}, absent = {0}, large = {0};
    MUST(sandbox_read(client, box.text, "file/inside", MIB, &link, err));
    assert_int_equal(link.mode, ENTRY_LINK);
    assert_string_equal(link.content.data, "../a");
    MUST(sandbox_read(client, box.text, "a/b", MIB, &absent, err));
    assert_int_equal(absent.mode, ENTRY_ABSENT);
    MUST_FAIL(sandbox_read(client, box.text, "a", 3, &large, err), -EFBIG, "'a'");
}

TEST(an_uploaded_file_keeps_its_mode_and_time) {
    SandboxName box = create(NULL, PROJECT);
    SCOPED(fd_release) int fd = open(scratch, O_TMPFILE | O_RDWR, 0600);
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;
    assert_int_equal(ftruncate(fd, 300000), 0);
    assert_int_equal(fchmod(fd, 04771), 0);
    assert_int_equal(futimens(fd, (struct timespec[]){{0, 0}, {1000000000, 5}}), 0);
    MUST(sandbox_upload_begin(client, box.text, &upload, err));
    MUST(sandbox_upload_file(upload, "a", fd, err));
    MUST(sandbox_upload_finish(upload, err));
    assert_string_equal(shell(box, "stat -c '%a %s %.9Y' a"), "771 300000 1000000000.000000005\n");
}

TEST(a_failed_or_abandoned_upload_leaves_the_connection_usable) {
    SandboxName box = create(NULL, PROJECT);
    SCOPED(memory_release) char *long_name = xformat("%0300d", 0);
    SandboxUpload *upload = NULL;

    MUST(sandbox_upload_begin(client, box.text, &upload, err));
    MUST_FAIL(sandbox_upload_entry(upload, "../a", ENTRY_FILE, "", 0, err), -EINVAL, "../a");
    MUST_FAIL(sandbox_destroy(client, box.text, err), -EBUSY, "upload");
    sandbox_upload_free(upload);

    MUST(sandbox_upload_begin(client, box.text, &upload, err));
    MUST(sandbox_upload_entry(upload, long_name, ENTRY_FILE, "a", 1, err));
    MUST(sandbox_upload_entry(upload, "b", ENTRY_FILE, "b", 1, err));
    MUST_FAIL(sandbox_upload_finish(upload, err), -ENAMETOOLONG, "000");
    sandbox_upload_free(upload);
    assert_string_equal(shell(box, "echo fine"), "fine\n");
}

TEST(the_time_limit_kills_that_command_whole_and_no_other) {
    const char *sleepers = "cat /proc/[0-9]*/cmdline | tr '\\0' '\\n' | grep -x '100[0-9]' || :";
    SandboxName box = create("limited", PROJECT);
    shell(box, "sleep 1001 &");
    SandboxResult result = run_with(box, (SandboxCommand){.timeout_usec = 300 * USEC_PER_MSEC},
                                    "trap '' TERM; (setsid sleep 1002 &); sleep 1002 | sleep 1002");
    assert_int_equal(result.end, SANDBOX_TIMEOUT);
    assert_int_not_equal(result.status, 0);
    assert_string_equal(shell(box, sleepers), "1001\n");

    /* A keeper that does not answer costs the whole container. */
    result = run_with(box, (SandboxCommand){.as_root = true, .timeout_usec = 300 * USEC_PER_MSEC},
                      "kill -STOP $PPID; sleep 1003");
    assert_int_equal(result.end, SANDBOX_TIMEOUT);
    assert_null(strstr(shell(box, sleepers), "1003"));
    MUST(sandbox_destroy(client, box.text, err));
}

TEST(only_named_sandboxes_keep_background_processes) {
    SandboxName named = create("kept", PROJECT), unnamed = create(NULL, PROJECT);
    shell(named, "mkfifo in out; (read x <in; echo noise; echo $x >file; echo $x >out) &");
    SandboxName before = fork_of(named);
    assert_string_equal(shell(named, "echo alive >in; cat out"), "alive\n");
    assert_string_equal(shell(before, "ls"), "in\nout\n");
    assert_string_equal(shell(fork_of(named), "cat file"), "alive\n");
    MUST(sandbox_destroy(client, named.text, err));

    shell(unnamed, "setsid sleep 1004 &");
    assert_string_equal(shell(unnamed, "cat /proc/[0-9]*/comm | grep -c sleep || :"), "0\n");
}

static void *blocked_run(void *name) {
    SCOPED(sandbox_client_release) SandboxClient *own = NULL;
    SandboxCommand command = {.argv = (const char *[]){"sh", "-c", "echo >started; sleep 1000", NULL}};
    SandboxResult result;
    Error err = {0};
    int r = sandbox_connect(state, &own, &err);
    return (void *) (intptr_t) (r < 0 ? 0 : sandbox_exec(own, name, &command, &result, &err));
}

TEST(destroying_a_sandbox_ends_another_connections_command) {
    SandboxName box = create(NULL, PROJECT);
    pthread_t thread;
    void *result;
    shell(box, "mkfifo started");
    assert_int_equal(pthread_create(&thread, NULL, blocked_run, box.text), 0);
    shell(box, "cat started");
    MUST(sandbox_destroy(client, box.text, err));
    pthread_join(thread, &result);
    assert_int_equal((intptr_t) result, -ENOENT);
}

TEST(named_sandboxes_outlive_the_service) {
    SCOPED(json_release) json_t *labels = json_pack("{ss}", "from", "here"), *list = NULL;
    SCOPED(memory_release) char *image = xformat("%s/pool/image", state);
    SCOPED(strings_release) Strings changed = {0};
    SandboxName base, kept;
    MUST(sandbox_create(client, &(SandboxSpec){.root = PROJECT, .labels = labels}, &base, err));
    put(base, "old", ENTRY_FILE, "1");
    MUST(sandbox_fork(client, base.text, &(SandboxSpec){.name = "kept"}, &kept, err));
    MUST_FAIL(sandbox_fork(client, base.text, &(SandboxSpec){.name = "kept"}, &kept, err), -EEXIST, "kept");
    shell(kept, "printf 2 >new");

    sandbox_client_release(&client);
    MUST(sandbox_connect(state, &client, err));
    MUST(sandbox_list(client, &list, err));
    assert_int_equal(json_array_size(list), 1);
    assert_string_equal(json_get_label(json_array_get(list, 0), "root"), PROJECT);
    assert_true(json_equal(json_object_get(json_array_get(list, 0), "labels"), labels));
    assert_string_equal(shell(kept, "cat old new"), "12");
    MUST(sandbox_changes(client, kept.text, &changed, err));
    assert_int_equal(changed.count, 1);
    MUST_FAIL(sandbox_changes(client, base.text, &changed, err), -ENOENT, base.text);

    MUST(sandbox_destroy(client, kept.text, err));
    sandbox_client_release(&client);
    assert_int_equal(access(image, F_OK), -1);
    MUST(sandbox_connect(state, &client, err));
}

static void *visits_run(void *directory) {
    for (int i = 0; i < 6; i++) {
        SCOPED(sandbox_client_release) SandboxClient *own = NULL;
        Error err = {0};
        if (sandbox_connect(directory, &own, &err) < 0 ||
            sandbox_create(own, &(SandboxSpec){.root = PROJECT}, &(SandboxName){0}, &err) < 0)
            return xstrdup(err.message);
    }
    return NULL;
}

TEST(clients_may_start_and_stop_a_private_service_at_once) {
    SCOPED(memory_release) char *directory = xformat("%s/raced", scratch);
    SCOPED(memory_release) char *socket = xformat("%s/sandboxd.sock", directory);
    pthread_t threads[4];
    void *failures[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, visits_run, directory), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], &failures[i]);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_string_equal(failures[i] ?: "", "");
    assert_int_equal(access(socket, F_OK), -1);
}

TEST(a_start_up_failure_reaches_the_caller) {
    SCOPED(memory_release) char *directory = xformat("%s/open", scratch), *pool = xformat("%s/pool", directory);
    SandboxClient *other = NULL;
    MUST(directory_create(AT_FDCWD, pool, 0755, err));
    assert_int_equal(chmod(pool, 0755), 0);
    MUST_FAIL(sandbox_connect(directory, &other, err), -EIO, "mode 0700");
}

TEST(the_pool_grows_under_a_command) {
    SandboxName box = create(NULL, PROJECT);
    /* More than the first image holds, at the pace of a fast writer but without the wear on the disk. */
    assert_string_equal(shell(box, "for i in $(seq 120); do fallocate -l 10M $i; sleep 0.01; done; du -sm | cut -f1"),
                        "1200\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_as_an_ordinary_user_in_the_project),
        cmocka_unit_test(reports_status_signal_and_missing_program),
        cmocka_unit_test(passes_input_environment_and_directory),
        cmocka_unit_test(a_fork_copies_everything_and_then_stands_alone),
        cmocka_unit_test(root_can_install_a_package),
        cmocka_unit_test(the_project_may_lie_anywhere),
        cmocka_unit_test(refuses_bad_requests_and_carries_on),
        cmocka_unit_test(uploads_replace_what_is_in_the_way),
        cmocka_unit_test(an_uploaded_file_keeps_its_mode_and_time),
        cmocka_unit_test(a_failed_or_abandoned_upload_leaves_the_connection_usable),
        cmocka_unit_test(the_time_limit_kills_that_command_whole_and_no_other),
        cmocka_unit_test(only_named_sandboxes_keep_background_processes),
        cmocka_unit_test(destroying_a_sandbox_ends_another_connections_command),
        cmocka_unit_test(named_sandboxes_outlive_the_service),
        cmocka_unit_test(clients_may_start_and_stop_a_private_service_at_once),
        cmocka_unit_test(a_start_up_failure_reaches_the_caller),
        cmocka_unit_test(the_pool_grows_under_a_command),
    };
    root_require();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
