/* Each command gets a keeper: a process that adopts the command's orphans, and so can kill one command's whole tree
 * while others go on. For a command with a terminal, it also copies between that and the service's pipes. */
#include <grp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

#include "sandbox/init/init.h"

/* More than a terminal holds; a process in the background could go on writing for ever. */
#define DRAIN_ROUNDS 256
#define TERMINAL_POLL_COUNT 2

/* It is made inside the sandbox, so no terminal of the host is ever in a command's hands. */
typedef struct Terminal {
    int master, slave;
    Flow input, output;
    bool end_typed;
} Terminal;

/* False, with errno set, on failure. */
static bool terminal_open(Terminal *terminal, const InitRequest *request, const int *fds) {
    int master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    const char *path = master < 0 || unlockpt(master) < 0 ? NULL : ptsname(master);
    int slave = path ? open(path, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (slave < 0)
        return false;

    *terminal = (Terminal){master, slave, .input = {.from = fds[INIT_FD_STDIN], .to = master},
                           .output = {.from = master, .to = fds[INIT_FD_STDOUT]}};
    /* Without this the command can use the terminal, but not open it again by name. */
    (void) !fchown(slave, request->id, (gid_t) -1);
    return ioctl(master, TIOCSWINSZ, &request->window) == 0 && fcntl(fds[INIT_FD_STDIN], F_SETFL, O_NONBLOCK) == 0 &&
           fcntl(fds[INIT_FD_STDOUT], F_SETFL, O_NONBLOCK) == 0;
}

static void terminal_copy(Terminal *terminal, const struct pollfd *fds) {
    Flow *input = &terminal->input;
    if (fds[0].revents)
        flow_copy(input);
    if (fds[1].revents)
        flow_copy(&terminal->output);

    /* A terminal's input has no end but Ctrl-D, and the first only completes an unfinished line. */
    if (input->ended && !terminal->end_typed) {
        terminal->end_typed = true;
        input->data[0] = input->data[1] = CEOF;
        input->start = 0;
        input->end = 2;
    }
}

/* Hangs up; with 'drain', after passing on what the command wrote last. */
static void terminal_close(Terminal *terminal, bool drain) {
    close(terminal->slave);
    if (drain && fcntl(terminal->output.to, F_SETFL, 0) == 0)
        for (int round = 0; round < DRAIN_ROUNDS && flow_copy(&terminal->output); round++)
            continue;
    close(terminal->master);
}

static char **words_take(char **cursor, uint32_t count) {
    char **words = calloc((size_t) count + 1, sizeof *words);
    if (!words)
        fail(STATUS_OUR_FAILURE, "read", "the command");
    for (uint32_t i = 0; i < count; i++, *cursor += strlen(*cursor) + 1)
        words[i] = *cursor;
    return words;
}

static _Noreturn void command_exec(const InitRequest *request, const int *fds, const Terminal *terminal) {
    for (int i = INIT_FD_STDIN; i <= INIT_FD_STDERR; i++)
        dup2(terminal ? terminal->slave : fds[i], i);

    struct stat status;
    char *directory = fstat(fds[INIT_FD_WORDS], &status) < 0
                          ? MAP_FAILED
                          : mmap(NULL, (size_t) status.st_size, PROT_READ, MAP_PRIVATE, fds[INIT_FD_WORDS], 0);
    if (directory == MAP_FAILED)
        fail(STATUS_OUR_FAILURE, "read", "the command");
    char *cursor = directory + strlen(directory) + 1;
    char **argv = words_take(&cursor, request->argument_count);
    environ = words_take(&cursor, request->variable_count);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (setsid() < 0 || (terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
        fail(STATUS_OUR_FAILURE, "start a session for", argv[0]);
    /* A rootless sandbox has one user, and we are that already. */
    if (getuid() == 0 && (setgroups(0, NULL) < 0 || setgid(request->id) < 0 || setuid(request->id) < 0))
        fail(STATUS_OUR_FAILURE, "change user for", argv[0]);
    if (getuid() != 0 && request->id != 0)
        (void) prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    if (chdir(directory) < 0)
        fail(STATUS_CANNOT_RUN, "enter", directory);
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): the service sends no empty command. */
    execvp(argv[0], argv);
    fail(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "run", argv[0]);
}

/* Returns the command's status, or -1 if the service asks for its end first. */
static int command_wait(pid_t command, int signal_fd, int channel, Terminal *terminal) {
    for (;;) {
        struct pollfd fds[2 + TERMINAL_POLL_COUNT] = {{signal_fd, POLLIN, 0}, {channel, POLLIN, 0}};
        struct signalfd_siginfo info;
        struct winsize window;
        if (terminal) {
            fds[2] = flow_want(&terminal->input);
            fds[3] = flow_want(&terminal->output);
        }
        if (poll(fds, terminal ? 2 + TERMINAL_POLL_COUNT : 2, -1) < 0)
            continue;
        if (fds[1].revents && (read(channel, &window, sizeof window) != sizeof window || !terminal))
            return -1;
        if (fds[1].revents)
            (void) ioctl(terminal->master, TIOCSWINSZ, &window);
        if (terminal)
            terminal_copy(terminal, fds + 2);
        if (!fds[0].revents || read(signal_fd, &info, sizeof info) < 0)
            continue;
        int status;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (pid == command)
                return status_of_wait(status);
    }
}

/* What the command left in the background would otherwise die of SIGPIPE at its next line of output. */
static void output_discard(const int *fds) {
    struct pollfd pipes[] = {{fds[INIT_FD_STDOUT_READER], POLLIN, 0}, {fds[INIT_FD_STDERR_READER], POLLIN, 0}};
    char chunk[4096];

    signal(SIGCHLD, SIG_IGN);
    while (read(fds[INIT_FD_CHANNEL], chunk, sizeof chunk) > 0)
        continue;
    close(fds[INIT_FD_CHANNEL]);
    close(fds[INIT_FD_WORDS]);
    close(fds[INIT_FD_STDIN]);
    close(STDIN_FILENO);
    /* CRIU can restore a process whose session has lost its leader only as a child of process 1, so we make way. */
    if (waitpid(-1, NULL, WNOHANG) == 0 && fork() > 0)
        _exit(0);
    handover_keeper_done();
    while ((pipes[0].fd >= 0 || pipes[1].fd >= 0) && TEMP_FAILURE_RETRY(poll(pipes, 2, -1)) > 0)
        for (int i = 0; i < 2; i++)
            if (pipes[i].revents && read(pipes[i].fd, chunk, sizeof chunk) == 0)
                pipes[i].fd = -1;
}

_Noreturn void keeper_run(const InitRequest *request, const int *fds) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &children, NULL);
    dup2(fds[INIT_FD_STDIN], STDIN_FILENO);

    Terminal storage, *terminal = request->terminal ? &storage : NULL;
    int signal_fd = signalfd(-1, &children, SFD_CLOEXEC);
    bool adopts = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
    bool ready = signal_fd >= 0 && (!terminal || terminal_open(terminal, request, fds));
    pid_t command = ready ? fork() : -1;
    if (command == 0)
        command_exec(request, fds, terminal);
    if (command < 0)
        dprintf(fds[INIT_FD_STDERR], "darn: cannot start the command: %s\n", strerror(errno));

    int status = command < 0 ? STATUS_OUR_FAILURE : command_wait(command, signal_fd, fds[INIT_FD_CHANNEL], terminal);
    if (terminal && command > 0)
        terminal_close(terminal, status >= 0);
    close(fds[INIT_FD_STDOUT]);
    close(fds[INIT_FD_STDERR]);
    if (!adopts && command > 0 && (status < 0 || request->kill_leftovers))
        strays_kill(command, request->kill_leftovers);
    if (status < 0 || request->kill_leftovers)
        descendants_kill();
    unsigned char answer = (unsigned char) (status < 0 ? 128 + SIGKILL : status);
    if (send(fds[INIT_FD_CHANNEL], &answer, 1, MSG_NOSIGNAL) == 1)
        output_discard(fds);
    _exit(0);
}
