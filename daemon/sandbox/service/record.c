#include "sandbox/service/record.h"

#include <stdio.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/policy.h"

/* Room for the largest labels under every tag. */
#define RECORD_LIMIT (128 * MIB)

char *record_path(uid_t uid, const char *name) {
    return xformat(POOL_RECORDS "/%u-%s", uid, name);
}

int record_write(const Sandbox *sandbox, const char *name, Error *err) {
    SCOPED(memory_release) char *path = record_path(sandbox->uid, name);
    SCOPED(buffer_release) Buffer text = {0};
    const Tag *head = sandbox->history.head;
    json_t *tags = json_array();

    for (const Tag *tag = sandbox->history.tags; tag; tag = tag->next)
        json_array_append_new(tags, json_pack("{ss ss sO* sI ss*}", "name", tag->name, "volume", tag->volume->id,
                                              "labels", tag->labels, "created_usec", (json_int_t) tag->created_usec,
                                              "parent", tag->parent ? tag->parent->name : NULL));
    SCOPED(json_release)
    json_t *record = json_pack("{sI so sO sO sI ss so ss* so sO*}", "uid", (json_int_t) sandbox->uid, "root",
                               json_bytes(sandbox->root, strlen(sandbox->root)), "labels", sandbox->labels, "policy",
                               sandbox->policy, "created_usec", (json_int_t) sandbox->created_usec, "volume",
                               sandbox->volume->id, "tags", tags, "head", head ? head->name : NULL, "usage",
                               usage_to_json(sandbox_usage(sandbox)), "expose", sandbox->expose);
    json_set_text(record, "images", sandbox->images ? sandbox->images->id : NULL);
    json_append_line(&text, record);
    int r = file_replace(AT_FDCWD, path, text.data, text.size, 0600, err);
    return r < 0 ? error_add(err, r, "cannot save the sandbox '%s'", name) : 0;
}

static Volume *volumes_find(const Volumes *volumes, const char *id) {
    for (size_t i = 0; i < volumes->count; i++)
        if (text_equal(volumes->items[i]->id, id))
            return volumes->items[i];
    return NULL;
}

static void history_read(const json_t *record, const Volumes *volumes, TagHistory *history) {
    FOR_EACH_ITEM (item, json_object_get(record, "tags")) {
        Volume *volume = volumes_find(volumes, json_get_text(item, "volume"));
        if (!volume)
            continue;
        history->head = history_find(history, json_get_text(item, "parent"));
        Tag *tag = history_add(history, json_get_label(item, "name"), volume, json_object_get(item, "labels"));
        tag->created_usec = (uint64_t) json_get_int(item, "created_usec");
    }
    history->head = history_find(history, json_get_text(record, "head"));

    /* A record without tags names only the state at the fork. */
    Volume *origin = volumes_find(volumes, json_get_text(record, "origin"));
    if (origin)
        history_add(history, TAG_ORIGIN, origin, NULL);
}

int record_read(const char *file, const Volumes *volumes, Sandbox *sandbox, Error *err) {
    SCOPED(memory_release) char *path = xformat(POOL_RECORDS "/%s", file);
    SCOPED(buffer_release) Buffer text = {0}, root = {0};
    SCOPED(json_release) json_t *record = NULL;

    if (file[0] == '.' || !strchr(file, '-')) /* Half written. */
        return tree_remove(AT_FDCWD, path, err);
    int r = file_read(AT_FDCWD, path, RECORD_LIMIT, &text, err);
    if (r < 0 || (r = json_parse(buffer_text(&text), text.size, &record, err)) < 0)
        return r;
    /* After a power cut a record can be on disk without its new volume. */
    sandbox->volume = volume_ref(volumes_find(volumes, json_get_text(record, "volume")));
    if (!sandbox->volume)
        return tree_remove(AT_FDCWD, path, err);

    const json_t *usage = json_object_get(record, "usage");
    snprintf(sandbox->name.text, sizeof sandbox->name.text, "%s", strchr(file, '-') + 1);
    json_bytes_read(json_object_get(record, "root"), &root);
    sandbox->root = buffer_take(&root);
    sandbox->uid = (uid_t) json_get_int(record, "uid");
    sandbox->labels = json_incref(json_object_get(record, "labels")) ?: json_object();
    sandbox->policy = json_incref(json_object_get(record, "policy")) ?: json_object();
    sandbox->expose = json_incref(json_object_get(record, "expose"));
    sandbox->created_usec = (uint64_t) json_get_int(record, "created_usec");
    sandbox->past.cpu_usec = (uint64_t) json_get_int(usage, "cpu_usec");
    sandbox->past.peak_memory = (uint64_t) json_get_int(usage, "peak_memory");
    sandbox->images = volume_ref(volumes_find(volumes, json_get_text(record, "images")));
    history_read(record, volumes, &sandbox->history);

    /* Root may have lowered the ceilings. One on the time to live is left out, as it would delete work at once. */
    SCOPED(json_release) json_t *ceilings = json_deep_copy(sandbox->settings->ceilings);
    uint64_t disk = policy_number(sandbox->policy, "disk");
    json_object_del(ceilings, "ttl");
    policy_clamp(sandbox->policy, ceilings);
    if (policy_number(sandbox->policy, "disk") != disk)
        r = volume_limit(sandbox->volume, policy_number(sandbox->policy, "disk"), err);
    return r < 0 ? r : 1;
}
