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
#include "incident/view.h"
#include "web/access_calls.h"
#include "web/lent_gateway.h"
#include "web/mirror_calls.h"
#include "web/news_calls.h"
#include "web/profile_calls.h"
#include "web/report_calls.h"
#include "web/review_calls.h"
#include "web/sandbox_calls.h"
#include "web/submit_call.h"

typedef int (*IncidentCall)(Call *call, Turn *turn, Error *err);
typedef int (*Action)(Turn *turn, const json_t *request, const char *person, Error *err);

static int with_incident(Call *call, int64_t id, IncidentCall run, Error *err) {
    Turn turn;

    if (!turn_begin(call->engine, id, &turn) || roles_in(call->roles, turn.incident.project) == ROLE_NONE)
        return turn_end(&turn, err) ?: error_set(err, CALL_MISSING, "there is no incident %" PRId64, id);
    int r = run(call, &turn, err);
    if (r >= 0)
        return turn_end(&turn, err);
    turn_abandon(&turn);
    return r;
}

static int call_signals(Call *call, Error *err) {
    (void) err;
    call->result =
        inbox_list(call->engine->db, json_get_text(call->request, "project"), json_get_int(call->request, "limit"));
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
    IncidentProgress before = turn->incident.now;

    int r = action(turn, call->request, call->person, err);
    if (r < 0)
        return r;
    audit_action(turn, &before, call->person, call->via, json_get_label(call->request, "call"));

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

    int r = call_project_require(call, project, err);
    if (r < 0)
        return r;
    if (signal_ref_parse(wanted ?: json_get_label(engine_project(call->engine, project), "ref"), &ref, err) < 0)
        return -EINVAL;
    db_begin(call->engine->db);
    call_audit_record(call, "trigger", project, ref);
    r = db_commit(call->engine->db, err);
    if (r < 0)
        return r;
    call->resume = await_trigger;
    return intake_request(call->engine, project, "trigger", ref, &call->awaited, err);
}

