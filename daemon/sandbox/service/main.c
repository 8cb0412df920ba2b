/* darn-sandboxd runs as process 1 of a PID namespace, in a mount namespace of its own. However it ends, the kernel
 * then kills every sandbox, drops every mount and frees the loop device. The process that was started stays outside:
 * it reports readiness and signs of life, passes signals on, and its death kills the service. */
#include <fcntl.h>
#include <getopt.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "base/activation.h"
#include "base/log.h"
#include "base/process.h"
#include "base/state.h"
#include "sandbox/service/isolation/rootless.h"
#include "sandbox/service/probe.h"
#include "sandbox/service/requests/server.h"
#include "sandbox/service/storage/reclaim.h"
#include "sandbox/wire.h"

#define PRIVATE_LOG "private.log"
#define OPEN_FILES 65536

static const char usage[] =
    "Usage: darn-sandboxd [--state DIR] [--config FILE]\n"
    "\n"
    "Serves darn's sandboxes on a Unix socket. It stays in the foreground. Without root it enforces less.\n"
    "\n"
    "  --state DIR    where the pool and the socket live (default: $DARN_STATE, else " STATE_SYSTEM ")\n"
    "  --config FILE  ceilings and root file systems (default: " SETTINGS_FILE ")\n"
    "  --probe        try what sandboxes need on this host, and print the results as JSON\n"
    "  --private      used by darn: serve standard input too, and stop with the last client\n"
    "  --version      print the version\n"
    "  --help         print this\n";

typedef struct Options {
    const char *state;
    const Settings *settings;
    bool is_private, probe;
    int passed_fd;          /* From systemd, or -1. */
    uint64_t watchdog_usec; /* 0 without a watchdog. */
} Options;

static int process_prepare(const Options *options, Error *err) {
    /* The runtime acts on variables such as NOTIFY_SOCKET, which are not meant for it. */
    SCOPED(memory_release) char *path = xformat("%s:/usr/sbin:/sbin", getenv("PATH") ?: "/usr/bin:/bin");
    clearenv();
    setenv("PATH", path, 1);
    umask(022);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max < OPEN_FILES ? files.rlim_max : OPEN_FILES;
        (void) setrlimit(RLIMIT_NOFILE, &files);
    }
    if ((!rootless_active() && setgroups(0, NULL) < 0) ||
        (!options->is_private && prctl(PR_SET_PDEATHSIG, SIGKILL) < 0))
        return error_add(err, -errno, "cannot set up the service");
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_add(err, -errno, "cannot create a mount namespace");
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_add(err, -errno, "cannot mount /proc, which a container must leave unmasked");
    return 0;
}

/* Takes the starter's connection off standard input, and lets go of its standard error. */
static int starter_admit(Server *server, Error *err) {
    SCOPED(fd_release) int fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    SCOPED(fd_release) int log_fd = open(PRIVATE_LOG, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || log_fd < 0 || dup2(log_fd, STDIN_FILENO) < 0 || dup2(log_fd, STDERR_FILENO) < 0)
        return error_add(err, -errno, "cannot detach from the caller");
    server_admit(server, fd_move(&fd));
    return 0;
}

static int serve(const Options *options, Registry *registry, int ready_fd, Error *err) {
    SCOPED(server_release) Server *server = NULL;
    int r = server_open(options->state, options->passed_fd, registry, options->is_private, &server, err);
    if (r >= 0 && options->is_private)
        r = starter_admit(server, err);
    /* The write fails if the outer process died before it could take us with it. */
    if (r >= 0 && (write(ready_fd, "", 1) == 1 || options->is_private))
        server_run(server, ready_fd, options->watchdog_usec / 4);
    return r;
}

static int service_main(const Options *options, int ready_fd) {
    Pool pool = POOL_CLOSED;
    Host host = {.idmap_fd = -1};
    Registry registry = {
        .pool = &pool, .host = &host, .settings = options->settings, .mutex = PTHREAD_MUTEX_INITIALIZER};
    Reclaimer *reclaimer = NULL;
    Error err = {0};

    pool.floor_bytes = options->settings->floor_bytes ?: pool.floor_bytes;
    pool.rootless = rootless_active();
    int r = process_prepare(options, &err);
    if (r >= 0 && (r = pool_claim(&pool, options->state, &err)) >= 0 && (r = pool_open(&pool, &err)) >= 0 &&
        (r = host_open(&host, options->state, &err)) >= 0 &&
        (r = terms_cache_open(host.state, &host.terms, &err)) >= 0 && (r = registry_load(&registry, &err)) >= 0 &&
        (r = mounts_install_init(&err)) >= 0 && (r = reclaimer_start(&pool, &reclaimer, &err)) >= 0)
        r = serve(options, &registry, ready_fd, &err);

    bool empty = registry_unload(&registry);
    reclaimer_stop(reclaimer, !(empty && options->is_private));
    host_release(&host);
    pool_close(&pool, empty && options->is_private);
    if (r >= 0 || (r == -EADDRINUSE && options->is_private))
        return EXIT_DONE;
    log_error("%s", err.message);
    return r == -EADDRINUSE ? EXIT_FAILED : EXIT_HOST;
}

