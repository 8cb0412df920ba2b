#include "sandbox/service/live/dump.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "base/text.h"
#include "sandbox/init/protocol.h"
#include "sandbox/service/isolation/mask.h"
#include "sandbox/service/live/criu.h"

#define ANSWER_TIMEOUT_MSEC 30000

/* These hold a state of the sandbox's own, which goes into the images. Every other mount is made anew. */
static const char *const carried_mounts[] = {"/", "/proc", "/sys", "/dev", "/dev/pts", "/dev/shm", "/run"};

typedef struct Dumping {
    const Dump *dump;
    Volume *images;
    uint64_t pool_mark;
    Error pool_full;
    bool is_dumped;
} Dumping;

/* Returns process 1's answer, or 0 if it has moved to a new socket. */
static int handover_ask(Container *container, Error *err) {
    char answer = 0;
    int r = container_hand_over(container, INIT_HANDOVER_BEGIN);
    if (r < 0)
        return error_add(err, r, "cannot reach its first process");
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){container->control_fd, POLLIN, 0}, 1, ANSWER_TIMEOUT_MSEC)) <= 0)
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

static bool is_carried(const char *point) {
    for (size_t i = 0; i < COUNT_OF(carried_mounts); i++)
        if (text_equal(point, carried_mounts[i]))
            return true;
    return false;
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
        if (is_carried(point))
            continue;
        strings_adopt(options, xformat("--external=mnt[%s]:" CRIU_MOUNT_KEY, point, count++));
        buffer_append(&list, point, strlen(point) + 1);
    }
    SCOPED(fd_release) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    r = fd < 0 ? -errno : fd_write_all(fd, list.data, list.size);
    return r < 0 ? error_add(err, r, "cannot write the images") : 0;
}

/* Killing CRIU would leave the processes half taken apart. A write that is refused makes it give up in good order. */
static void space_watch(void *userdata) {
    Dumping *dumping = userdata;
    (void) pool_reserve(dumping->dump->pool, 0, &(Error){0});
    if (dumping->pool_full.code == 0 && pool_watch(dumping->dump->pool, &dumping->pool_mark, &dumping->pool_full) < 0)
        (void) volume_limit(dumping->images, 1, &(Error){0});
}

static int dumped(void *userdata, Error *err) {
    Dumping *dumping = userdata;
    if (dumping->pool_full.code != 0)
        return -ENOSPC;
    dumping->is_dumped = true;
    return dumping->dump->on_dumped(dumping->dump->userdata, dumping->images, err);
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
    r = criu_run(&(CriuRun){dump->criu, "dump", images->id, &options, .on_dumped = dumped, .on_tick = space_watch,
                            .userdata = &dumping},
                 err);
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
