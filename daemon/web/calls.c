#include "web/calls.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/actions.h"
#include "incident/brakes.h"
#include "incident/inbox.h"
#include "incident/intake.h"
#include "incident/ledger.h"
#include "incident/logbook.h"
#include "incident/view.h"
#include "web/mirror_calls.h"

typedef int (*IncidentCall)(Call *call, Turn *turn, Error *err);
typedef int (*Action)(Turn *turn, const json_t *request, const char *person, Error *err);

static int project_require(const Engine *engine, const char *name, Error *err) {
    SCOPED(strings_release) Strings names = {0};
    const char *known;
    json_t *project;

    if (engine_project(engine, name))
        return 0;
    json_object_foreach (json_object_get(engine->config, "projects"), known, project)
        strings_add(&names, known);
    const char *nearest = text_nearest(name, &names);
    return error_set(err, -EINVAL, "there is no project '%s'%s%s", name, nearest ? "; the nearest is " : "",
                     nearest ?: "");
}

static int with_incident(Call *call, int64_t id, IncidentCall run, Error *err) {
    Turn turn;

    if (!turn_begin(call->engine, id, &turn))
        return turn_end(&turn, err) ?: error_set(err, -EALREADY, "there is no incident %" PRId64, id);
    int r = run(call, &turn, err);
    if (r >= 0)
        return turn_end(&turn, err);
    turn_abandon(&turn);
    return r;
}

static int call_incidents(Call *call, Error *err) {
    const char *state = json_get_text(call->request, "state");
    Db *db = call->engine->db;

    if (state && incident_state_from_name(state) < 0)
        return error_set(err, -EINVAL, "there is no state '%s'", state);
    db_begin(db);
    call->result =
        view_incidents(db, json_get_text(call->request, "project"), state, json_get_int(call->request, "limit"));
    return db_commit(db, err);
}

static int call_signals(Call *call, Error *err) {
    Db *db = call->engine->db;

    db_begin(db);
    call->result = inbox_list(db, json_get_text(call->request, "project"), json_get_int(call->request, "limit"));
    return db_commit(db, err);
}

static int call_queue(Call *call, Error *err) {
    db_begin(call->engine->db);
    call->result = view_queue(call->engine);
    return db_commit(call->engine->db, err);
}

static int call_alerts(Call *call, Error *err) {
    db_begin(call->engine->db);
    call->result = ledger_alerts(call->engine->db);
    return db_commit(call->engine->db, err);
}

static int call_show(Call *call, Turn *turn, Error *err) {
    (void) err;
    call->result = view_details(turn);
    return 0;
}

static int call_diff(Call *call, Turn *turn, Error *err) {
    SCOPED(json_release) json_t *candidate = NULL;

    int r = action_pick_candidate(turn, call->request, &candidate, err);
    if (r < 0)
        return r;
    call->result = json_pack("{s:I, s:O, s:O, s:O}", "id", (json_int_t) turn->incident.id, "fixer",
                             json_object_get(candidate, "fixer"), "verdict", json_object_get(candidate, "verdict"),
                             "digest", json_object_get(candidate, "digest"));
    json_object_update_new(call->result, view_patch(turn->db, json_get_int(candidate, "id")));
    return 0;
}

static int call_logs(Call *call, Turn *turn, Error *err) {
    SCOPED(buffer_release) Buffer log = {0};
    uint64_t offset = (uint64_t) json_get_int(call->request, "offset");
    const char *transcript = json_get_text(call->request, "transcript");

    (void) err;
    offset = transcript ? logbook_read_transcript(call->engine->state, turn->incident.id, transcript, offset, &log)
                        : logbook_read(call->engine->state, turn->incident.id, offset, &log);
    call->result =
        json_pack("{s:I, s:o, s:I, s:b}", "id", (json_int_t) turn->incident.id, "log", json_textn(log.data, log.size),
                  "offset", (json_int_t) offset, "open", incident_is_open(&turn->incident));
    return 0;
}

static void reply_with_incident(Call *call, Turn *turn) {
    (void) incident_save(turn->db, &turn->incident);
    call->result = view_incident(turn->db, turn->incident.id);
    json_set_text(call->result, "message", turn->incident.now.reason);
}

static int await_undo(Call *call, Error *err);

static int reply_once_undone(Call *call, Turn *turn, Error *err) {
    if (turn->incident.now.unwind != UNWIND_NONE)
        call->resume = await_undo;
    else if (turn->incident.now.state == INCIDENT_NEEDS_HUMAN)
        return error_set(err, -EALREADY, "incident %" PRId64 " needs a person: %s", turn->incident.id,
                         turn->incident.now.reason);
    else
        reply_with_incident(call, turn);
    return 0;
}

static int await_undo(Call *call, Error *err) {
    return with_incident(call, call->awaited, reply_once_undone, err);
}

