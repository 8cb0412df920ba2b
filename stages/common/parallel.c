#include "stages/common/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/memory.h"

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
