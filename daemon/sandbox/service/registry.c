#include "sandbox/service/registry.h"

#include <stdio.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/policy.h"
#include "sandbox/wire.h"

/* darn's commands prepare an unnamed sandbox and work in forks of it. So many such bases do not count for a profile. */
#define FREE_BASES 4
/* Room for the largest labels under every tag. */
#define RECORD_LIMIT (128 * MIB)

/* Every volume in the pool, each with one reference. */
typedef struct Volumes {
    Volume **items;
    size_t count;
} Volumes;

/* A record's name holds the user and the sandbox's name, so that renaming a sandbox over another is one step. The
 * caller frees it. */
static char *record_path(uid_t uid, const char *name) {
    return xformat(POOL_RECORDS "/%u-%s", uid, name);
}

/* Hold the sandbox's lock. */
static int record_write(const Sandbox *sandbox, const char *name, Error *err) {
    SCOPED(memory_release) char *path = record_path(sandbox->uid, name);
    const Tag *head = sandbox->history.head;
    json_t *tags = json_array();

    for (const Tag *tag = sandbox->history.tags; tag; tag = tag->next)
        json_array_append_new(tags, json_pack("{ss ss sO* sI ss*}", "name", tag->name, "volume", tag->volume->id,
                                              "labels", tag->labels, "created_usec", (json_int_t) tag->created_usec,
                                              "parent", tag->parent ? tag->parent->name : NULL));
    SCOPED(json_release)
    json_t *record = json_pack("{sI so sO sO sI ss so ss* so sO*}", "uid", (json_int_t) sandbox->uid, "root",
                               json_bytes(sandbox->root, strlen(sandbox->root)), "labels", sandbox->labels, "policy",
                               sandbox->policy, "created_usec", (json_int_t) sandbox->created_usec, "volume",
                               sandbox->volume->id, "tags", tags, "head", head ? head->name : NULL, "usage",
                               sandbox_usage(sandbox), "expose", sandbox->expose);
    json_set_text(record, "images", sandbox->images ? sandbox->images->id : NULL);
    int r = json_file_replace(AT_FDCWD, path, record, 0600, err);
    return r < 0 ? error_add(err, r, "cannot save the sandbox '%s'", name) : 0;
}

static Volume *volumes_find(const Volumes *volumes, const char *id) {
    for (size_t i = 0; i < volumes->count; i++)
        if (text_equal(volumes->items[i]->id, id))
            return volumes->items[i];
    return NULL;
}

static void history_read(const json_t *record, const Volumes *volumes, TagHistory *history) {
    FOR_EACH_ITEM (item, json_object_get(record, "tags")) {
        Volume *volume = volumes_find(volumes, json_get_text(item, "volume"));
        if (!volume)
            continue;
        history->head = history_find(history, json_get_text(item, "parent"));
        Tag *tag = history_add(history, json_get_label(item, "name"), volume, json_object_get(item, "labels"));
        tag->created_usec = (uint64_t) json_get_int(item, "created_usec");
    }
    history->head = history_find(history, json_get_text(record, "head"));

    /* A record without tags names only the state at the fork. */
    Volume *origin = volumes_find(volumes, json_get_text(record, "origin"));
    if (origin)
        history_add(history, TAG_ORIGIN, origin, NULL);
}

