/* The requests that keep a sandbox's states, return to them and compare with them. Each change is undone in memory
 * if its record cannot be written, and a volume is let go only once no record names it. */
#include "base/fs.h"
#include "base/quantity.h"
#include "sandbox/service/requests/requests.h"

#define READ_LIMIT (256 * MIB)

/* Hold the sandbox's lock. */
static int tag_find(ServiceCall *call, Tag **ret_tag, Error *err) {
    const char *name = json_get_label(call->request, "tag");
    int r = sandbox_settle(call->sandbox, err);
    if (r < 0)
        return r;
    *ret_tag = *name ? history_find(&call->sandbox->history, name) : NULL;
    return *ret_tag ? 0
                    : error_set(err, -ENOENT, "the sandbox '%s' has no tag '%.100s'", call->sandbox->name.text, name);
}

int snapshot_serve(ServiceCall *call, Error *err) {
    const char *name = json_get_label(call->request, "tag");
    Sandbox *sandbox = call->sandbox;
    SCOPED(volume_release) Volume *frozen = NULL;

    HOLD(&sandbox->mutex);
    int r = request_check_name(name, "tag", err);
    if (r < 0 || (r = sandbox_settle(sandbox, err)) < 0)
        return r;
    if (history_find(&sandbox->history, name))
        return error_set(err, -EEXIST, "the sandbox '%s' already has a tag '%s'", sandbox->name.text, name);
    if (history_count(&sandbox->history) >= SANDBOX_TAG_LIMIT)
        return error_set(err, -EMLINK, "a sandbox may have at most %d tags", SANDBOX_TAG_LIMIT);
    if ((r = sandbox_freeze(sandbox, &frozen, err)) < 0)
        return r;

    Tag *tag = history_add(&sandbox->history, name, frozen, sandbox->labels);
    if ((r = registry_save(call->connection->registry, sandbox, err)) < 0) {
        history_remove(&sandbox->history, tag);
        tag_free(tag);
    }
    return r;
}

int untag_serve(ServiceCall *call, Error *err) {
    TagHistory *history = &call->sandbox->history;
    Tag *tag = NULL;

    HOLD(&call->sandbox->mutex);
    if (tag_find(call, &tag, IGNORE_ERROR("already gone is success")) < 0)
        return sandbox_settle(call->sandbox, err);
    history_remove(history, tag);
    int r = registry_save(call->connection->registry, call->sandbox, err);
    if (r >= 0) {
        tag_free(tag);
        return 0;
    }
    /* It comes back as a leaf, which is true of its ancestors and only slower to compare with. */
    tag->next = NULL;
    Tag **link = &history->tags;
    while (*link)
        link = &(*link)->next;
    *link = tag;
    return r;
}

#define SWAP(a, b)                                                                                                     \
    do {                                                                                                               \
        __typeof__(a) first = (a);                                                                                     \
        (a) = (b);                                                                                                     \
        (b) = first;                                                                                                   \
    } while (0)

static void state_swap(Sandbox *sandbox, Volume **volume, Volume **images, json_t **labels, Tag **head) {
    SWAP(sandbox->images, *images);
    SWAP(sandbox->volume, *volume);
    SWAP(sandbox->labels, *labels);
    SWAP(sandbox->history.head, *head);
}

int rollback_serve(ServiceCall *call, Error *err) {
    Sandbox *sandbox = call->sandbox;
    SCOPED(volume_release) Volume *volume = NULL, *images = NULL;
    SCOPED(json_release) json_t *labels = NULL;
    Tag *tag = NULL;

    HOLD(&sandbox->mutex);
    int r = tag_find(call, &tag, err);
    if (r < 0 || (r = sandbox_thaw(sandbox, tag->volume, &volume, err)) < 0)
        return r;
    labels = json_incref(tag->labels);
    state_swap(sandbox, &volume, &images, &labels, &tag);
    if ((r = registry_save(call->connection->registry, sandbox, err)) < 0) {
        state_swap(sandbox, &volume, &images, &labels, &tag);
        return r;
    }
    container_release(&sandbox->container);
    volume_release(&sandbox->frozen);
    sandbox->frozen = volume_ref(sandbox->history.head->volume);
    return 0;
}

/* Frozen volumes; only 'current' is sure to be there. */
typedef struct Span {
    Volume *common, *tagged, *current;
} Span;

static void span_release(Span *span) {
    volume_unref(span->common);
    volume_unref(span->tagged);
    volume_unref(span->current);
}

static int span_get(ServiceCall *call, Span *span, Error *err) {
    Sandbox *sandbox = call->sandbox;
    HOLD(&sandbox->mutex);
    Tag *tag = history_find(&sandbox->history, TAG_ORIGIN);
    int r = json_get_text(call->request, "tag") ? tag_find(call, &tag, err) : sandbox_settle(sandbox, err);
    if (r < 0)
        return r;

    const Tag *common = history_common(&sandbox->history, tag);
    span->common = common ? volume_ref(common->volume) : NULL;
    span->tagged = tag ? volume_ref(tag->volume) : NULL;
    return sandbox_freeze(sandbox, &span->current, err);
}

/* What differs between two states has changed on the way from their common ancestor to one of them. */
int changes_serve(ServiceCall *call, Error *err) {
    const Pool *pool = call->sandbox->pool;
    SCOPED(span_release) Span span = {0};
    SCOPED(strings_release) Strings paths = {0};

    int r = span_get(call, &span, err);
    const Volume *ends[] = {span.tagged, span.current};
    for (size_t i = 0; r >= 0 && i < COUNT_OF(ends); i++)
        if (ends[i] && ends[i] != span.common)
            r = pool->backend->changes(pool->volumes_fd, span.common ? span.common->id : NULL, ends[i]->id, &paths,
                                       err);
    strings_sort(&paths);
    for (size_t i = 0; r >= 0 && i < paths.count; i++)
        r = wire_put_data(&call->connection->wire, paths.items[i], strlen(paths.items[i]) + 1, err);
    return r;
}

static int volume_get(ServiceCall *call, Error *err) {
    Tag *tag = NULL;
    HOLD(&call->sandbox->mutex);
    int r = json_get_text(call->request, "tag") ? tag_find(call, &tag, err) : sandbox_settle(call->sandbox, err);
    call->volume = volume_ref(tag ? tag->volume : call->sandbox->volume);
    return r;
}

int read_serve(ServiceCall *call, Error *err) {
    SCOPED(memory_release) char *path = NULL;
    SCOPED(fd_release) int project_fd = -1;
    SCOPED(entry_release) Entry entry = {0};
    uint64_t limit = (uint64_t) json_get_int(call->request, "limit");

    int r = request_text(json_object_get(call->request, "path"), &path, err);
    if (r < 0)
        return r;
    if (!path_is_clean(path))
        return error_set(err, -EINVAL, "cannot read '%s': it is not a plain path inside the project", path);
    if ((r = volume_get(call, err)) < 0 || (r = volume_open_project(call->volume, &project_fd, err)) < 0 ||
        (r = entry_read(project_fd, path, limit < READ_LIMIT ? limit : READ_LIMIT, &entry, err)) < 0)
        return r;
    json_set_int(call->reply, "mode", entry.mode);
    return wire_put_data(&call->connection->wire, entry.content.data, entry.content.size, err);
}
