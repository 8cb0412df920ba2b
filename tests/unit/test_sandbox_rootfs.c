/* Root file systems from root's configuration. */
#include "sandbox_users.h"

static int create_on(const char *rootfs, SandboxName *ret_name, Error *err) {
    SCOPED(json_release) json_t *policy = json_pack("{ss}", "rootfs", rootfs);
    return sandbox_create(client, &(SandboxSpec){.root = PROJECT, .policy = policy}, ret_name, err);
}

static SandboxName on(const char *rootfs) {
    SandboxName box = {0};
    MUST(create_on(rootfs, &box, err));
    return box;
}

/* A shell, its libraries, and an /opt that would be the host's /etc if links led outside. */
static int systems_make(void **unused) {
    fixture_start(unused);
    host_shell("mkdir -p 'tiny é/etc' empty; cd 'tiny é'; cp -L --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') .;"
               "echo one >etc/release; echo secret >etc/private; chmod 600 etc/private; ln -s /etc opt; tar czf "
               "../tiny.tgz .; cd ..;"
               "echo text >broken.tar; printf '{\"rootfs\": {\"folder\": \"@/tiny é\", \"tarball\": \"@/tiny.tgz\", "
               "\"empty\": \"@/empty\","
               "\"broken\": \"@/broken.tar\", \"gone\": \"@/gone\"}}' | sed \"s|@|$PWD|g\" >settings.json");
    SCOPED(memory_release) char *path = xformat("%s/settings.json", scratch);
    setenv("DARN_SANDBOXD_CONFIG", path, 1);
    service_restart();
    return 0;
}

TEST(a_folder_or_a_tarball_replaces_the_hosts_system) {
    for (const char *const *name = (const char *[]){"folder", "tarball", NULL}; *name; name++) {
        SandboxName box = on(*name);
        assert_string_equal(shell_as(box, true,
                                     "read v </opt/release; echo $v /bin/*; echo edited >/etc/release;"
                                     "read v 2>&- </etc/private || echo denied"),
                            "one /bin/sh\ndenied\n");
        assert_string_equal(shell(fork_of(box), "read v </etc/release; echo $v"), "edited\n");
        assert_string_equal(shell(on(*name), "read v </etc/release; echo $v"), "one\n");
    }
}

TEST(a_rootless_service_unpacks_a_tarball) {
    SandboxClient *usual = client;
    client = connect_rootless(NULL);
    assert_string_equal(shell(on("tarball"), "read v </etc/release; echo $v /bin/*"), "one /bin/sh\n");
    sandbox_disconnect(client);
    client = usual;
}

TEST(a_changed_tarball_is_unpacked_by_the_next_service) {
    shell(on("tarball"), ":");
    host_shell("cd tiny?é; echo two >etc/release; tar cf ../tiny.tgz .");
    assert_string_equal(shell(on("tarball"), "read v </etc/release; echo $v"), "one\n");
    service_restart();
    assert_string_equal(shell(on("tarball"), "read v </etc/release; echo $v"), "two\n");
}

TEST(unusable_ones_are_named) {
    SandboxName box;
    SandboxResult result;
    SandboxCommand command = {.argv = (const char *[]){"sh", NULL}};
    MUST_FAIL(create_on("unknown", &box, err), -ENOENT, "'unknown'");
    MUST_FAIL(sandbox_exec(client, on("gone").text, &command, &result, err), -ENOENT, "/gone");
    MUST_FAIL(sandbox_exec(client, on("empty").text, &command, &result, err), -EINVAL, "neither usr nor bin");
    MUST_FAIL(sandbox_exec(client, on("broken").text, &command, &result, err), -EIO, "broken.tar': tar: ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_or_a_tarball_replaces_the_hosts_system),
        cmocka_unit_test(a_rootless_service_unpacks_a_tarball),
        cmocka_unit_test(a_changed_tarball_is_unpacked_by_the_next_service),
        cmocka_unit_test(unusable_ones_are_named),
    };
    root_require();
    return cmocka_run_group_tests(tests, systems_make, fixture_stop);
}
