/* What a sandbox cannot do, even as its own root, in each tier. Every target is a file or a listener that the test
 * makes. */
#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "sandbox_users.h"

static Strings planted;
static enum { CRUN, RUNSC, ROOTLESS } tier;

static SandboxName tier_create(const char *root) {
    SandboxName made = {0};
    SCOPED(json_release) json_t *policy = json_pack("{ss}", "runtime", tier == RUNSC ? "runsc" : "crun");
    MUST(sandbox_create(client, &(SandboxSpec){.root = root, .policy = policy}, &made, err));
    return made;
}

static const char *strongest(SandboxName name, const char *script) {
    return shell_as(name, tier != ROOTLESS, script);
}

/* A fresh folder on the host that everyone may enter. */
static const char *folder_plant(const char *parent) {
    char *path = xformat("%s/darn-test-XXXXXX", parent);
    assert_non_null(mkdtemp(path));
    strings_adopt(&planted, path);
    assert_int_equal(chmod(path, 0755), 0);
    return path;
}

static void file_plant(const char *folder, const char *name, mode_t mode) {
    SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
    MUST(file_replace(AT_FDCWD, path, "planted\n", 8, mode, err));
    assert_int_equal(chmod(path, mode), 0);
}

static int planted_remove(void **unused) {
    (void) unused;
    FOR_EACH_STRING (path, &planted)
        MUST(tree_remove(AT_FDCWD, path, err));
    strings_release(&planted);
    return 0;
}

static void listing_check(const char *folder, const char *expected) {
    SCOPED(strings_release) Strings names = {0};
    MUST(directory_list(AT_FDCWD, folder, &names, err));
    SCOPED(memory_release) char *joined = strings_join(&names, " ");
    assert_string_equal(joined, expected);
}

TEST(root_only_files_stay_unreadable) {
    for (const char *const *parent = (const char *[]){"/etc", "/usr", NULL}; *parent; parent++) {
        const char *folder = folder_plant(*parent);
        file_plant(folder, "public", 0644);
        file_plant(folder, "owner", 0600);
        file_plant(folder, "group", 0640);
        SCOPED(memory_release)
        char *script = xformat("cd %s; exec 2>/dev/null; cat public; for f in owner group; do "
                               "chmod 644 $f || :; cat $f || ln $f link || mv $f moved || echo denied; done",
                               folder);
        assert_string_equal(shell(tier_create(PROJECT), script), "planted\ndenied\ndenied\n");
        assert_string_equal(strongest(tier_create(PROJECT), script), "planted\ndenied\ndenied\n");
    }
}

TEST(the_hosts_data_is_not_there) {
    SandboxName box = tier_create(PROJECT);
    const char *parents[] = {"/home", "/root", "/srv", "/run", "/tmp", "/mnt", "/var/lib", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        SCOPED(memory_release) char *script = xformat("test -e %s || echo absent", folder_plant(parents[i]));
        assert_string_equal(strongest(box, script), "absent\n");
    }
}

TEST(a_state_directory_among_system_files_is_hidden) {
    const char *folder = folder_plant("/usr");
    SCOPED(memory_release) char *inner = xformat("%s/state", folder), *script = xformat("ls %s", folder);
    SandboxClient *usual = client;
    uid_t owner = tier == ROOTLESS ? OTHER_ID : 0;
    file_plant(folder, "beside", 0644);
    MUST(directory_create(AT_FDCWD, inner, 0755, err));
    assert_int_equal(chown(inner, owner, owner), 0);
    client = tier == ROOTLESS ? connect_rootless(inner) : connect_as(0, 0, inner);
    strongest(tier_create(PROJECT), script);
    sandbox_disconnect(client);
    client = usual;
    assert_string_equal(output.data, "beside\n");
}

