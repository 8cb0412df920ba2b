/* Host folders and files that a caller lends to a sandbox. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "base/state.h"
#include "sandbox_users.h"

#define DARN_GROUP 54320u

static int create_with(const char *name, const char *runtime, const char *path, const char *source,
                       SandboxName *ret_name, Error *err) {
    SCOPED(memory_release) char *host = source[0] == '/' ? xstrdup(source) : xformat("%s/%s", scratch, source);
    SCOPED(fd_release) int fd = open(host, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    SCOPED(json_release) json_t *policy = json_pack("{ss}", "runtime", runtime);
    SandboxExpose expose = {path, fd, .hide = (const char *[]){"bin/token", "link/token", "absent/token", NULL}};
    SandboxSpec spec = {.name = name, .root = PROJECT, .policy = policy, .expose = &expose, .expose_count = 1};
    return sandbox_create(client, &spec, ret_name, err);
}

static SandboxName exposing(const char *path, const char *source) {
    SandboxName box = {0};
    MUST(create_with(NULL, "crun", path, source, &box, err));
    return box;
}

/* As made under umask 077, in a home that only its owner may enter. */
static void toolchain_make(const char *home, unsigned owner) {
    SCOPED(memory_release)
    char *script = xformat(
        "umask 077; mkdir -p '%1$s/.tool é/bin'; cd '%1$s/.tool é'; echo 'echo ran' >bin/tool; chmod u+x bin/tool;"
        "ln -s bin link; touch bin/token credentials.toml ../diary; chown -R %2$u:%2$u ..",
        home, owner);
    host_shell(script);
}

static void toolchain_check(const char *runtime, const char *home) {
    SandboxName box = {0};
    SCOPED(memory_release) char *source = xformat("%s/.tool é", home), *late = xformat("touch '%s/.npmrc'", source);
    MUST(create_with(NULL, runtime, "/root/.tool", source, &box, err));
    host_shell(late);
    assert_string_equal(
        shell(fork_of(box), "cd /root; .tool/bin/tool; find . | sort; echo 2>&- >.tool/bin/tool || echo kept"),
        "ran\n.\n./.tool\n./.tool/bin\n./.tool/bin/tool\nkept\n");
}

TEST(a_private_toolchain_runs_without_its_credentials) {
    toolchain_make("home", 0);
    toolchain_check("crun", "home");
    toolchain_check("runsc", "home");
}

TEST(a_rootless_service_exposes_too) {
    SandboxClient *usual = client;
    client = connect_rootless(NULL);
    toolchain_make("mine", OTHER_ID);
    toolchain_check("crun", "mine");
    assert_string_equal(shell(exposing("/usr/local/new/tool", "mine/.tool é/bin/tool"), "/usr/local/new/tool"),
                        "ran\n");
    sandbox_disconnect(client);
    client = usual;
}

TEST(not_even_root_writes_there) {
    host_shell("mkdir -m 777 open; echo old >open/file; chmod 666 open/file");
    const char *script = "exec 2>/dev/null; echo new >/opt/x || touch /opt/x/new || echo denied; grep ' /opt/x ' "
                         "/proc/mounts | grep -c ' ro,nosuid,nodev'";
    assert_string_equal(shell_as(exposing("/opt/x", "open"), true, script), "denied\n1\n");
    assert_string_equal(shell_as(exposing("/opt/x", "open/file"), true, script), "denied\n1\n");
    host_shell("test $(cat open/*) = old");
}

TEST(only_what_the_caller_could_read_shows) {
    host_shell("chmod 755 . state*; mkdir -p mixed/closed; cd mixed; for f in public own root group closed/inner; do "
               "echo $f >$f; done;"
               "chmod 600 own root; chmod 640 group; chmod 700 closed; chown 54321 own; mkdir closed/open");
    SandboxClient *usual = client;
    SandboxName box;
    client = connect_as(OTHER_ID, DARN_GROUP, state);
    for (int as_root = 0; as_root <= 1; as_root++)
        assert_string_equal(shell_as(exposing("/mnt/m", "mixed"), as_root,
                                     "cd /mnt/m; cat public root group closed/inner 2>/dev/null || :"),
                            "public\n");
    assert_string_equal(shell(exposing("/mnt/m", "mixed"), "cat /mnt/m/own"), "own\n");
    /* The test opens these as root, so holding a descriptor is not enough. */
    MUST_FAIL(create_with(NULL, "crun", "/mnt/m", "mixed/root", &box, err), -EACCES, "may not read");
    MUST_FAIL(create_with(NULL, "crun", "/mnt/m", "mixed/closed/open", &box, err), -EACCES, "may not read");
    sandbox_disconnect(client);
    client = usual;
}

