#include "sandbox/service/live/criu.h"

#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/isolation/rootless.h"
#include "sandbox/service/storage/pool.h"

#define LEAST_VERSION 4
#define TIME_LIMIT_USEC (10 * USEC_PER_MINUTE)
#define TICK_MSEC 20
#define LOG_TAIL (64 * KIB)
#define QUOTED_ERRORS 3
#define HOOK "darn-hook"

/* CRIU runs it at each stage, in the folder of the images, and passes no descriptor on to it. */
static const char hook_script[] = "#!/bin/sh\n"
                                  "[ \"$CRTOOLS_SCRIPT_ACTION\" = post-dump ] || exit 0\n"
                                  "echo >" HOOK ".call && read -r status <" HOOK ".answer && exit \"$status\"\n";

/* Its two named pipes. */
typedef struct Hook {
    int call_fd, answer_fd;
} Hook;

static void hook_release(Hook *hook) {
    fd_release(&hook->call_fd);
    fd_release(&hook->answer_fd);
}

int criu_check(const char *program, const Runtime *runtime, Error *err) {
    if (rootless_active())
        return error_set(err, -ENOTSUP, "CRIU needs a sandbox service that runs as root");
    if (runtime->own_kernel)
        return error_set(err, -ENOTSUP, "CRIU cannot see the processes under %s", runtime->name);

    SCOPED(process_result_release) ProcessResult result = {0};
    ProcessRun run = {.process.argv = (const char *[]){program ?: "criu", "--version", NULL},
                      .timeout_usec = USEC_PER_MINUTE,
                      .output_limit = 4 * KIB};
    if (process_run(&run, &result, err) < 0)
        return error_add(err, -ENOTSUP, "CRIU %d is missing", LEAST_VERSION);
    const char *version = text_after(buffer_text(&result.output), "Version: ");
    if (!version) {
        SCOPED(memory_release) char *cause = text_last_line(buffer_text(&result.log), result.log.size);
        return error_set(err, -ENOTSUP, "'%s' does not tell CRIU's version: %s", run.process.argv[0], cause);
    }
    if (strtol(version, NULL, 10) < LEAST_VERSION)
        return error_set(err, -ENOTSUP, "CRIU is version %.*s, and %d or later is needed",
                         (int) strspn(version, "0123456789."), version, LEAST_VERSION);
    if (prctl(PR_GET_SECCOMP) > 0)
        return error_set(err, -ENOTSUP,
                         "CRIU cannot work under the system call filter that darn-sandboxd was started with");
    return 0;
}

/* CRIU reports these as errors and carries on, or they only say that it gave up. */
static bool is_noise(const char *cause) {
    static const char *const marks[] = {"RLIMIT_NOFILE for self", "tables-",         "/cr-tmpfs.",
                                        "cgroupd: recv",          "exited, status=", "ing FAILED"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strstr(cause, marks[i]))
            return true;
    return false;
}

/* Its first errors name the cause, and the later ones only what it then gave up. */
static int failure_quote(int log_fd, int status, Error *err) {
    SCOPED(memory_release) char *log = xalloc(LOG_TAIL);
    SCOPED(strings_release) Strings lines = {0}, causes = {0};
    off_t end = lseek(log_fd, 0, SEEK_END);
    ssize_t size = pread(log_fd, log, LOG_TAIL, end > (off_t) LOG_TAIL ? end - (off_t) LOG_TAIL : 0);

    strings_split(&lines, log, size > 0 ? (size_t) size : 0, '\n');
    FOR_EACH_STRING (line, &lines) {
        const char *mark = strstr(line, "Error ("), *cause = mark ? strstr(mark, "): ") : NULL;
        if (cause && !is_noise(cause) && causes.count < QUOTED_ERRORS)
            strings_adopt(&causes, text_last_line(cause + 3, strlen(cause + 3)));
    }
    SCOPED(fd_release) int lite_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, IPPROTO_UDPLITE);
    if (causes.count == 0 && lite_fd < 0 && memmem(log, LOG_TAIL, "Dumping FAILED", strlen("Dumping FAILED")))
        return error_set(err, -ENOTSUP,
                         "CRIU says only 'Dumping FAILED', as those before 4.2.1 do on Linux 7.1 and later");
    if (causes.count == 0 && lines.count > 0)
        strings_adopt(&causes, text_last_line(log, (size_t) size));
    SCOPED(memory_release) char *text = strings_join(&causes, "; ");
    if (causes.count == 0)
        return error_set(err, -ENOTSUP, "CRIU ended with status %d", status);
    return error_set(err, -ENOTSUP, "CRIU says: %s", text);
}

