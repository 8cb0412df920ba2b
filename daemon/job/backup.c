/* The database is copied first. All that it names was written before, and nothing expires until the backup is done, so
 * the files that are read afterwards hold all of that. */
#include "job/job.h"

#include <stdio.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "store/backup/backup_file.h"
#include "store/backup/claim.h"
#include "store/backup/restored.h"
#include "store/backup/swap.h"
#include "store/records/views.h"

#define MANIFEST "backup.json"
#define SCRATCH "backup.tmp"
enum { BACKUP_FORMAT = 1 };

/* Writes the database and the manifest into the scratch folder. */
static int snapshot_take(const char *state, const char *scratch, json_t *result, Error *err) {
    SCOPED(memory_release) char *source = xformat("%s/" DB_FILE, state), *copy = xformat("%s/" DB_FILE, scratch);
    SCOPED(memory_release) char *manifest = xformat("%s/" MANIFEST, scratch);
    SCOPED(db_release) Db *db = NULL;
    uint64_t taken = realtime_usec();

    if (swap_is_pending(state))
        return error_set(err, JOB_FAILED, "a restore was interrupted; start darnd, which finishes it");
    int r = db_open_to_read(source, &db, err);
    if (r >= 0)
        r = tree_remove(AT_FDCWD, scratch, err);
    if (r >= 0 && mkdir(scratch, 0700) < 0)
        r = error_add(err, -errno, "cannot create '%s'", scratch);
    if (r >= 0)
        r = db_copy(db, copy, err);
    if (r < 0)
        return r;
    json_set_text(result, "taken", timestamp_text(taken).text);
    json_set_int(result, "incidents", view_incident_count(db));
    SCOPED(json_release)
    json_t *facts =
        json_pack("{s:i, s:s, s:I}", "format", BACKUP_FORMAT, "version", DARN_VERSION, "taken", (json_int_t) taken);
    r = db_commit(db, err);
    return r < 0 ? r : json_file_replace(AT_FDCWD, manifest, facts, 0600, err);
}

static int parts_add(BackupWriter *writer, const char *folder, const char *const *names, Error *err) {
    int r = 0;

    for (; r >= 0 && *names; names++) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, *names);
        r = backup_writer_add(writer, path, *names, err);
    }
    return r;
}

static int state_pack(const char *state, int fd, json_t *result, Error *err) {
    SCOPED(memory_release) char *scratch = xformat("%s/" SCRATCH, state);
    SCOPED(strings_release) Strings unread = {0};
    SCOPED(backup_writer_release) BackupWriter *writer = NULL;
    SCOPED(fd_release) int lock_fd = -1;

    int r = claim_files(state, true, &lock_fd, err);
    if (r < 0)
        return r;
    r = snapshot_take(state, scratch, result, err);
    if (r >= 0)
        r = backup_writer_open(fd, &unread, &writer, err);
    if (r >= 0)
        r = parts_add(writer, scratch, (const char *[]){MANIFEST, DB_FILE, NULL}, err);
    (void) tree_remove(AT_FDCWD, scratch, IGNORE_ERROR("the next backup removes it"));
    if (r >= 0)
        r = parts_add(writer, state, swap_folders, err);
    json_object_set_new(result, "unread", json_from_strings(&unread));
    return r < 0 ? r : backup_writer_finish(writer, err);
}

