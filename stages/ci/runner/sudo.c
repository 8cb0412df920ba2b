/* No program in a sandbox can gain privileges. So `sudo` asks a process that was root from the start, and lends it its
 * standard descriptors. That root is the sandbox's own, which has no rights on the host. */
#include <grp.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/ci/runner/runner.h"

enum { SANDBOX_USER = 1000, LENT = 3 };
#define SOCKET_VARIABLE "DARN_SUDO_SOCKET"

typedef union Rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(LENT * sizeof(int))];
} Rights;

static struct sockaddr_un address_of(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    return address;
}

static bool user_become(uid_t uid, gid_t gid) {
    return setgroups(0, NULL) == 0 && setgid(gid) == 0 && setuid(uid) == 0;
}

/* The C library's lookup cannot be linked statically. */
static bool account_become(const char *name) {
    SCOPED(strings_release) Strings lines = {0};

    (void) file_read_split(AT_FDCWD, "/etc/passwd", '\n', &lines);
    FOR_EACH_STRING (line, &lines) {
        char *fields[6] = {0}, *rest = line;
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strsep(&rest, ":");
        if (fields[5] && text_equal(fields[0], name))
            return setenv("HOME", fields[5], 1) == 0 && setenv("USER", name, 1) == 0 &&
                   user_become((uid_t) strtoul(fields[2], NULL, 10), (gid_t) strtoul(fields[3], NULL, 10));
    }
    return false;
}

/* Takes sudo's options and assignments, and becomes the command. All variables are kept, as with -E. */
static _Noreturn void sudo_become(char **argv) {
    const char *user = "root";

    for (; *argv && (**argv == '-' || strchr(*argv, '=')); argv++)
        if (**argv != '-')
            putenv(*argv);
        else if (argv[1] && (text_equal(*argv, "--user") || ((*argv)[1] != '-' && text_ends_with(*argv, "u"))))
            user = *++argv;
        else
            user = text_after(*argv, "--user=") ?: user;
    if (getuid() != 0) {
        fputs("darn-ci: this sandbox has no root, so sudo runs the command as it is\n", stderr);
    } else if (!account_become(user) && !text_equal(user, "root")) {
        fprintf(stderr, "sudo: unknown user %s\n", user);
        _exit(1);
    }
    if (!*argv)
        _exit(0);
    command_become(argv);
}

/* The request is the folder, the number of arguments, those, and the variables, each ending in NUL. */
static _Noreturn void request_serve(int connection) {
    Rights rights;
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    Buffer request = {0};
    Strings words = {0};
    int fds[LENT];

    (void) signal(SIGCHLD, SIG_DFL);
    if (recvmsg(connection, &message, MSG_CMSG_CLOEXEC) != 1 || message.msg_controllen < CMSG_LEN(sizeof fds) ||
        fd_read_all(connection, 4 * MIB, &request) < 0)
        _exit(1);
    memcpy(fds, CMSG_DATA(&rights.header), sizeof fds);
    for (size_t at = 0; at < request.size; at += strlen(request.data + at) + 1)
        strings_add(&words, request.data + at);
    size_t count = words.count >= 2 ? strtoul(words.items[1], NULL, 10) : SIZE_MAX;
    if (words.count < 2 || count > words.count - 2)
        _exit(1);

    pid_t pid = fork();
    if (pid == 0) {
        for (int i = 0; i < LENT; i++)
            dup2(fds[i], i);
        clearenv();
        for (size_t i = 2 + count; i < words.count; i++)
            putenv(words.items[i]);
        words.items[2 + count] = NULL;
        if (chdir(words.items[0]) < 0)
            _exit(1);
        sudo_become(words.items + 2);
    }
    for (int i = 0; i < LENT; i++)
        fd_release(&fds[i]);
    char status = (char) child_wait(pid);
    _exit(write(connection, &status, 1) != 1);
}

int sudo_serve(char **argv) {
    SCOPED(memory_release) char *path = xformat("/run/darn-sudo-%d", getpid());
    SCOPED(fd_release) int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = address_of(path);

    (void) unlink(path);
    if (bind(listener, (struct sockaddr *) &address, sizeof address) < 0 || chmod(path, 0666) < 0 ||
        listen(listener, 64) < 0) {
        perror("darn-ci: cannot serve sudo");
        return RUNNER_BROKEN;
    }
    /* The sandbox ends it with the command. */
    if (fork() == 0) {
        (void) signal(SIGCHLD, SIG_IGN);
        int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
        for (int i = 0; i < LENT; i++)
            dup2(nothing, i);
        for (int connection; (connection = TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC))) >= 0;
             fd_release(&connection))
            if (fork() == 0)
                request_serve(connection);
        _exit(0);
    }
    if (setenv(SOCKET_VARIABLE, path, 1) < 0 || setenv("HOME", "/home/sandbox", 1) < 0 ||
        setenv("USER", "sandbox", 1) < 0 || !user_become(SANDBOX_USER, SANDBOX_USER)) {
        perror("darn-ci: cannot become the sandbox's user");
        return RUNNER_BROKEN;
    }
    command_become(argv);
}

int sudo_call(char **argv) {
    SCOPED(fd_release) int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    SCOPED(memory_release) char *folder = getcwd(NULL, 0);
    SCOPED(buffer_release) Buffer request = {0};
    struct sockaddr_un address = address_of(getenv(SOCKET_VARIABLE) ?: "/");
    Rights rights = {
        .header = {.cmsg_len = CMSG_LEN(LENT * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    unsigned char status = 1;
    size_t count = 0;

    if (getuid() == 0 || connect(connection, (struct sockaddr *) &address, sizeof address) < 0)
        sudo_become(argv);
    while (argv[count])
        count++;
    buffer_printf(&request, "%s%c%zu%c", folder ?: "/", '\0', count, '\0');
    strings_pack(&(Strings){argv, count}, &request);
    for (char **variable = environ; *variable; variable++)
        buffer_append(&request, *variable, strlen(*variable) + 1);
    memcpy(CMSG_DATA(&rights.header), (int[LENT]){0, 1, 2}, LENT * sizeof(int));
    if (sendmsg(connection, &message, MSG_NOSIGNAL) < 0 || fd_write_all(connection, request.data, request.size) < 0 ||
        shutdown(connection, SHUT_WR) < 0 || TEMP_FAILURE_RETRY(read(connection, &status, 1)) != 1)
        perror("sudo");
    return status;
}
