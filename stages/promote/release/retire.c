/* A release is marked before the first of its files goes, and its inventory goes last. So a crash leaves nothing that
 * passes for a whole release, and the next pruning finishes the work. */

#include <inttypes.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "stages/common/job_events.h"
#include "stages/promote/release/releases.h"
#include "stages/promote/stage.h"

#define PRUNED_MARK ".darn-pruned"

static char *inventory_path(const char *state, const char *path, const char *link) {
    SCOPED(memory_release) char *notes = releases_notes(state, path);
    return xformat("%s/%s", notes, path_name(link));
}

static int inventory_store(const char *file, const Strings *inventory, Error *err) {
    SCOPED(memory_release) char *notes = path_parent(file);

    int r = directory_create(AT_FDCWD, notes, 0700, err);
    return r < 0 ? r : inventory_save(file, inventory, err);
}

int retire_record(const char *state, const char *path, const char *link, Error *err) {
    SCOPED(memory_release) char *folder = xformat("%s/%s", path, link), *file = inventory_path(state, path, link);
    SCOPED(strings_release) Strings inventory = {0};

    int r = inventory_take(folder, PERIOD_ANY, &inventory, err);
    if (r >= 0)
        r = inventory_store(file, &inventory, err);
    return r < 0 ? error_add(err, r, "listing the files of '%s'", folder) : 0;
}

void retire_list(const char *state, const char *path, Strings *out_links) {
    SCOPED(memory_release) char *notes = releases_notes(state, path);
    SCOPED(strings_release) Strings names = {0};

    (void) directory_list(AT_FDCWD, notes, &names, IGNORE_ERROR("there may be none yet"));
    FOR_EACH_STRING (name, &names)
        if (releases_step_of(name))
            strings_adopt(out_links, xformat("releases/%s", name));
}

/* A release with no inventory may still have the end of its build in its journal. What last changed between the
 * folder's birth and then is darn's. */
static int inventory_find(const char *state, const char *folder, const char *file, Strings *out, Error *err) {
    SCOPED(memory_release) char *journal = xformat("%s/journal/%" PRId64, state, releases_step_of(path_name(folder)));
    SCOPED(memory_release) char *first_record = xformat("%s/release.json", journal);
    SCOPED(json_release) json_t *live = NULL;
    struct statx status;

    if (access(file, F_OK) == 0)
        return inventory_load(file, out, err);
    int r = stage_record_read(journal, "live", &live, err);
    if (r < 0)
        return r;
    struct statx_timestamp began = {0};
    if (statx(AT_FDCWD, folder, 0, STATX_BTIME, &status) == 0 && status.stx_mask & STATX_BTIME)
        began = status.stx_btime;
    else if (statx(AT_FDCWD, first_record, 0, STATX_MTIME, &status) == 0)
        began = status.stx_mtime;
    ChangePeriod period = {(uint64_t) began.tv_sec * USEC_PER_SEC + began.tv_nsec / 1000,
                           (uint64_t) json_get_int(live, "built")};
    if (period.from_usec == 0 || period.to_usec < period.from_usec)
        return error_set(err, -ENODATA, "darn has no record of which of its files it wrote");
    r = inventory_take(folder, period, out, err);
    return r < 0 ? r : inventory_store(file, out, err);
}

bool retire_has_begun(const char *folder) {
    SCOPED(memory_release) char *mark = xformat("%s/" PRUNED_MARK, folder);
    return access(mark, F_OK) == 0;
}

int retire_withdrawn(const char *state, const char *path, const char *link, bool was_live, Error *err) {
    SCOPED(memory_release) char *folder = xformat("%s/%s", path, link), *file = inventory_path(state, path, link);
    SCOPED(strings_release) Strings inventory = {0};
    size_t foreign = 0;
    int r = 0;

    if (was_live && access(folder, F_OK) == 0 && (r = inventory_find(state, folder, file, &inventory, err)) >= 0)
        r = inventory_compare(folder, &inventory, false, &foreign, err);
    if (r >= 0 && foreign > 0)
        return error_set(err, -ENOTEMPTY, "files in it changed while it was live");
    if (r >= 0 && access(folder, F_OK) == 0)
        r = tree_remove(AT_FDCWD, folder, err);
    return r < 0 ? r : tree_remove(AT_FDCWD, file, err);
}

static int release_strip(const char *state, const char *folder, const char *file, Error *err) {
    SCOPED(memory_release) char *mark = xformat("%s/" PRUNED_MARK, folder);
    SCOPED(strings_release) Strings inventory = {0};
    size_t foreign = 0;

    int r = inventory_find(state, folder, file, &inventory, err);
    if (r < 0)
        return r;
    SCOPED(fd_release) int fd = open(mark, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_add(err, -errno, "cannot create '%s'", mark);
    r = directory_sync(AT_FDCWD, folder, err);
    if (r >= 0)
        r = inventory_compare(folder, &inventory, true, &foreign, err);
    if (r < 0)
        return r;
    if (foreign > 1)
        job_note("%s is pruned; what darn did not write there stays", folder);
    else if (unlink(mark) < 0 || rmdir(folder) < 0)
        return error_add(err, -errno, "cannot remove it");
    return tree_remove(AT_FDCWD, file, err);
}

int retire_oldest(const char *state, const char *path, size_t keep, const Strings *spared, Error *err) {
    SCOPED(memory_release) char *releases = xformat("%s/releases", path);
    SCOPED(strings_release) Strings names = {0};

    int r = directory_list(AT_FDCWD, releases, &names, err);
    for (size_t i = names.count, seen = 0; r >= 0 && i-- > 0;) {
        const char *name = names.items[i];
        SCOPED(memory_release) char *folder = xformat("%s/%s", releases, name);
        SCOPED(memory_release) char *file = inventory_path(state, path, name);
        Error cause = {0};

        bool stays = !releases_step_of(name) || (retire_has_begun(folder) ? access(file, F_OK) < 0 : seen++ < keep);
        FOR_EACH_STRING (link, spared)
            stays = stays || strstr(link, name);
        if (!stays && release_strip(state, folder, file, &cause) < 0)
            job_note("%s stays: %s", folder, cause.message);
    }
    /* Those of releases that a person has removed. */
    SCOPED(strings_release) Strings listed = {0};
    retire_list(state, path, &listed);
    FOR_EACH_STRING (link, &listed) {
        SCOPED(memory_release) char *file = inventory_path(state, path, link);
        if (r >= 0 && !strings_contain(&names, path_name(link)))
            r = tree_remove(AT_FDCWD, file, err);
    }
    return r;
}
