/* Programs that run commands in one sandbox at once share its listener, so one's gateway may carry another's download.
 * Each holds a record lock on the listener, and a stopped gateway finishes its connections while anyone else does. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>

static inline void sharing_join(int listener) {
    (void) fcntl(listener, F_SETLK, &(struct flock){.l_type = F_RDLCK});
}

static inline void sharing_leave(int listener) {
    (void) fcntl(listener, F_SETLK, &(struct flock){.l_type = F_UNLCK});
}

static inline bool sharing_has_others(int listener) {
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(listener, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
