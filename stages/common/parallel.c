#include "stages/common/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/fs.h"
#include "base/quantity.h"

typedef struct Queue {
    void (*work)(void *userdata, size_t index);
    void *userdata;
    size_t count;
    atomic_size_t next;
} Queue;

static void *drain(void *userdata) {
    Queue *queue = userdata;
    for (size_t index; (index = queue->next++) < queue->count;)
        queue->work(queue->userdata, index);
    return NULL;
}

void parallel_run(size_t count, size_t width, void (*work)(void *userdata, size_t index), void *userdata) {
    Queue queue = {.work = work, .userdata = userdata, .count = count};
    SCOPED(memory_release) pthread_t *threads = xalloc(width * sizeof *threads);
    size_t started = 0;

    while (started + 1 < width && started + 1 < count && pthread_create(&threads[started], NULL, drain, &queue) == 0)
        started++;
    drain(&queue);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

size_t machine_width(uint64_t memory) {
    SCOPED(buffer_release) Buffer info = {0};
    cpu_set_t set;

    size_t cores = sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t) CPU_COUNT(&set) : 1;
    if (memory == 0 || file_read(AT_FDCWD, "/proc/meminfo", MIB, &info, IGNORE_ERROR("the cores decide")) < 0)
        return cores;
    const char *line = strstr(buffer_text(&info), "MemAvailable:");
    size_t fitting = line ? strtoull(strchr(line, ':') + 1, NULL, 10) * KIB / memory : cores;
    return MAX(1, MIN(cores, fitting));
}
