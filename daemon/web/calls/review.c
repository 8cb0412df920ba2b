#include "web/calls/review.h"

#include "base/text.h"
#include "incident/lifecycle/actions.h"
#include "incident/output/metrics.h"
#include "incident/output/report.h"
#include "incident/output/targets.h"
#include "incident/output/view.h"
#include "incident/records/model_costs.h"
#include "store/schema.h"

int call_project_list(Call *call, Error *err) {

    (void) err;
    call->result = json_array();
    FOR_EACH_PROJECT (project, call->engine) {
        Role role = roles_in(call->roles, project->name);
        if (role == ROLE_NONE)
            continue;
        json_t *row =
            db_row(call->engine->db,
                   "SELECT ?1 AS project->name, (SELECT person FROM pauses WHERE project IN ('', ?1)) AS paused_by,"
                   " count(*) AS open, count(*) FILTER (WHERE state = 'waiting') AS waiting"
                   " FROM incidents WHERE " SQL_IS_OPEN " AND +project = ?1",
                   DB_TEXT(project->name));
        json_object_update_new(row, json_pack("{s:s, s:s, s:b, s:O}", "branch", project->branch, "role",
                                              role_name(role), "paused", json_get_text(row, "paused_by") != NULL,
                                              "pipelines", project->pipelines));
        json_array_append_new(call->result, row);
    }
    return 0;
}

int call_queue(Call *call, Error *err) {
    SCOPED(json_release) json_t *queue = view_queue(call->engine);

    (void) err;
    call->result = json_array();
    FOR_EACH_ITEM (row, queue)
        if (roles_in(call->roles, json_get_label(row, "project")) != ROLE_NONE)
            json_array_append(call->result, row);
    return 0;
}

/* Models are shared, so their alerts tell of other projects. */
int call_alerts(Call *call, Error *err) {
    (void) err;
    call->result = roles_in(call->roles, NULL) != ROLE_NONE ? model_costs_alerts(call->engine->db) : json_array();
    return 0;
}

int call_targets(Call *call, Error *err) {
    SCOPED(json_release) json_t *projects = call_projects(call);

    (void) err;
    call->result = targets_list(call->engine, projects);
    return 0;
}

int call_report(Call *call, Error *err) {
    SCOPED(json_release) json_t *projects = call_projects(call);
    const char *project = json_get_text(call->request, "project");
    Period period;

    if ((project && call_project_require(call, project, err) < 0) ||
        period_parse(json_get_text(call->request, "since"), json_get_text(call->request, "until"), &period, err) < 0)
        return -EINVAL;
    call->result = report_build(call->engine, period, projects);
    return 0;
}

int call_metrics(Call *call, Error *err) {
    SCOPED(json_release) json_t *projects = call_projects(call);
    SCOPED(buffer_release) Buffer text = {0};

    (void) err;
    metrics_write(call->engine, projects, &text);
    call->result = json_textn(buffer_text(&text), text.size);
    return 0;
}

#define SELECT_IDS(index, filter)                                                                                      \
    "SELECT id FROM incidents " index " WHERE id < ?1 " filter " ORDER BY id DESC LIMIT ?2"
#define IN_PROJECTS "AND project IN (SELECT value FROM json_each(?3))"

/* One statement for each index, so that a page costs the same however many incidents there are. */
static json_t *ids_find(Db *db, const json_t *projects, const char *state, int64_t before, int64_t limit) {
    if (projects && state)
        return db_rows(db, SELECT_IDS("INDEXED BY incidents_by_both", IN_PROJECTS " AND state = ?4"), DB_INT(before),
                       DB_INT(limit), DB_JSON(projects), DB_TEXT(state));
    if (projects)
        return db_rows(db, SELECT_IDS("INDEXED BY incidents_by_project", IN_PROJECTS), DB_INT(before), DB_INT(limit),
                       DB_JSON(projects));
    if (state)
        return db_rows(db, SELECT_IDS("INDEXED BY incidents_by_state", "AND state = ?3"), DB_INT(before), DB_INT(limit),
                       DB_TEXT(state));
    return db_rows(db, SELECT_IDS("", ""), DB_INT(before), DB_INT(limit));
}

