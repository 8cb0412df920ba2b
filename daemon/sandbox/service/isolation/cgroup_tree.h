/* What cgroup.c needs of the service's folder, which cgroup_tree.c finds, makes and removes. */
#pragma once

#include <stdatomic.h>

#include "sandbox/service/isolation/cgroup.h"

typedef enum Controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLER_CPU_TIME,
    CONTROLLER_FREEZER, /* Always of version 2. */
    N_CONTROLLERS
} Controller;

typedef struct Hierarchy {
    char *path; /* The service's folder in it. */
    int fd;
    bool is_v2;
    bool only_freezes; /* Joining it is slow, so processes do that at their first pause. */
} Hierarchy;

struct Cgroups {
    Hierarchy hierarchies[N_CONTROLLERS];
    size_t count;
    const Hierarchy *of[N_CONTROLLERS]; /* NULL where 'why' says what is wrong. */
    char *why[N_CONTROLLERS];
    bool swap_escapes;
    atomic_uint next_number;
};

/* Both return a negative errno on failure. The text that is read ends in NUL. */
PRINTF_LIKE(3, 4) int cgroup_file_write(int dir_fd, const char *file, const char *format, ...);
int cgroup_file_read(int dir_fd, const char *file, Buffer *out);
/* Removes a group and those below it, giving processes that are dying a moment to go. */
int cgroup_folder_remove(int dir_fd, const char *name);
