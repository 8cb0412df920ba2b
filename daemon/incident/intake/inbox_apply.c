#include "incident/intake/inbox_apply.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/commands.h"
#include "incident/intake/fork_pulls.h"
#include "incident/lifecycle/pulls.h"

#define ISSUE_TEXT_LIMIT (16 * KIB)

/* The issue's text goes into the log for people to read, and to no fixer. */
static int issue_apply(Arrival *arrival, Error *err) {
    const json_t *issue = json_object_get(arrival->finding, "issue");
    SCOPED(incident_release) Incident incident = {0};
    Db *db = arrival->engine->db;

    arrival->incident = db_number(
        db, "SELECT id FROM incidents WHERE project = ? AND issue_number = ? AND issue_json ->> 'labelling' = ?",
        DB_TEXT(arrival_project(arrival)), DB_INT(json_get_int(issue, "number")),
        DB_INT(json_get_int(issue, "labelling")));
    if (arrival->incident)
        return arrival_end(arrival, "duplicate", "the issue has its incident already");
    arrival->incident = arrival_incident_find(arrival);
    int r = arrival->incident ? arrival_end(arrival, "stored", "the issue joined the incident of the branch's tip")
                              : arrival_incident_open(arrival, err);
    if (r < 0 || !incident_load(db, arrival->incident, &incident))
        return r;

    SCOPED(json_release) json_t *kept = json_copy((json_t *) issue);
    SCOPED(memory_release)
    char *title = xformat("issue %" PRId64 ", as its author wrote it", json_get_int(issue, "number"));
    SCOPED(memory_release)
    char *text =
        xformat("%.255s\n%.*s", json_get_label(issue, "title"), (int) ISSUE_TEXT_LIMIT, json_get_label(issue, "body"));
    json_object_del(kept, "body");
    db_run(db, "UPDATE incidents SET issue_json = ? WHERE id = ?", DB_JSON(kept), DB_INT(incident.id));
    arrival_log_keep(arrival, &incident, title, text);
    if (incident.now.state == INCIDENT_NOT_REPRODUCED || incident.now.state == INCIDENT_INFRA)
        arrival_start_over(arrival, &incident, "checking again for an issue");
    return 0;
}

static int finding_apply(Arrival *arrival, Error *err) {
    const json_t *finding = arrival->finding, *pull = json_object_get(finding, "pull");
    int64_t ended =
        pull ? pull_note(arrival->engine, arrival_project(arrival), pull, json_get_text(finding, "ref")) : 0;

    if (!fork_pull_note(arrival))
        return 0;
    if (json_get_text(finding, "ignored") && !ended)
        return arrival_end(arrival, "ignored", "%s", json_get_label(finding, "ignored"));
    if (json_object_get(finding, "ci"))
        return inbox_ci_apply(arrival, err);
    if (json_object_get(finding, "issue"))
        return issue_apply(arrival, err);
    arrival->incident = ended;
    return ended ? arrival_end(arrival, "stored", "the pull has moved on, which ends the incident")
                 : arrival_end(arrival, "ignored", "nothing has failed");
}

static void command_pass(Arrival *arrival) {
    const json_t *event = arrival->event, *finding = arrival->finding;
    SCOPED(json_release) json_t *command = json_copy((json_t *) event);
    bool is_fix = text_equal(json_get_text(json_object_get(event, "comment"), "command"), "fix");
    bool has_incident = is_fix && arrival->incident && !json_get_text(finding, "ignored");
    SignalReceipt receipt = {.result = "stored", .reason = ""};

    json_object_set(command, "can_write", json_object_get(finding, "can_write"));
    json_object_set(command, "pull_state", json_object_get(finding, "pull"));
    json_set_int(command, "incident",
                 has_incident ? arrival->incident
                              : db_number(arrival->engine->db,
                                          "SELECT max(id) FROM (SELECT id FROM incidents WHERE project = ?1"
                                          " AND pull_number = ?2 UNION ALL SELECT id FROM incidents"
                                          " WHERE project = ?1 AND issue_number = ?3)",
                                          DB_TEXT(arrival_project(arrival)), DB_ID(json_get_int(event, "pull")),
                                          DB_ID(json_get_int(event, "issue"))));
    if (has_incident)
        json_object_set_new(
            command, "opened",
            json_boolean(db_number(arrival->engine->db, "SELECT state = 'queued' FROM incidents WHERE id = ?",
                                   DB_INT(arrival->incident))));
    else if (is_fix && json_get_bool(finding, "can_write"))
        json_set_text(command, "refusal", arrival->reason);
    commands_apply(arrival->engine, arrival->project, command, &receipt);
    arrival->incident = receipt.incident ?: arrival->incident;
    (void) arrival_end(arrival, receipt.result, "%s", receipt.reason);
}

int arrival_apply(Arrival *arrival, Error *err) {
    int r = finding_apply(arrival, err);

    if (r >= 0 && json_object_get(arrival->event, "comment") && json_object_get(arrival->finding, "can_write"))
        command_pass(arrival);
    if (arrival->incident)
        engine_wake(arrival->engine);
    return r;
}
