/* The `command` stage: the operator's deploy, check and rollback commands, each run in an export of the verified
 * commit. The record "deploy" precedes the deploy command, so the rollback command runs after any part of it.
 * "checked" says when the commands had passed: what changed in the export since is not darn's to remove. */

#include "base/fs.h"
#include "base/quantity.h"
#include "stages/common/job_events.h"
#include "stages/promote/command/host_command.h"
#include "stages/promote/export.h"
#include "stages/promote/stage.h"

/* Of what the deployments beyond `keep` wrote in their exports, a target keeps this much, and every small one. */
#define OLD_EXPORTS_LIMIT GIB
#define SMALL_EXPORT MIB
/* A backlog is worked off over several deployments. */
#define TRIM_TIME (30 * USEC_PER_SEC)

/* Keeps the exports of old `command` steps small. Each lies in its step's journal as "tree", where the step's commands
 * may have added, changed and removed files that its rollback command reads.
 *
 * Trimming removes what a new export of the commit would bring back. The record "trimmed" precedes that, and lists what
 * the commands had removed. It goes only once the tree is whole again, so both ways are safe to repeat after a kill. */

/* Of the list of removed paths, so that the record can be read again. */
#define REMOVED_LIMIT (128 * KIB)

/* One name in a new export, and the same name in the tree. */
typedef struct Pair {
    int fresh_fd, tree_fd;
    const char *name, *path;
    struct stat fresh, kept; /* kept.st_mode is 0 if the tree lacks it. */
} Pair;

typedef int (*PairVisit)(const Pair *pair, void *userdata);

/* Visits each name of the new export, after what is below it if both are folders. No link is followed. */
static int pairs_walk(int fresh_fd, int tree_fd, const char *prefix, PairVisit visit, void *userdata, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    int r = directory_list(fresh_fd, ".", &names, err);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        SCOPED(memory_release) char *path = xformat("%s%s", prefix, names.items[i]), *below = xformat("%s/", path);
        Pair pair = {.fresh_fd = fresh_fd, .tree_fd = tree_fd, .name = names.items[i], .path = path};
        if (fstatat(fresh_fd, pair.name, &pair.fresh, AT_SYMLINK_NOFOLLOW) < 0 ||
            (fstatat(tree_fd, pair.name, &pair.kept, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT))
            return error_add(err, -errno, "cannot read '%s'", path);

        if (S_ISDIR(pair.fresh.st_mode) && S_ISDIR(pair.kept.st_mode)) {
            SCOPED(fd_release) int fresh = open_beneath(fresh_fd, pair.name, O_PATH | O_DIRECTORY, 0);
            SCOPED(fd_release) int kept = open_beneath(tree_fd, pair.name, O_PATH | O_DIRECTORY, 0);
            if (fresh < 0 || kept < 0)
                return error_add(err, fresh < 0 ? fresh : kept, "cannot open '%s'", path);
            r = pairs_walk(fresh, kept, below, visit, userdata, err);
        }
        if (r >= 0 && (r = visit(&pair, userdata)) < 0)
            return error_add(err, r, "'%s'", path);
    }
    return r;
}

static int removed_note(const Pair *pair, void *userdata) {
    if (!pair->kept.st_mode)
        buffer_append(userdata, pair->path, strlen(pair->path) + 1);
    return 0;
}

static bool content_equal(const Pair *pair) {
    char fresh[16 * KIB], kept[sizeof fresh];

    if (S_ISLNK(pair->fresh.st_mode)) {
        ssize_t size = readlinkat(pair->fresh_fd, pair->name, fresh, sizeof fresh);
        return size >= 0 && readlinkat(pair->tree_fd, pair->name, kept, sizeof kept) == size &&
               memcmp(fresh, kept, (size_t) size) == 0;
    }
    SCOPED(fd_release) int fresh_fd = open_beneath(pair->fresh_fd, pair->name, O_RDONLY, 0);
    SCOPED(fd_release) int kept_fd = open_beneath(pair->tree_fd, pair->name, O_RDONLY | O_NONBLOCK, 0);
    for (;;) {
        ssize_t size = read(fresh_fd, fresh, sizeof fresh);
        if (size < 0 || read(kept_fd, kept, sizeof kept) != size || memcmp(fresh, kept, (size_t) size) != 0)
            return false;
        if (size == 0)
            return true;
    }
}

