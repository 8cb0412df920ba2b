/* The folders that one inotify descriptor watches, by their paths below a top folder, which is "" itself. */
#pragma once

#include "base/error.h"

typedef struct WatchedFolder {
    int id;
    char *path;
    bool marked;
} WatchedFolder;

typedef struct Folders {
    int fd;
    WatchedFolder *items; /* Sorted by id. */
    size_t count;
} Folders;

int folders_open(Folders *ret_folders, Error *err);
void folders_release(Folders *folders);

/* Returns 1, or 0 if the folder is gone or may not be read. A folder that was watched takes the new path. */
int folders_add(Folders *folders, const char *top, const char *path, Error *err);

/* NULL if the watch has ended. The path holds until the next change to the set. */
const char *folders_path(const Folders *folders, int id);

/* Marks a folder and those below it, and returns how many they are. Adding one again clears its mark. */
size_t folders_mark(Folders *folders, const char *path);
/* Stops watching the marked folders. */
void folders_drop_marked(Folders *folders);
/* For a watch that the kernel ended. */
void folders_forget(Folders *folders, int id);
