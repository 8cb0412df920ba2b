/* All sandboxes of a service, by user and name. Safe from threads.
 *
 * A named sandbox has a record in the pool, written after its volumes exist and removed before they go. At start-up
 * every volume that no record names is deleted, which cleans up after a crash at any point. */
#pragma once

#include "sandbox/service/sandbox.h"

typedef struct Registry {
    Pool *pool;
    const Host *host;
    const Settings *settings;
    pthread_mutex_t mutex;
    Sandbox **sandboxes;
    size_t count;
    bool loaded;
} Registry;

/* Holds a reference to each. */
typedef struct Sandboxes {
    Sandbox **items;
    size_t count;
} Sandboxes;

void sandboxes_release(Sandboxes *sandboxes);

/* Reads the records and deletes the orphans. */
int registry_load(Registry *registry, Error *err);
/* Stops every sandbox, and leaves the named ones in the pool. Returns whether the pool is known to be empty. */
bool registry_unload(Registry *registry);

/* Refuses early what registry_add() would refuse. 'name' may be "", and 'profile' is the user's or NULL. */
int registry_check_room(Registry *registry, uid_t uid, const char *name, const json_t *profile, Error *err);
/* Lists a filled-in sandbox, taking a reference of its own. -EEXIST if its name is in use. */
int registry_add(Registry *registry, Sandbox *sandbox, Error *err);
/* The caller owns the reference. -ENOENT if that user has none of this name. */
int registry_find(Registry *registry, uid_t uid, const char *name, Sandbox **ret_sandbox, Error *err);
/* In the order of their names. The filter runs under the registry's lock. */
Sandboxes registry_select(Registry *registry, bool (*filter)(const Sandbox *, const void *), const void *userdata);
/* Hold the sandbox's lock for these two. The first writes a named sandbox's record again. The second gives back the
 * sandbox that had the name, if any, for the caller to close and release. */
int registry_save(Registry *registry, const Sandbox *sandbox, Error *err);
int registry_rename(Registry *registry, Sandbox *sandbox, const char *name, bool replace, const json_t *profile,
                    Sandbox **ret_replaced, Error *err);
/* Closes and forgets it. Its files go once the requests that are using them end. */
int registry_remove(Registry *registry, Sandbox *sandbox, Error *err);
void registry_remove_owned(Registry *registry, const void *owner);
