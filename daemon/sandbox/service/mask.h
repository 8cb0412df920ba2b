/* The layer between the host's system directories and a sandbox's own changes. It hides what a sandbox must not see
 * or cannot use, and supplies the files that describe the sandbox's user. It is made anew at each start. */
#pragma once

#include "base/error.h"

/* Fills the empty folder 'mask_fd', which stands for "/". 'hidden' is a NULL-terminated list of absolute host paths. */
int mask_create(int mask_fd, const char *const *hidden, Error *err);
