#include "sandbox/service/registry.h"

#include <stdio.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/lock.h"

#define SANDBOXES_PER_USER 4096
#define RECORD_LIMIT MIB

static char *record_path(const Sandbox *sandbox) {
    return xformat(POOL_RECORDS "/%u-%s", sandbox->uid, sandbox->name.text);
}

static int record_write(const Sandbox *sandbox, Error *err) {
    SCOPED(memory_release) char *path = record_path(sandbox);
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(json_release)
    json_t *record = json_pack("{ss sI so so sI ss ss?}", "name", sandbox->name.text, "uid", (json_int_t) sandbox->uid,
                               "root", json_bytes(sandbox->root, strlen(sandbox->root)), "labels",
                               json_deep_copy(sandbox->labels), "created_usec", (json_int_t) sandbox->created_usec,
                               "volume", sandbox->volume->id, "origin", sandbox->origin ? sandbox->origin->id : NULL);
    json_append_line(&text, record);
    return file_replace(AT_FDCWD, path, text.data, text.size, 0600, err);
}

static Volume *volume_in_use(const Registry *registry, const char *id) {
    for (size_t i = 0; i < registry->count; i++) {
        Sandbox *sandbox = registry->sandboxes[i];
        if (text_equal(sandbox->volume->id, id))
            return sandbox->volume;
        if (sandbox->origin && text_equal(sandbox->origin->id, id))
            return sandbox->origin;
    }
    return NULL;
}

static int record_load(Registry *registry, const char *file, const Strings *volumes, Error *err) {
    SCOPED(memory_release) char *path = xformat(POOL_RECORDS "/%s", file);
    SCOPED(buffer_release) Buffer text = {0}, root = {0};
    SCOPED(json_release) json_t *record = NULL;

    if (file[0] == '.') /* Half written. */
        return tree_remove(AT_FDCWD, path, err);
    int r = file_read(AT_FDCWD, path, RECORD_LIMIT, &text, err);
    if (r < 0 || (r = json_parse(buffer_text(&text), text.size, &record, err)) < 0)
        return error_add(err, r, "cannot load the sandbox '%s'", file);
    /* After a power cut a record can be on disk without its new volume. */
    if (!strings_contain(volumes, json_get_label(record, "volume")))
        return tree_remove(AT_FDCWD, path, err);

    Sandbox *sandbox = sandbox_new();
    const char *origin = json_get_text(record, "origin");
    snprintf(sandbox->name.text, sizeof sandbox->name.text, "%s", json_get_label(record, "name"));
    json_bytes_read(json_object_get(record, "root"), &root);
    sandbox->root = buffer_take(&root);
    sandbox->uid = (uid_t) json_get_int(record, "uid");
    sandbox->labels = json_incref(json_object_get(record, "labels"));
    sandbox->created_usec = (uint64_t) json_get_int(record, "created_usec");
    sandbox->host = registry->host;
    sandbox->volume = volume_adopt(registry->pool, json_get_label(record, "volume"));
    if (origin)
        sandbox->origin = volume_ref(volume_in_use(registry, origin)) ?: volume_adopt(registry->pool, origin);
    *ARRAY_PUSH(registry->sandboxes, registry->count) = sandbox;
    return 0;
}

int registry_load(Registry *registry, Error *err) {
    SCOPED(strings_release) Strings records = {0}, volumes = {0};
    int r = directory_list(AT_FDCWD, POOL_RECORDS, &records, err);
    if (r >= 0)
        r = directory_list(AT_FDCWD, POOL_VOLUMES, &volumes, err);
    for (size_t i = 0; r >= 0 && i < records.count; i++)
        r = record_load(registry, records.items[i], &volumes, err);
    if (r < 0)
        return r;

    FOR_EACH_STRING (id, &volumes)
        if (!volume_in_use(registry, id))
            volume_unref(volume_adopt(registry->pool, id));
    registry->loaded = true;
    return 0;
}

bool registry_unload(Registry *registry) {
    bool empty = registry->loaded && registry->count == 0;

    while (registry->count > 0) {
        Sandbox *sandbox = registry->sandboxes[--registry->count];
        sandbox->volume->keep = true;
        if (sandbox->origin)
            sandbox->origin->keep = true;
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

int registry_add(Registry *registry, Sandbox *sandbox, Error *err) {
    HOLD(&registry->mutex);
    if (lookup(registry, sandbox->uid, sandbox->name.text))
        return error_set(err, -EEXIST, "a sandbox named '%s' already exists", sandbox->name.text);

    size_t owned = 0;
    for (size_t i = 0; i < registry->count; i++)
        owned += registry->sandboxes[i]->uid == sandbox->uid;
    if (owned >= SANDBOXES_PER_USER)
        return error_set(err, -EMFILE, "a user may have at most %d sandboxes", SANDBOXES_PER_USER);

    int r = sandbox->owner ? 0 : record_write(sandbox, err);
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

/* Returns 1 if it was listed; the registry's reference is then the caller's. */
static int unlist(Registry *registry, Sandbox *sandbox, Error *err) {
    HOLD(&registry->mutex);
    for (size_t i = 0; i < registry->count; i++) {
        if (registry->sandboxes[i] != sandbox)
            continue;
        SCOPED(memory_release) char *path = record_path(sandbox);
        int r = sandbox->owner ? 0 : tree_remove(AT_FDCWD, path, err);
        if (r < 0)
            return r;
        registry->sandboxes[i] = registry->sandboxes[--registry->count];
        return 1;
    }
    return 0;
}

int registry_remove(Registry *registry, Sandbox *sandbox, Error *err) {
    int r = unlist(registry, sandbox, err);
    if (r < 0)
        return r;
    sandbox_close(sandbox);
    if (r > 0)
        sandbox_unref(sandbox);
    return 0;
}

static Sandbox *owned_take(Registry *registry, const void *owner) {
    HOLD(&registry->mutex);
    for (size_t i = 0; i < registry->count; i++) {
        Sandbox *sandbox = registry->sandboxes[i];
        if (sandbox->owner == owner) {
            registry->sandboxes[i] = registry->sandboxes[--registry->count];
            return sandbox;
        }
    }
    return NULL;
}

void registry_remove_owned(Registry *registry, const void *owner) {
    for (Sandbox *sandbox; (sandbox = owned_take(registry, owner));) {
        sandbox_close(sandbox);
        sandbox_unref(sandbox);
    }
}

static int name_order(const void *a, const void *b) {
    return strcmp((*(Sandbox *const *) a)->name.text, (*(Sandbox *const *) b)->name.text);
}

json_t *registry_list(Registry *registry, uid_t uid) {
    HOLD(&registry->mutex);
    json_t *list = json_array();

    if (registry->count > 0)
        qsort(registry->sandboxes, registry->count, sizeof(Sandbox *), name_order);
    for (size_t i = 0; i < registry->count; i++) {
        const Sandbox *sandbox = registry->sandboxes[i];
        if (sandbox->uid == uid && !sandbox->owner)
            json_array_append_new(list, json_pack("{ss so so sI}", "name", sandbox->name.text, "root",
                                                  json_text(sandbox->root), "labels", json_deep_copy(sandbox->labels),
                                                  "created_usec", (json_int_t) sandbox->created_usec));
    }
    return list;
}
