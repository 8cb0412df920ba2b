/* What a service's commands cannot do with the shell alone, or in an image that has few programs. */
#include <arpa/inet.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "sandbox/init/init.h"

/* Ends the list at "--", and returns the command after that. */
static char **command_split(char **words) {
    while (*words && strcmp(*words, "--") != 0)
        words++;
    if (!*words || !words[1])
        _exit(STATUS_OUR_FAILURE);
    *words = NULL;
    return words + 1;
}

_Noreturn void command_become(char **command) {
    execvp(command[0], command);
    fail(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "run", command[0]);
}

static _Noreturn void forward_run(const char *address, char **pairs) {
    struct sockaddr_in target = {.sin_family = AF_INET, .sin_addr = {inet_addr(address)}};
    char **command = command_split(pairs);

    for (char *to; *pairs; pairs++) {
        uint16_t from = (uint16_t) strtoul(*pairs, &to, 10);
        target.sin_port = htons((uint16_t) strtoul(to + (*to == ':'), NULL, 10));
        if (!relay_forward(from, &target))
            fail(STATUS_OUR_FAILURE, "forward the port", *pairs);
    }
    pid_t relay = fork();
    if (relay < 0)
        fail(STATUS_OUR_FAILURE, "forward ports to", address);
    if (relay > 0)
        command_become(command);
    (void) prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    for (;;)
        relay_run(-1);
}

static _Noreturn void enter_run(char **words) {
    const char *folder = words[0], *directory = words[3];
    uid_t uid = (uid_t) strtoul(words[1], NULL, 10);
    gid_t gid = (gid_t) strtoul(words[2], NULL, 10);
    char **command = command_split(words + 4);

    if (chroot(folder) < 0 || chdir(directory) < 0)
        fail(STATUS_CANNOT_RUN, "enter the image's folder", directory);
    /* A rootless sandbox has one user, and we are that already. */
    if (getuid() == 0 && (setgroups(0, NULL) < 0 || setgid(gid) < 0 || setuid(uid) < 0))
        fail(STATUS_OUR_FAILURE, "become the user", words[1]);
    environ = words + 4;
    command_become(command);
}

void helper_run(char **words) {
    size_t count = 0;

    while (words[count])
        count++;
    if (count > 2 && strcmp(words[0], "forward") == 0)
        forward_run(words[1], words + 2);
    if (count > 5 && strcmp(words[0], "enter") == 0)
        enter_run(words + 1);
    if (count > 3 && strcmp(words[0], "record") == 0)
        record_run(words[1], words + 2, command_split(words + 2));
    if (count > 3 && strcmp(words[0], "opened") == 0)
        opened_run(words[1], words[2], words + 3);
    if (count > 1 && strcmp(words[0], "reach") == 0) {
        while (*++words && !port_answers((uint16_t) atoi(*words)))
            continue;
        _exit(!*words);
    }
}
