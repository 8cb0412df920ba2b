/* darn profiles */
#include "base/quantity.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/incident/describe.h"
#include "cli/table.h"

static void profile_add(Table *table, const json_t *profile) {
    const json_t *today = json_object_get(profile, "today"), *daily = json_object_get(profile, "daily");
    SCOPED(memory_release) char *projects = describe_list(json_object_get(profile, "projects"));
    double cpu_seconds = json_number_value(json_object_get(today, "cpu_seconds"));
    uint64_t budget = (uint64_t) json_get_int(daily, "cpu_seconds") * USEC_PER_SEC;
    bool spent = json_get_text(profile, "exhausted");

    table_cell(table, STYLE_PLAIN, "%s", json_get_label(profile, "name"));
    table_cell(table, STYLE_PLAIN, "%s", json_get_label(profile, "access"));
    table_cell(table, spent ? STYLE_RED : STYLE_PLAIN, "%.1fs%s%s%s", cpu_seconds, budget ? " of " : "",
               budget ? duration_text(budget).text : "", spent ? ", spent" : "");
    table_cell(table, STYLE_PLAIN, "%s", size_text((uint64_t) json_get_int(today, "network_bytes")).text);
    table_cell(table, STYLE_PLAIN, "%" PRId64, json_get_int(today, "commands"));
    table_cell(table, STYLE_PLAIN, "%" PRId64 " of %" PRId64, json_get_int(today, "submissions"),
               json_get_int(daily, "submissions"));
    table_cell(table, STYLE_PLAIN, "%s", *projects ? projects : "-");
}

static void profiles_print(const json_t *profiles) {
    SCOPED(table_release) Table table = {.clip = true};

    table_header(&table, "PROFILE", "ACCESS", "CPU TODAY", "NETWORK", "COMMANDS", "SUBMISSIONS", "PROJECTS", NULL);
    FOR_EACH_ITEM (profile, profiles)
        profile_add(&table, profile);
    table_print(&table, stdout);
}

static int profiles_list(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *profiles = NULL;

    int r = control_call(call, "profiles", NULL, &profiles, err);
    if (r >= 0 && call->json)
        print_json(profiles);
    else if (r >= 0 && json_array_size(profiles) == 0)
        puts("No profiles that you may see. `profiles` in darnd's configuration defines them.");
    else if (r >= 0)
        profiles_print(profiles);
    return r;
}

const Command command_profiles = {
    .name = "profiles",
    .summary = "Show the agents' profiles, and what each has used today",
    .details = "A day starts at 00:00 UTC. --json adds each profile's settings, and its usage over all days.",
    .examples = "darn profiles",
    .run = profiles_list,
};