int call_incidents(Call *call, Error *err) {
    SCOPED(json_release) json_t *projects = call_projects(call);
    const char *state = json_get_text(call->request, "state");
    Page page;

    if (state && incident_state_from_name(state) < 0)
        return error_set(err, -EINVAL, "there is no state '%.64s'", state);
    int r = call_page(call, &page, err);
    if (r < 0)
        return r;
    SCOPED(json_release) json_t *ids = ids_find(call->engine->db, projects, state, page.before, page.limit + 1);
    json_t *incidents = json_array();
    FOR_EACH_ITEM (row, ids)
        json_array_append_new(incidents, view_incident(call->engine->db, json_get_int(row, "id")));
    call->result = page_result(&page, "incidents", incidents);
    return 0;
}

/* A guide for buttons. Each action checks for itself. */
static json_t *actions_offered(const IncidentTxn *txn, const json_t *details) {
    const Incident *incident = &txn->incident;
    bool open = incident_is_open(incident);
    bool applied = db_number(txn->db,
                             "SELECT 1 FROM steps WHERE incident = ?"
                             " AND +state IN ('applying', 'passed', 'failed', 'undoing', 'stuck')",
                             DB_INT(incident->id));
    bool live =
        db_number(txn->db, "SELECT 1 FROM steps WHERE incident = ? AND +state = 'passed'", DB_INT(incident->id));

    return json_pack("[s*, s*, s*, s*]", *json_get_label(details, "next") ? "approve" : NULL,
                     open || incident->now.state == INCIDENT_VERIFIED ? "reject" : NULL, applied ? "rollback" : NULL,
                     !open && !live && project_is_configured(txn->project) ? "retry" : NULL);
}

int call_show(Call *call, IncidentTxn *txn, Error *err) {
    bool may_act = roles_in(call->roles, txn->incident.project) >= ROLE_APPROVER;

    (void) err;
    call->result = view_details(txn);
    json_object_set_new(call->result, "actions", may_act ? actions_offered(txn, call->result) : json_array());
    if (roles_in(call->roles, NULL) == ROLE_NONE)
        json_object_set_new(call->result, "alerts", json_array());
    return 0;
}

int call_diff(Call *call, IncidentTxn *txn, Error *err) {
    SCOPED(json_release) json_t *candidate = NULL;

    int r = action_pick_candidate(txn, call->request, &candidate, err);
    if (r < 0)
        return r;
    call->result = json_pack("{s:I, s:O, s:O, s:O}", "id", (json_int_t) txn->incident.id, "fixer",
                             json_object_get(candidate, "fixer"), "verdict", json_object_get(candidate, "verdict"),
                             "digest", json_object_get(candidate, "digest"));
    json_object_update_new(call->result, view_patch(txn->db, json_get_int(candidate, "id")));
    return 0;
}

/* Only the check that failed is stored. They run in order, which says what became of the others. */
static json_t *checks_before(const Project *project, const char *failed) {
    json_t *results = json_array();
    bool reached = false;

    if (text_empty(failed))
        return results;
    FOR_EACH_CHECK (check, project) {
        const char *name = check->name;
        const char *result = text_equal(name, failed) ? "failed" : reached ? "not-run" : "passed";
        reached = reached || text_equal(name, failed);
        json_array_append_new(results, json_pack("{s:s, s:s}", "name", name, "result", result));
    }
    if (reached)
        return results;
    json_decref(results);
    return json_pack("[{s:s, s:s}]", "name", failed, "result", "failed");
}

static json_t *list_under(const json_t *object, const char *key) {
    return json_incref(json_object_get(object, key)) ?: json_array();
}

int call_checks(Call *call, IncidentTxn *txn, Error *err) {
    const Incident *incident = &txn->incident;
    const json_t *failure = json_object_get(incident->row, "failure");
    json_t *after = db_rows(txn->db,
                            "SELECT fixer, digest, verdict, reason FROM candidates WHERE incident = ? AND race = ?"
                            " ORDER BY id",
                            DB_INT(incident->id), DB_INT(incident->now.race));
    json_t *gates = db_rows(
        txn->db, "SELECT time, stage, target, fixer, digest, state, reason FROM steps WHERE incident = ? ORDER BY id",
        DB_INT(incident->id));

    (void) err;
    call->result = json_pack("{s:I, s:o, s:o, s:o, s:o, s:o}", "id", (json_int_t) incident->id, "before",
                             checks_before(txn->project, json_get_text(failure, "failed_check")), "failed_tests",
                             list_under(failure, "failed_tests"), "known_failures",
                             list_under(failure, "known_failures"), "after", after, "gates", view_times(gates));
    return 0;
}
