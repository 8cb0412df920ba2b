#include "stages/promote/worktree/steps.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/promote/worktree/swap.h"
#include "stages/promote/worktree/writer.h"

static bool is_folder(int top_fd, const char *path) {
    SCOPED(fd_release) int fd = open_beneath(top_fd, path, O_PATH | O_DIRECTORY, 0);
    return fd >= 0;
}

bool steps_empty_folder(int top_fd, const Patch *plan, const char *folder) {
    SCOPED(fd_release) int fd = open_beneath(top_fd, folder, O_PATH | O_DIRECTORY, 0);
    SCOPED(strings_release) Strings names = {0};

    if (fd < 0 || !patch_reaches_into(plan, folder) ||
        directory_list(fd, ".", &names, IGNORE_ERROR("unreadable counts as not empty")) < 0)
        return false;
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        const PatchFile *file = patch_find(plan, path);
        if (file ? file->after.mode != ENTRY_ABSENT : !steps_empty_folder(top_fd, plan, path))
            return false;
    }
    return true;
}

int version_inspect(int top_fd, const char *path, Version *version) {
    SCOPED(fd_release) int fd = open_beneath(top_fd, path, O_PATH | O_NOFOLLOW, 0);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;
    version->permissions = status.st_mode & ALLPERMS;
    version->owner = status.st_uid;
    version->group = status.st_gid;
    return 0;
}

mode_t permissions_for(mode_t permissions, EntryMode from, EntryMode to) {
    /* New content does not inherit the right to run as the file's owner. */
    permissions &= ACCESSPERMS;
    if (from == to)
        return permissions;
    return to == ENTRY_EXECUTABLE ? permissions | S_IXUSR | (permissions & 0044) >> 2 : permissions & ~(mode_t) 0111;
}

/* Something new takes after the nearest folder that exists, whatever our own user and umask are. */
static Version version_new(int top_fd, const char *path, const Entry *entry) {
    SCOPED(memory_release) char *folder = path_parent(path);
    Version version = {.entry = entry_copy(entry), .owner = geteuid(), .group = getegid()};

    while (!text_equal(folder, ".") && !is_folder(top_fd, folder)) {
        char *parent = path_parent(folder);
        free(folder);
        folder = parent;
    }
    (void) version_inspect(top_fd, folder, &version);
    mode_t inherited = version.permissions & (entry->mode == ENTRY_DIRECTORY ? S_ISGID | S_IWGRP : S_IWGRP);
    version.permissions = (entry->mode == ENTRY_FILE ? 0644 : 0755) | inherited;
    if (geteuid() != 0)
        version.owner = geteuid();
    return version;
}

static void step_add(int top_fd, Journal *journal, const char *path, const Entry *before, const Entry *after) {
    JournalStep *step = ARRAY_PUSH(journal->steps, journal->count);

    *step = (JournalStep){xstrdup(path), {.entry = entry_copy(before)}, version_new(top_fd, path, after)};
    if (before->mode == ENTRY_ABSENT || version_inspect(top_fd, path, &step->before) < 0)
        return;
    step->after.owner = step->before.owner;
    step->after.group = step->before.group;
    if (S_ISREG(before->mode))
        step->after.permissions = permissions_for(step->before.permissions, before->mode, after->mode);
}

static void folders_above(const char *path, Strings *out) {
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        strings_adopt(out, xstrndup(path, (size_t) (slash - path)));
}

static int plan_check(int top_fd, const Patch *plan, Error *err) {
    SCOPED(strings_release) Strings changed = {0};

    for (size_t i = 0; i < plan->count; i++) {
        const PatchFile *file = &plan->files[i];
        if (!repo_path_is_valid(file->path))
            return error_set(err, -EINVAL, "the patch has the forbidden path '%s'", file->path);
        int r = swap_holds(top_fd, file->path, &file->before, err);
        if (r < 0)
            return r;
        if (r == 0 && (file->before.mode != ENTRY_ABSENT || !steps_empty_folder(top_fd, plan, file->path)))
            strings_add(&changed, file->path);
    }
    SCOPED(memory_release) char *names = strings_join(&changed, ", ");
    return changed.count > 0 ? error_set(err, WRITER_MOVED, "someone changed %s", names) : 0;
}

int steps_build(int top_fd, const Patch *plan, Journal *journal, Error *err) {
    static const Entry absent, folder = {.mode = ENTRY_DIRECTORY};
    SCOPED(strings_release) Strings left = {0}, needed = {0};

    int r = plan_check(top_fd, plan, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < plan->count; i++)
        folders_above(plan->files[i].path, plan->files[i].after.mode == ENTRY_ABSENT ? &left : &needed);
    strings_sort(&left);
    strings_sort(&needed);
    strings_subtract(&left, &needed);

    for (const PatchFile *file = plan->files; file != plan->files + plan->count; file++)
        if (file->after.mode == ENTRY_ABSENT)
            step_add(top_fd, journal, file->path, &file->before, &absent);
    for (size_t i = left.count; i-- > 0;)
        if (steps_empty_folder(top_fd, plan, left.items[i]))
            step_add(top_fd, journal, left.items[i], &folder, &absent);
    FOR_EACH_STRING (path, &needed)
        if (!is_folder(top_fd, path))
            step_add(top_fd, journal, path, &absent, &folder);
    for (const PatchFile *file = plan->files; file != plan->files + plan->count; file++)
        if (file->after.mode != ENTRY_ABSENT)
            step_add(top_fd, journal, file->path, &file->before, &file->after);
    return 0;
}
