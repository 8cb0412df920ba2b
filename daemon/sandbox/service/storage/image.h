/* A btrfs file system in a preallocated file, for hosts whose disk is something else. Needs root.
 *
 * The file is locked through the descriptor that the loop device keeps. The lock so lasts until the kernel has let go
 * of the file system, even after kill -9, and two mounts of one image never overlap. */
#pragma once

#include "base/error.h"

#define IMAGE_FILE "image"

typedef struct Image {
    int file_fd, loop_fd; /* -1 while closed. */
    uint64_t floor_bytes; /* What it leaves free on the host. */
} Image;

/* Mounts IMAGE_FILE of the current folder at 'target', making it first if need be. */
int image_mount(Image *image, const char *target, Error *err);
/* Adds room for at least 'bytes'. -ENOSPC if the host cannot spare it. */
int image_grow(Image *image, int mount_fd, uint64_t bytes, Error *err);
/* The file's length, how much of that is above its first, and how much more the host could spare. */
uint64_t image_size(const Image *image);
uint64_t image_spare(const Image *image);
uint64_t image_room(const Image *image);
/* Moves what lies past 'size' and cuts the file there. It may take long: image_shrink_cancel() from another thread
 * makes it fail with -ECANCELED. After a failure the file system is whole, and as large as before. */
int image_shrink(const Image *image, int mount_fd, uint64_t size, Error *err);
void image_shrink_cancel(int mount_fd);
/* Returns once the loop device is free. Close everything under 'target' first. */
void image_unmount(Image *image, const char *target, bool remove);
