#include "sandbox/source.h"

#include <inttypes.h>

#include "base/fs.h"
#include "base/state.h"

const json_t *source_of(const json_t *sandbox) {
    return json_object_get(json_object_get(sandbox, "labels"), "source");
}

char *source_path(const json_t *source, const char *key) {
    Buffer path = {0};

    json_bytes_read(json_object_get(source, key), &path);
    return buffer_take(&path);
}

bool source_is_within(const char *folder, const json_t *folders) {
    SCOPED(memory_release) char *real = realpath(folder, NULL);

    FOR_EACH_ITEM (each, real ? folders : NULL) {
        SCOPED(memory_release) char *top = realpath(json_string_value(each) ?: "", NULL);
        if (path_is_within(real, top))
            return true;
    }
    return false;
}

int source_label_set(SandboxClient *client, const char *name, const char *key, json_t *value, Error *err) {
    SCOPED(json_release) json_t *labels = json_pack("{s:o}", key, value), *sandbox = NULL;

    int r = sandbox_describe(client, name, &sandbox, err);
    if (r < 0)
        return r;
    json_object_update_missing(labels, json_object_get(sandbox, "labels"));
    return sandbox_set_labels(client, name, labels, err);
}

/* One home may serve several state directories, and each service knows only its own sandboxes. */
static char *parent_path(const char *state) {
    SCOPED(memory_release) char *real = realpath(state, NULL);
    uint64_t hash = 0;

    for (const char *at = real ? real : state; *at; at++)
        hash = hash * 1000003 + (unsigned char) *at;
    SCOPED(memory_release) char *name = xformat("sources/%016" PRIx64, hash);
    return state_own_folder(state, name);
}

/* A fetch locks the repository itself, so that lies one level below the folder that is locked here. */
static char *folder_of(const char *repository) {
    const char *slash = strrchr(repository, '/');
    return xstrndup(repository, slash ? (size_t) (slash - repository) : 0);
}

int source_folder_hold(const char *path, int *ret_lock_fd, Error *err) {
    SCOPED(memory_release) char *folder = folder_of(path);
    int fd = directory_flock(AT_FDCWD, folder, LOCK_SH);
    if (fd < 0)
        return error_add(err, fd, "cannot open the snapshot of the source, '%s'", path);
    *ret_lock_fd = fd;
    return 0;
}

int source_folder_create(const char *state, char **ret_path, int *ret_lock_fd, Error *err) {
    SCOPED(memory_release) char *parent = parent_path(state);
    if (!parent)
        return error_set(err, -ENOENT, "there is no place for the snapshot of the source: set HOME or XDG_STATE_HOME");
    int r = directory_create(AT_FDCWD, parent, 0700, err);
    if (r < 0)
        return r;

    /* The parent's lock keeps a sweep from meeting the folder before it has its own. */
    SCOPED(fd_release) int parent_fd = directory_flock(AT_FDCWD, parent, LOCK_SH);
    SCOPED(memory_release) char *path = xformat("%s/XXXXXX", parent);
    if (parent_fd < 0 || !mkdtemp(path))
        return error_add(err, parent_fd < 0 ? parent_fd : -errno, "cannot make a folder in '%s'", parent);
    SCOPED(memory_release) char *repository = xformat("%s/copy.git", path);
    r = source_folder_hold(repository, ret_lock_fd, err);
    if (r >= 0)
        *ret_path = MOVE(repository);
    return r;
}

static int needed_list(SandboxClient *client, Strings *out) {
    SCOPED(json_release) json_t *sandboxes = NULL;

    int r = sandbox_list(client, &sandboxes, IGNORE_ERROR("the next sweep tries again"));
    FOR_EACH_ITEM (sandbox, sandboxes) {
        SCOPED(memory_release) char *path = source_path(source_of(sandbox), "repository_bytes");
        SCOPED(memory_release) char *folder = folder_of(path);
        strings_add(out, path_name(folder));
    }
    return r;
}

void source_sweep(SandboxClient *client, const char *state) {
    SCOPED(memory_release) char *parent = parent_path(state);
    SCOPED(fd_release) int parent_fd = parent ? directory_flock(AT_FDCWD, parent, LOCK_EX) : -1;
    SCOPED(strings_release) Strings names = {0}, needed = {0};

    if (parent_fd < 0 || directory_list(parent_fd, ".", &names, IGNORE_ERROR("the next sweep tries again")) < 0 ||
        names.count == 0 || needed_list(client, &needed) < 0)
        return;
    FOR_EACH_STRING (name, &names) {
        if (strings_contain(&needed, name))
            continue;
        /* Its maker may have finished since the first list, so only one taken under the lock counts. */
        SCOPED(fd_release) int fd = directory_flock(parent_fd, name, LOCK_EX | LOCK_NB);
        if (fd >= 0 && needed_list(client, &needed) >= 0 && !strings_contain(&needed, name))
            (void) tree_remove(parent_fd, name, IGNORE_ERROR("the next sweep tries again"));
    }
}
