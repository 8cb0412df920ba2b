/* The layer between the host's system directories and a sandbox's own changes. It hides what a sandbox must not see
 * or cannot use, and supplies the files that describe the sandbox's user. It is made anew at each start. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Fills the empty folder 'mask_fd', which lies over the root file system 'source_fd'. 'hidden' has absolute paths.
 * 'preload', unless NULL, goes in /etc/ld.so.preload. */
int mask_create(int mask_fd, int source_fd, const Strings *hidden, const char *preload, Error *err);
