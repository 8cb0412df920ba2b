#include "sandbox/service/live/criu.h"

#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/init/protocol.h"
#include "sandbox/service/isolation/mask.h"
#include "sandbox/service/isolation/rootless.h"
#include "sandbox/service/isolation/tree.h"

#define LEAST_VERSION 4
#define TIME_LIMIT_USEC (10 * USEC_PER_MINUTE)
#define TICK_MSEC 20
#define LOG_TAIL (64 * KIB)
#define QUOTED_ERRORS 3
#define HOOK "darn-hook"
/* Among the images: where the mounts were that CRIU leaves to us, each ending in NUL. CRIU knows them by position. */
#define CRIU_MOUNTS_FILE "darn-mounts"
#define CRIU_MOUNT_KEY "darn%zu"
#define ANSWER_TIMEOUT_MSEC 30000
#define OFFERED STAGE "/offered"

typedef struct Dumping {
    const Dump *dump;
    Volume *images;
    uint64_t pool_mark;
    Error pool_full;
    bool is_dumped;
} Dumping;

typedef struct CriuRun {
    const char *program;
    const char *verb;
    const char *images_id; /* The volume of the images. */
    const Strings *options;
    const Cgroup *cgroup; /* Takes in CRIU and what it starts. May be NULL. */
    Dumping *dumping;     /* NULL for a restore. */
} CriuRun;

/* CRIU runs it at each stage, in the folder of the images, and passes no descriptor on to it. */
static const char hook_script[] = "#!/bin/sh\n"
                                  "[ \"$CRTOOLS_SCRIPT_ACTION\" = post-dump ] || exit 0\n"
                                  "echo >" HOOK ".call && read -r status <" HOOK ".answer && exit \"$status\"\n";

/* The two named pipes of that script. */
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
    /* Such a kernel gives a mapped file the path that it has in the lower of two overlays. */
    if (strstr(text, "Can't lookup mount") && strstr(text, "Collect mappings"))
        return error_set(err, -ENOTSUP,
                         "this kernel misreports the files of stacked overlays; use another, or set "
                         "\"system_packages\": false for darn-sandboxd. CRIU says: %s",
                         text);
    return error_set(err, -ENOTSUP, "CRIU says: %s", text);
}

