/* Gets a sandbox ready to be dumped. CRIU takes a socket only together with its other end, so none may lead outside. */
#include <sys/prctl.h>

#include "sandbox/init/init.h"

#define KEEPER_TIMEOUT_MSEC 5000

static bool holds_both_ends;
/* Nothing is written to this pipe. A keeper has its writing end for as long as it has a channel to the service. */
static int serving[2] = {-1, -1};

void handover_expect_keeper(void) {
    if (serving[0] < 0)
        (void) !pipe2(serving, O_CLOEXEC);
}

void handover_forget(void) {
    close(serving[0]);
    if (holds_both_ends)
        close(INIT_SERVICE_END);
}

void handover_keeper_done(void) {
    close(serving[1]);
}

/* The service has hung up on them all, but they may not have noticed yet. */
static void keepers_await(void) {
    if (serving[0] < 0)
        return;
    close(serving[1]);
    (void) poll(&(struct pollfd){serving[0], POLLIN, 0}, 1, KEEPER_TIMEOUT_MSEC);
    close(serving[0]);
    serving[0] = serving[1] = -1;
}

static bool control_replace(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    holds_both_ends = dup3(ends[1], INIT_SERVICE_END, O_CLOEXEC) >= 0 && dup2(ends[0], STDIN_FILENO) >= 0;
    close(ends[0]);
    close(ends[1]);
    return holds_both_ends;
}

void handover_serve(uint32_t step) {
    /* CRIU looks at a restored process 1 from inside the sandbox's user namespace. */
    (void) prctl(PR_SET_DUMPABLE, step == INIT_HANDOVER_BEGIN);
    if (step != INIT_HANDOVER_BEGIN)
        return;

    keepers_await();
    char answer = INIT_HANDOVER_READY;
    if (!relay_settle())
        answer = INIT_HANDOVER_CONNECTED;
    else if (!holds_both_ends && control_replace())
        return;
    else if (!holds_both_ends)
        answer = INIT_HANDOVER_FAILED;
    (void) !write(STDIN_FILENO, &answer, 1);
}