static int unchanged_remove(const Pair *pair, void *userdata) {
    const struct stat *fresh = &pair->fresh, *kept = &pair->kept;
    bool is_folder = S_ISDIR(fresh->st_mode);

    (void) userdata;
    if (fresh->st_mode != kept->st_mode || fresh->st_uid != kept->st_uid || fresh->st_gid != kept->st_gid ||
        (!is_folder && (kept->st_nlink > 1 || fresh->st_size != kept->st_size || !content_equal(pair))))
        return 0;
    bool failed = unlinkat(pair->tree_fd, pair->name, is_folder ? AT_REMOVEDIR : 0) < 0;
    return failed && errno != ENOTEMPTY && errno != EACCES ? -errno : 0;
}

static int absent_move(const Pair *pair, void *userdata) {
    (void) userdata;
    if (pair->kept.st_mode)
        return 0;
    return renameat2(pair->fresh_fd, pair->name, pair->tree_fd, pair->name, RENAME_NOREPLACE) < 0 ? -errno : 0;
}

/* A new export beside the tree, for the length of a scope. */
typedef struct Beside {
    char *path;
    int fresh_fd, tree_fd;
} Beside;

static void beside_release(Beside *beside) {
    fd_release(&beside->fresh_fd);
    fd_release(&beside->tree_fd);
    if (beside->path)
        (void) tree_remove(AT_FDCWD, beside->path, IGNORE_ERROR("the next trim removes it"));
    free(beside->path);
}

