/* A command's terminal. It is made inside the sandbox, so no terminal of the host is ever in a command's hands. */
#include <fcntl.h>
#include <stdlib.h>
#include <termios.h>

#include "sandbox/init/init.h"

/* More than a terminal holds; a process in the background could go on writing for ever. */
#define DRAIN_ROUNDS 256

bool terminal_open(Terminal *terminal, const InitRequest *request, const int *fds) {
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

void terminal_want(const Terminal *terminal, struct pollfd *ret_fds) {
    ret_fds[0] = flow_want(&terminal->input);
    ret_fds[1] = flow_want(&terminal->output);
}

void terminal_copy(Terminal *terminal, const struct pollfd *fds) {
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

void terminal_close(Terminal *terminal, bool drain) {
    close(terminal->slave);
    if (drain && fcntl(terminal->output.to, F_SETFL, 0) == 0)
        for (int round = 0; round < DRAIN_ROUNDS && flow_copy(&terminal->output); round++)
            continue;
    close(terminal->master);
}
