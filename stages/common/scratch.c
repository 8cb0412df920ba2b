#include "stages/common/scratch.h"

#include "base/fs.h"
#include "stages/common/paths.h"

static void sweep(int parent_fd) {
    SCOPED(strings_release) Strings names = {0};

    (void) directory_list(parent_fd, ".", &names, IGNORE_ERROR("the next sweep tries again"));
    FOR_EACH_STRING (name, &names) {
        SCOPED(fd_release) int abandoned = directory_flock(parent_fd, name, LOCK_EX | LOCK_NB);
        if (abandoned >= 0)
            (void) tree_remove(parent_fd, name, IGNORE_ERROR("the next sweep tries again"));
    }
}

int scratch_create(const char *state, Scratch *ret_scratch, Error *err) {
    SCOPED(memory_release) char *parent = xformat("%s/scratch-%u", state, (unsigned) geteuid());
    SCOPED(memory_release) char *path = xformat("%s/XXXXXX", parent);

    int r = directory_create(AT_FDCWD, state, 0755, err);
    if (r >= 0)
        r = directory_create(AT_FDCWD, parent, 0700, err);
    if (r < 0)
        return r;

    /* The parent's lock keeps a sweep from meeting a folder between its creation and its own lock. */
    SCOPED(fd_release) int parent_fd = directory_flock(AT_FDCWD, parent, LOCK_EX);
    if (parent_fd < 0)
        return error_add(err, parent_fd, "cannot lock '%s'", parent);
    sweep(parent_fd);
    int fd = mkdtemp(path) ? directory_flock(AT_FDCWD, path, LOCK_EX) : -errno;
    /* A child between fork and exec may share the descriptor, so closing it would not be enough. */
    (void) flock(parent_fd, LOCK_UN);
    if (fd < 0)
        return error_add(err, fd, "cannot make a folder in '%s'", parent);
    *ret_scratch = (Scratch){MOVE(path), fd};
    return 0;
}

int scratch_create_repo(const char *state, Scratch *ret_scratch, Repo **ret_repo, Error *err) {
    int r = scratch_create(state, ret_scratch, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *path = path_within(ret_scratch->path, "repo.git");
    return repo_open(path, ret_repo, err);
}

int scratch_check_state(const char *state, const Checkout *checkout, Error *err) {
    SCOPED(memory_release) char *real = realpath(state, NULL);
    SCOPED(memory_release) char *folder = xformat("%s/", real ? real : state);
    SCOPED(strings_release) Strings ignored = {0};
    const char *inside = path_below(folder, checkout->top);

    int r = inside ? checkout_ignored(checkout, &ignored, err) : 0;
    if (r < 0 || !inside)
        return r;
    FOR_EACH_STRING (path, &ignored)
        if (path_below(inside, path))
            return 0;
    return error_set(err, -EINVAL, "the state directory '%s' is inside '%s'; choose another with --state", state,
                     checkout->top);
}

void scratch_release(Scratch *scratch) {
    if (!scratch->path)
        return;
    (void) tree_remove(AT_FDCWD, scratch->path, IGNORE_ERROR("the next sweep tries again"));
    fd_release(&scratch->lock_fd);
    free(MOVE(scratch->path));
}
