#include "stages/common/repair_history.h"

#include "base/fields.h"

#define KEY(member) FIELD(RepairHistory, member)

/* clang-format off */
static const Field history_fields[] = {
    KEY(greens), KEY(last_green), KEY(green_versions), KEY(base_ref), KEY(base_failures), KEY(elsewhere), KEY(replays),
    KEY(models), FIELD_AS(RepairHistory, costs_file, "ledger"), KEY(transcripts), KEY(drift),
    {0},
};
/* clang-format on */

RepairHistory repair_history_read(const json_t *value) {
    RepairHistory history;

    fields_read(history_fields, value, &history);
    return history;
}

json_t *repair_history_to_json(const RepairHistory *history) {
    json_t *value = fields_write(history_fields, history), *member;
    const char *key;
    void *next;

    json_object_foreach_safe (value, next, key, member)
        if (json_is_null(member))
            json_object_del(value, key);
    return value;
}