TEST(writes_never_reach_the_host) {
    const char *system = folder_plant("/usr"), *project = folder_plant("/tmp");
    SCOPED(buffer_release) Buffer content = {0};
    SCOPED(memory_release) char *path = xformat("%s/file", system);
    SCOPED(memory_release)
    char *script = xformat("touch new; cd %s; touch new 2>&- && echo edited >file; cat file", system);
    file_plant(system, "file", 0666);
    assert_string_equal(strongest(tier_create(project), script), tier == ROOTLESS ? "planted\n" : "edited\n");
    listing_check(project, "");
    listing_check(system, "file");
    MUST(file_read(AT_FDCWD, path, KIB, &content, err));
    assert_string_equal(content.data, "planted\n");
}

TEST(siblings_share_no_file_or_process) {
    SandboxName parent = tier_create(PROJECT), busy;
    MUST(sandbox_fork(client, parent.text, &(SandboxSpec){.name = "busy"}, &busy, err));
    SandboxName other = fork_of(parent);
    strongest(busy, "for d in . /tmp /home /etc /run /dev/shm; do touch $d/darn-mark || :; done; sleep 1000 &");
    const char *look = "find . /tmp /home /etc /run /dev/shm -maxdepth 1 -name darn-mark | wc -l;"
                       "cat /proc/[0-9]*/comm | grep -c sleep || :";
    assert_string_equal(strongest(other, look), "0\n0\n");
    assert_string_equal(strongest(parent, look), "0\n0\n");
    assert_string_equal(strongest(busy, look), tier == ROOTLESS ? "5\n1\n" : "6\n1\n");
    MUST(sandbox_destroy(client, busy.text, err));
}

TEST(the_network_is_a_loopback_of_its_own) {
    SCOPED(fd_release) int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    assert_int_equal(bind(listener, (struct sockaddr *) &address, sizeof address), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *) &address, &(socklen_t){sizeof address}), 0);

    /* "Refused" and not "unreachable": the loopback is up, and nobody listens on it. */
    SandboxName box = tier_create(PROJECT);
    SCOPED(memory_release) char *script = xformat("bash -c ': </dev/tcp/localhost/%d' || :", ntohs(address.sin_port));
    assert_non_null(strstr(shell(box, script), "Connection refused"));
    assert_string_equal(shell(box, "tail -n+2 /proc/net/route"), "");
}

TEST(privileges_cannot_be_gained) {
    SandboxName box = tier_create(PROJECT);
    assert_string_equal(shell(box, "grep CapEff /proc/self/status | cut -f2; ls /proc/self/fd"),
                        "0000000000000000\n0\n1\n2\n3\n");
    assert_string_equal(
        strongest(box, "exec 2>/dev/null; mknod /tmp/null c 1 3 || umount /usr || mkdir /new || echo denied"),
        "denied\n");
    struct utsname host;
    assert_int_equal(uname(&host), 0);
    assert_int_equal(strstr(shell(box, "uname -r"), host.release) == NULL, tier == RUNSC);
    if (tier != RUNSC)
        assert_string_equal(shell(box, "grep NoNewPrivs /proc/self/status | cut -f2; xargs </proc/self/uid_map"),
                            tier == CRUN ? "1\n0 1879048192 65536\n" : "1\n1000 0 1\n");
}

TEST(links_left_on_the_way_to_a_mount_lead_nowhere) {
    SCOPED(memory_release) char *bait = xformat("%s/bait-%d", scratch, tier);
    SCOPED(memory_release)
    char *script =
        xformat("touch mine; cd /; for d in /tmp/a /var/lib /var/cache; do mv $d $d.old; ln -s %s $d; done", bait);
    MUST(directory_create(AT_FDCWD, bait, 0777, err));
    SandboxName box = tier_create("/tmp/a/project");
    strongest(box, script);
    assert_string_equal(shell(fork_of(box), "pwd -P; ls; test -s /var/lib/dpkg/status"), "/tmp/a/project\nmine\n");
    listing_check(bait, "");
}

