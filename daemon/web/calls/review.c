/* The calls that only read. config/openapi.json describes their results. */
#include "base/quantity.h"
#include "base/text.h"
#include "incident/lifecycle/actions.h"
#include "incident/output/view.h"
#include "incident/records/logbook.h"
#include "store/lifecycle/steps.h"
#include "store/records/metrics.h"
#include "store/records/notifications.h"
#include "web/calls/handlers.h"
#include "words/report.h"

json_t *call_project_list(const Call *call) {
    json_t *rows = json_array();

    FOR_EACH_PROJECT (project, call->engine) {
        Role role = roles_in(call->roles, project->name);
        if (role == ROLE_NONE)
            continue;
        json_t *row = view_project(call->engine->db, project->name);
        json_object_update_new(row, json_pack("{s:s, s:s, s:b, s:O}", "branch", project->branch, "role",
                                              role_name(role), "paused", json_get_text(row, "paused_by") != NULL,
                                              "pipelines", project->pipelines));
        json_array_append_new(rows, row);
    }
    return rows;
}

json_t *call_queue(const Call *call) {
    SCOPED(json_release) json_t *ids = view_open_ids(call->engine->db);
    json_t *rows = json_array();

    FOR_EACH_ITEM (id, ids) {
        SCOPED(json_release) json_t *row = view_queued(call->engine, json_integer_value(id));
        if (roles_in(call->roles, json_get_label(row, "project")) != ROLE_NONE)
            json_array_append(rows, row);
    }
    return rows;
}

/* Models are shared, so their alerts tell of other projects. */
json_t *call_alerts(const Call *call) {
    return roles_in(call->roles, NULL) != ROLE_NONE ? view_alerts(call->engine->db) : json_array();
}

json_t *call_targets(const Call *call) {
    SCOPED(json_release) json_t *projects = call_projects(call);
    return view_targets(call->engine, projects);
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

int call_report_text(Call *call, Error *err) {
    int r = call_report(call, err);
    if (r < 0)
        return r;

    SCOPED(json_release) json_t *report = MOVE(call->result);
    SCOPED(memory_release)
    char *text = words_report(report, json_get_bool(call->request, "markdown") ? FORMAT_MARKDOWN : FORMAT_PLAIN);
    call->result = json_pack("{s:o}", "text", json_text(text));
    return 0;
}

json_t *call_channels(const Call *call) {
    return channels_view(call->engine->db, json_object_get(call->engine->config, "notify"));
}

json_t *call_metrics(const Call *call) {
    SCOPED(json_release) json_t *projects = call_projects(call);
    SCOPED(buffer_release) Buffer text = {0};

    metrics_write(call->engine->db, call->engine->state, projects, &text);
    return json_textn(buffer_text(&text), text.size);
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
    json_t *incidents = view_incidents(call->engine->db, projects, state, page.before, page.limit + 1);
    call->result = page_result(&page, "incidents", incidents);
    return 0;
}

/* A guide for buttons. Each action checks for itself. */
static json_t *actions_offered(const IncidentTxn *txn, const json_t *details) {
    const Incident *incident = &txn->incident;
    bool open = incident_is_open(incident);
    bool applied = steps_have(txn->db, incident->id, STEP_UNDOABLE | STEP_SET(STEP_STUCK));
    bool live = steps_have(txn->db, incident->id, STEP_SET(STEP_PASSED));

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
    SCOPED(stored_candidate_release) StoredCandidate candidate = {0};

    int r = action_pick_candidate(txn, call->request, &candidate, err);
    if (r < 0)
        return r;
    call->result = json_pack("{s:I, s:s, s:s, s:s?}", "id", (json_int_t) txn->incident.id, "fixer", candidate.fixer,
                             "verdict", candidate.verdict, "digest", candidate.digest);
    json_object_update_new(call->result, view_patch(txn->db, candidate.id));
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
    const json_t *failure = incident->failure;

    (void) err;
    call->result =
        json_pack("{s:I, s:o, s:o, s:o}", "id", (json_int_t) incident->id, "before",
                  checks_before(txn->project, json_get_text(failure, "failed_check")), "failed_tests",
                  list_under(failure, "failed_tests"), "known_failures", list_under(failure, "known_failures"));
    json_object_update_new(call->result, view_verdicts(txn->db, incident));
    return 0;
}

int call_events(Call *call, Error *err) {
    int64_t writes = view_write_count(call->engine->db);

    (void) err;
    if (!call->result || writes != call->awaited) {
        SCOPED(json_release) json_t *projects = call_projects(call);
        Hash cursor = view_cursor(call->engine->db, projects);
        json_decref(call->result);
        call->result = json_pack("{s:s, s:b}", "cursor", cursor.hex, "changed",
                                 !text_equal(cursor.hex, json_get_text(call->request, "after")));
        call->awaited = writes;
    }
    if (!json_get_bool(call->result, "changed") && monotonic_usec() < call->patience)
        call->resume = call->again;
    return 0;
}

int call_logs(Call *call, IncidentTxn *txn, Error *err) {
    SCOPED(buffer_release) Buffer log = {0};
    uint64_t offset = (uint64_t) json_get_int(call->request, "offset");
    const char *transcript = json_get_text(call->request, "transcript");
    bool open = incident_is_open(&txn->incident);

    (void) err;
    offset = transcript ? logbook_read_transcript(call->engine->state, txn->incident.id, transcript, offset, &log)
                        : logbook_read(call->engine->state, txn->incident.id, offset, &log);
    if (log.size == 0 && open && monotonic_usec() < call->patience)
        call->resume = call->again;
    else
        call->result = json_pack("{s:I, s:o, s:I, s:b}", "id", (json_int_t) txn->incident.id, "log",
                                 json_textn(log.data, log.size), "offset", (json_int_t) offset, "open", open);
    return 0;
}
