/* Runaway commands, and the system calls that a sandbox may not make. */
#include <sys/syscall.h>

#include "sandbox_fixture.h"

#define PYTHON "/usr/bin/python3 -c "

static SandboxName limited(const char *limit, uint64_t value) {
    SCOPED(json_release) json_t *info = NULL, *policy = json_pack("{sI}", limit, (json_int_t) value);
    MUST(sandbox_info(client, &info, err));
    FOR_EACH_ITEM (item, json_object_get(info, "unenforced")) {
        if (text_equal(json_get_text(item, "limit"), limit)) {
            fprintf(stderr, "SKIPPED: no %s limit here: %s\n", limit, json_get_label(item, "why"));
            json_release(&info);
            json_release(&policy);
            skip();
        }
    }
    SandboxName made = {0};
    MUST(sandbox_create(client, &(SandboxSpec){.root = PROJECT, .policy = policy}, &made, err));
    return made;
}

static SandboxResult run(SandboxName box, const char *script) {
    return run_with(box, (SandboxCommand){0}, script);
}

TEST(a_memory_hog_is_named_and_its_sandbox_goes_on) {
    SandboxName base = limited("memory", 64 * MIB), box = fork_of(base);
    SandboxResult result = run(box, PYTHON "'b\"x\" * (200 << 20)'");
    assert_int_equal(result.end, SANDBOX_OOM);
    assert_in_range(result.usage.peak_memory, 48 * MIB, 66 * MIB);
    assert_int_equal(run(box, "exit 1").end, SANDBOX_EXITED);
    assert_int_equal(run(box, "head -c 200M /dev/zero >/dev/shm/hog").end, SANDBOX_OOM);
    shell(box, PYTHON "'b\"x\" * (20 << 20)'");
}

TEST(files_larger_than_the_memory_limit_can_be_written) {
    shell(limited("memory", 64 * MIB), "head -c 150M /dev/zero >large; rm large");
}

TEST(too_many_processes_are_named) {
    SandboxName box = fork_of(limited("pids", 20));
    shell(box, "for i in $(seq 19); do sleep 60 & done");
    assert_int_equal(run(box, "for i in $(seq 40); do sleep 60 & done").end, SANDBOX_PIDS);
    assert_int_equal(run(box, "exit 1").end, SANDBOX_EXITED);
}

TEST(cpu_time_is_bounded_and_counted) {
    SandboxResult result = run(limited("cpus", 200), PYTHON "'import time\nwhile time.process_time() < 0.2: pass'");
    assert_int_equal(result.status, 0);
    assert_in_range(result.usage.cpu_usec, 200000, result.duration_usec / 2);
    assert_true(result.duration_usec > 700000);
}

TEST(a_full_disk_is_named_in_forks_and_after_a_rollback) {
    const char *hog = "head -c 100M /dev/zero >/tmp/hog";
    SandboxName base = limited("disk", 32 * MIB);
    assert_in_range(run(base, "head -c 20M /dev/zero >kept").usage.disk_bytes, 20 * MIB, 22 * MIB);

    SandboxName box = fork_of(base);
    MUST(sandbox_snapshot(client, box.text, "clean", err));
    for (int round = 0; round < 2; round++) {
        SandboxResult result = run(box, hog);
        assert_int_equal(result.end, SANDBOX_DISK_FULL);
        assert_in_range(result.usage.disk_bytes, 28 * MIB, 33 * MIB);
        shell(fork_of(base), "head -c 20M /dev/zero >sibling");
        MUST(sandbox_rollback(client, box.text, "clean", err));
    }
    assert_int_equal(run(box, "exit 1").end, SANDBOX_EXITED);
}

TEST(a_sandbox_at_its_disk_limit_can_be_cleared) {
    SandboxName box = limited("disk", 16 * MIB);
    assert_int_equal(run(box, "head -c 100M /dev/zero >hog").end, SANDBOX_DISK_FULL);
    shell(box, "rm hog");
    shell(box, "head -c 8M /dev/zero >fits");
}

TEST(many_small_files_count_against_the_disk_limit) {
    const char *script = PYTHON "'for i in range(20000): open(str(i), \"wb\", 0).write(b\"x\" * 4000)'";
    assert_int_equal(run(limited("disk", 8 * MIB), script).end, SANDBOX_DISK_FULL);
}

TEST(subvolumes_are_refused_and_reflinks_work) {
    SandboxName box = create(NULL, PROJECT);
    SandboxResult result = run_with(box, (SandboxCommand){.as_root = true}, "btrfs subvolume create nested");
    assert_int_not_equal(result.status, 0);
    assert_non_null(strstr(buffer_text(&output), "Operation not permitted"));
    assert_string_equal(shell(box, "seq 9999 >a; cp --reflink=always a b; cmp a b; ls"), "a\nb\n");
}

TEST(filtered_calls_fail_and_threads_still_start) {
    SCOPED(memory_release)
    char *script = xformat(PYTHON "'import ctypes, threading; c = ctypes.CDLL(None, use_errno=True)\n"
                                  "for call in (%d, 0, -3, 0), (%d, 0x10000000), (%d, 0, 0):\n"
                                  "    print(c.syscall(*call), ctypes.get_errno())\n"
                                  "threading.Thread(target=print, args=[\"thread\"]).start()'",
                           SYS_keyctl, SYS_unshare, SYS_io_uring_setup);
    assert_string_equal(shell(create(NULL, PROJECT), script), "-1 1\n-1 1\n-1 38\nthread\n");
}

#ifdef __x86_64__
/* On a descriptor that is not open, only the filter can answer EPERM; the kernel says EBADF. */
TEST(the_filter_covers_32_bit_programs) {
    SandboxName box = create(NULL, PROJECT);
    put(box, "call.c", ENTRY_FILE,
        "#include <linux/btrfs.h>\n"
        "static int call(unsigned request) {\n"
        "    int r;\n"
        "    __asm__ volatile(\"int $0x80\" : \"=a\"(r) : \"a\"(54), \"b\"(-1), \"c\"(request), \"d\"(0));\n"
        "    return -r;\n"
        "}\n"
        "int main(void) { return 10 * call(BTRFS_IOC_SUBVOL_CREATE) + call(BTRFS_IOC_CLONE); }\n");
    int status = run(box, "cc call.c; ./a.out").status;
    if (status == 128 + 11) {
        fprintf(stderr, "SKIPPED: this kernel runs no 32-bit programs\n");
        skip();
    }
    assert_int_equal(status, 10 * EPERM + EBADF);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_memory_hog_is_named_and_its_sandbox_goes_on),
        cmocka_unit_test(files_larger_than_the_memory_limit_can_be_written),
        cmocka_unit_test(too_many_processes_are_named),
        cmocka_unit_test(cpu_time_is_bounded_and_counted),
        cmocka_unit_test(a_full_disk_is_named_in_forks_and_after_a_rollback),
        cmocka_unit_test(a_sandbox_at_its_disk_limit_can_be_cleared),
        cmocka_unit_test(many_small_files_count_against_the_disk_limit),
        cmocka_unit_test(subvolumes_are_refused_and_reflinks_work),
        cmocka_unit_test(filtered_calls_fail_and_threads_still_start),
#ifdef __x86_64__
        cmocka_unit_test(the_filter_covers_32_bit_programs),
#endif
    };
    root_require();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