static int pipe_create(int folder_fd, const char *name) {
    return mkfifoat(folder_fd, name, 0600) < 0 ? -1 : openat(folder_fd, name, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

static int hook_install(const char *folder, Hook *hook, Error *err) {
    SCOPED(fd_release) int folder_fd = open(folder, O_PATH | O_CLOEXEC);
    SCOPED(fd_release) int fd = openat(folder_fd, HOOK, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
    int r = fd < 0 || (hook->call_fd = pipe_create(folder_fd, HOOK ".call")) < 0 ||
                    (hook->answer_fd = pipe_create(folder_fd, HOOK ".answer")) < 0
                ? -errno
                : fd_write_all(fd, hook_script, strlen(hook_script));
    return r < 0 ? error_add(err, r, "cannot write the images") : 0;
}

static void arguments_build(const CriuRun *run, const char *folder, Strings *out) {
    /* The sandbox's cgroup is the service's to make. Its network is a loopback device, which needs no lock. */
    static const char *const common[] = {"--no-default-config", "--manage-cgroups=ignore",
                                         "--tcp-established",   "--network-lock=skip",
                                         "--file-locks",        "--images-dir"};
    strings_add(out, run->program ?: "criu");
    strings_add(out, run->verb);
    for (size_t i = 0; i < COUNT_OF(common); i++)
        strings_add(out, common[i]);
    strings_add(out, folder);
    if (run->on_dumped)
        strings_add(out, "--action-script=./" HOOK);
    FOR_EACH_STRING (option, run->options)
        strings_add(out, option);
}

/* Returns once CRIU has ended or has to be killed. */
static int criu_watch(const CriuRun *run, pid_t pid, const Hook *hook, Error *err) {
    SCOPED(fd_release) int pid_fd = (int) syscall(SYS_pidfd_open, pid, 0);
    int r = 0;
    for (uint64_t deadline = monotonic_usec() + TIME_LIMIT_USEC; monotonic_usec() < deadline;) {
        struct pollfd fds[] = {{pid_fd, POLLIN, 0}, {hook->call_fd, POLLIN, 0}};
        siginfo_t end = {0};
        char byte;
        (void) poll(fds, COUNT_OF(fds), TICK_MSEC);
        if (waitid(P_PID, (id_t) pid, &end, WEXITED | WNOHANG | WNOWAIT) < 0 || end.si_pid != 0)
            return r;
        if (run->on_tick)
            run->on_tick(run->userdata);
        if (run->on_dumped && fds[1].revents && read(hook->call_fd, &byte, 1) == 1) {
            r = run->on_dumped(run->userdata, err);
            (void) fd_write_all(hook->answer_fd, r < 0 ? "1\n" : "0\n", 2);
        }
    }
    (void) kill(-pid, SIGKILL);
    return error_set(err, -EINTR, "CRIU was killed after %s", duration_text(TIME_LIMIT_USEC).text);
}

/* Told to leave cgroups alone, CRIU makes no namespace for them either. What it restores inherits this one. */
static int cgroups_hide(const void *unused) {
    (void) unused;
    return unshare(CLONE_NEWCGROUP);
}

int criu_run(const CriuRun *run, Error *err) {
    SCOPED(memory_release) char *folder = xformat(POOL_VOLUMES "/%s", run->images_id);
    SCOPED(strings_release) Strings argv = {0};
    SCOPED(hook_release) Hook hook = {-1, -1};
    SCOPED(fd_release) int log_fd = memfd_create("log", MFD_CLOEXEC);
    int r = log_fd < 0       ? error_add(err, -errno, "cannot start CRIU")
            : run->on_dumped ? hook_install(folder, &hook, err)
                             : 0;
    if (r < 0)
        return r;

    pid_t pid = 0;
    arguments_build(run, folder, &argv);
    Process process = {.argv = (const char *const *) argv.items, .prepare = run->cgroup ? cgroups_hide : NULL};
    if (cgroup_spawn(run->cgroup, &process, (int[]){-1, log_fd, log_fd}, &pid, err) < 0)
        return err->code = -ENOTSUP;
    r = criu_watch(run, pid, &hook, err);

    int status = 0;
    (void) TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)); /* It exits with statuses that look like signals. */
    if (WIFSIGNALED(status) && r != -EINTR)
        return error_set(err, -EINTR, "CRIU was ended by signal %d", WTERMSIG(status));
    return r < 0 || status == 0 ? r : failure_quote(log_fd, WEXITSTATUS(status), err);
}
