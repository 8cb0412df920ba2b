/* Submodules. Each address has a repository of its own inside the project's, so that a commit cannot get at another
 * repository's objects by naming their ids. */
#pragma once

#include "git/content/content.h"

enum { MODULE_DEPTH_LIMIT = 16, MODULE_COUNT_LIMIT = 1000 };

/* In a submodule's repository, the refs to the commits that were asked for. */
#define MODULE_PINS "refs/darn/commits"

typedef struct Module {
    char *path;
    char *url;    /* As .gitmodules has it. */
    bool skipped; /* It has `update = none`. */
} Module;

/* Starts zeroed. */
typedef struct Modules {
    Module *items;
    size_t count;
} Modules;

/* Reads the commit's .gitmodules, if it has one. */
int modules_read(Repo *repo, const ObjectId *commit, Modules *ret_modules, Error *err);
const Module *modules_find(const Modules *modules, const char *path);
void modules_release(Modules *modules);

/* The address that 'url' stands for in a repository from 'parent', which may be NULL. NULL if it is none that git
 * takes. The caller frees it. */
char *module_address(const char *parent, const char *url);

/* Opens a repository that has 'commit' of the submodule at 'path' of the whole work tree, fetching it from 'address'
 * if need be. 'top' is the project's repository. *ret_module stays NULL if the source leaves the submodule empty. */
int module_open(Repo *top, const ContentSource *source, const char *path, const char *address, const ObjectId *commit,
                Repo **ret_module, Error *err);

/* Opens a repository that reads in place the objects of the work tree at 'folder'. *ret_module stays NULL if there are
 * none to read. */
int module_borrow(Repo *top, const char *folder, Repo **ret_module, Error *err);

/* -EPERM unless the source may reach this address of a submodule or an LFS server. */
int modules_check_address(Repo *top, const ContentSource *source, const char *address, Error *err);

/* The last value of 'key' in one of the commit's files in git's configuration format, or NULL. The caller frees it. */
int commit_setting(Repo *repo, const ObjectId *commit, const char *file, const char *key, char **ret_value, Error *err);

/* Notes for the sweep the use of an LFS object, of a submodule's repository or of a pin in it. */
void content_keep(const char *path);