TEST(a_socket_there_leads_nowhere) {
    SCOPED(fd_release) int fd = -1;
    SCOPED(memory_release) char *folder = xformat("%s/agent", scratch);
    host_shell("mkdir agent");
    MUST(state_listen(folder, "socket", SOCK_STREAM, 0666, &fd, err));
    for (const char *const *runtime = (const char *[]){"crun", "runsc", NULL}; *runtime; runtime++) {
        SandboxName box = {0};
        MUST(create_with(NULL, *runtime, "/mnt/agent", "agent", &box, err));
        shell(box, "cd /mnt/agent; test -S socket; perl -MIO::Socket::UNIX -e 'exit !!IO::Socket::UNIX->new(Peer => "
                   "q(socket))'");
        assert_int_equal(accept(fd, NULL, NULL), -1);
    }
}

TEST(exposures_outlive_the_service_but_follow_no_new_link) {
    SandboxName box = {0};
    host_shell("mkdir kept other; touch kept/tool other/secret");
    MUST(create_with("kept", "crun", "/mnt/kept", "kept", &box, err));
    service_restart();
    assert_string_equal(shell(box, "ls /mnt/kept"), "tool\n");
    host_shell("rm -r kept; ln -s other kept");
    service_restart();
    assert_string_equal(shell(box, "ls /mnt"), "");
    host_shell("grep -q 'starts without .*/kept' state*/pool/private.log");
    MUST(sandbox_destroy(client, box.text, err));
    service_restart();
}

TEST(it_may_hold_the_project_or_lie_inside_it) {
    host_shell("mkdir -p around/shop; touch around/beside around/shop/original");
    assert_string_equal(shell(exposing("/srv", "around"), "touch mine; ls . .."), ".:\nmine\n\n..:\nbeside\nshop\n");
    assert_string_equal(shell(exposing(PROJECT "/data", "around/shop"), "ls data"), "original\n");
    assert_string_equal(shell(exposing("/mnt/all", "."), "ls /mnt/all | grep -c '^state' || :"), "0\n");
}

TEST(unusable_requests_are_refused) {
    SandboxName box;
    host_shell("mkdir plain; mkfifo pipe");
    for (const char *const *path = (const char *[]){"relative", "/usr", "/proc/x", "/a/../b", "/.darn-init", NULL};
         *path; path++)
        MUST_FAIL(create_with(NULL, "crun", *path, "plain", &box, err), -EINVAL, *path);
    MUST_FAIL(create_with(NULL, "crun", "/mnt/x", "pipe", &box, err), -EINVAL, "ordinary folders and files");
    MUST_FAIL(create_with(NULL, "crun", "/mnt/x", state, &box, err), -EPERM, "darn's own");
}

/* The service admits the group "darn", which exists for this test and its children alone. */
static void group_add(void) {
    char copy[] = "/tmp/darn-test-XXXXXX";
    SCOPED(fd_release) int fd = mkstemp(copy);
    assert_true(dprintf(fd, "root:x:0:\ndarn:x:%u:\n", DARN_GROUP) > 0 && fchmod(fd, 0644) == 0);
    assert_true(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0);
    assert_true(mount(copy, "/etc/group", NULL, MS_BIND, NULL) == 0 && unlink(copy) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_private_toolchain_runs_without_its_credentials),
        cmocka_unit_test(a_rootless_service_exposes_too),
        cmocka_unit_test(not_even_root_writes_there),
        cmocka_unit_test(only_what_the_caller_could_read_shows),
        cmocka_unit_test(a_socket_there_leads_nowhere),
        cmocka_unit_test(it_may_hold_the_project_or_lie_inside_it),
        cmocka_unit_test(unusable_requests_are_refused),
        cmocka_unit_test(exposures_outlive_the_service_but_follow_no_new_link),
    };
    root_require();
    group_add();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