static int act(Call *call, Turn *turn, Action action, Error *err) {
    int r = action(turn, call->request, call->person, err);
    if (r < 0)
        return r;

    Unwind unwind = turn->incident.now.unwind;
    if (unwind != UNWIND_NONE)
        engine_cancel(call->engine, turn->incident.id);
    call->awaited = turn->incident.id;
    if (unwind == UNWIND_REJECT || unwind == UNWIND_ROLLBACK)
        call->resume = await_undo;
    else
        reply_with_incident(call, turn);
    return 0;
}

static int reply_as_triggered(Call *call, Turn *turn, Error *err) {
    (void) err;
    reply_with_incident(call, turn);
    return 0;
}

static int await_trigger(Call *call, Error *err) {
    Db *db = call->engine->db;

    db_begin(db);
    SCOPED(json_release)
    json_t *signal = db_row(db, "SELECT result, reason, incident FROM signals WHERE id = ?", DB_INT(call->awaited));
    const char *result = json_get_text(signal, "result");
    int r = db_commit(db, err);
    if (r < 0 || !result) {
        call->resume = await_trigger;
        return r;
    }
    if (!json_get_int(signal, "incident"))
        return error_set(err, text_equal(result, "refused") ? -EALREADY : -EIO, "%s", json_get_label(signal, "reason"));

    r = with_incident(call, json_get_int(signal, "incident"), reply_as_triggered, err);
    json_set_text(call->result, "message",
                  text_equal(result, "duplicate") ? "that commit has an incident already" : "checking that commit");
    return r;
}

static int call_trigger(Call *call, Error *err) {
    const char *project = json_get_label(call->request, "project"), *wanted = json_get_text(call->request, "ref");
    SCOPED(memory_release) char *ref = NULL;

    int r = project_require(call->engine, project, err);
    if (r < 0)
        return r;
    if (signal_ref_parse(wanted ?: json_get_label(engine_project(call->engine, project), "ref"), &ref, err) < 0)
        return -EINVAL;
    call->resume = await_trigger;
    return intake_request(call->engine, project, "trigger", ref, &call->awaited, err);
}

static int call_brake(Call *call, Error *err) {
    const char *project = json_get_text(call->request, "project");
    bool pausing = text_equal(json_get_text(call->request, "call"), "pause");
    Db *db = call->engine->db;

    int r = project ? project_require(call->engine, project, err) : 0;
    if (r < 0)
        return r;
    db_begin(db);
    if (pausing)
        brakes_pause(db, project, call->person);
    else if (!brakes_resume(db, project)) {
        db_rollback(db);
        return error_set(err, -EALREADY, "all projects are paused; run `darn resume` without a name");
    }
    int64_t breakers = pausing ? 0 : ledger_resume(db);
    ledger_publish(call->engine);
    r = db_commit(db, err);
    if (r < 0)
        return r;

    SCOPED(memory_release)
    char *message = xformat("%s %s %s%s", call->person, pausing ? "paused" : "resumed", project ?: "all projects",
                            breakers > 0 ? ", and closed the models' breakers" : "");
    log_info("%s", message);
    call->result =
        json_pack("{s:b, s:o, s:o}", "paused", pausing, "project", json_text(project), "message", json_text(message));
    engine_wake(call->engine);
    return 0;
}

/* Each row has one of its three functions. */
static const struct CallRow {
    const char *name;
    CallFunction plain;
    IncidentCall on_incident;
    Action action;
} rows[] = {
    {"incidents", .plain = call_incidents},  {"queue", .plain = call_queue},
    {"signals", .plain = call_signals},      {"trigger", .plain = call_trigger},
    {"show", .on_incident = call_show},      {"diff", .on_incident = call_diff},
    {"logs", .on_incident = call_logs},      {"patch", .on_incident = call_patch},
    {"approve", .action = action_approve},   {"reject", .action = action_reject},
    {"rollback", .action = action_rollback}, {"retry", .action = action_retry},
    {"pause", .plain = call_brake},          {"resume", .plain = call_brake},
    {"alerts", .plain = call_alerts},        {"export", .on_incident = call_export},
    {"unexport", .plain = call_unexport},
};

static const struct CallRow *row_for(const Call *call) {
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (text_equal(rows[i].name, json_get_text(call->request, "call")))
            return &rows[i];
    return NULL;
}

static int call_action(Call *call, Turn *turn, Error *err) {
    return act(call, turn, row_for(call)->action, err);
}

int call_start(Call *call, Error *err) {
    const struct CallRow *row = row_for(call);

    if (!row)
        return error_set(err, -EINVAL, "darnd has no call '%s'", json_get_label(call->request, "call"));
    if (row->plain)
        return row->plain(call, err);
    return with_incident(call, json_get_int(call->request, "id"), row->on_incident ?: call_action, err);
}

void call_release(Call *call) {
    runner_release(&call->job);
    json_release(&call->request);
    json_release(&call->result);
    free(call->person);
}
