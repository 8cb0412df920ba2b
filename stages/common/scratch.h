/* Temporary folders in the state directory. Each is locked while in use, and making one removes those that nobody
 * holds, so a killed process leaves nothing for long. */
#pragma once

#include "git/checkout/checkout.h"

/* Starts zeroed. */
typedef struct Scratch {
    char *path;
    int lock_fd;
} Scratch;

int scratch_create(const char *state, Scratch *ret_scratch, Error *err);
/* The same, with an empty repository in it. Release that first. */
int scratch_create_repo(const char *state, Scratch *ret_scratch, Repo **ret_repo, Error *err);
/* -EINVAL if the state directory would be copied as part of the checkout. */
int scratch_check_state(const char *state, const Checkout *checkout, Error *err);
/* Removes the folder. */
void scratch_release(Scratch *scratch);
