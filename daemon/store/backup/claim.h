/* Who may change the state directory, and as which user. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The right to write the database, which the daemon and a restore hold. -EBUSY if another has it. */
int claim_take(const char *state, int *ret_fd, Error *err);

/* Keeps a backup, a restore and the removal of expired files apart. Without 'wait' it is -EBUSY while one runs. */
int claim_files(const char *state, bool wait, int *ret_fd, Error *err);

typedef struct Account {
    uid_t uid;
    gid_t gid;
} Account;

/* The user that darnd runs as there, or will. -EACCES unless the caller is that user or root. */
int claim_owner(const char *state, Account *ret_owner, Error *err);
/* Changes the effective ids, so that root's files get the right owner, and so that root follows no link of theirs. */
int claim_act_as(Account account, Error *err);