/* Fills a new sandbox from a file in POOL_RECORDS. Returns 0 if the record came to nothing and was removed, else 1. */
static int record_read(const char *file, const Volumes *volumes, Sandbox *sandbox, Error *err) {
    SCOPED(memory_release) char *path = xformat(POOL_RECORDS "/%s", file);
    SCOPED(buffer_release) Buffer root = {0};
    SCOPED(json_release) json_t *record = NULL;

    if (file[0] == '.' || !strchr(file, '-')) /* Half written. */
        return tree_remove(AT_FDCWD, path, err);
    int r = json_file_read(AT_FDCWD, path, RECORD_LIMIT, &record, err);
    if (r < 0)
        return r;
    /* After a power cut a record can be on disk without its new volume. */
    sandbox->volume = volume_ref(volumes_find(volumes, json_get_text(record, "volume")));
    if (!sandbox->volume)
        return tree_remove(AT_FDCWD, path, err);

    snprintf(sandbox->name.text, sizeof sandbox->name.text, "%s", strchr(file, '-') + 1);
    json_bytes_read(json_object_get(record, "root"), &root);
    sandbox->root = buffer_take(&root);
    sandbox->uid = (uid_t) json_get_int(record, "uid");
    sandbox->labels = json_incref(json_object_get(record, "labels")) ?: json_object();
    sandbox->policy = json_incref(json_object_get(record, "policy")) ?: json_object();
    sandbox->expose = json_incref(json_object_get(record, "expose"));
    sandbox->created_usec = (uint64_t) json_get_int(record, "created_usec");
    fields_read(sandbox_usage_fields, json_object_get(record, "usage"), &sandbox->past);
    sandbox->images = volume_ref(volumes_find(volumes, json_get_text(record, "images")));
    history_read(record, volumes, &sandbox->history);

    /* Root may have lowered the ceilings. One on the time to live is left out, as it would delete work at once. */
    SCOPED(json_release) json_t *ceilings = json_deep_copy(sandbox->settings->ceilings);
    uint64_t disk = policy_number(sandbox->policy, POLICY_DISK);
    json_object_del(ceilings, "ttl");
    policy_clamp(sandbox->policy, ceilings);
    if (policy_number(sandbox->policy, POLICY_DISK) != disk)
        r = volume_limit(sandbox->volume, policy_number(sandbox->policy, POLICY_DISK), err);
    return r < 0 ? r : 1;
}

void sandboxes_release(Sandboxes *sandboxes) {
    while (sandboxes->count > 0)
        sandbox_unref(sandboxes->items[--sandboxes->count]);
    free(MOVE(sandboxes->items));
}

static int records_load(Registry *registry, const Volumes *volumes, Error *err) {
    SCOPED(strings_release) Strings files = {0};
    int r = directory_list(AT_FDCWD, POOL_RECORDS, &files, err);

    for (size_t i = 0; r >= 0 && i < files.count; i++) {
        SCOPED(sandbox_release) Sandbox *sandbox = sandbox_new(registry->pool, registry->host, registry->settings);
        r = record_read(files.items[i], volumes, sandbox, err);
        if (r < 0)
            return error_add(err, r, "cannot load the sandbox '%s'", files.items[i]);
        if (r > 0)
            *ARRAY_PUSH(registry->sandboxes, registry->count) = MOVE(sandbox);
    }
    return r;
}

int registry_load(Registry *registry, Error *err) {
    SCOPED(strings_release) Strings ids = {0};
    Volumes volumes = {0};

    int r = gateway_sockets_mount(err);
    if (r < 0 || (r = directory_list(AT_FDCWD, POOL_VOLUMES, &ids, err)) < 0)
        return r;
    FOR_EACH_STRING (id, &ids)
        *ARRAY_PUSH(volumes.items, volumes.count) = volume_adopt(registry->pool, id);
    r = records_load(registry, &volumes, err);

    /* Letting go deletes the orphans, which cannot be told apart unless every record was read. */
    for (size_t i = 0; i < volumes.count; i++) {
        volumes.items[i]->keep = r < 0;
        volume_unref(volumes.items[i]);
    }
    free(volumes.items);
    registry->loaded = r >= 0;
    return r < 0 ? r : 0;
}

bool registry_unload(Registry *registry) {
    bool empty = registry->loaded && registry->count == 0;

    while (registry->count > 0) {
        Sandbox *sandbox = registry->sandboxes[--registry->count];
        Error err = {0};
        /* Only its usage can be newer than its record. */
        if (sandbox->cgroup && record_write(sandbox, sandbox->name.text, &err) < 0)
            log_warning("%s", err.message);
        sandbox->volume->keep = true;
        if (sandbox->images)
            sandbox->images->keep = true;
        for (Tag *tag = sandbox->history.tags; tag; tag = tag->next)
            tag->volume->keep = true;
        sandbox_unref(sandbox);
    }
    free(MOVE(registry->sandboxes));
    return empty;
}

