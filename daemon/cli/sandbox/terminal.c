#include "cli/sandbox/terminal.h"

#include <signal.h>
#include <termios.h>

static struct termios saved;
static volatile sig_atomic_t is_raw;

void terminal_restore(void) {
    if (is_raw)
        (void) tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    is_raw = false;
}

static void on_fatal_signal(int number) {
    terminal_restore();
    (void) raise(number);
}

int terminal_make_raw(Error *err) {
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};

    if (tcgetattr(STDIN_FILENO, &saved) < 0)
        return error_add(err, -errno, "cannot read the terminal's settings");
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction old, action = {.sa_handler = on_fatal_signal, .sa_flags = (int) SA_RESETHAND};
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            (void) sigaction(fatal[i], &action, NULL);
    }
    struct termios raw = saved;
    cfmakeraw(&raw);
    is_raw = true;
    return tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) < 0 ? error_add(err, -errno, "cannot set up the terminal") : 0;
}
