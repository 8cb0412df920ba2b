#include "sandbox/service/live/pause.h"

#include <signal.h>

#include "base/fs.h"
#include "base/quantity.h"

#define TIMEOUT_USEC (30 * USEC_PER_SEC)
/* A process that waits in the kernel, as the caller of vfork() does, stops as soon as it comes out. */
#define KERNEL_TIMEOUT_USEC USEC_PER_SEC
#define LOOK_USEC 200

typedef struct Survey {
    Pause *pause;
    const Container *container;
    Strings members; /* Of the freezer, sorted. */
    bool busy, in_kernel;
} Survey;

static bool thread_file_read(pid_t pid, const char *thread, const char *file, Buffer *out) {
    SCOPED(memory_release) char *path = xformat("/proc/%d/task/%s/%s", pid, thread, file);
    return file_read(AT_FDCWD, path, 64 * MIB, out, IGNORE_ERROR("it has ended")) >= 0;
}

static char thread_state(pid_t pid, const char *thread) {
    SCOPED(buffer_release) Buffer line = {0};
    const char *name_end = thread_file_read(pid, thread, "stat", &line) ? strrchr(buffer_text(&line), ')') : NULL;
    return (char) (name_end && name_end[1] ? name_end[2] : 'X');
}

static bool pause_holds(const Pause *pause, pid_t pid) {
    for (size_t i = 0; i < pause->held_count; i++)
        if (pause->held[i] == pid)
            return true;
    return false;
}

/* A process that someone else stopped is left for them to continue. */
static int process_hold(Survey *survey, pid_t pid) {
    Pause *pause = survey->pause;
    SCOPED(memory_release) char *id = xformat("%d", pid);

    if (strings_search(&survey->members, id) || pause_holds(pause, pid) || strchr("ZX", thread_state(pid, id)) ||
        (!pause->frozen && thread_state(pid, id) == 'T'))
        return 0;
    *ARRAY_PUSH(pause->held, pause->held_count) = pid;
    survey->busy = true;
    int r = pause->frozen ? cgroup_freezer_admit(pause->frozen, pid) : kill(pid, SIGSTOP) < 0 ? -errno : 0;
    return r == -ESRCH ? 0 : r;
}

static void threads_survey(Survey *survey, pid_t pid, Strings *out_children) {
    SCOPED(memory_release) char *path = xformat("/proc/%d/task", pid);
    SCOPED(strings_release) Strings threads = {0};

    (void) directory_list(AT_FDCWD, path, &threads, IGNORE_ERROR("it has ended"));
    FOR_EACH_STRING (thread, &threads) {
        SCOPED(buffer_release) Buffer children = {0};
        int state = survey->pause->frozen ? 'T' : thread_state(pid, thread);
        survey->busy |= state == 'R' || state == 'S';
        survey->in_kernel |= state == 'D';
        /* A kernel of the sandbox's own does all of its writing. */
        if (!survey->container->runtime->own_kernel && thread_file_read(pid, thread, "children", &children))
            strings_split(out_children, buffer_text(&children), children.size, ' ');
    }
}

/* One round over the tree, parents first, so that no shell sees its job stop. */
static int tree_survey(Survey *survey) {
    SCOPED(strings_release) Strings queue = {0};
    int r = 0;

    strings_adopt(&queue, xformat("%d", survey->container->pid));
    for (size_t i = 0; r >= 0 && i < queue.count; i++) {
        pid_t pid = (pid_t) atoi(queue.items[i]);
        r = process_hold(survey, pid);
        threads_survey(survey, pid, &queue);
    }
    return r;
}

static int stillness_wait(const Container *container, Pause *pause) {
    for (uint64_t began = monotonic_usec(); monotonic_usec() - began < TIMEOUT_USEC; usleep(LOOK_USEC)) {
        Survey survey = {.pause = pause, .container = container};
        if (pause->frozen && !cgroup_is_frozen(pause->frozen, &survey.members))
            continue;
        int r = tree_survey(&survey);
        strings_release(&survey.members);
        if (r < 0 || (!survey.busy && (!survey.in_kernel || monotonic_usec() - began > KERNEL_TIMEOUT_USEC)))
            return r;
    }
    return -EBUSY;
}

int pause_begin(const Container *container, const Cgroup *cgroup, Pause *pause, Error *err) {
    pause->frozen = cgroup_freeze(cgroup, true) >= 0 ? cgroup : NULL;
    int r = stillness_wait(container, pause);
    /* The freezer may refuse to take processes in. */
    if (r < 0 && r != -EBUSY && pause->frozen) {
        pause_release(pause);
        r = stillness_wait(container, pause);
    }
    if (r == -EBUSY)
        return error_set(err, r, "the sandbox's processes did not pause within %s", duration_text(TIMEOUT_USEC).text);
    return r < 0 ? error_add(err, r, "cannot pause the sandbox's processes") : 0;
}

void pause_release(Pause *pause) {
    if (pause->frozen)
        (void) cgroup_freeze(pause->frozen, false);
    while (!pause->frozen && pause->held_count > 0)
        (void) kill(pause->held[--pause->held_count], SIGCONT);
    free(pause->held);
    *pause = (Pause){0};
}
