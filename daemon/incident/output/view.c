#include "incident/output/view.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/lifecycle/candidates.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/pushes.h"
#include "incident/lifecycle/steps.h"
#include "incident/lifecycle/submission_verify.h"
#include "incident/lifecycle/submissions.h"
#include "incident/output/outbox.h"
#include "incident/records/logbook.h"
#include "incident/records/model_costs.h"
#include "incident/workers/worker_plan.h"
#include "stages/promote/stage.h"
#include "store/schema.h"

#define SELECT_INCIDENT                                                                                                \
    "SELECT i.id, project, ref, sha, source, state, nullif(stage, '') AS stage, i.reason, created, updated, fixer,"    \
    " usage_json, digest, coalesce(flags_json, '[]') AS flags_json, coalesce(files_json, '[]') AS files_json,"         \
    " pull_json, issue_json, merged, parent, \"group\","                                                               \
    " fingerprint, (SELECT json_object('tokens', sum(tokens), 'micros', sum(micros), 'turns', sum(turns))"             \
    "  FROM charges WHERE incident = i.id GROUP BY incident) AS cost_json,"                                            \
    " coalesce((SELECT measure_json FROM staleness WHERE incident = i.id ORDER BY id DESC LIMIT 1),"                   \
    " '{\"tip\":null,\"commits_behind\":null,\"age_seconds\":null,\"overlap\":[],\"environment_changed\":false,"       \
    "\"stale\":false}') AS staleness_json FROM incidents i LEFT JOIN candidates c ON c.id = i.candidate "

json_t *view_time(json_t *row, const char *key) {
    if (json_is_integer(json_object_get(row, key)))
        json_set_text(row, key, timestamp_text((uint64_t) json_get_int(row, key)).text);
    return row;
}

json_t *view_times(json_t *rows) {
    FOR_EACH_ITEM (row, rows)
        view_time(row, "time");
    return rows;
}

static json_t *incident_finish(json_t *row) {
    int64_t age = (int64_t) realtime_usec() - json_get_int(row, "created");

    json_set_int(row, "age_seconds", age > 0 ? age / (int64_t) USEC_PER_SEC : 0);
    view_time(row, "created");
    view_time(row, "updated");
    return row;
}

json_t *view_incident(Db *db, int64_t id) {
    return incident_finish(db_row(db, SELECT_INCIDENT "WHERE i.id = ?", DB_INT(id)));
}

static json_t *next_in_words(const IncidentTxn *txn) {
    SCOPED(json_release) json_t *candidate = candidate_current(txn);
    const json_t *stage = txn->incident.now.state == INCIDENT_WAITING ? pipeline_next(txn, candidate) : NULL;
    if (!stage || !permit_wants_approval(txn, stage, candidate))
        return json_string("");

    SCOPED(memory_release) char *target = step_target(txn, stage);
    SCOPED(memory_release) char *words = xformat("%s %s", stage_type(stage)->verb, target);
    return json_text(words);
}

static const char *stage_state(const IncidentTxn *txn, const json_t *stage, const json_t *candidate) {
    const Incident *incident = &txn->incident;
    const char *name = json_get_label(stage, "name");

    if (incident->now.state == INCIDENT_WAITING && text_equal(incident->now.stage, name))
        return "waiting";
    if (pipeline_passed(txn, stage, candidate))
        return "passed";
    if (incident->now.state == INCIDENT_PROMOTING && text_equal(incident->now.stage, name))
        return "running";

    SCOPED(json_release)
    json_t *step = db_row(txn->db,
                          "SELECT state FROM steps WHERE incident = ? AND race = ? AND stage = ? AND fixer = ?"
                          " ORDER BY id DESC LIMIT 1",
                          DB_INT(incident->id), DB_INT(incident->now.race), DB_TEXT(name),
                          DB_TEXT(json_get_text(candidate, "fixer")));
    const char *state = json_get_text(step, "state");
    if (text_equal(state, "undone") || text_equal(state, "covered"))
        return "undone";
    if (text_equal(state, "stuck") || text_equal(state, "failed"))
        return "failed";
    return incident_is_open(incident) ? "pending" : "skipped";
}

static json_t *pipeline_view(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    SCOPED(json_release) json_t *stages = pipeline_stages(txn), *candidate = candidate_current(txn);
    const char *race = candidate                                   ? "passed"
                       : incident->now.state == INCIDENT_REPAIRING ? "running"
                       : incident->now.state == INCIDENT_UNFIXED   ? "failed"
                       : incident_is_open(incident)                ? "pending"
                                                                   : "skipped";
    json_t *view = json_pack("[{s:s, s:s, s:s}, {s:s, s:s, s:s}]", "name", "sandbox", "type", "sandbox", "state", race,
                             "name", "verify", "type", "verify", "state", race);

    FOR_EACH_ITEM (stage, stages)
        json_array_append_new(view,
                              json_pack("{s:s, s:s, s:s}", "name", json_get_label(stage, "name"), "type",
                                        json_get_label(stage, "type"), "state", stage_state(txn, stage, candidate)));
    return view;
}

static json_t *queued_finish(Engine *engine, json_t *row) {
    IncidentTxn txn = {
        .engine = engine, .db = engine->db, .project = engine_project(engine, json_get_label(row, "project"))};

    (void) incident_load(engine->db, json_get_int(row, "id"), &txn.incident);
    json_object_set_new(incident_finish(row), "next", next_in_words(&txn));
    json_object_set_new(row, "pipeline", pipeline_view(&txn));
    incident_release(&txn.incident);
    return row;
}

json_t *view_queued(Engine *engine, int64_t id) {
    json_t *row = db_row(engine->db, SELECT_INCIDENT "WHERE i.id = ?", DB_INT(id));
    return row ? queued_finish(engine, row) : NULL;
}

