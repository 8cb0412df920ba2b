#include "cli/incident/describe.h"

#include "base/ref.h"
#include "base/text.h"

#define LIST_SHOWN 5

const char *describe_ref(const json_t *incident) {
    const char *ref = json_get_label(incident, "ref"), *branch = text_after(ref, REF_BRANCH_PREFIX);
    return branch ? branch : ref;
}

char *describe_state(const json_t *incident) {
    const char *stage = json_get_label(incident, "stage");
    const char *state = json_get_label(incident, "state");
    bool under_way = *stage && text_ends_with(state, "ing");

    return xformat("%s%s%s", state, under_way ? " at " : "", under_way ? stage : "");
}

ShortText describe_age(const json_t *object) {
    int64_t seconds = json_get_int(object, "age_seconds");
    return seconds > 0 ? duration_text((uint64_t) seconds * USEC_PER_SEC) : (ShortText){"0s"};
}

char *describe_list(const json_t *array) {
    size_t count = json_array_size(array);
    Buffer text = {0};

    for (size_t i = 0; i < count && i < LIST_SHOWN; i++) {
        const char *item = json_string_value(json_array_get(array, i));
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "", item ? item : "");
    }
    if (count > LIST_SHOWN)
        buffer_printf(&text, " and %zu more", count - LIST_SHOWN);
    return buffer_take(&text);
}

char *describe_staleness(const json_t *staleness) {
    int64_t behind = json_get_int(staleness, "commits_behind");
    SCOPED(memory_release) char *overlap = describe_list(json_object_get(staleness, "overlap"));
    Buffer text = {0};

    if (!json_is_integer(json_object_get(staleness, "commits_behind")))
        return xstrdup("not measured");
    if (behind == 0 && !json_get_bool(staleness, "stale"))
        return xstrdup("up to date");
    buffer_printf(&text, "%" PRId64 " commit%s behind", behind, behind == 1 ? "" : "s");
    if (json_get_bool(staleness, "stale"))
        buffer_puts(&text, ", stale");
    if (*overlap)
        buffer_printf(&text, ", overlaps %s", overlap);
    return buffer_take(&text);
}

const char *describe_text(const json_t *object, const char *key) {
    const char *text = json_get_label(object, key);
    return *text ? text : "-";
}