static int call_brake(Call *call, Error *err) {
    const char *project = json_get_text(call->request, "project");
    bool pausing = text_equal(json_get_text(call->request, "call"), "pause");
    Db *db = call->engine->db;

    int r = project ? call_project_require(call, project, err) : 0;
    if (r < 0)
        return r;
    db_begin(db);
    if (pausing)
        brakes_pause(db, project, call->person);
    else if (!brakes_resume(db, project)) {
        db_rollback(db);
        return error_set(err, -EALREADY, "all projects are paused; run `darn resume` without a name");
    }
    /* Models are shared by all projects. */
    int64_t breakers = pausing || roles_in(call->roles, NULL) < ROLE_APPROVER ? 0 : ledger_resume(db);
    call_audit_record(call, pausing ? "pause" : "resume", project, NULL);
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

/* Where a call that is on no incident needs its role. */
typedef enum Scope {
    SCOPE_ALL,   /* In every project. */
    SCOPE_NAMED, /* In the project that the request names; if it names none, in every one. */
    SCOPE_OWN,   /* In the project that it names; if it names none, the call keeps to the caller's by itself. */
    SCOPE_NONE,  /* Nowhere: it is about the caller's profile. */
} Scope;

/* Each row has one of its four functions. */
static const struct CallRow {
    const char *name;
    Role role;
    Scope scope;
    CallFunction plain, in_transaction;
    IncidentCall on_incident;
    Action action;
    bool in_person; /* No profile may make it, though its role would do. */
} rows[] = {
    {"projects", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_project_list},
    {"incidents", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_incidents},
    {"queue", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_queue},
    {"alerts", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_alerts},
    {"targets", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_targets},
    {"audit", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_audit},
    {"events", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_events},
    {"report", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_report},
    {"report-text", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_report_text},
    {"channels", ROLE_ADMIN, .in_transaction = call_channels},
    {"channel-test", ROLE_ADMIN, .plain = call_channel_test},
    {"metrics", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_metrics},
    {"signals", ROLE_VIEWER, SCOPE_NAMED, .in_transaction = call_signals},
    {"show", ROLE_VIEWER, .on_incident = call_show},
    {"diff", ROLE_VIEWER, .on_incident = call_diff},
    {"checks", ROLE_VIEWER, .on_incident = call_checks},
    {"logs", ROLE_VIEWER, .on_incident = call_logs},
    {"patch", ROLE_VIEWER, .on_incident = call_patch},
    {"export", ROLE_SUBMITTER, .on_incident = call_export},
    {"export-project", ROLE_SUBMITTER, SCOPE_NAMED, .plain = call_export_project},
    {"unexport", ROLE_VIEWER, SCOPE_OWN, .plain = call_unexport},
    {"submit", ROLE_SUBMITTER, SCOPE_OWN, .in_transaction = call_submit},
    {"profiles", ROLE_VIEWER, SCOPE_NONE, .in_transaction = call_profile_list},
    {"profile", ROLE_VIEWER, SCOPE_NONE, .in_transaction = call_profile},
    {"charge", ROLE_VIEWER, SCOPE_NONE, .in_transaction = call_charge},
    {"gateway", ROLE_VIEWER, SCOPE_NONE, .in_transaction = call_gateway},
    {"approve", ROLE_APPROVER, .action = action_approve},
    {"reject", ROLE_APPROVER, .action = action_reject},
    {"rollback", ROLE_APPROVER, .action = action_rollback},
    {"retry", ROLE_APPROVER, .action = action_retry},
    {"trigger", ROLE_APPROVER, SCOPE_NAMED, .plain = call_trigger},
    {"pause", ROLE_APPROVER, SCOPE_NAMED, .plain = call_brake},
    {"resume", ROLE_APPROVER, SCOPE_NAMED, .plain = call_brake},
    {"sandboxes", ROLE_VIEWER, SCOPE_OWN, .plain = call_sandbox_list},
    {"sandbox-create", ROLE_ADMIN, SCOPE_NAMED, .plain = call_sandbox_create},
    {"sandbox-fork", ROLE_ADMIN, SCOPE_OWN, .plain = call_sandbox_change},
    {"sandbox-remove", ROLE_ADMIN, SCOPE_OWN, .plain = call_sandbox_change},
    {"login-link", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_login_link, .in_person = true},
    {"token-create", ROLE_ADMIN, .in_transaction = call_token_create},
    {"token-list", ROLE_ADMIN, .in_transaction = call_token_list},
    {"token-revoke", ROLE_ADMIN, .in_transaction = call_token_revoke},
};

static const struct CallRow *row_for(const Call *call) {
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (text_equal(rows[i].name, json_get_text(call->request, "call")))
            return &rows[i];
    return NULL;
}

static int incident_serve(Call *call, Turn *turn, Error *err) {
    const struct CallRow *row = row_for(call);

    int r = call_role_require(call, turn->incident.project, row->role, err);
    if (r < 0)
        return r;
    return row->action ? act(call, turn, row->action, err) : row->on_incident(call, turn, err);
}

static int with_transaction(Call *call, CallFunction run, Error *err) {
    db_begin(call->engine->db);
    int r = run(call, err);
    if (r >= 0)
        return db_commit(call->engine->db, err);
    db_rollback(call->engine->db);
    return r;
}

static int caller_admit(Call *call, const struct CallRow *row, Error *err) {
    int r = call_assume_profile(call, err);
    if (r < 0)
        return r;
    if (call->profile && (row->in_person || (row->role != ROLE_VIEWER && row->role != ROLE_SUBMITTER)))
        return error_set(err, CALL_FORBIDDEN, "%s may not use '%s': no profile can", call->person, row->name);
    if (row->role == ROLE_SUBMITTER && text_equal(json_get_text(call->profile, "access"), "read"))
        return error_set(err, CALL_FORBIDDEN, "the profile '%s' may only read", json_get_label(call->profile, "name"));
    if (json_object_size(call->roles) == 0 && row->scope != SCOPE_NONE)
        return error_set(err, CALL_FORBIDDEN, "%s has no role%s; `access` in darnd's configuration grants them",
                         call->person, call->profile ? " in any of the profile's `projects`" : "");
    return 0;
}

int call_start(Call *call, Error *err) {
    const struct CallRow *row = row_for(call);

    if (!row)
        return error_set(err, -EINVAL, "darnd has no call '%s'", json_get_label(call->request, "call"));
    int r = caller_admit(call, row, err);
    if (r < 0)
        return r;
    if (row->on_incident || row->action)
        return with_incident(call, json_get_int(call->request, "id"), incident_serve, err);

    const char *project = row->scope == SCOPE_ALL ? NULL : json_get_text(call->request, "project");
    r = project || row->scope == SCOPE_ALL || row->scope == SCOPE_NAMED
            ? call_role_require(call, project, row->role ?: ROLE_ADMIN, err)
            : 0;
    if (r < 0)
        return r;
    return row->plain ? row->plain(call, err) : with_transaction(call, row->in_transaction, err);
}

void call_release(Call *call) {
    runner_release(&call->job);
    json_release(&call->request);
    json_release(&call->result);
    json_release(&call->roles);
    json_release(&call->peer);
    json_release(&call->profile);
    free(call->person);
}
