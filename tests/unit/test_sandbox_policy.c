/* Policies, root's settings, and the ways in and out of a command: streams, terminals and the listener. */
#include <pthread.h>
#include <pty.h>
#include <sys/socket.h>

#include "sandbox_policy_fixture.h"

TEST(a_bad_policy_is_refused_by_its_key) {
    static const char *const cases[][2] = {
        {"{'memroy': 1}", "'memroy'"},
        {"{'memory': 100}", "'memory'"},
        {"{'disk': '1G'}", "'disk'"},
        {"{'pids': -1}", "'pids'"},
        {"{'ttl': 0}", "'ttl'"},
        {"{'runtime': 'runc'}", "'runtime'"},
        {"{'rootfs': '/'}", "'rootfs'"},
        {"{'network': 'npm'}", "'network'"},
        {"{'network': ['a b']}", "'network'"},
        {"{'env': {'A': 1}}", "'env'"},
        {"[]", "must be an object"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        MUST_FAIL(make_try(NULL, NULL, cases[i][0], NULL, err), -EINVAL, cases[i][1]);
    MUST_FAIL(make_try(NULL, NULL, "{'rootfs': 'alpine'}", NULL, err), -ENOENT, "no 'rootfs' named 'alpine'");
}

TEST(a_fork_narrows_its_policy_and_never_widens_it) {
    SandboxName parent = make(
        NULL, NULL,
        "{'memory': 99000000, 'pids': 99, 'output': 99, 'network': ['a.test', 'b.test'], 'env': {'A': '1', 'B': '1'}}");
    SandboxName child = make(parent.text, NULL, "{'pids': 50, 'network': ['a.test:443'], 'env': {'B': '2'}}");
    SandboxName grandchild = fork_of(child);

    assert_described(
        grandchild, "policy",
        "{'memory': 99000000, 'pids': 50, 'output': 99, 'network': ['a.test:443'], 'env': {'A': '1', 'B': '2'}}");
    run_with(grandchild, (SandboxCommand){.env = (const char *[]){"A=3", NULL}}, "echo $A$B");
    assert_string_equal(output.data, "32\n");
    MUST_FAIL(make_try(grandchild.text, NULL, "{'pids': 51}", NULL, err), -EPERM, "'pids' of 51 is above the parent's");
    MUST_FAIL(make_try(grandchild.text, NULL, "{'network': ['b.test']}", NULL, err), -EPERM, "'network'");
    MUST_FAIL(make_try(grandchild.text, NULL, "{'rootfs': 'other'}", NULL, err), -EPERM, "'rootfs'");
}

static int restart_with(const char *settings, mode_t mode, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/settings.json", scratch);
    assert_int_equal(file_replace(AT_FDCWD, path, settings, strlen(settings), 0600, err), 0);
    assert_int_equal(chmod(path, mode), 0);
    sandbox_client_release(&client);
    setenv("DARN_SANDBOXD_CONFIG", path, 1);
    int r = sandbox_connect(state, &client, err);
    unsetenv("DARN_SANDBOXD_CONFIG");
    return r;
}

TEST(roots_settings_give_defaults_and_ceilings) {
    SandboxName old = make(NULL, "old", "{'memory': 99000000}");
    assert_described(old, "policy", "{'memory': 99000000, 'pids': 4096}");
    MUST_FAIL(restart_with("{\"ceiling\": {}}", 0644, err), -EIO, "unknown key 'ceiling'");
    MUST_FAIL(restart_with("{\"defaults\": {\"ttl\": 5}}", 0644, err), -EIO, "'ttl': write it with a unit");
    MUST_FAIL(restart_with("{}", 0666, err), -EIO, "nobody else");
    MUST(restart_with("\xef\xbb\xbf{\"defaults\": {\"output\": \"1K\", \"cpus\": 1.5},\r\n"
                      "\"ceilings\": {\"memory\": \"64M\", \"pids\": 100}, \"sandboxes_per_user\": 2}\r\n",
                      0644, err));

    assert_described(old, "policy", "{'memory': 67108864, 'pids': 100}");
    MUST_FAIL(make_try(NULL, NULL, "{'pids': 101}", NULL, err), -EPERM, "this host's ceiling");
    assert_described(create(NULL, PROJECT), "policy",
                     "{'memory': 67108864, 'output': 1024, 'cpus': 1500, 'pids': 100}");
    MUST_FAIL(make_try("old", NULL, "{}", NULL, err), -EMFILE, "at most 2 sandboxes");
    service_restart();
}

TEST(output_stops_exactly_at_its_limit) {
    SandboxName box = make(NULL, NULL, "{'output': 100000}");
    assert_int_equal(strlen(shell(box, "yes | head -c 100000")), 100000);
    for (const char *const *script = (const char *[]){"yes", "yes | head -c 100001 >&2", NULL}; *script; script++) {
        SandboxResult result = run_with(box, (SandboxCommand){0}, *script);
        assert_int_equal(result.end, SANDBOX_OUTPUT);
        assert_int_not_equal(result.status, 0);
        assert_int_equal(output.size, 100000);
    }
}

TEST(usage_adds_up_across_a_restart_and_starts_anew_in_a_fork) {
    SandboxName box = create("counted", PROJECT);
    SandboxUsage usage = run_with(box, (SandboxCommand){0}, "head -c 30M /dev/zero | tail -c 30M | cksum").usage;
    if (usage.cpu_usec == 0) {
        print_message("SKIPPED: this host has no cgroups to count with\n");
        skip();
    }
    assert_true(usage.peak_memory >= 30 * MIB);
    service_restart();
    SandboxUsage later = run_with(box, (SandboxCommand){0}, "true").usage;
    assert_true(later.cpu_usec > usage.cpu_usec && later.peak_memory >= usage.peak_memory);
    assert_true(run_with(fork_of(box), (SandboxCommand){0}, "true").usage.peak_memory < 30 * MIB);
}

/* Waits for each prompt in the output, and then acts as a person would. */
typedef struct Dialogue {
    int fd;
    const char *const *lines; /* Pairs of a prompt and an answer; the answer "resize" does that instead. */
} Dialogue;

static void dialogue_answer(void *userdata, int fd, const char *data, size_t size) {
    Dialogue *dialogue = userdata;
    output_collect(&output, fd, data, size);
    for (; dialogue->lines[0] && strstr(output.data, dialogue->lines[0]); dialogue->lines += 2) {
        const char *answer = dialogue->lines[1];
        if (text_equal(answer, "resize")) {
            assert_int_equal(ioctl(dialogue->fd, TIOCSWINSZ, &(struct winsize){.ws_row = 50, .ws_col = 132}), 0);
            raise(SIGWINCH);
        } else
            assert_int_equal(fd_write_all(dialogue->fd, answer, strlen(answer)), 0);
    }
}

static int converse(SandboxName box, SandboxStream stream, Dialogue dialogue, const char *script) {
    SandboxCommand command = {.argv = (const char *[]){"sh", "-ec", script, NULL},
                              .stream = &stream,
                              .on_output = dialogue_answer,
                              .userdata = &dialogue,
                              .timeout_usec = 20 * USEC_PER_SEC};
    SandboxResult result;
    buffer_release(&output);
    MUST(sandbox_exec(client, box.text, &command, &result, err));
    if (result.end != SANDBOX_EXITED)
        fail_msg("it hung after: %s", buffer_text(&output));
    return result.status;
}

TEST(input_streams_while_the_command_runs) {
    SandboxName box = create(NULL, PROJECT);
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    Dialogue dialogue = {ends[1], (const char *[]){"name?", "é\n", NULL}};
    assert_int_equal(converse(box, (SandboxStream){.input_fd = ends[0]}, dialogue, "echo name?; read x; echo $x"), 0);
    assert_string_equal(output.data, "name?\né\n");
    close(ends[1]);
    run_with(box, (SandboxCommand){.stream = &(SandboxStream){ends[0], true}}, "cat; echo ended");
    assert_string_equal(output.data, "ended\r\n");
    close(ends[0]);

    /* Past the limit of buffered input, and with the rest left unread. */
    SCOPED(fd_release) int endless = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    run_with(box, (SandboxCommand){.stream = &(SandboxStream){.input_fd = endless}}, "head -c 70000000 | wc -c");
    assert_string_equal(output.data, "70000000\n");
    assert_string_equal(shell(box, "cat; echo in step"), "in step\n");
}

static void terminal_check(const char *policy, const char *last_key, int expected) {
    SCOPED(fd_release) int master = -1, slave = -1;
    struct termios raw = {0};
    cfmakeraw(&raw);
    assert_int_equal(openpty(&master, &slave, NULL, &raw, &(struct winsize){.ws_row = 30, .ws_col = 100}), 0);

    Dialogue dialogue = {master, (const char *[]){"30 100\r\n", "resize", "name?", "x\r", "got x", last_key, NULL}};
    int status =
        converse(make(NULL, NULL, policy), (SandboxStream){slave, true}, dialogue,
                 "test -t 0 -a -t 1 -a -t 2; until stty size | tee /dev/stderr | grep -q '50 132'; do sleep .01; done;"
                 "echo name?; read x; echo got $x; read y");
    assert_int_equal(status, expected);
}

TEST(a_terminal_follows_the_window_and_passes_on_ctrl_c) {
    terminal_check("{}", "\003", 128 + SIGINT);
    run_with(create(NULL, PROJECT), (SandboxCommand){.stream = &(SandboxStream){-1, true}}, "seq 50000 > /dev/tty");
    assert_true(text_ends_with(output.data, "\r\n50000\r\n"));
}

enum { CALLERS = 40 };

/* Answers one connection, once it has sent everything, with how much that was. */
static void *count_answer(void *connection) {
    SCOPED(fd_release) int fd = *(int *) connection;
    SCOPED(buffer_release) Buffer data = {0};
    if (fd_read_all(fd, GIB, &data) >= 0)
        dprintf(fd, "%zu\n", data.size);
    return NULL;
}

/* Each gets a thread, since under runsc they may arrive in another order than they were made in. */
static void *count_serve(void *listener) {
    pthread_t threads[CALLERS];
    int fds[CALLERS], count = 0;

    for (; count < CALLERS && poll(&(struct pollfd){*(int *) listener, POLLIN, 0}, 1, 20000) > 0; count++) {
        fds[count] = accept4(*(int *) listener, NULL, NULL, SOCK_CLOEXEC);
        if (pthread_create(&threads[count], NULL, count_answer, &fds[count]) != 0)
            abort();
    }
    while (count > 0)
        pthread_join(threads[--count], NULL);
    return NULL;
}

static void listener_check(const char *policy) {
    SandboxName box = make(NULL, NULL, policy);
    SCOPED(fd_release) int listener = -1;
    SCOPED(memory_release)
    char *script =
        xformat("perl -MIO::Socket::INET -e '@s = map { IO::Socket::INET->new(\"127.0.0.1:3128\") or die $! } 1..%d;"
                "for (@s) { print $_ \"x\" x 500000; $_->shutdown(1); $sum += <$_> } print $sum'",
                CALLERS);
    pthread_t server;

    assert_int_not_equal(run_with(box, (SandboxCommand){0}, script).status, 0);
    MUST(sandbox_listen(client, box.text, &listener, err));
    assert_int_equal(pthread_create(&server, NULL, count_serve, &listener), 0);
    SandboxResult result = run_with(box, (SandboxCommand){0}, script);
    pthread_join(server, NULL);
    assert_string_equal(buffer_text(&output), "20000000");
    assert_int_equal(result.status, 0);
    assert_int_not_equal(run_with(fork_of(box), (SandboxCommand){0}, script).status, 0);
}

TEST(the_listener_gets_the_connections_of_its_own_sandbox) {
    listener_check("{'pids': 8}");
}

TEST(terminals_and_the_listener_work_under_runsc) {
    JSON info = NULL;
    MUST(sandbox_info(client, &info, err));
    if (!json_has_string(json_object_get(info, "runtimes"), "runsc")) {
        print_message("SKIPPED: runsc is not installed\n");
        skip();
    }
    MUST_FAIL(make_try(make(NULL, NULL, "{'runtime': 'runsc'}").text, NULL, "{'runtime': 'crun'}", NULL, err), -EPERM,
              "'runtime'");
    listener_check("{'runtime': 'runsc'}");
    /* The terminals of older gVisor do not act on Ctrl-C. */
    terminal_check("{'runtime': 'runsc'}", "\r", 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_policy_is_refused_by_its_key),
        cmocka_unit_test(a_fork_narrows_its_policy_and_never_widens_it),
        cmocka_unit_test(roots_settings_give_defaults_and_ceilings),
        cmocka_unit_test(output_stops_exactly_at_its_limit),
        cmocka_unit_test(usage_adds_up_across_a_restart_and_starts_anew_in_a_fork),
        cmocka_unit_test(input_streams_while_the_command_runs),
        cmocka_unit_test(a_terminal_follows_the_window_and_passes_on_ctrl_c),
        cmocka_unit_test(the_listener_gets_the_connections_of_its_own_sandbox),
        cmocka_unit_test(terminals_and_the_listener_work_under_runsc),
    };
    root_require();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
