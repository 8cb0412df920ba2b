/* Making a mounted image into something to run programs in. Its content is hostile, so no link in it is followed. */
#pragma once

#include "base/error.h"

/* Puts in the sandbox's root, 'root_fd', the folders, files and links at the top of the writable 'image'. Left out are
 * those without a plain name, and those that every sandbox has of its own: /dev, /proc, /run, /sys and /tmp. */
int image_spread(const char *image, int root_fd, Error *err);

/* Gives the writable 'image' a /dev, and folders for the runtime to mount /proc and /sys on. */
int image_furnish(const char *image, Error *err);
