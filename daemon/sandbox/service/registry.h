/* All sandboxes of a service, by user and name. Safe from threads.
 *
 * A named sandbox has a record in the pool, written after its volumes exist and removed before they go. At start-up
 * every volume that no record names is deleted, which cleans up after a crash at any point. */
#pragma once

#include "sandbox/service/sandbox.h"
#include "sandbox/service/settings.h"

typedef struct Registry {
    Pool *pool;
    const Host *host;
    const Settings *settings;
    pthread_mutex_t mutex;
    Sandbox **sandboxes;
    size_t count;
    bool loaded;
} Registry;

/* Reads the records and deletes the orphans. */
int registry_load(Registry *registry, Error *err);
/* Stops every sandbox, and leaves the named ones in the pool. Returns whether the pool is known to be empty. */
bool registry_unload(Registry *registry);

/* Lists a filled-in sandbox, taking a reference of its own. -EEXIST if its name is in use. */
int registry_add(Registry *registry, Sandbox *sandbox, Error *err);
/* The caller owns the reference. -ENOENT if that user has none of this name. */
int registry_find(Registry *registry, uid_t uid, const char *name, Sandbox **ret_sandbox, Error *err);
/* Closes and forgets it. Its files go once the requests that are using them end. */
int registry_remove(Registry *registry, Sandbox *sandbox, Error *err);
void registry_remove_owned(Registry *registry, const void *owner);
/* As sandbox_list() gives it. */
json_t *registry_list(Registry *registry, uid_t uid);
