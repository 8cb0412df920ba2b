/* Scope-bound resources, and allocation that cannot fail: darn aborts when memory runs out, which every part
 * must survive anyway, as it survives kill -9. */
#pragma once

#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SCOPED(release) __attribute__((cleanup(release)))
#define PRINTF_LIKE(format_index, first) __attribute__((format(printf, format_index, first)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Yields the pointer or struct and zeroes the variable, handing ownership to whoever takes the value. */
#define MOVE(variable)                                                                                                 \
    ({                                                                                                                 \
        __typeof__(variable) moved_ = (variable);                                                                      \
        (variable) = (__typeof__(variable)){0};                                                                        \
        moved_;                                                                                                        \
    })

/* Defines 'name' for use with SCOPED on a 'Type *' that 'destroy' frees. */
#define DEFINE_RELEASE(name, Type, destroy)                                                                            \
    static inline void name(__typeof__(Type) **pointer) {                                                              \
        if (*pointer)                                                                                                  \
            (void) destroy(*pointer);                                                                                  \
        *pointer = NULL;                                                                                               \
    }

/* Appends a zeroed element to a heap array and yields its address, which holds until the next push. */
#define ARRAY_PUSH(array, count) ((array) = array_grow((array), (count), sizeof *(array)), &(array)[(count)++])

/* Takes an item out of the list that starts at *head and goes on by 'next'. */
#define LIST_UNLINK(head, item)                                                                                        \
    ({                                                                                                                 \
        __typeof__(item) *link_ = (head);                                                                              \
        while (*link_ != (item))                                                                                       \
            link_ = &(*link_)->next;                                                                                   \
        *link_ = (item)->next;                                                                                         \
    })

static inline void memory_release(void *pointer) {
    free(*(void **) pointer);
}

static inline void fd_release(int *fd) {
    if (*fd >= 0)
        (void) close(*fd);
    *fd = -1;
}

static inline void mutex_release(pthread_mutex_t **mutex) {
    pthread_mutex_unlock(*mutex);
}

/* Holds a mutex until the end of the scope. */
#define HOLD(mutex)                                                                                                    \
    SCOPED(mutex_release) __attribute__((unused)) pthread_mutex_t *held_ = (pthread_mutex_lock(mutex), (mutex))

static inline int fd_move(int *fd) {
    int moved = *fd;
    *fd = -1;
    return moved;
}

/* The caller frees each result. xalloc zeroes. */
void *xalloc(size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t size) __attribute__((returns_nonnull));
PRINTF_LIKE(1, 2) char *xformat(const char *format, ...) __attribute__((returns_nonnull));
PRINTF_LIKE(1, 0) char *xformat_list(const char *format, va_list args) __attribute__((returns_nonnull));

/* Frees *place, and puts a copy of the text there, or NULL. */
void text_assign(char **place, const char *text);

/* For a function that ends in 'format, ...'. The first yields the text, which the caller frees. */
#define FORMAT_ARGUMENTS(format)                                                                                       \
    ({                                                                                                                 \
        va_list args_;                                                                                                 \
        va_start(args_, format);                                                                                       \
        char *text_ = xformat_list(format, args_);                                                                     \
        va_end(args_);                                                                                                 \
        text_;                                                                                                         \
    })
#define FORMAT_ARGUMENTS_INTO(array, format)                                                                           \
    ({                                                                                                                 \
        va_list args_;                                                                                                 \
        va_start(args_, format);                                                                                       \
        vsnprintf(array, sizeof(array), format, args_);                                                                \
        va_end(args_);                                                                                                 \
    })

void *array_grow(void *array, size_t count, size_t element_size) __attribute__((returns_nonnull));
