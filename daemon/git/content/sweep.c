
#include "base/fs.h"
#include "git/content/content.h"
#include "git/content/lfs.h"
#include "git/content/modules.h"
#include "git/objects.h"
#include "git/remote/mirror.h"

#define GRACE (7 * USEC_PER_DAY)

/* The project's repository, or a submodule's. */
typedef struct Store {
    char *path;
    Repo *repo;      /* Opened when it is first walked. */
    ObjectId walked; /* The next commit is read as far as it differs from this one. */
} Store;

/* The project's comes first. */
typedef struct Stores {
    Store *items;
    size_t count;
} Stores;

static void stores_release(Stores *stores) {
    for (size_t i = 0; i < stores->count; i++) {
        free(stores->items[i].path);
        repo_release(&stores->items[i].repo);
    }
    free(stores->items);
}

static bool is_unused(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && (uint64_t) status.st_mtime * USEC_PER_SEC + GRACE < realtime_usec();
}

/* Appends the files at any depth.  */
static void unused_list(const char *parent, const char *name, Strings *out) {
    SCOPED(memory_release) char *path = xformat("%s/%s", parent, name);
    SCOPED(strings_release) Strings names = {0};
    struct stat status;

    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        (void) directory_list(AT_FDCWD, path, &names, IGNORE_ERROR("what is not listed stays"));
    else if (is_unused(path))
        strings_add(out, path);
    FOR_EACH_STRING (inner, &names)
        unused_list(path, inner, out);
}

static int commit_keep(Stores *stores, Store *store, const ObjectId *commit, Error *err) {
    SCOPED(tree_changes_release) TreeChanges changes = {0};
    SCOPED(memory_release) char *lfs = xformat("%s/lfs", store->path);
    bool has_lfs = access(lfs, F_OK) == 0;

    int r = store->repo ? 0 : repo_open(store->path, &store->repo, err);
    if (r >= 0)
        r = tree_changes(store->repo, *store->walked.hex ? &store->walked : NULL, commit, &changes, err);
    store->walked = *commit;
    for (size_t i = 0; r >= 0 && i < changes.paths.count; i++) {
        const TreeEdit *edit = &changes.edits[i];
        ObjectId id = id_from_oid(&edit->oid);

        for (size_t m = 1; r >= 0 && edit->mode == ENTRY_OTHER && m < stores->count; m++) {
            SCOPED(memory_release) char *pin = xformat("%s/" MODULE_PINS "/%s", stores->items[m].path, id.hex);
            if (access(pin, F_OK) < 0)
                continue;
            content_keep(pin);
            r = commit_keep(stores, &stores->items[m], &id, err);
        }
        if (has_lfs && S_ISREG(edit->mode))
            r = lfs_keep(store->repo, &id, err);
    }
    return r;
}

/* A repository with no pin goes whole. It is renamed first, so that none is ever found half removed. */
static int module_sweep(const char *path, Error *err) {
    SCOPED(memory_release) char *pins = xformat("%s/" MODULE_PINS, path), *folder = path_parent(path);
    SCOPED(memory_release) char *removed = xformat("%s.removed", folder);
    SCOPED(strings_release) Strings names = {0};

    int r = access(pins, F_OK) < 0 ? 0 : directory_list(AT_FDCWD, pins, &names, err);
    if (r < 0 || names.count > 0)
        return r < 0 ? r : mirror_collect(path, err);
    if (!is_unused(path))
        return 0;
    r = tree_remove(AT_FDCWD, removed, err);
    if (r >= 0 && rename(path, removed) < 0)
        return error_add(err, -errno, "cannot remove '%s'", path);
    return r < 0 ? r : tree_remove(AT_FDCWD, removed, err);
}

int content_sweep(const char *mirror, const Strings *needed, Error *err) {
    SCOPED(stores_release) Stores stores = {0};
    SCOPED(memory_release) char *modules = xformat("%s/modules", mirror);
    SCOPED(strings_release) Strings names = {0}, unused = {0};

    int r = access(modules, F_OK) < 0 ? 0 : directory_list(AT_FDCWD, modules, &names, err);
    *ARRAY_PUSH(stores.items, stores.count) = (Store){.path = xstrdup(mirror)};
    FOR_EACH_STRING (name, &names)
        *ARRAY_PUSH(stores.items, stores.count) = (Store){.path = xformat("%s/%s", modules, name)};
    for (size_t i = 0; i < stores.count; i++) {
        unused_list(stores.items[i].path, "lfs", &unused);
        if (i > 0)
            unused_list(stores.items[i].path, MODULE_PINS, &unused);
    }

    for (size_t i = 0; r >= 0 && unused.count > 0 && i < needed->count; i++) {
        ObjectId commit = object_id_of(needed->items[i]);
        r = commit_keep(&stores, stores.items, &commit, err);
    }
    FOR_EACH_STRING (path, &unused)
        if (r >= 0 && is_unused(path))
            r = tree_remove(AT_FDCWD, path, err);
    for (size_t i = 1; r >= 0 && i < stores.count; i++)
        r = module_sweep(stores.items[i].path, err);
    return r < 0 ? error_add(err, r, "cannot prune the submodules and LFS objects of '%s'", mirror) : 0;
}
