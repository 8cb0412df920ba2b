#include "store/backup/swap.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/quantity.h"
#include "store/db.h"

#define UNDECIDED "restore.tmp"
#define DECIDED "restore.pending"
#define SUCCESSORS "new"

const char *const swap_folders[] = {"journal", "logs", "mirrors", "targets", "transcripts", NULL};

/* These belong to the old database, and have no successor. */
static const char *const dependents[] = {DB_FILE "-wal", DB_FILE "-shm", DB_FILE "-journal",
                                         "ledger.json",  "assignments",  NULL};

void swap_abandon(const char *state) {
    SCOPED(memory_release) char *path = xformat("%s/" UNDECIDED, state);
    (void) tree_remove(AT_FDCWD, path, IGNORE_ERROR("the next restore or start tries again"));
}

int swap_prepare(const char *state, char **ret_path, Error *err) {
    SCOPED(memory_release) char *outer = xformat("%s/" UNDECIDED, state), *inner = xformat("%s/" SUCCESSORS, outer);

    int r = tree_remove(AT_FDCWD, outer, err);
    if (r >= 0 && (mkdir(outer, 0700) < 0 || mkdir(inner, 0700) < 0))
        r = error_add(err, -errno, "cannot create '%s'", inner);
    if (r >= 0)
        *ret_path = MOVE(inner);
    return r;
}

static bool exists(int dir_fd, const char *path) {
    return fstatat(dir_fd, path, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0;
}

static int part_move(int from_fd, int to_fd, const char *name, Error *err) {
    if (renameat(from_fd, name, to_fd, name) < 0)
        return errno == ENOENT ? 0 : error_add(err, -errno, "cannot move '%s'", name);
    return fsync(to_fd) < 0 || fsync(from_fd) < 0 ? error_add(err, -errno, "cannot sync the move of '%s'", name) : 0;
}

/* The database leaves first and arrives last, so at no time does one lie beside another's log or files. */
static int parts_exchange(int state_fd, int kept_fd, int new_fd, Error *err) {
    if (!exists(new_fd, DB_FILE))
        return 0;
    int r = part_move(state_fd, kept_fd, DB_FILE, err);
    for (const char *const *name = dependents; r >= 0 && *name; name++)
        r = part_move(state_fd, kept_fd, *name, err);
    for (const char *const *name = swap_folders; r >= 0 && *name; name++) {
        if (exists(new_fd, *name))
            r = part_move(state_fd, kept_fd, *name, err);
        if (r >= 0)
            r = part_move(new_fd, state_fd, *name, err);
    }
    return r < 0 ? r : part_move(new_fd, state_fd, DB_FILE, err);
}

static int swap_finish(const char *state, char **ret_kept, Error *err) {
    SCOPED(fd_release) int state_fd = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SCOPED(fd_release) int kept_fd = open_beneath(state_fd, DECIDED, O_RDONLY | O_DIRECTORY, 0);
    if (kept_fd < 0)
        return error_add(err, kept_fd, "cannot open '%s/" DECIDED "'", state);

    SCOPED(fd_release) int new_fd = open_beneath(kept_fd, SUCCESSORS, O_RDONLY | O_DIRECTORY, 0);
    int r = new_fd >= 0         ? parts_exchange(state_fd, kept_fd, new_fd, err)
            : new_fd == -ENOENT ? 0
                                : error_add(err, new_fd, "cannot open the new state");
    if (r >= 0)
        r = tree_remove(kept_fd, SUCCESSORS, err);
    if (r < 0)
        return error_add(
            err, r, "the restore in '%s/" DECIDED "' is unfinished, and darnd goes on with it when it starts", state);

    ShortText now = timestamp_text(realtime_usec());
    SCOPED(memory_release) char *kept = xformat("%s/replaced-%s", state, now.text);
    for (unsigned number = 2; exists(AT_FDCWD, kept); number++) {
        free(kept);
        kept = xformat("%s/replaced-%s-%u", state, now.text, number);
    }
    if (renameat(state_fd, DECIDED, state_fd, path_name(kept)) < 0 || fsync(state_fd) < 0)
        return error_add(err, -errno, "cannot create '%s'", kept);
    *ret_kept = MOVE(kept);
    return 0;
}

/* What would stop the swap half way must stop it before it is decided. */
static int movable_check(int state_fd, const char *const *names, Error *err) {
    for (; *names; names++) {
        struct statx status;
        if (statx(state_fd, *names, AT_SYMLINK_NOFOLLOW, STATX_UID, &status) < 0)
            continue;
        if (status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
            return error_set(err, -EXDEV, "'%s' is a mount point, so it cannot be moved aside", *names);
        if (geteuid() != 0 && status.stx_uid != geteuid())
            return error_set(err, -EPERM, "'%s' does not belong to darnd's user; chown it, or move it away", *names);
    }
    return 0;
}

int swap_commit(const char *state, char **ret_kept, Error *err) {
    SCOPED(fd_release) int fd = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    int r = movable_check(fd, (const char *[]){DB_FILE, NULL}, err);
    if (r >= 0)
        r = movable_check(fd, dependents, err);
    if (r >= 0)
        r = movable_check(fd, swap_folders, err);
    for (const char *const *name = swap_folders; r >= 0 && *name; name++) {
        SCOPED(memory_release) char *path = xformat(UNDECIDED "/" SUCCESSORS "/%s", *name);
        r = directory_create(fd, path, 0700, err);
    }
    if (r >= 0 && (syncfs(fd) < 0 || renameat(fd, UNDECIDED, fd, DECIDED) < 0 || fsync(fd) < 0))
        r = error_add(err, -errno, "cannot create '" DECIDED "'");
    return r < 0 ? error_add(err, r, "in '%s'", state) : swap_finish(state, ret_kept, err);
}

/* The members of the daemon's group can make entries in the state directory too. */
bool swap_is_pending(const char *state) {
    SCOPED(memory_release) char *path = xformat("%s/" DECIDED, state);
    struct stat status;

    return lstat(path, &status) == 0 && status.st_uid == geteuid();
}

int swap_resume(const char *state, Error *err) {
    SCOPED(memory_release) char *kept = NULL;

    swap_abandon(state);
    int r = swap_is_pending(state) ? swap_finish(state, &kept, err) : 0;
    if (kept)
        log_warning("finished a restore that was interrupted; what it replaced is in %s", kept);
    return r;
}
