#include "sandbox/service/isolation/container.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "sandbox/init/protocol.h"
#include "sandbox/service/isolation/seccomp.h"
#include "sandbox/service/live/criu.h"

#define READY_TIMEOUT_MSEC 30000

typedef struct Launch {
    const Runtime *runtime;
    const MountPlan *plan;
    int control_fd;
    RuntimeProcesses processes;
    int result;
    Error *err;
} Launch;

/* A thread of its own, because it leaves the service's mount namespace for good. */
static void *launch_run(void *userdata) {
    Launch *launch = userdata;
    launch->result = mounts_assemble(launch->plan, launch->runtime->preload, launch->err);
    if (launch->result >= 0 && launch->plan->images_id)
        launch->result = restore_start(launch->plan, &launch->processes.main, launch->err);
    else if (launch->result >= 0)
        launch->result = launch->runtime->start(launch->runtime, launch->plan->cgroup, launch->control_fd,
                                                &launch->processes, launch->err);
    return NULL;
}

int container_start(const Runtime *runtime, const MountPlan *plan, Container **ret_container, Error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_add(err, -errno, "cannot create a socket");
    SCOPED(container_release) Container *container = xalloc(sizeof *container);
    *container = (Container){.pid_fd = -1, .helper_pid_fd = -1, .runtime = runtime, .control_fd = ends[0]};

    int r = syscall_filter_send(ends[0]);
    if (r < 0) {
        fd_release(&ends[1]);
        return error_add(err, r, "cannot prepare the system call filter");
    }

    Launch launch = {.runtime = runtime, .plan = plan, .control_fd = ends[1], .err = err};
    pthread_t thread;
    r = -pthread_create(&thread, NULL, launch_run, &launch);
    if (r == 0)
        pthread_join(thread, NULL);
    fd_release(&ends[1]);
    if (r < 0)
        return error_add(err, r, "cannot start a thread");
    if (launch.result < 0)
        return launch.result;

    char ready;
    container->pid = launch.processes.main;
    if (launch.processes.helper > 0)
        container->helper_pid_fd = pidfd_open(launch.processes.helper, 0);
    container->pid_fd = pidfd_open(container->pid, 0);
    if (plan->images_id)
        r = container_take_control(container, INIT_SERVICE_END, &container->control_fd, err);
    else if (container->pid_fd < 0 || !fd_is_ready(container->control_fd, POLLIN, READY_TIMEOUT_MSEC) ||
             recv(container->control_fd, &ready, 1, MSG_DONTWAIT) != 1)
        r = error_set(err, -EIO, "its first process did not come up under %s", runtime->name);
    if (r >= 0 && plan->images_id)
        (void) container_hand_over(container, INIT_HANDOVER_END);
    if (r >= 0)
        *ret_container = MOVE(container);
    return r;
}

int container_take_control(const Container *container, int number, int *fd, Error *err) {
    int copy = pidfd_getfd(container->pid_fd, number, 0);
    if (copy < 0)
        return error_add(err, -errno, "cannot take a socket from its first process");
    fd_release(fd);
    *fd = copy;
    return 0;
}

int container_hand_over(const Container *container, uint32_t step) {
    InitRequest request = {.handover = step};
    return send(container->control_fd, &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -errno : 0;
}

bool container_is_alive(const Container *container) {
    return !fd_is_ready(container->pid_fd, POLLIN, 0);
}

bool container_is_idle(const Container *container) {
    SCOPED(memory_release) char *path = xformat("/proc/%d/task/%d/children", container->pid, container->pid);
    SCOPED(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC);
    char first;
    return !container->runtime->own_kernel && fd >= 0 && read(fd, &first, 1) == 0;
}

static void process_end(int *pid_fd) {
    if (*pid_fd >= 0 && pidfd_send_signal(*pid_fd, SIGKILL, NULL, 0) == 0)
        (void) fd_is_ready(*pid_fd, POLLIN, -1);
    fd_release(pid_fd);
}

void container_free(Container *container) {
    if (!container)
        return;
    fd_release(&container->control_fd);
    process_end(&container->pid_fd);
    process_end(&container->helper_pid_fd);
    free(container);
}
