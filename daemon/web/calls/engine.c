/* The calls that steer the engine: decisions on an incident, signals, the brakes and tests of channels. */
#include <inttypes.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "incident/intake/feed.h"
#include "store/intake/inbox.h"
#include "store/lifecycle/permits.h"
#include "store/records/model_costs.h"
#include "store/records/notifications.h"
#include "store/records/views.h"
#include "web/calls/handlers.h"

int call_with_incident(Call *call, int64_t id, IncidentCall run, Error *err) {
    IncidentTxn txn;

    if (!txn_begin(call->engine, id, &txn) || roles_in(call->roles, txn.incident.project) == ROLE_NONE)
        return txn_end(&txn, err) ?: error_set(err, CALL_MISSING, "there is no incident %" PRId64, id);
    int r = run(call, &txn, err);
    if (r >= 0)
        return txn_end(&txn, err);
    txn_abandon(&txn);
    return r;
}

int call_health(Call *call, Error *err) {
    Error damage = {0};

    (void) err;
    call->result =
        json_pack("{s:o*}", "damage", db_health(call->engine->db, &damage) < 0 ? json_text(damage.message) : NULL);
    return 0;
}

json_t *call_signals(const Call *call) {
    return inbox_list(call->engine->db, json_get_text(call->request, "project"), json_get_int(call->request, "limit"));
}

static int reply_with_incident(Call *call, IncidentTxn *txn, Error *err) {
    (void) err;
    (void) incident_save(txn->db, &txn->incident);
    call->result = view_incident(txn->db, txn->incident.id);
    json_set_text(call->result, "message", txn->incident.now.reason);
    return 0;
}

static int await_undo(Call *call, Error *err);

static int reply_once_undone(Call *call, IncidentTxn *txn, Error *err) {
    if (txn->incident.now.unwind != UNWIND_NONE)
        call->resume = await_undo;
    else if (txn->incident.now.state == INCIDENT_NEEDS_HUMAN)
        return error_set(err, -EALREADY, "incident %" PRId64 " needs a person: %s", txn->incident.id,
                         txn->incident.now.reason);
    else
        return reply_with_incident(call, txn, err);
    return 0;
}

static int await_undo(Call *call, Error *err) {
    return call_with_incident(call, call->awaited, reply_once_undone, err);
}

int call_act(Call *call, IncidentTxn *txn, Action action, Error *err) {
    IncidentProgress before = txn->incident.now;

    int r = action(txn, call->request, call->person, err);
    if (r < 0)
        return r;
    audit_action(txn->db, &txn->incident, &before, call->person, call->via, json_get_label(call->request, "call"));

    Unwind unwind = txn->incident.now.unwind;
    if (unwind != UNWIND_NONE)
        engine_cancel(call->engine, txn->incident.id);
    call->awaited = txn->incident.id;
    if (unwind == UNWIND_REJECT || unwind == UNWIND_ROLLBACK)
        call->resume = await_undo;
    else
        return reply_with_incident(call, txn, err);
    return 0;
}

static int await_trigger(Call *call, Error *err) {
    Db *db = call->engine->db;

    db_begin(db);
    SignalReceipt receipt = signal_request_receipt(db, call->awaited);
    int r = db_commit(db, err);
    if (r < 0 || receipt.result == INTAKE_PENDING) {
        call->resume = await_trigger;
        return r;
    }
    if (!receipt.incident)
        return error_set(err, receipt.result == INTAKE_REFUSED ? -EALREADY : -EIO, "%s", receipt.reason);

    r = call_with_incident(call, receipt.incident, reply_with_incident, err);
    json_set_text(call->result, "message",
                  receipt.result == INTAKE_DUPLICATE ? "that commit has an incident already" : "checking that commit");
    return r;
}

int call_trigger(Call *call, Error *err) {
    const char *project = json_get_label(call->request, "project"), *wanted = json_get_text(call->request, "ref");
    SCOPED(memory_release) char *ref = NULL;

    int r = call_project_require(call, project, err);
    if (r < 0)
        return r;
    if (ref_parse(wanted ?: engine_project(call->engine, project)->ref, &ref, err) < 0)
        return -EINVAL;
    r = call_audit_commit(call, "trigger", project, ref, err);
    if (r < 0)
        return r;
    call->resume = await_trigger;
    db_begin(call->engine->db);
    call->awaited = feed_request(call->engine, project, "trigger", ref);
    return db_commit(call->engine->db, err);
}

int call_brake(Call *call, Error *err) {
    const char *project = json_get_text(call->request, "project");
    bool pausing = text_equal(json_get_text(call->request, "call"), "pause");
    Db *db = call->engine->db;

    int r = project ? call_project_require(call, project, err) : 0;
    if (r < 0)
        return r;
    db_begin(db);
    if (pausing)
        pauses_add(db, project, call->person);
    else if (!pauses_remove(db, project)) {
        db_rollback(db);
        return error_set(err, -EALREADY, "all projects are paused; run `darn resume` without a name");
    }
    /* Models are shared by all projects. */
    int64_t breakers = pausing || roles_in(call->roles, NULL) < ROLE_APPROVER ? 0 : model_costs_resume(db);
    call_audit_record(call, pausing ? "pause" : "resume", project, NULL);
    model_costs_publish(db, call->engine->state);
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

static int await_test(Call *call, Error *err) {
    const char *channel = json_get_label(call->request, "channel");
    Db *db = call->engine->db;

    db_begin(db);
    int sent = notification_test_outcome(db, call->awaited, err), r = db_commit(db, err);
    if (r < 0)
        return r;
    if (sent < 0)
        return error_add(err, sent, "%s did not take the test message", channel);
    if (sent)
        call->result = json_pack("{s:s, s:b}", "channel", channel, "sent", true);
    else
        call->resume = await_test;
    return 0;
}

int call_channel_test(Call *call, Error *err) {
    const char *channel = json_get_label(call->request, "channel");
    Db *db = call->engine->db;

    if (!json_object_get(json_object_get(call->engine->config, "notify"), channel))
        return error_set(err, -EINVAL, "there is no channel '%.64s'; `darn notify list` shows them", channel);
    db_begin(db);
    call_audit_record(call, "notify-test", NULL, channel);
    call->awaited = notification_queue(db, channel, "test", realtime_usec(), NULL, NULL);
    int r = db_commit(db, err);
    if (r < 0)
        return r;
    call->resume = await_test;
    engine_wake(call->engine);
    return 0;
}
