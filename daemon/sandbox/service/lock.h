/* Holding a mutex until the end of a scope. */
#pragma once

#include <pthread.h>

#include "base/memory.h"

static inline void mutex_release(pthread_mutex_t **mutex) {
    pthread_mutex_unlock(*mutex);
}

#define HOLD(mutex)                                                                                                    \
    SCOPED(mutex_release) __attribute__((unused)) pthread_mutex_t *held_ = (pthread_mutex_lock(mutex), (mutex))
