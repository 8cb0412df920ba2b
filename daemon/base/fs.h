/* Blocking file operations. 'dir_fd' may be AT_FDCWD. Every descriptor is close-on-exec. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

DEFINE_RELEASE(dir_release, DIR, closedir)

/* These two return a negative errno and leave the message to the caller. Reading past 'limit' is -EFBIG. */
int fd_write_all(int fd, const void *data, size_t size);
int fd_read_all(int fd, size_t limit, Buffer *out);

/* So do these two. The first appends the pieces of a file, without its last line end. The second opens one for writing
 * with these further flags, and syncs nothing. */
int file_read_split(int dir_fd, const char *path, char separator, Strings *out);
int file_write_text(int dir_fd, const char *path, int flags, mode_t mode, const char *text);

/* Whether 'fd' has one of poll()'s 'events' within the time, which is endless if negative. */
bool fd_is_ready(int fd, short events, int timeout_msec);

/* Appends the file's content. -ENOENT if it is missing, -EFBIG past 'limit'. */
int file_read(int dir_fd, const char *path, size_t limit, Buffer *out, Error *err);

/* Writes a sibling, syncs it, renames it over 'path' and syncs the folder: a crash leaves the old or the new file. */
int file_replace(int dir_fd, const char *path, const void *data, size_t size, mode_t mode, Error *err);
/* Writes a file, and the folders that lead to it, below a folder that only this process writes. It syncs no file. */
int file_write_below(const char *folder, const char *name, const void *data, size_t size, mode_t mode, Error *err);

int directory_sync(int dir_fd, const char *path, Error *err);
/* Like mkdir -p. */
int directory_create(int dir_fd, const char *path, mode_t mode, Error *err);
/* Appends the sorted names in a folder, without "." and "..". */
int directory_list(int dir_fd, const char *path, Strings *out, Error *err);

/* Opens a folder that is no link, and takes flock() 'how' on it. Returns the descriptor or a negative errno. */
int directory_flock(int dir_fd, const char *path, int how);

/* Waits that long for an exclusive flock(). Returns 0 or a negative errno. */
int fd_lock_wait(int fd, uint64_t timeout_usec);

/* Like rm -rf, also through read-only folders of our own. Follows no link below 'path'; already gone is success. */
int tree_remove(int dir_fd, const char *path, Error *err);

/* Opens 'path' below dir_fd, refusing every link and every way out. Returns the descriptor or a negative errno. */
int open_beneath(int dir_fd, const char *path, int flags, mode_t mode);

/* Relative, under PATH_MAX, and with no empty, "." or ".." part. */
bool path_is_clean(const char *path);
/* Whether 'path' is 'folder' or lies below it, by their text alone. The folder may be "/" or end in a slash; nothing is
 * within NULL or "". */
bool path_is_within(const char *path, const char *folder);
/* The last part; points into 'path'. */
const char *path_name(const char *path);
/* All but the last part, or "."; the caller frees it. */
char *path_parent(const char *path);
/* 'path' as seen from the current folder, with no trailing slash. It need not exist. The caller frees it. */
char *path_absolute(const char *path);
