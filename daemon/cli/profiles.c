/* darn profiles */
#include "cli/commands.h"
#include "cli/control.h"

static int64_t amount(const json_t *profile, const char *period, const char *key) {
    return json_get_int(json_object_get(profile, period), key);
}

static void cpu_add(Table *table, const json_t *profile) {
    uint64_t budget = (uint64_t) amount(profile, "daily", "cpu_seconds") * USEC_PER_SEC;
    bool spent = json_get_text(profile, "exhausted");

    table_cell(table, spent ? STYLE_RED : STYLE_PLAIN, "%.1fs%s%s%s",
               usage_view_read(json_object_get(profile, "today")).cpu_seconds, budget ? " of " : "",
               budget ? duration_text(budget).text : "", spent ? ", spent" : "");
}

static void network_add(Table *table, const json_t *profile) {
    table_text(table, STYLE_PLAIN, size_text((uint64_t) amount(profile, "today", "network_bytes")).text);
}

static void commands_add(Table *table, const json_t *profile) {
    table_cell(table, STYLE_PLAIN, "%" PRId64, amount(profile, "today", "commands"));
}

static void submissions_add(Table *table, const json_t *profile) {
    table_cell(table, STYLE_PLAIN, "%" PRId64 " of %" PRId64, amount(profile, "today", "submissions"),
               amount(profile, "daily", "submissions"));
}

static int profiles_list(const Invocation *call, Error *err) {
    static const RowList list = {
        "No profiles that you may see. `profiles` in darnd's configuration defines them.",
        .clip = true,
        .columns = {{"PROFILE", .key = "name"},
                    {"ACCESS", .key = "access"},
                    {"CPU TODAY", .add = cpu_add},
                    {"NETWORK", .add = network_add},
                    {"COMMANDS", .add = commands_add},
                    {"SUBMISSIONS", .add = submissions_add},
                    {"PROJECTS", "projects", .kind = CELL_LIST}},
    };
    return control_list(call, "profiles", NULL, &list, err);
}

const Command command_profiles = {
    .name = "profiles",
    .summary = "Show the agents' profiles, and what each has used today",
    .details = "A day starts at 00:00 UTC. --json adds each profile's settings, and its usage over all days.",
    .examples = "darn profiles",
    .run = profiles_list,
};
