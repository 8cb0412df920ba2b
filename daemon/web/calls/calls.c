#include "web/calls/calls.h"

#include "base/text.h"
#include "incident/lifecycle/actions.h"
#include "web/calls/handlers.h"

/* Where a call that is on no incident needs its role. */
typedef enum Scope {
    SCOPE_ALL,   /* In every project. */
    SCOPE_NAMED, /* In the project that the request names; if it names none, in every one. */
    SCOPE_OWN,   /* In the project that it names; if it names none, the call keeps to the caller's by itself. */
    SCOPE_NONE,  /* Nowhere: it is about the caller's profile. */
} Scope;

/* Each row has one of its five functions. */
static const struct CallRow {
    const char *name;
    Role role;
    Scope scope;
    CallFunction plain, in_transaction;
    json_t *(*view)(const Call *call); /* Gives the result, inside a transaction. */
    IncidentCall on_incident;
    Action action;
    bool in_person; /* No profile may make it, though its role would do. */
} rows[] = {
    {"projects", ROLE_VIEWER, SCOPE_OWN, .view = call_project_list},
    {"incidents", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_incidents},
    {"queue", ROLE_VIEWER, SCOPE_OWN, .view = call_queue},
    {"alerts", ROLE_VIEWER, SCOPE_OWN, .view = call_alerts},
    {"targets", ROLE_VIEWER, SCOPE_OWN, .view = call_targets},
    {"audit", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_audit},
    {"events", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_events},
    {"report", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_report},
    {"report-text", ROLE_VIEWER, SCOPE_OWN, .in_transaction = call_report_text},
    {"channels", ROLE_ADMIN, .view = call_channels},
    {"channel-test", ROLE_ADMIN, .plain = call_channel_test},
    {"metrics", ROLE_VIEWER, SCOPE_OWN, .view = call_metrics},
    {"signals", ROLE_VIEWER, SCOPE_NAMED, .view = call_signals},
    {"show", ROLE_VIEWER, .on_incident = call_show},
    {"diff", ROLE_VIEWER, .on_incident = call_diff},
    {"checks", ROLE_VIEWER, .on_incident = call_checks},
    {"logs", ROLE_VIEWER, .on_incident = call_logs},
    {"patch", ROLE_VIEWER, .on_incident = call_patch},
    {"export", ROLE_SUBMITTER, .on_incident = call_export},
    {"export-project", ROLE_SUBMITTER, SCOPE_NAMED, .plain = call_export_project},
    {"unexport", ROLE_VIEWER, SCOPE_OWN, .plain = call_unexport},
    {"submit", ROLE_SUBMITTER, SCOPE_OWN, .in_transaction = call_submit},
    {"health", ROLE_VIEWER, SCOPE_NONE, .plain = call_health},
    {"profiles", ROLE_VIEWER, SCOPE_NONE, .view = call_profile_list},
    {"profile", ROLE_VIEWER, SCOPE_NONE, .view = call_profile},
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
    {"token-list", ROLE_ADMIN, .view = call_token_list},
    {"token-revoke", ROLE_ADMIN, .in_transaction = call_token_revoke},
};

static const struct CallRow *row_for(const Call *call) {
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (text_equal(rows[i].name, json_get_text(call->request, "call")))
            return &rows[i];
    return NULL;
}

static int incident_serve(Call *call, IncidentTxn *txn, Error *err) {
    const struct CallRow *row = row_for(call);

    int r = call_role_require(call, txn->incident.project, row->role, err);
    if (r < 0)
        return r;
    return row->action ? call_act(call, txn, row->action, err) : row->on_incident(call, txn, err);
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

    call->again = call_start;
    if (!row)
        return error_set(err, -EINVAL, "darnd has no call '%s'", json_get_label(call->request, "call"));
    int r = caller_admit(call, row, err);
    if (r < 0)
        return r;
    if (row->on_incident || row->action)
        return call_with_incident(call, json_get_int(call->request, "id"), incident_serve, err);

    const char *project = row->scope == SCOPE_ALL ? NULL : json_get_text(call->request, "project");
    r = project || row->scope == SCOPE_ALL || row->scope == SCOPE_NAMED
            ? call_role_require(call, project, row->role ?: ROLE_ADMIN, err)
            : 0;
    if (r < 0)
        return r;
    if (row->plain)
        return row->plain(call, err);
    db_begin(call->engine->db);
    if (row->view)
        call->result = row->view(call);
    if (row->view || (r = row->in_transaction(call, err)) >= 0)
        return db_commit(call->engine->db, err);
    db_rollback(call->engine->db);
    return r;
}

void call_release(Call *call) {
    runner_release(&call->job);
    json_release(&call->job_result);
    json_release(&call->request);
    json_release(&call->result);
    json_release(&call->roles);
    json_release(&call->peer);
    json_release(&call->profile);
    free(call->person);
}