static int service_supervise(const Options *options, pid_t service, int ready_fd, const sigset_t *signals) {
    char ready;
    if (read(ready_fd, &ready, 1) != 1)
        return process_wait(service);
    if (options->is_private)
        return EXIT_DONE;

    log_info("serving sandboxes in '%s'", options->state);
    (void) sd_notify(0, "READY=1");
    SCOPED(fd_release) int signal_fd = signalfd(-1, signals, SFD_CLOEXEC);
    if (signal_fd < 0)
        return EXIT_HOST;
    for (struct pollfd fds[] = {{signal_fd, POLLIN, 0}, {ready_fd, POLLIN, 0}};;) {
        struct signalfd_siginfo info;
        int status;
        if (poll(fds, COUNT_OF(fds), -1) < 0)
            continue;
        if (fds[1].revents && read(ready_fd, &ready, 1) == 1)
            (void) sd_notify(0, "WATCHDOG=1");
        else if (fds[1].revents)
            fds[1].fd = -1;
        if (fds[0].revents && read(signal_fd, &info, sizeof info) > 0 && info.ssi_signo != SIGCHLD) {
            (void) sd_notify(0, "STOPPING=1");
            (void) kill(service, SIGTERM);
        }
        if (waitpid(service, &status, WNOHANG) > 0)
            return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILED;
    }
}

static int service_launch(Options *options) {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int *number = (const int[]){SIGTERM, SIGINT, SIGHUP, SIGCHLD, 0}; *number; number++)
        sigaddset(&signals, *number);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);

    Error err = {0};
    if (activation_take_file("sandboxes", options->state, WIRE_SOCKET, &options->passed_fd, &err) < 0) {
        log_error("%s", err.message);
        return EXIT_USAGE;
    }
    if (!options->is_private)
        (void) sd_watchdog_enabled(0, &options->watchdog_usec);
    cgroups_step_aside();
    if (rootless_needed() && rootless_enter(&err) < 0) {
        log_error("%s; " USER_NAMESPACE_REMEDY, err.message);
        return EXIT_HOST;
    }

    int ready[2];
    pid_t service = pipe2(ready, O_CLOEXEC) < 0 || unshare(CLONE_NEWPID) < 0 ? -1 : fork();
    if (service < 0) {
        log_error("cannot create a PID namespace: %s; see 'darn doctor'", strerror(errno));
        return EXIT_HOST;
    }
    fd_release(&ready[service == 0 ? 0 : 1]);
    if (service == 0)
        return service_main(options, ready[1]);
    int status = service_supervise(options, service, ready[0], &signals);
    if (!options->is_private)
        cgroups_step_back();
    /* With its PID namespace gone this process can start no other, which exit handlers may try. */
    _exit(status);
}

static int probe_print(const Options *options, const Error *users, const Error *mounts) {
    SCOPED(json_release) json_t *results = probe_run(options->state, options->settings->criu, users, mounts);
    int status = json_dumpf(results, stdout, JSON_INDENT(2)) < 0 || puts("") < 0 || fflush(stdout) != 0 ? EXIT_FAILED
                                                                                                        : EXIT_DONE;
    FOR_EACH_ITEM (result, results)
        if (json_get_bool(result, "required") && !json_get_bool(result, "ok"))
            status = EXIT_HOST;
    return status;
}

/* Sets out as the service does, and carries on past each failure. */
static int probe_launch(const Options *options) {
    Error users = {0}, mounts = {0};
    signal(SIGCHLD, SIG_DFL);
    cgroups_step_aside();
    if (rootless_needed())
        (void) rootless_enter(&users);
    if (users.code == 0 && unshare(CLONE_NEWPID) < 0)
        (void) error_add(&mounts, -errno, "cannot create a PID namespace");

    pid_t pid = fork();
    if (pid < 0) {
        log_error("cannot start a process: %s", strerror(errno));
        return EXIT_HOST;
    }
    if (pid == 0) {
        if (users.code == 0 && mounts.code == 0)
            (void) process_prepare(options, &mounts);
        return probe_print(options, &users, &mounts);
    }
    int status = process_wait(pid);
    cgroups_step_back();
    _exit(status);
}

int main(int argc, char **argv) {
    static const struct option known[] = {{"state", required_argument, NULL, 's'},
                                          {"config", required_argument, NULL, 'c'},
                                          {"probe", no_argument, NULL, 'P'},
                                          {"private", no_argument, NULL, 'p'},
                                          {"version", no_argument, NULL, 'V'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    Options options = {0};
    const char *config = NULL;

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) >= 0;) {
        if (option == 's')
            options.state = optarg;
        else if (option == 'c')
            config = optarg;
        else if (option == 'P')
            options.probe = true;
        else if (option == 'p')
            options.is_private = true;
        else if (option == 'h' || option == 'V')
            return fputs(option == 'h' ? usage : "darn-sandboxd " DARN_VERSION "\n", stdout) < 0;
        else {
            log_error("see 'darn-sandboxd --help'");
            return EXIT_USAGE;
        }
    }
    if (optind < argc) {
        log_error("unexpected argument '%s'; see 'darn-sandboxd --help'", argv[optind]);
        return EXIT_USAGE;
    }

    SCOPED(settings_release) Settings settings = {0};
    Error err = {0};
    if (settings_load(config, &settings, &err) < 0) {
        log_error("%s", err.message);
        return EXIT_USAGE;
    }
    options.settings = &settings;

    SCOPED(memory_release) char *state = state_directory(options.state);
    options.state = state;
    return options.probe ? probe_launch(&options) : service_launch(&options);
}