static int pipe_create(int folder_fd, const char *name) {
    return mkfifoat(folder_fd, name, 0600) < 0 ? -1 : openat(folder_fd, name, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

static int hook_install(const char *folder, Hook *hook, Error *err) {
    SCOPED(fd_release) int folder_fd = open(folder, O_PATH | O_CLOEXEC);
    int r = file_write_text(folder_fd, HOOK, O_CREAT | O_EXCL, 0700, hook_script);
    if (r >= 0 && ((hook->call_fd = pipe_create(folder_fd, HOOK ".call")) < 0 ||
                   (hook->answer_fd = pipe_create(folder_fd, HOOK ".answer")) < 0))
        r = -errno;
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
    if (run->dumping)
        strings_add(out, "--action-script=./" HOOK);
    strings_extend(out, run->options);
}

/* Killing CRIU would leave the processes half taken apart. A write that is refused makes it give up in good order. */
static void space_watch(Dumping *dumping) {
    (void) pool_reserve(dumping->dump->pool, 0, IGNORE_ERROR("pool_watch() tells"));
    if (dumping->pool_full.code == 0 && pool_watch(dumping->dump->pool, &dumping->pool_mark, &dumping->pool_full) < 0)
        (void) volume_limit(dumping->images, 1, IGNORE_ERROR("the dump is refused in the end"));
}

/* The dump is complete, and its processes still hold still. If this fails the dump does, and they go on. */
static int dump_accept(Dumping *dumping, Error *err) {
    if (dumping->pool_full.code != 0)
        return -ENOSPC;
    dumping->is_dumped = true;
    return dumping->dump->on_dumped(dumping->dump->userdata, dumping->images, err);
}

/* Returns once CRIU has ended or has to be killed. */
static int criu_watch(const CriuRun *run, pid_t pid, const Hook *hook, Error *err) {
    SCOPED(fd_release) int pid_fd = pidfd_open(pid, 0);
    int r = 0;
    for (uint64_t deadline = monotonic_usec() + TIME_LIMIT_USEC; monotonic_usec() < deadline;) {
        struct pollfd fds[] = {{pid_fd, POLLIN, 0}, {hook->call_fd, POLLIN, 0}};
        siginfo_t end = {0};
        char byte;
        (void) poll(fds, COUNT_OF(fds), TICK_MSEC);
        if (waitid(P_PID, (id_t) pid, &end, WEXITED | WNOHANG | WNOWAIT) < 0 || end.si_pid != 0)
            return r;
        if (run->dumping)
            space_watch(run->dumping);
        if (run->dumping && fds[1].revents && read(hook->call_fd, &byte, 1) == 1) {
            r = dump_accept(run->dumping, err);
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

/* Blocks until CRIU ends. Its failure is -ENOTSUP, in its own words. -EINTR says that it was killed, and had no chance
 * to put the processes back as they were. */
static int criu_run(const CriuRun *run, Error *err) {
    SCOPED(memory_release) char *folder = xformat(POOL_VOLUMES "/%s", run->images_id);
    SCOPED(strings_release) Strings argv = {0};
    SCOPED(hook_release) Hook hook = {-1, -1};
    SCOPED(fd_release) int log_fd = memfd_create("log", MFD_CLOEXEC);
    int r = log_fd < 0     ? error_add(err, -errno, "cannot start CRIU")
            : run->dumping ? hook_install(folder, &hook, err)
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

/* These hold a state of the sandbox's own, which goes into the images. Every other mount is made anew. */
static const char *const carried_mounts[] = {"/", "/proc", "/sys", "/dev", "/dev/pts", "/dev/shm", "/run", NULL};

/* Returns process 1's answer, or 0 if it has moved to a new socket. */
static int handover_ask(Container *container, Error *err) {
    char answer = 0;
    int r = container_hand_over(container, INIT_HANDOVER_BEGIN);
    if (r < 0)
        return error_add(err, r, "cannot reach its first process");
    if (!fd_is_ready(container->control_fd, POLLIN, ANSWER_TIMEOUT_MSEC))
        return error_set(err, -EINTR, "its first process does not answer");
    if (recv(container->control_fd, &answer, 1, MSG_DONTWAIT) == 1)
        return (unsigned char) answer;
    return container_take_control(container, INIT_SERVICE_END, &container->control_fd, err) < 0 ? -EINTR : 0;
}

static int handover(Container *container, Error *err) {
    /* Process 1 must not leave its socket unless we are allowed to follow it. */
    SCOPED(fd_release) int trial_fd = -1;
    int r = container_take_control(container, STDIN_FILENO, &trial_fd, err);
    fd_release(&trial_fd);
    if (r >= 0 && (r = handover_ask(container, err)) == 0)
        r = handover_ask(container, err);
    if (r == INIT_HANDOVER_CONNECTED)
        return error_set(err, -EBUSY, "a process has a connection through the gateway, which cannot be carried");
    return r < 0 || r == INIT_HANDOVER_READY ? r : error_set(err, -EIO, "its first process cannot make a socket");
}

static int mounts_declare(const Container *container, const Volume *images, Strings *options, Error *err) {
    SCOPED(memory_release) char *table = xformat("/proc/%d/mountinfo", container->pid);
    SCOPED(memory_release) char *path = xformat(POOL_VOLUMES "/%s/" CRIU_MOUNTS_FILE, images->id);
    SCOPED(strings_release) Strings points = {0};
    SCOPED(buffer_release) Buffer list = {0};
    size_t count = 0;
    int r = mount_points_list(table, &points);
    if (r < 0)
        return error_add(err, r, "cannot list its mounts");

    FOR_EACH_STRING (point, &points) {
        if (text_is_listed(point, carried_mounts))
            continue;
        strings_adopt(options, xformat("--external=mnt[%s]:" CRIU_MOUNT_KEY, point, count++));
        buffer_append(&list, point, strlen(point) + 1);
    }
    SCOPED(fd_release) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    r = fd < 0 ? -errno : fd_write_all(fd, list.data, list.size);
    return r < 0 ? error_add(err, r, "cannot write the images") : 0;
}

static int images_write(const Container *container, const Dump *dump, Error *err) {
    SCOPED(volume_release) Volume *images = NULL;
    SCOPED(strings_release) Strings options = {0};
    int r = volume_create_bare(dump->pool, &images, err);
    if (r < 0 || (r = mounts_declare(container, images, &options, err)) < 0 ||
        (r = volume_limit(images, dump->byte_limit, err)) < 0)
        return r;
    strings_adopt(&options, xformat("--tree=%d", container->pid));
    strings_add(&options, "--ghost-limit=1G"); /* The size of a file that is deleted and still open. */
    if (dump->leave_running)
        strings_add(&options, "--leave-running");

    Dumping dumping = {.dump = dump, .images = images};
    r = criu_run(&(CriuRun){dump->criu, "dump", images->id, &options, .dumping = &dumping}, err);
    if (r >= 0 && !dumping.is_dumped)
        return error_set(err, -ENOTSUP, "CRIU ended without a dump");
    if (r >= 0 || r == -EINTR)
        return r;
    if (dumping.pool_full.code != 0)
        return error_set(err, -ENOSPC, "%s", dumping.pool_full.message);
    if (dump->byte_limit > 0 && (volume_usage(images).full || strstr(err->message, strerror(EDQUOT))))
        return error_add(err, -EDQUOT, "its memory does not fit in the %s that its disk limit leaves",
                         size_text(dump->byte_limit).text);
    return r;
}

int container_dump(Container *container, const Dump *dump, Error *err) {
    int r = handover(container, err);
    if (r >= 0)
        r = images_write(container, dump, err);
    (void) container_hand_over(container, INIT_HANDOVER_END);
    return r;
}

/* What the runtime binds from the host. */
static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full", "/dev/tty",
                                      "/dev/random", "/dev/urandom", NULL};

static int mount_offer(int fd, const char *place) {
    struct stat status;
    SCOPED(fd_release) int tree_fd = open_tree(fd, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree_fd < 0 || fstat(fd, &status) < 0 ||
        (S_ISDIR(status.st_mode) ? mkdir(place, 0755) : mknod(place, S_IFREG | 0644, 0)) < 0)
        return -errno;
    return move_mount(tree_fd, "", AT_FDCWD, place, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

/* The sandbox may have had a hand in the path, so it can lead only to a mount that a new start would give it too. */
static int point_offer(int root_fd, const char *point, size_t index, Strings *options, Error *err) {
    if (text_is_listed(point, devices)) {
        strings_adopt(options, xformat("--external=mnt[" CRIU_MOUNT_KEY "]:%s", index, point));
        return 0;
    }

    struct statx status;
    SCOPED(memory_release) char *place = xformat(OFFERED "/%zu", index);
    SCOPED(fd_release) int fd = open_beneath(root_fd, point + 1, O_PATH, 0);
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, 0, &status) < 0 || !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return error_set(err, -ENOTSUP, "the processes had a mount at '%s', which was moved or is gone from the host",
                         point);
    int r = mount_offer(fd, place);
    strings_adopt(options, xformat("--external=mnt[" CRIU_MOUNT_KEY "]:%s", index, place));
    return r < 0 ? error_add(err, r, "cannot copy the mount at '%s'", point) : 0;
}

/* CRIU builds the mount namespace again, from inside the sandbox's new user namespace. There the kernel refuses to bind
 * a mount without those below it, so each mount of the assembled tree is offered alone, in a folder beside the tree. */
static int mounts_offer(const char *images_id, Strings *options, Error *err) {
    SCOPED(memory_release) char *path = xformat(POOL_VOLUMES "/%s/" CRIU_MOUNTS_FILE, images_id);
    SCOPED(buffer_release) Buffer list = {0};
    SCOPED(strings_release) Strings points = {0};
    SCOPED(fd_release) int root_fd = open(STAGE_ROOT, O_PATH | O_CLOEXEC);
    int r = root_fd < 0 || mkdir(OFFERED, 0755) < 0 ? -errno : mount_offer(root_fd, OFFERED "/root");
    if (r < 0)
        return error_add(err, r, "cannot copy the root's mount");
    strings_add(options, "--root=" OFFERED "/root");

    r = file_read(AT_FDCWD, path, MIB, &list, err);
    strings_split(&points, buffer_text(&list), list.size, '\0');
    for (size_t i = 0; r >= 0 && i < points.count; i++)
        r = point_offer(root_fd, points.items[i], i, options, err);
    return r;
}

int restore_start(const MountPlan *plan, pid_t *ret_pid, Error *err) {
    SCOPED(strings_release) Strings options = {0};
    strings_add(&options, "--restore-detached");
    strings_add(&options, "--work-dir=" STAGE);
    strings_add(&options, "--pidfile=" RUNTIME_PID_FILE);

    int r = mounts_offer(plan->images_id, &options, err);
    if (r >= 0)
        r = criu_run(&(CriuRun){plan->criu, "restore", plan->images_id, &options, .cgroup = plan->cgroup}, err);
    return r < 0 ? r : runtime_pid_read(ret_pid, err);
}