json_t *view_queue(Engine *engine) {
    json_t *rows = db_rows(engine->db, SELECT_INCIDENT "WHERE " SQL_IS_OPEN " ORDER BY state <> 'waiting', i.id");

    FOR_EACH_ITEM (row, rows)
        queued_finish(engine, row);
    return rows;
}

json_t *view_patch(Db *db, int64_t candidate) {
    json_t *row = db_row(db, "SELECT patch AS patch_bytes FROM candidates WHERE id = ?", DB_INT(candidate));
    SCOPED(buffer_release) Buffer bytes = {0};

    json_bytes_read(json_object_get(row, "patch_bytes"), &bytes);
    json_object_set_new(row, "patch", json_textn(bytes.data, bytes.size));
    return row;
}

static json_t *candidates_view(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    json_t *rows = db_rows(txn->db,
                           "SELECT id, fixer, verdict, reason, flags_json, files_json, digest, added, removed, rank,"
                           " round, started_msec, duration_msec, sources_json, chain_json, details_json,"
                           " dropped_json, dropped_hunks_json, coalesce(flag_reasons_json, '[]') AS flag_reasons_json,"
                           " coalesce(spent, iif(id = ?, 'current', NULL)) AS promotion FROM candidates"
                           " WHERE incident = ? AND race = ? ORDER BY id",
                           DB_INT(incident->now.candidate), DB_INT(incident->id), DB_INT(incident->now.race));

    FOR_EACH_ITEM (row, rows) {
        SCOPED(json_release) json_t *patch = view_patch(txn->db, json_get_int(row, "id"));
        json_object_set(row, "patch", json_object_get(patch, "patch"));
        json_object_del(row, "id");
    }
    return rows;
}

/* Every key is there, whether or not a race has found a failure. */
static json_t *failure_view(const IncidentTxn *txn) {
    json_t *view = json_pack("{s:n, s:n, s:[], s:[], s:n, s:b, s:[]}", "excerpt", "failed_check", "failed_tests",
                             "known_failures", "culprit", "drift", false, "drifted");

    json_object_update_existing(view, json_object_get(txn->incident.row, "failure"));
    return view;
}

/* Commands that are of use to a person whom darn has left with the failure. */
static json_t *advice_view(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    IncidentState state = incident->now.state;
    json_t *advice = json_array();

    if (state == INCIDENT_NEEDS_HUMAN &&
        db_number(txn->db, "SELECT 1 FROM steps WHERE incident = ? AND +state = 'stuck'", DB_INT(incident->id)))
        json_array_append_new(advice,
                              json_pack("{s:o, s:s}", "command", json_sprintf("darn rollback %" PRId64, incident->id),
                                        "purpose", "tries the undo again, once you have cleared its way"));
    if (state != INCIDENT_UNFIXED && state != INCIDENT_FLAKY)
        return advice;
    json_array_append_new(advice, json_pack("{s:o, s:s}", "command", json_sprintf("darn shell %" PRId64, incident->id),
                                            "purpose", "opens a shell in the failing state"));
    SCOPED(json_release)
    json_t *tried = db_row(txn->db,
                           "SELECT fixer FROM candidates WHERE incident = ? AND race = ? AND patch <> ''"
                           " ORDER BY verdict <> 'refused', added + removed LIMIT 1",
                           DB_INT(incident->id), DB_INT(incident->now.race));
    if (tried)
        json_array_append_new(advice, json_pack("{s:o, s:s}", "command",
                                                json_sprintf("darn diff %" PRId64 " --candidate %s", incident->id,
                                                             json_get_label(tried, "fixer")),
                                                "purpose", "shows a patch that was not accepted"));
    json_array_append_new(
        advice,
        json_pack("{s:o, s:s}", "command", json_sprintf("darn retry %" PRId64, incident->id), "purpose",
                  incident_is_change(incident) ? "verifies the submitted patches again" : "races the fixers again"));
    return advice;
}

json_t *view_details(const IncidentTxn *txn) {
    int64_t id = txn->incident.id;
    json_t *view = view_incident(txn->db, id);
    json_t *events = db_rows(txn->db, "SELECT time, text FROM events WHERE incident = ? ORDER BY id", DB_INT(id));
    json_t *history =
        db_rows(txn->db, "SELECT time, gate, measure_json FROM staleness WHERE incident = ? ORDER BY id", DB_INT(id));

    FOR_EACH_ITEM (event, events)
        view_time(event, "time");
    FOR_EACH_ITEM (entry, history) {
        view_time(entry, "time");
        json_object_update(entry, json_object_get(entry, "measure"));
        json_object_del(entry, "measure");
    }
    json_object_update_new(view, json_pack("{s:o, s:o, s:o, s:o, s:o}", "next", next_in_words(txn), "pipeline",
                                           pipeline_view(txn), "candidates", candidates_view(txn), "staleness_history",
                                           history, "events", events));

    SCOPED(strings_release) Strings transcripts = {0};
    logbook_list_transcripts(txn->engine->state, id, txn->incident.now.race, &transcripts);
    json_object_update_new(view, failure_view(txn));
    json_object_set_new(view, "worker", worker_plan_view(txn) ?: json_null());
    json_object_set_new(view, "submissions", submissions_view(txn->db, id));
    json_object_update_new(view, json_pack("{s:O?, s:o, s:o?}", "jobs", json_object_get(txn->incident.row, "jobs"),
                                           "pushes", pushes_view(txn->db, id), "comment", outbox_view(txn)));
    json_object_update_new(view,
                           json_pack("{s:o, s:o, s:o}", "advice", advice_view(txn), "alerts",
                                     model_costs_alerts(txn->db), "transcripts", json_from_strings(&transcripts)));
    return view;
}