static int beside_export(const StageRun *run, const ObjectId *commit, const char *journal, Beside *beside, Error *err) {
    SCOPED(memory_release) char *tree = xformat("%s/tree", journal);

    beside->path = xformat("%s/fresh", journal);
    int r = tree_remove(AT_FDCWD, beside->path, err);
    if (r >= 0)
        r = export_again(run, commit, beside->path, err);
    if (r < 0)
        return r;
    beside->fresh_fd = open(beside->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    beside->tree_fd = beside->fresh_fd < 0 ? -1 : open(tree, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return beside->tree_fd < 0 ? error_add(err, -errno, "cannot open the exports in '%s'", journal) : 0;
}

/* Removes what is older than 'until_usec' below a folder, and adds up the disk space of the rest. */
static int folder_reduce(int fd, uint64_t until_usec, uint64_t *bytes, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    int r = directory_list(fd, ".", &names, err);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        struct stat status;
        if (fstatat(fd, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0)
            return error_add(err, -errno, "cannot read '%s'", names.items[i]);
        bool is_old =
            (uint64_t) status.st_ctim.tv_sec * USEC_PER_SEC + (uint64_t) status.st_ctim.tv_nsec / 1000 < until_usec;
        if (S_ISDIR(status.st_mode)) {
            SCOPED(fd_release) int below = open_beneath(fd, names.items[i], O_RDONLY | O_DIRECTORY, 0);
            /* Some tools make their caches read-only. */
            if (is_old && !(status.st_mode & S_IWUSR))
                (void) fchmod(below, status.st_mode | S_IWUSR);
            r = below < 0 ? error_add(err, below, "cannot open '%s'", names.items[i])
                          : folder_reduce(below, until_usec, bytes, err);
        }
        if (!is_old || unlinkat(fd, names.items[i], S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0) < 0)
            *bytes += (uint64_t) status.st_blocks * 512;
    }
    return r;
}

/* Does nothing if there is no tree, or it is trimmed already. *ret_bytes is the disk space of what is left. */
static int export_trim(const StageRun *run, const ObjectId *commit, const char *journal, uint64_t *ret_bytes,
                       Error *err) {
    SCOPED(beside_release) Beside beside = {.fresh_fd = -1, .tree_fd = -1};
    SCOPED(memory_release) char *tree = xformat("%s/tree", journal);
    SCOPED(json_release) json_t *record = NULL;
    SCOPED(buffer_release) Buffer removed = {0};

    int r = stage_record_read(journal, "trimmed", &record, err);
    *ret_bytes = (uint64_t) json_get_int(record, "bytes");
    if (r < 0 || json_object_get(record, "bytes") || (access(tree, F_OK) < 0 && errno == ENOENT))
        return r;

    r = beside_export(run, commit, journal, &beside, err);
    if (r >= 0 && !record) {
        r = pairs_walk(beside.fresh_fd, beside.tree_fd, "", removed_note, &removed, err);
        if (removed.size > REMOVED_LIMIT)
            record = json_pack("{s:b}", "whole", true);
        else
            record = json_pack("{s:o}", "removed", json_bytes(buffer_text(&removed), removed.size));
        if (r >= 0)
            r = stage_record_write(journal, "trimmed", record, err);
    }
    if (r >= 0 && !json_get_bool(record, "whole"))
        r = pairs_walk(beside.fresh_fd, beside.tree_fd, "", unchanged_remove, NULL, err);
    if (r >= 0)
        r = folder_reduce(beside.tree_fd, 0, ret_bytes, err);
    if (r < 0)
        return r;
    json_set_int(record, "bytes", (int64_t) *ret_bytes);
    return stage_record_write(journal, "trimmed", record, err);
}

/* Also removes what was last changed before 'until_usec', after which the tree cannot be made whole. */
static int export_drop(const char *journal, uint64_t until_usec, Error *err) {
    SCOPED(memory_release) char *tree = xformat("%s/tree", journal);
    SCOPED(json_release) json_t *record = json_pack("{s:b, s:I}", "dropped", true, "bytes", (json_int_t) INT32_MAX);
    SCOPED(fd_release) int fd = open(tree, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    uint64_t bytes = 0;

    /* Until it is done, its size says that it is still to do. */
    int r =
        fd < 0 ? error_add(err, -errno, "cannot open '%s'", tree) : stage_record_write(journal, "trimmed", record, err);
    if (r >= 0)
        r = folder_reduce(fd, until_usec, &bytes, err);
    json_set_int(record, "bytes", 0);
    return r < 0 ? r : stage_record_write(journal, "trimmed", record, err);
}

/* Makes the tree as it was before it was trimmed, but for the times of the commit's files. -ENODATA if it was dropped.
 */
static int export_restore(const StageRun *run, const ObjectId *commit, const char *journal, Error *err) {
    SCOPED(beside_release) Beside beside = {.fresh_fd = -1, .tree_fd = -1};
    SCOPED(memory_release) char *path = xformat("%s/trimmed.json", journal);
    SCOPED(json_release) json_t *record = NULL;
    SCOPED(buffer_release) Buffer list = {0};
    SCOPED(strings_release) Strings removed = {0};

    int r = stage_record_read(journal, "trimmed", &record, err);
    if (r < 0 || !record)
        return r;
    if (json_get_bool(record, "dropped"))
        return error_set(err, -ENODATA, "what its commands wrote in the export was removed to save space (see `keep`)");

    if (!json_get_bool(record, "whole")) {
        json_bytes_read(json_object_get(record, "removed"), &list);
        strings_split(&removed, list.data, list.size, '\0');
        r = beside_export(run, commit, journal, &beside, err);
        /* First, because a folder that was trimmed away comes back whole. */
        for (size_t i = 0; r >= 0 && i < removed.count; i++)
            r = tree_remove(beside.fresh_fd, removed.items[i], err);
        if (r >= 0)
            r = pairs_walk(beside.fresh_fd, beside.tree_fd, "", absent_move, NULL, err);
        if (r >= 0 && syncfs(beside.fresh_fd) < 0)
            r = -errno;
    }
    if (r >= 0)
        r = unlink(path) < 0 ? -errno : directory_sync(AT_FDCWD, journal, err);
    return r < 0 ? error_add(err, r, "cannot bring back the export") : 0;
}

static const Option options[] = {
    {.key = "deploy", .type = OPTION_TEXT, .required = true},
    {.key = "check", .type = OPTION_TEXT},
    {.key = "rollback", .type = OPTION_TEXT, .required = true},
    {.key = "keep", .type = OPTION_INTEGER, .fallback = "5", .least = 2, .most = 1000},
    {0},
};

static char *tree_path(const StageRun *run) {
    return xformat("%s/tree", run->journal);
}

static int command_run(const StageRun *run, const char *key, Error *err) {
    SCOPED(memory_release) char *tree = tree_path(run), *label = xformat("%s command", key);
    const char *line = json_get_text(run->options, key);

    return line ? host_command_run(run, &(HostCommand){.label = label, .line = line, .directory = tree}, err) : 0;
}

static int command_gate(const StageRun *run, const char *key, StageResult *result, Error *err) {
    Error cause = {0};

    int r = command_run(run, key, &cause);
    if (host_command_has_failed(r))
        return stage_end(result, STAGE_FAILED, "%s", cause.message);
    return r < 0 ? error_set(err, r, "%s", cause.message) : 0;
}

/* 'old_bytes' adds up the exports beyond `keep`, and is NULL for one within it. */
static int earlier_trim(const StageRun *run, const json_t *step, uint64_t *old_bytes, Error *err) {
    SCOPED(memory_release) char *journal = stage_journal(run->state, json_get_int(step, "step"));
    SCOPED(json_release) json_t *checked = NULL;
    ObjectId head = object_id_of(json_get_text(step, "head"));
    uint64_t bytes = 0;

    if (host_command_is_running(journal))
        return 0;
    int r = export_trim(run, &head, journal, &bytes, err);
    if (r < 0 || !old_bytes || bytes <= SMALL_EXPORT || (*old_bytes += bytes) <= OLD_EXPORTS_LIMIT)
        return r;
    r = stage_record_read(journal, "checked", &checked, err);
    return r < 0 || !checked ? r : export_drop(journal, (uint64_t) json_get_int(checked, "time"), err);
}

/* The one that is live stays whole, since the target may point into it. This step's lease keeps their undos away. */
static void exports_bound(const StageRun *run) {
    uint64_t deadline = monotonic_usec() + TRIM_TIME, old_bytes = 0;

    for (size_t i = 1; i < json_array_size(run->earlier) && monotonic_usec() < deadline; i++) {
        bool is_old = (int64_t) i + 2 > json_get_int(run->options, "keep");
        Error err = {0};
        if (earlier_trim(run, json_array_get(run->earlier, i), is_old ? &old_bytes : NULL, &err) < 0)
            job_note("an old export stays: %s", err.message);
    }
}

static int command_apply(const StageRun *run, StageResult *result, Error *err) {
    SCOPED(memory_release) char *tree = tree_path(run);
    SCOPED(json_release) json_t *record = json_object();

    exports_bound(run);
    int r = export_stage(run, tree, err);
    if (r >= 0)
        r = stage_record_write(run->journal, "deploy", record, err);
    return r < 0 ? r : command_gate(run, "deploy", result, err);
}

static int command_check(const StageRun *run, StageResult *result, Error *err) {
    int r = command_gate(run, "check", result, err);
    SCOPED(json_release) json_t *record = json_pack("{s:I}", "time", (json_int_t) realtime_usec());

    return r < 0 || result->outcome != STAGE_PASSED ? r : stage_record_write(run->journal, "checked", record, err);
}

/* It is about to be live again. */
static void previous_restore(const StageRun *run) {
    const json_t *step = stage_previous(run);
    SCOPED(memory_release) char *journal = stage_journal(run->state, json_get_int(step, "step"));
    ObjectId head = object_id_of(json_get_text(step, "head"));
    Error err = {0};

    if (step && export_restore(run, &head, journal, &err) < 0)
        job_note("the export of commit %.12s is not whole: %s", head.hex, err.message);
}

static int command_undo(const StageRun *run, Error *err) {
    SCOPED(json_release) json_t *record = NULL;
    Error cause = {0};

    int r = stage_record_read(run->journal, "deploy", &record, err);
    if (r >= 0 && !record)
        return 0;
    if (r >= 0)
        r = export_restore(run, &run->head, run->journal, err);
    if (r >= 0) {
        previous_restore(run);
        r = command_run(run, "rollback", err);
    }
    if (r < 0)
        return error_add(err, r, "commit %.12s may still be deployed", run->head.hex);

    /* The undo may be repeated, so the journal stays until the next sweep. */
    if (!host_command_is_running(run->journal) &&
        export_trim(run, &run->head, run->journal, &(uint64_t){0}, &cause) < 0)
        job_note("the export stays: %s", cause.message);
    return 0;
}

const StageType stage_command = {
    .kind = {"command", options},
    .deploys_tree = true,
    .undoes_blindly = true,
    .verb = "run the deploy command of",
    .apply = command_apply,
    .check = command_check,
    .undo = command_undo,
    .retire = command_undo,
};
