#include "sandbox/service/storage/volume.h"

#include <inttypes.h>

#include "base/fs.h"
#include "base/log.h"
#include "sandbox/service/storage/layout.h"

/* Beside a busy writer, snapshots taken one by one finish ten times sooner than the same ones taken at once. */
static pthread_mutex_t fork_queue = PTHREAD_MUTEX_INITIALIZER;

Volume *volume_adopt(Pool *pool, const char *id) {
    Volume *volume = xalloc(sizeof *volume);
    volume->pool = pool;
    volume->references = 1;
    pthread_mutex_init(&volume->share.mutex, NULL);
    snprintf(volume->id, sizeof volume->id, "%s", id);
    return volume;
}

static Volume *volume_new(Pool *pool) {
    char id[17];
    pool_note_use(pool);
    snprintf(id, sizeof id, "%08" PRIx32 "%08" PRIx32, arc4random(), arc4random());
    return volume_adopt(pool, id);
}

int volume_create_bare(Pool *pool, Volume **ret_volume, Error *err) {
    SCOPED(volume_release) Volume *volume = volume_new(pool);
    int r = pool_reserve(pool, 0, err);
    if (r < 0 || (r = pool->backend->create(pool->volumes_fd, volume->id, err)) < 0)
        return r;
    *ret_volume = MOVE(volume);
    return 0;
}

int volume_create(Pool *pool, Volume **ret_volume, Error *err) {
    SCOPED(volume_release) Volume *volume = NULL;
    int r = volume_create_bare(pool, &volume, err);
    if (r < 0)
        return r;

    SCOPED(fd_release) int fd = open_beneath(pool->volumes_fd, volume->id, O_RDONLY | O_DIRECTORY, 0);
    r = fd < 0 ? error_add(err, fd, "cannot open the new volume") : layout_create(fd, err);
    if (r >= 0)
        *ret_volume = MOVE(volume);
    return r;
}

static int room_reserve(void *pool, uint64_t bytes, Error *err) {
    return pool_reserve(pool, bytes, err);
}

static int volume_copy(Volume *source, bool frozen, Volume **ret_volume, Error *err) {
    Pool *pool = source->pool;
    const Room room = {room_reserve, pool};
    SCOPED(volume_release) Volume *volume = volume_new(pool);
    int r = pool_reserve(pool, 0, err);
    if (r < 0 || (r = pool->backend->copy(pool->volumes_fd, source->id, volume->id, frozen, &room, err)) < 0)
        return r;
    *ret_volume = MOVE(volume);
    return 0;
}

int volume_copy_folder(Pool *pool, int folder_fd, int dir_fd, const char *name, Error *err) {
    return tree_copy(folder_fd, dir_fd, name, &(Room){room_reserve, pool}, err);
}

int volume_freeze(Volume *source, Volume **ret_volume, Error *err) {
    return volume_copy(source, true, ret_volume, err);
}

int volume_fork(Volume *frozen, Volume **ret_volume, Error *err) {
    if (frozen->pool->backend != &backend_btrfs)
        return volume_copy(frozen, false, ret_volume, err);
    HOLD(&fork_queue);
    return volume_copy(frozen, false, ret_volume, err);
}

int volume_limit(Volume *volume, uint64_t bytes, Error *err) {
    SCOPED(fd_release) int fd = open_beneath(volume->pool->volumes_fd, volume->id, O_RDONLY | O_DIRECTORY, 0);
    return fd < 0 ? error_add(err, fd, "cannot open the volume") : quota_set(&volume->pool->quotas, fd, bytes, err);
}

QuotaUsage volume_usage(const Volume *volume) {
    SCOPED(fd_release) int fd = open_beneath(volume->pool->volumes_fd, volume->id, O_RDONLY | O_DIRECTORY, 0);
    return quota_usage(&volume->pool->quotas, fd);
}

int volume_open_project(const Volume *volume, int *ret_fd, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/" LAYOUT_PROJECT, volume->id);
    *ret_fd = open_beneath(volume->pool->volumes_fd, path, O_RDONLY | O_DIRECTORY, 0);
    return *ret_fd < 0 ? error_add(err, *ret_fd, "cannot open the project's folder") : 0;
}

Volume *volume_ref(Volume *volume) {
    if (volume)
        volume->references++;
    return volume;
}

void volume_unref(Volume *volume) {
    if (!volume || --volume->references > 0)
        return;

    Error err = {0};
    if (!volume->keep && volume->pool->backend->destroy(volume->pool->volumes_fd, volume->id, &err) < 0)
        log_warning("%s", err.message);
    if (!volume->keep)
        pool_note_deletion(volume->pool, volume->share.bytes);
    pthread_mutex_destroy(&volume->share.mutex);
    free(volume);
}