static Sandbox *lookup(const Registry *registry, uid_t uid, const char *name) {
    for (size_t i = 0; i < registry->count; i++)
        if (registry->sandboxes[i]->uid == uid && text_equal(registry->sandboxes[i]->name.text, name))
            return registry->sandboxes[i];
    return NULL;
}

static int name_taken(const char *name, Error *err) {
    return error_set(err, -EEXIST, "a sandbox named '%s' already exists", name);
}

/* Whether the profile's users may have one more sandbox, besides 'except'. */
static int profile_room_check(const Registry *registry, uid_t uid, const json_t *profile, const Sandbox *except,
                              Error *err) {
    size_t count = 0, bases = 0, limit = (size_t) json_get_int(profile, "sandboxes");

    for (size_t i = 0; profile && i < registry->count; i++) {
        const Sandbox *sandbox = registry->sandboxes[i];
        bool theirs = sandbox->uid == uid;
        FOR_EACH_ITEM (number, json_object_get(profile, "uids"))
            theirs |= json_integer_value(number) == sandbox->uid;
        if (theirs && sandbox != except && !(sandbox->owner && sandbox->is_base && ++bases <= FREE_BASES))
            count++;
    }
    if (profile && count >= limit)
        return error_set(err, -EMFILE, "the profile '%s' may have %zu sandboxes; remove one first",
                         json_get_label(profile, "name"), limit);
    return 0;
}

static int room_check(const Registry *registry, uid_t uid, const char *name, const json_t *profile, Error *err) {
    size_t owned = 0, limit = registry->settings->sandboxes_per_user;
    for (size_t i = 0; i < registry->count; i++)
        owned += registry->sandboxes[i]->uid == uid;
    if (lookup(registry, uid, name))
        return name_taken(name, err);
    if (owned >= limit)
        return error_set(err, -EMFILE, "a user may have at most %zu sandboxes; remove one first", limit);
    return profile_room_check(registry, uid, profile, NULL, err);
}

int registry_check_room(Registry *registry, uid_t uid, const char *name, const json_t *profile, Error *err) {
    HOLD(&registry->mutex);
    return room_check(registry, uid, name, profile, err);
}

int registry_add(Registry *registry, Sandbox *sandbox, Error *err) {
    HOLD(&registry->mutex);
    int r = room_check(registry, sandbox->uid, sandbox->name.text, sandbox->profile, err);
    if (r >= 0 && !sandbox->owner)
        r = record_write(sandbox, sandbox->name.text, err);
    if (r >= 0)
        *ARRAY_PUSH(registry->sandboxes, registry->count) = sandbox_ref(sandbox);
    return r;
}

int registry_find(Registry *registry, uid_t uid, const char *name, Sandbox **ret_sandbox, Error *err) {
    HOLD(&registry->mutex);
    Sandbox *sandbox = lookup(registry, uid, name);
    if (!sandbox)
        return error_set(err, -ENOENT, "there is no sandbox named '%.100s'", name);
    *ret_sandbox = sandbox_ref(sandbox);
    return 0;
}

static int name_order(const void *a, const void *b) {
    return strcmp((*(Sandbox *const *) a)->name.text, (*(Sandbox *const *) b)->name.text);
}

Sandboxes registry_select(Registry *registry, bool (*filter)(const Sandbox *, const void *), const void *userdata) {
    HOLD(&registry->mutex);
    Sandboxes found = {0};
    for (size_t i = 0; i < registry->count; i++)
        if (filter(registry->sandboxes[i], userdata))
            *ARRAY_PUSH(found.items, found.count) = sandbox_ref(registry->sandboxes[i]);
    if (found.count > 0)
        qsort(found.items, found.count, sizeof(Sandbox *), name_order);
    return found;
}

