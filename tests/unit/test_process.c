#include <signal.h>

#include "base/process.h"
#include "base/quantity.h"
#include "scratch_fixture.h"

TEST(a_failed_start_names_its_cause) {
    const Process missing = {.argv = (const char *const[]){"darn-no-such-program", NULL}};
    const Process nowhere = {.argv = (const char *const[]){"true", NULL}, .directory = "nowhere"};
    Error err = {0};
    pid_t pid = 0;

    assert_int_equal(process_start(&missing, (int[]){-1, -1, -1}, &pid, &err), -ENOENT);
    assert_contains(err.message, "cannot start 'darn-no-such-program'");
    err = (Error){0};
    assert_int_equal(process_start(&nowhere, (int[]){-1, -1, -1}, &pid, &err), -ENOENT);
    assert_contains(err.message, "cannot start 'true' in nowhere");
}

TEST(the_child_gets_default_signals_and_ours_stay) {
    const char *const argv[] = {"grep", "-Ec", "^Sig(Blk|Ign):.*0000000$", "/proc/self/status", NULL};
    SCOPED(process_result_release) ProcessResult result = {0};
    sigset_t set, before;

    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_SETMASK, &set, &before);
    signal(SIGUSR2, SIG_IGN);
    assert_int_equal(process_run(&(ProcessRun){.process.argv = argv, .output_limit = KIB}, &result, &(Error){0}), 0);
    assert_string_equal(buffer_text(&result.output), "2\n");

    sigprocmask(SIG_SETMASK, &before, &set);
    assert_true(sigismember(&set, SIGUSR1) && !sigismember(&set, SIGTERM));
    assert_true(signal(SIGUSR2, SIG_DFL) == SIG_IGN);
}

/* For a script without "#!", the C library builds the shell's arguments on the child's stack. */
TEST(a_bare_script_takes_many_arguments) {
    SCOPED(process_result_release) ProcessResult result = {0};
    SCOPED(strings_release) Strings argv = {0};

    scratch_write("count", "echo $#\n", 8);
    assert_int_equal(chmod("count", 0700), 0);
    strings_add(&argv, "./count");
    for (int i = 0; i < 100000; i++)
        strings_add(&argv, "x");
    const ProcessRun run = {.process.argv = (const char *const *) argv.items, .output_limit = KIB};
    assert_int_equal(process_run(&run, &result, &(Error){0}), 0);
    assert_string_equal(buffer_text(&result.output), "100000\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_failed_start_names_its_cause),
        scratch_test(the_child_gets_default_signals_and_ours_stay),
        scratch_test(a_bare_script_takes_many_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
