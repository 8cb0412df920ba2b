/* The host as it is, less some paths: a user and a mount namespace, in which every id stays the same.
 *
 * The kernel lets no process in there reach one outside through ptrace or /proc, so the covers cannot be walked round.
 * Process ids and the network are the host's. It needs no privilege. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

typedef enum CoverKind {
    COVER_HIDE,  /* A folder is empty and read-only, and anything else cannot be opened. */
    COVER_BLANK, /* A file is empty, for programs that give up on settings that they cannot open. */
    /* These bring back something that is hidden. What is hidden below it stays so. */
    COVER_SHOW,
    COVER_SHOW_READ_ONLY,
} CoverKind;

typedef struct Cover {
    CoverKind kind;
    char *path, *source;
} Cover;

/* Starts zeroed. */
typedef struct Confinement {
    Cover *covers;
    size_t count;
} Confinement;

/* Links in 'path' are followed now. A path that does not exist, or is NULL, is left out. */
void confinement_add(Confinement *confinement, CoverKind kind, const char *path);
/* Shows the file 'source', read-only, at 'path': a new name, with no link in it, below a hidden folder. */
void confinement_place(Confinement *confinement, const char *source, const char *path);
void confinement_release(Confinement *confinement);

/* Entering takes three calls: the first and last in a child with one thread, and the second in its parent. The child
 * then has to exec. 'tag' marks each hidden folder in the mountinfo of whatever runs inside. */
int confine_unshare(Error *err);
int confine_map_ids(pid_t child, Error *err);
int confine_cover(const Confinement *confinement, const char *tag, Error *err);

/* A file that is replaced from outside loses its cover. This enters the namespaces for good, and covers it again. */
int confine_renew(const Confinement *confinement, int user_ns_fd, int mount_ns_fd, Error *err);
