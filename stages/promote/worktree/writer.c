/* How this survives a crash: every step is in the journal, with both of its versions, before the first is taken, and
 * the journal counts a step as started before it is. Each step is atomic. Undo walks the started steps backwards and
 * goes by what each path holds, so it can itself be cut short and repeated. */
#include "stages/promote/worktree/writer.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/promote/worktree/journal.h"

/* From a plan to the steps that carry it out: files go, then emptied folders, then folders come, then files. */

static bool is_folder(int top_fd, const char *path) {
    SCOPED(fd_release) int fd = open_beneath(top_fd, path, O_PATH | O_DIRECTORY, 0);
    return fd >= 0;
}

/* Whether nothing would be left of the folder once the plan is written. */
static bool steps_empty_folder(int top_fd, const Patch *plan, const char *folder) {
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

/* Fills in the permissions and owner of what is at 'path'. */
static int version_inspect(int top_fd, const char *path, Version *version) {
    SCOPED(fd_release) int fd = open_beneath(top_fd, path, O_PATH | O_NOFOLLOW, 0);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;
    version->permissions = status.st_mode & ALLPERMS;
    version->owner = status.st_uid;
    version->group = status.st_gid;
    return 0;
}

/* The permissions of a file that had 'permissions' as 'from', and becomes 'to'. */
static mode_t permissions_for(mode_t permissions, EntryMode from, EntryMode to) {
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

/* Appends the steps, with the permissions and owners that the files have and will get. WRITER_MOVED, naming the files,
 * if they are not the plan's 'before'. */
static int steps_build(int top_fd, const Patch *plan, Journal *journal, Error *err) {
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

static int top_open(const char *directory, Error *err) {
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_add(err, -errno, "cannot open '%s'", directory) : fd;
}

/* Writers take turns in one folder. */
static int top_lock(const char *directory, Error *err) {
    SCOPED(fd_release) int fd = top_open(directory, err);
    if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
        return error_add(err, -errno, "cannot lock '%s'", directory);
    return fd_move(&fd);
}

static int file_read_beneath(void *top_fd, const char *path, Entry *ret_entry, Error *err) {
    return entry_read(*(int *) top_fd, path, WRITER_FILE_LIMIT, ret_entry, err);
}

int writer_plan(const char *directory, const Patch *patch, Patch *ret_plan, Error *err) {
    SCOPED(fd_release) int top_fd = top_open(directory, err);
    SCOPED(patch_release) Patch plan = {0};

    int r = top_fd < 0 ? top_fd : patch_merge(patch, file_read_beneath, &top_fd, &plan, err);
    for (size_t i = 0; r >= 0 && i < plan.count; i++) {
        const char *path = plan.files[i].path;
        r = swap_holds(top_fd, path, &(Entry){.mode = ENTRY_DIRECTORY}, err);
        if (r > 0 && !steps_empty_folder(top_fd, &plan, path))
            r = error_set(err, PATCH_CONFLICT, "the patch replaces the folder '%s', which holds other files", path);
    }
    if (r < 0)
        return r;
    *ret_plan = MOVE(plan);
    return 0;
}

static ShortText step_token(const Journal *journal, size_t index) {
    ShortText token;
    snprintf(token.text, sizeof token.text, "%s-%u", journal->token, (unsigned) index);
    return token;
}

static bool step_is_on_folder(const JournalStep *step) {
    return step->before.entry.mode == ENTRY_DIRECTORY || step->after.entry.mode == ENTRY_DIRECTORY;
}

/* The step that makes (or removes) a folder at 'path', or the one on a file there. */
static const JournalStep *step_find(const Journal *journal, const char *path, bool on_folder) {
    for (size_t i = 0; i < journal->count; i++)
        if (step_is_on_folder(&journal->steps[i]) == on_folder && text_equal(journal->steps[i].path, path))
            return &journal->steps[i];
    return NULL;
}

/* Whether the folder holds only what the apply put there. */
static bool folder_is_ours(int top_fd, const Journal *journal, const char *folder) {
    SCOPED(fd_release) int fd = open_beneath(top_fd, folder, O_PATH | O_DIRECTORY, 0);
    SCOPED(strings_release) Strings names = {0};

    if (fd < 0 || !step_find(journal, folder, true) ||
        directory_list(fd, ".", &names, IGNORE_ERROR("unreadable counts as not ours")) < 0)
        return false;
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        if (!step_find(journal, path, false) && !folder_is_ours(top_fd, journal, path))
            return false;
    }
    return true;
}

/* Whether each folder above a removed file is there, or will be put back before the file is. */
static bool way_back_is_open(int top_fd, const Journal *journal, const char *path) {
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        SCOPED(memory_release) char *folder = xstrndup(path, (size_t) (slash - path));
        Error ignored = {0};

        if (swap_holds(top_fd, folder, &(Entry){.mode = ENTRY_DIRECTORY}, &ignored) > 0)
            continue;
        if (!step_find(journal, folder, true) ||
            (swap_holds(top_fd, folder, &(Entry){0}, &ignored) <= 0 && !step_find(journal, folder, false)))
            return false;
    }
    return true;
}

/* Returns 1 if the step's path is as it was before the apply. */
static int step_is_undone(int top_fd, const Journal *journal, const JournalStep *step, Error *err) {
    int r = swap_holds(top_fd, step->path, &step->before.entry, err);
    if (r == 0 && step->before.entry.mode == ENTRY_ABSENT && !step_is_on_folder(step) &&
        step_find(journal, step->path, true))
        r = swap_holds(top_fd, step->path, &(Entry){.mode = ENTRY_DIRECTORY}, err);
    return r;
}

/* Returns 1 if the step's path is as the apply left it, and can be put back. */
static int step_is_intact(int top_fd, const Journal *journal, const JournalStep *step, Error *err) {
    int r = swap_holds(top_fd, step->path, &step->after.entry, err);
    if (r >= 0 && step->after.entry.mode == ENTRY_ABSENT)
        return r > 0 ? way_back_is_open(top_fd, journal, step->path) : folder_is_ours(top_fd, journal, step->path);
    return r > 0 ? !swap_is_contested(top_fd, step->path) : r;
}

/* Appends the files that a person changed since, unless they put every one back, which is the undo itself. */
static int changes_find(int top_fd, const Journal *journal, Strings *out, Error *err) {
    bool all_undone = true;

    for (size_t i = 0; i < journal->count; i++) {
        const JournalStep *step = &journal->steps[i];
        if (step_is_on_folder(step))
            continue;
        int undone = step_is_undone(top_fd, journal, step, err);
        int intact = undone != 0 ? 0 : step_is_intact(top_fd, journal, step, err);
        if (undone < 0 || intact < 0)
            return undone < 0 ? undone : intact;
        all_undone = all_undone && undone;
        if (!intact)
            strings_add(out, step->path);
    }
    if (all_undone)
        strings_release(out);
    return 0;
}

static int step_undo(int top_fd, const Journal *journal, size_t index, Error *err) {
    const JournalStep *step = &journal->steps[index];
    ShortText token = step_token(journal, index);
    Version before = step->before, found = {0};

    int r = swap_recover(top_fd, token.text, step, err);
    if (r >= 0)
        r = step_is_undone(top_fd, journal, step, err);
    if (r != 0)
        return r < 0 ? r : 0;

    /* A chmod is a person's change too. */
    if (S_ISREG(before.entry.mode) && S_ISREG(step->after.entry.mode) &&
        version_inspect(top_fd, step->path, &found) >= 0 && found.permissions != step->after.permissions)
        before.permissions = permissions_for(found.permissions, step->after.entry.mode, before.entry.mode);
    return swap_path(top_fd, token.text, step->path, &step->after, &before, err);
}

static int refusal(const Strings *changed, Error *err) {
    SCOPED(memory_release) char *names = strings_join(changed, ", ");
    return error_set(err, WRITER_MOVED, "someone changed these files after darn wrote them: %s", names);
}

/* Puts back all that it can, also past a file that it cannot. */
static int steps_undo(int top_fd, Journal *journal, Error *err) {
    SCOPED(strings_release) Strings changed = {0};
    int result = 0;

    for (size_t i = journal->started; i-- > 0;) {
        Error cause = {0};
        int r = step_undo(top_fd, journal, i, &cause);
        if (r == WRITER_MOVED) {
            strings_add(&changed, journal->steps[i].path);
        } else if (r < 0 && result == 0) {
            *err = cause;
            result = r;
        }
    }
    if (result < 0)
        return result;
    strings_sort(&changed);
    return changed.count > 0 ? refusal(&changed, err) : journal_advance(journal, PHASE_UNDONE, 0, err);
}

static int steps_take(int top_fd, Journal *journal, Error *err) {
    for (size_t i = 0; i < journal->count; i++) {
        const JournalStep *step = &journal->steps[i];
        int r = journal_advance(journal, PHASE_APPLYING, i + 1, err);
        if (r >= 0)
            r = swap_path(top_fd, step_token(journal, i).text, step->path, &step->before, &step->after, err);
        /* That path holds a person's version, which is nothing to undo. */
        if (r == WRITER_MOVED)
            (void) journal_advance(journal, PHASE_APPLYING, i, IGNORE_ERROR("an undo leaves a person's version alone"));
        if (r < 0)
            return r;
    }
    return journal_advance(journal, PHASE_APPLIED, journal->count, err);
}

int writer_apply(const char *directory, const Patch *plan, const char *journal, Error *err) {
    SCOPED(journal_release) Journal record = {.directory = path_absolute(directory), .progress_fd = -1};
    SCOPED(fd_release) int top_fd = top_lock(directory, err);
    Error undo = {0};

    int r = top_fd < 0 ? top_fd : steps_build(top_fd, plan, &record, err);
    if (r >= 0)
        r = journal_create(&record, journal, err);
    if (r < 0)
        return r;
    r = steps_take(top_fd, &record, err);
    if (r >= 0 || steps_undo(top_fd, &record, &undo) >= 0)
        return r;
    Error cause = *err;
    return error_set(err, r, "%.500s; not everything could be put back: %.450s", cause.message, undo.message);
}

int writer_is_in_effect(const char *journal, Error *err) {
    SCOPED(journal_release) Journal record = {.progress_fd = -1};

    int r = journal_load(&record, journal, err);
    return r <= 0 ? r : record.phase != PHASE_UNDONE;
}

int writer_undo(const char *journal, Error *err) {
    SCOPED(journal_release) Journal record = {.progress_fd = -1};
    SCOPED(strings_release) Strings changed = {0};

    int r = journal_load(&record, journal, err);
    if (r <= 0 || record.phase == PHASE_UNDONE)
        return r < 0 ? r : 0;
    SCOPED(fd_release) int top_fd = top_lock(record.directory, err);
    if (top_fd < 0)
        return top_fd;

    /* Whoever held the lock may have moved the journal on. */
    journal_release(&record);
    r = journal_load(&record, journal, err);
    if (r <= 0 || record.phase == PHASE_UNDONE)
        return r < 0 ? r : 0;
    if (record.phase == PHASE_APPLIED)
        r = changes_find(top_fd, &record, &changed, err);
    if (r >= 0 && changed.count > 0)
        return refusal(&changed, err);
    if (r >= 0)
        r = journal_advance(&record, PHASE_UNDOING, record.started, err);
    return r < 0 ? r : steps_undo(top_fd, &record, err);
}