static int listed_check(const Registry *registry, const Sandbox *sandbox, Error *err) {
    if (lookup(registry, sandbox->uid, sandbox->name.text) != sandbox)
        return error_set(err, -ENOENT, "the sandbox '%s' was removed", sandbox->name.text);
    return 0;
}

/* The registry's reference becomes the caller's. */
static void unlist(Registry *registry, const Sandbox *sandbox) {
    for (size_t i = 0; i < registry->count; i++)
        if (registry->sandboxes[i] == sandbox)
            registry->sandboxes[i] = registry->sandboxes[--registry->count];
}

int registry_save(Registry *registry, const Sandbox *sandbox, Error *err) {
    HOLD(&registry->mutex);
    int r = listed_check(registry, sandbox, err);
    return r < 0 || sandbox->owner ? r : record_write(sandbox, sandbox->name.text, err);
}

int registry_rename(Registry *registry, Sandbox *sandbox, const char *name, bool replace, const json_t *profile,
                    Sandbox **ret_replaced, Error *err) {
    HOLD(&registry->mutex);
    Sandbox *holder = lookup(registry, sandbox->uid, name);
    int r = listed_check(registry, sandbox, err);
    if (r < 0 || (holder == sandbox && !sandbox->owner))
        return r;
    holder = holder == sandbox ? NULL : holder;
    if (holder && !replace)
        return name_taken(name, err);
    if (sandbox->owner && sandbox->is_base &&
        (r = profile_room_check(registry, sandbox->uid, profile, sandbox, err)) < 0)
        return r;

    SCOPED(memory_release)
    char *from = record_path(sandbox->uid, sandbox->name.text), *to = record_path(sandbox->uid, name);
    if (sandbox->owner && (r = record_write(sandbox, name, err)) < 0)
        return r;
    if (!sandbox->owner && rename(from, to) < 0)
        return error_add(err, -errno, "cannot rename the sandbox '%s'", sandbox->name.text);
    (void) directory_sync(AT_FDCWD, POOL_RECORDS, IGNORE_ERROR("the rename has happened"));

    snprintf(sandbox->name.text, sizeof sandbox->name.text, "%s", name);
    sandbox->owner = NULL;
    if (holder && holder->spares_wanted > sandbox->spares_wanted)
        sandbox->spares_wanted = holder->spares_wanted;
    unlist(registry, holder);
    *ret_replaced = holder;
    return 0;
}

/* Returns 1 if it was listed. With an owner, it leaves a sandbox that has got a name meanwhile. */
static int forget(Registry *registry, Sandbox *sandbox, const void *owner, Error *err) {
    HOLD(&registry->mutex);
    if (listed_check(registry, sandbox, IGNORE_ERROR("it is gone already")) < 0 || (owner && sandbox->owner != owner))
        return 0;
    SCOPED(memory_release) char *path = record_path(sandbox->uid, sandbox->name.text);
    int r = sandbox->owner ? 0 : tree_remove(AT_FDCWD, path, err);
    if (r < 0)
        return r;
    unlist(registry, sandbox);
    return 1;
}

int registry_remove(Registry *registry, Sandbox *sandbox, Error *err) {
    int r = forget(registry, sandbox, NULL, err);
    if (r < 0)
        return r;
    sandbox_close(sandbox);
    if (r > 0)
        sandbox_unref(sandbox);
    return 0;
}

static bool is_owned(const Sandbox *sandbox, const void *owner) {
    return sandbox->owner == owner;
}

void registry_remove_owned(Registry *registry, const void *owner) {
    SCOPED(sandboxes_release) Sandboxes owned = registry_select(registry, is_owned, owner);
    for (size_t i = 0; i < owned.count; i++) {
        if (forget(registry, owned.items[i], owner, IGNORE_ERROR("an unnamed one has no record")) <= 0)
            continue;
        sandbox_close(owned.items[i]);
        sandbox_unref(owned.items[i]);
    }
}
