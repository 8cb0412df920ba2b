/* Replaces folders of one sandbox with those of another. Each is copied to a place in the volume that no sandbox can
 * reach, and then exchanged with the old one. */
#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "sandbox/service/requests/requests.h"
#include "sandbox/service/storage/layout.h"

enum { GRAFT_LIMIT = 64 };

static int folder_graft(const Volume *source, Volume *target, const char *given, Error *err) {
    const char *in_home = text_after(given, "home/");

    if (!path_is_clean(given) || (!in_home && !text_after(given, LAYOUT_PROJECT "/")))
        return error_set(err, -EINVAL, "'%.200s' is no folder in the home or the project", given);
    SCOPED(memory_release) char *path = in_home ? xformat("own" USER_HOME "/%s", in_home) : xstrdup(given);
    SCOPED(memory_release) char *whole = xformat("%s/%s", source->id, path), *parent = path_parent(path);
    SCOPED(memory_release) char *draft = xformat("graft-%08" PRIx32, arc4random());
    SCOPED(fd_release) int from = open_beneath(source->pool->volumes_fd, whole, O_RDONLY | O_DIRECTORY, 0);
    SCOPED(fd_release) int top = open_beneath(target->pool->volumes_fd, target->id, O_RDONLY | O_DIRECTORY, 0);
    if (from < 0 || top < 0)
        return error_add(err, from < 0 ? from : top, "cannot open '%.200s'", given);

    int r = volume_copy_folder(target->pool, from, top, draft, err);
    SCOPED(fd_release) int place = r < 0 ? -1 : folder_force(top, parent, 0755, HOST_USER_ID);
    if (r >= 0 && (place < 0 || (renameat2(top, draft, place, path_name(path), RENAME_EXCHANGE) < 0 &&
                                 (errno != ENOENT || renameat(top, draft, place, path_name(path)) < 0))))
        r = error_add(err, place < 0 ? place : -errno, "cannot place '%.200s'", given);
    (void) tree_remove(top, draft, IGNORE_ERROR("it goes with the volume"));
    return r;
}

int graft_serve(ServiceCall *call, Error *err) {
    const json_t *folders = json_object_get(call->request, "folders");
    ServiceConnection *connection = call->connection;
    SCOPED(sandbox_release) Sandbox *source = NULL;
    SCOPED(volume_release) Volume *frozen = NULL;

    if (json_array_size(folders) > GRAFT_LIMIT)
        return error_set(err, -EINVAL, "at most %d folders can be copied at once", GRAFT_LIMIT);
    int r = registry_find(connection->registry, connection->uid, json_get_label(call->request, "from"), &source, err);
    if (r >= 0) {
        HOLD(&source->mutex);
        if ((r = sandbox_settle(source, err)) >= 0)
            r = sandbox_freeze(source, &frozen, err);
    }
    FOR_EACH_ITEM (folder, folders)
        if (r >= 0)
            r = folder_graft(frozen, call->volume, json_string_value(folder) ?: "", err);
    return r;
}
