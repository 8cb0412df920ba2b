#include "forge/pull.h"

#include "base/fields.h"

const char *const head_origin_names[] = {"unknown", "branch", "fork", NULL};
const char *const pull_state_names[] = {"unknown", "open", "closed", "merged", NULL};

static const Field fields[] = {
    FIELD(Pull, number),
    FIELD_ENUM(Pull, state, pull_state_names),
    FIELD_ENUM(Pull, origin, head_origin_names),
    FIELD(Pull, head_sha),
    FIELD(Pull, head_ref),
    FIELD(Pull, fetch_ref),
    FIELD(Pull, base_ref),
    FIELD(Pull, merge_sha),
    FIELD(Pull, updated),
    {0},
};

Pull pull_read(const json_t *json) {
    Pull pull = {.json = json_is_object(json) ? json : NULL};

    fields_read(fields, json, &pull);
    return pull;
}