/* 1 if an earlier backup has that name, and 0 if nothing has. */
static int destination_check(const char *file, Error *err) {
    struct stat status;

    if (lstat(file, &status) < 0)
        return errno == ENOENT ? 0 : error_add(err, -errno, "cannot write it");
    SCOPED(fd_release)
    int fd = S_ISREG(status.st_mode) ? open(file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    return fd >= 0 && backup_file_is_sealed(fd)
               ? 1
               : error_set(err, JOB_FAILED, "it exists and is no backup; name a new file");
}

/* A backup that lay in a part of the state would hold itself, and a restore would move it away. */
static int folder_check(const char *state, const char *folder, Error *err) {
    SCOPED(memory_release) char *real = realpath(folder, NULL);

    if (!real)
        return error_add(err, -errno, "cannot write in '%s'", folder);
    for (const char *const *name = swap_folders; *name; name++) {
        SCOPED(memory_release) char *path = xformat("%s/%s", state, *name), *part = realpath(path, NULL);
        if (part && path_is_within(real, part))
            return error_set(err, -EINVAL, "it would lie in '%s', which is part of the backup", path);
    }
    return 0;
}

/* The file has no name until it is whole, where the file system allows that, so a kill leaves nothing behind. */
static int backup_write(const char *state, const char *file, const char *sibling, json_t *result, Error *err) {
    SCOPED(memory_release) char *folder = path_parent(file);
    Account caller = {geteuid(), getegid()}, owner;

    int r = claim_owner(state, &owner, err);
    if (r < 0 || (r = folder_check(state, folder, err)) < 0 || (r = destination_check(file, err)) < 0)
        return r;
    SCOPED(fd_release) int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    SCOPED(memory_release) char *unnamed = fd < 0 ? NULL : xformat("/proc/self/fd/%d", fd);
    if (fd < 0 && (fd = open(sibling, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600)) < 0)
        return error_add(err, -errno, "cannot write in '%s'", folder);

    r = claim_act_as(owner, err);
    if (r >= 0)
        r = state_pack(state, fd, result, err);
    int back = claim_act_as(caller, err);
    if (r < 0 || (r = back) < 0 || (r = destination_check(file, err)) < 0)
        return r;
    if ((unnamed && linkat(AT_FDCWD, unnamed, AT_FDCWD, sibling, AT_SYMLINK_FOLLOW) < 0) || rename(sibling, file) < 0)
        return error_add(err, -errno, "cannot give it its name");
    json_object_set_new(result, "replaced", json_boolean(r > 0));
    json_set_int(result, "size", lseek(fd, 0, SEEK_END));
    return directory_sync(AT_FDCWD, folder, err);
}

int job_backup(const Job *job, json_t *result, Error *err) {
    SCOPED(memory_release) char *file = json_bytes_text(job->spec, "file"), *folder = path_parent(file);
    SCOPED(memory_release) char *sibling = xformat("%s/.darn-backup-%d.tmp", folder, (int) getpid());

    json_set_text(result, "file", file);
    int r = backup_write(job->state, file, sibling, result, err);
    if (r < 0)
        (void) unlink(sibling);
    return r < 0 ? error_add(err, r, "no backup was written to '%s'", file) : 0;
}

/* Checks that the folder holds a backup that this darn understands, and takes the manifest out. */
static int manifest_take(const char *folder, uint64_t *ret_taken, Error *err) {
    SCOPED(fd_release) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SCOPED(strings_release) Strings names = {0};
    SCOPED(json_release) json_t *manifest = NULL;
    struct stat status;

    if (json_file_read(fd, MANIFEST, MIB, &manifest, err) < 0)
        return error_add(err, -EBADMSG, "it has no manifest");
    if (json_get_int(manifest, "format") != BACKUP_FORMAT)
        return error_set(err, -EBADMSG, "it is from a newer darn, %.32s", json_get_label(manifest, "version"));
    *ret_taken = (uint64_t) json_get_int(manifest, "taken");
    if (fstatat(fd, DB_FILE, &status, 0) < 0 || status.st_size == 0)
        return error_set(err, -EBADMSG, "it has no database");

    int r = tree_remove(fd, MANIFEST, err);
    if (r >= 0)
        r = directory_list(fd, ".", &names, err);
    FOR_EACH_STRING (name, &names)
        if (!text_equal(name, DB_FILE) && !text_is_listed(name, swap_folders))
            return error_set(err, -EBADMSG, "it holds '%.200s', which is no part of a backup", name);
    return r;
}

static int state_unpack(const char *state, int fd, json_t *result, Error *err) {
    SCOPED(memory_release) char *folder = NULL, *present = xformat("%s/" DB_FILE, state);
    SCOPED(db_release) Db *db = NULL, *replaced = NULL;
    uint64_t taken = 0;

    int r = swap_prepare(state, &folder, err);
    if (r < 0 || (r = backup_file_extract(fd, folder, err)) < 0 || (r = manifest_take(folder, &taken, err)) < 0)
        return r;
    if (db_open(DB_FILE, &db, err) < 0)
        return -EBADMSG;
    (void) db_open_to_read(present, &replaced, IGNORE_ERROR("a restore is for one that is gone or damaged"));
    json_set_text(result, "taken", timestamp_text(taken).text);
    r = restored_settle(db, replaced, taken, result, err);
    db_release(&db);
    if (r >= 0 && access(DB_FILE "-wal", F_OK) == 0)
        return error_set(err, -EIO, "cannot finish writing its database");
    return r;
}

/* It asks the lock whether the daemon runs, because a connection to its socket would make systemd start it. */
static int restore_run(const char *state, const char *file, json_t *result, Error *err) {
    SCOPED(fd_release) int fd = open(file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC), claim_fd = -1, lock_fd = -1;
    SCOPED(memory_release) char *kept = NULL;
    Account owner;

    int r = fd < 0 ? error_add(err, -errno, "cannot read it") : backup_file_verify(fd, err);
    if (r >= 0)
        r = claim_owner(state, &owner, err);
    if (r >= 0)
        r = claim_act_as(owner, err);
    if (r >= 0)
        r = directory_create(AT_FDCWD, state, 0700, err);
    if (r >= 0 && (r = claim_take(state, &claim_fd, err)) == -EBUSY)
        return error_set(err, JOB_FAILED,
                         "darnd is running on '%s'; stop it and its sockets with `systemctl stop darnd.socket darnd`",
                         state);
    if (r >= 0)
        r = claim_files(state, true, &lock_fd, err);
    if (r >= 0)
        r = swap_resume(state, err);
    if (r < 0)
        return r;

    r = state_unpack(state, fd, result, err);
    if (r >= 0)
        r = swap_commit(state, &kept, err);
    swap_abandon(state);
    if (kept && rmdir(kept) < 0)
        json_set_text(result, "kept", kept);
    return r;
}

int job_restore(const Job *job, json_t *result, Error *err) {
    SCOPED(memory_release) char *file = json_bytes_text(job->spec, "file");

    json_set_text(result, "file", file);
    int r = restore_run(job->state, file, result, err);
    return r < 0 ? error_add(err, r == -EBADMSG || r == -ENOENT ? JOB_FAILED : r, "cannot restore '%s'", file) : 0;
}

int job_inspect(const Job *job, json_t *result, Error *err) {
    const char *state = job->state;
    SCOPED(memory_release) char *path = xformat("%s/" DB_FILE, state);
    SCOPED(db_release) Db *db = NULL;
    Account owner;

    int r = claim_owner(state, &owner, err);
    if (r >= 0)
        r = claim_act_as(owner, err);
    if (r >= 0)
        r = db_open_to_read(path, &db, err);
    if (r != DB_DAMAGED)
        return r;
    json_set_text(result, "damage", err->message);
    return 0;
}
