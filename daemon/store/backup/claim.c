#include "store/backup/claim.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/fs.h"

#define LOCK_FILE "darnd.lock"

int claim_take(const char *state, int *ret_fd, Error *err) {
    SCOPED(memory_release) char *lock = xformat("%s/" LOCK_FILE, state);

    /* A record lock, which a child that has not reached exec yet does not inherit. */
    SCOPED(fd_release) int fd = open(lock, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_add(err, -errno, "cannot open '%s'", lock);
    if (lockf(fd, F_TLOCK, 0) < 0)
        return errno == EAGAIN || errno == EACCES
                   ? error_set(err, -EBUSY, "another darnd is using '%s', or a restore is", state)
                   : error_add(err, -errno, "cannot lock '%s'", lock);
    *ret_fd = fd_move(&fd);
    return 0;
}

int claim_files(const char *state, bool wait, int *ret_fd, Error *err) {
    SCOPED(fd_release) int fd = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, wait ? LOCK_EX : LOCK_EX | LOCK_NB)) < 0)
        return error_add(err, errno == EWOULDBLOCK ? -EBUSY : -errno, "cannot lock '%s'", state);
    *ret_fd = fd_move(&fd);
    return 0;
}

/* An installed darn's folder is root's, and belongs to the daemon through the group of the same name as its user. */
static Account owner_of(const char *state) {
    SCOPED(memory_release) char *lock = xformat("%s/" LOCK_FILE, state);
    struct stat status;

    if (lstat(lock, &status) == 0)
        return (Account){status.st_uid, status.st_gid};
    if (stat(state, &status) < 0)
        return (Account){geteuid(), getegid()};
    const struct group *group = status.st_uid == 0 && (status.st_mode & S_IWGRP) ? getgrgid(status.st_gid) : NULL;
    const struct passwd *user = group ? getpwnam(group->gr_name) : NULL;
    return (Account){user ? user->pw_uid : status.st_uid, status.st_gid};
}

int claim_owner(const char *state, Account *ret_owner, Error *err) {
    *ret_owner = owner_of(state);
    if (geteuid() == ret_owner->uid)
        ret_owner->gid = getegid();
    else if (geteuid() != 0)
        return error_set(err, -EACCES, "the state in '%s' belongs to another user; use sudo", state);
    return 0;
}

int claim_act_as(Account account, Error *err) {
    int death_signal = 0;

    if (account.uid == geteuid())
        return 0;
    /* A change of ids makes the kernel forget that this process dies with its parent. */
    (void) prctl(PR_GET_PDEATHSIG, &death_signal);
    if (seteuid(0) < 0 || setgroups(0, NULL) < 0 || setegid(account.gid) < 0 || seteuid(account.uid) < 0)
        return error_add(err, -errno, "cannot act as the user %u", (unsigned) account.uid);
    (void) prctl(PR_SET_PDEATHSIG, death_signal);
    return 0;
}