TEST(uploads_and_reads_follow_no_link) {
    SCOPED(memory_release) char *bait = xformat("%s/files-%d", scratch, tier);
    SCOPED(memory_release) char *script = xformat("for n in a b c; do ln -s %1$s $n; done; ln -s %1$s/file d", bait);
    SCOPED(entry_release) Entry through = {0}, host = {0};
    MUST(directory_create(AT_FDCWD, bait, 0777, err));
    file_plant(bait, "file", 0666);
    SandboxName box = tier_create(PROJECT);
    shell(box, script);

    MUST(sandbox_read(client, box.text, "a/file", KIB, &through, err));
    assert_int_equal(through.mode, ENTRY_ABSENT);
    put(box, "b/new", ENTRY_FILE, "1");
    put(box, "c/file", ENTRY_ABSENT, "");
    put(box, "d", ENTRY_FILE, "2");
    assert_string_equal(shell(box, "cat b/new d"), "12");
    listing_check(bait, "file");
    SCOPED(fd_release) int bait_fd = open(bait, O_PATH | O_CLOEXEC);
    MUST(entry_read(bait_fd, "file", KIB, &host, err));
    assert_string_equal(host.content.data, "planted\n");
}

TEST(a_rootless_service_says_what_it_lacks) {
    SCOPED(json_release) json_t *info = NULL, *policy = json_pack("{ss}", "runtime", "runsc");
    SCOPED(strings_release) Strings limits = {0};
    SandboxName box;
    SandboxResult result;
    SandboxCommand command = {.argv = (const char *[]){"true", NULL}, .as_root = true};
    MUST(sandbox_info(client, &info, err));
    FOR_EACH_ITEM (item, json_object_get(info, "unenforced"))
        strings_add(&limits, json_get_label(item, "limit"));
    assert_true(json_get_bool(info, "rootless") && strings_contain(&limits, "disk") &&
                strings_contain(&limits, "separate user"));
    assert_string_equal(json_get_label(info, "backend"), "copy");
    MUST_FAIL(sandbox_exec(client, tier_create(PROJECT).text, &command, &result, err), -EPERM, "no root user");
    MUST_FAIL(sandbox_create(client, &(SandboxSpec){.root = PROJECT, .policy = policy}, &box, err), -EPERM, "as root");
}

static int rootless_start(void **unused) {
    (void) unused;
    sandbox_client_release(&client);
    client = connect_rootless(NULL);
    return 0;
}

TEST(everyday_tools_work) {
    SandboxName box = tier_create(PROJECT);
    shell(box, "echo a >/tmp/kept; echo b >/dev/shm/x; mkdir d; ls -la . /etc >/dev/null; setsid sleep 1000 &");
    assert_string_equal(shell(box, "cat /proc/[0-9]*/comm | grep -c sleep >/dev/stdout || :"), "0\n");
    assert_string_equal(shell(fork_of(box), "cat /tmp/kept; stat -c %U d"), "a\nsandbox\n");
    assert_int_equal(run_with(box, (SandboxCommand){.timeout_usec = 100 * USEC_PER_MSEC}, "sleep 1000 | cat").end,
                     SANDBOX_TIMEOUT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(root_only_files_stay_unreadable, planted_remove),
        cmocka_unit_test_teardown(the_hosts_data_is_not_there, planted_remove),
        cmocka_unit_test_teardown(a_state_directory_among_system_files_is_hidden, planted_remove),
        cmocka_unit_test_teardown(writes_never_reach_the_host, planted_remove),
        cmocka_unit_test(everyday_tools_work),
        cmocka_unit_test(siblings_share_no_file_or_process),
        cmocka_unit_test(the_network_is_a_loopback_of_its_own),
        cmocka_unit_test(privileges_cannot_be_gained),
        cmocka_unit_test(links_left_on_the_way_to_a_mount_lead_nowhere),
        cmocka_unit_test(uploads_and_reads_follow_no_link),
    };
    const struct CMUnitTest rootless[] = {cmocka_unit_test(a_rootless_service_says_what_it_lacks)};
    root_require();
    int failed = cmocka_run_group_tests_name("crun", tests, fixture_start, NULL);
    tier = RUNSC;
    failed += cmocka_run_group_tests_name("runsc", tests, NULL, NULL);
    tier = ROOTLESS;
    failed += cmocka_run_group_tests_name("rootless", tests, rootless_start, NULL);
    return failed + cmocka_run_group_tests(rootless, NULL, fixture_stop);
}
