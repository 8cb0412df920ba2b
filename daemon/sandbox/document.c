#include "sandbox/document.h"

#include "base/quantity.h"
#include "sandbox/source.h"

/* A fork copies its parent's labels, so the count says whose it is. */
int64_t sandbox_traffic(const json_t *sandbox) {
    const json_t *traffic = json_object_get(json_object_get(sandbox, "labels"), "traffic");
    return json_get_int(traffic, "of") == json_get_int(sandbox, "created_usec") ? json_get_int(traffic, "bytes") : 0;
}

static json_t *seconds_left(const json_t *sandbox) {
    int64_t expires = json_get_int(sandbox, "expires_usec"), left = expires - (int64_t) realtime_usec();

    return expires == 0 ? json_null() : json_integer(left > 0 ? left / (int64_t) USEC_PER_SEC : 0);
}

static json_t *limits_document(const json_t *policy) {
    static const char *const keys[] = {"memory", "disk", "pids", "output"};
    int64_t cpus = json_get_int(policy, "cpus");
    json_t *limits = json_pack("{s:o?}", "cpus", cpus > 0 ? json_real((double) cpus / 1000) : NULL);

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_set(limits, keys[i], json_object_get(policy, keys[i]) ?: json_null());
    return limits;
}

/* The values of "env" stay out: they may be secrets, and this is printed freely. */
json_t *sandbox_document(const json_t *sandbox) {
    const json_t *policy = json_object_get(sandbox, "policy"), *used = json_object_get(sandbox, "usage");
    const json_t *source = source_of(sandbox);
    int64_t idle = json_get_int(policy, "hibernate");
    json_t *tags = json_array(), *usage = json_object(), *origin = NULL;

    FOR_EACH_ITEM (tag, json_object_get(sandbox, "tags"))
        json_array_append(tags, json_object_get(tag, "name"));
    json_object_set_new(usage, "cpu_seconds", json_real((double) json_get_int(used, "cpu_usec") / USEC_PER_SEC));
    json_set_int(usage, "peak_memory", json_get_int(used, "peak_memory"));
    json_set_int(usage, "disk_bytes", json_get_int(used, "disk_bytes"));
    json_set_int(usage, "network_bytes", sandbox_traffic(sandbox));
    if (source)
        origin = json_pack("{s:s, s:s?}", "directory", json_get_label(source, "directory"), "head",
                           json_get_text(source, "head"));
    json_t *document = json_pack(
        "{s:s, s:s, s:s, s:b, s:o, s:o, s:o, s:o, s:s, s:s?, s:o, s:o?, s:o}", "name", json_get_label(sandbox, "name"),
        "root", json_get_label(sandbox, "root"), "created",
        timestamp_text((uint64_t) json_get_int(sandbox, "created_usec")).text, "running",
        json_get_bool(sandbox, "running"), "seconds_left", seconds_left(sandbox), "limits", limits_document(policy),
        "usage", usage, "allow", json_incref(json_object_get(policy, "network")) ?: json_array(), "runtime",
        json_get_text(policy, "runtime") ?: "crun", "rootfs", json_get_text(policy, "rootfs"), "tags", tags, "source",
        origin, "services", json_incref(json_object_get(sandbox, "services")) ?: json_array());
    json_set_text(document, "state", json_get_label(sandbox, "state"));
    json_object_set(document, "awake_why", json_object_get(sandbox, "awake_why") ?: json_null());
    json_object_set_new(document, "hibernate_seconds",
                        idle > 0 ? json_real((double) idle / USEC_PER_SEC) : json_null());
    return document;
}
