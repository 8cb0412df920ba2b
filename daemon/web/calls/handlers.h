/* The functions that serve calls, with the fields of their requests. Private to this folder. The table in calls.c says
 * which role each needs, and whether it runs inside a transaction. */
#pragma once

#include "store/records/audit.h"
#include "web/calls/calls.h"

typedef int (*IncidentCall)(Call *call, IncidentTxn *txn, Error *err);
typedef int (*Action)(IncidentTxn *txn, const json_t *request, const char *person, Error *err);

/* caller.c */

/* CALL_FORBIDDEN unless the caller has the role in the project; for NULL, in every project. */
int call_role_require(const Call *call, const char *project, Role role, Error *err);
/* -EINVAL unless the configuration has it. */
int call_project_require(const Call *call, const char *name, Error *err);
/* The names that a list may cover: the request's "project", or else the caller's. NULL for all. The caller owns it. */
json_t *call_projects(const Call *call);
/* Inside a transaction. 'project' and 'detail' may be NULL. */
void call_audit_record(const Call *call, const char *action, const char *project, const char *detail);
/* The same in a transaction of its own, before an effect that no transaction can hold. */
int call_audit_commit(const Call *call, const char *action, const char *project, const char *detail, Error *err);
/* Starts a job. If it succeeds, 'after_job' goes on with call->job_result. */
int call_job_start(Call *call, const json_t *spec, uint64_t timeout_usec, CallFunction after_job, Error *err);

typedef struct Page {
    int64_t before, limit;
} Page;

/* Reads the request's "before" and "limit". */
int call_page(const Call *call, Page *ret_page, Error *err);
/* {KEY: rows, "next"}. Takes the rows, of which there are 'limit' + 1 if another page follows. */
json_t *page_result(const Page *page, const char *key, json_t *rows);

/* access.c */

/* {"name", "grants": [as for roles_grant()], "lifetime"?: usec}. The result alone has the secret, as "token". */
int call_token_create(Call *call, Error *err);
json_t *call_token_list(const Call *call);
/* {"name"} */
int call_token_revoke(Call *call, Error *err);
/* A link that logs the local caller in, once. */
int call_login_link(Call *call, Error *err);
/* {"project"?, "incident"?, "before"?, "limit"?} */
int call_audit(Call *call, Error *err);

/* engine.c */

/* Runs it in a transaction on that incident, which is abandoned on failure. CALL_MISSING if the caller cannot see it.
 */
int call_with_incident(Call *call, int64_t id, IncidentCall run, Error *err);
/* Takes the action and audits it. A rejection or a rollback is answered once its stages are undone. */
int call_act(Call *call, IncidentTxn *txn, Action action, Error *err);
/* Answers {"damage"?: what is wrong with the database}. */
int call_health(Call *call, Error *err);
/* {"project"?, "limit"?} */
json_t *call_signals(const Call *call);
/* {"project", "ref"?}. It is answered once the signal has an incident, or is refused. */
int call_trigger(Call *call, Error *err);
/* "pause" and "resume": {"project"?} */
int call_brake(Call *call, Error *err);
/* {"channel"}. It is answered once that has taken a test message, or has not. */
int call_channel_test(Call *call, Error *err);

/* mirror.c */

/* A verified candidate's patch, for `darn apply`. */
int call_patch(Call *call, IncidentTxn *txn, Error *err);
/* The incident's failing state, as the spec of job_shell(). Its folder stays until call_unexport(), or a sweep. */
int call_export(Call *call, IncidentTxn *txn, Error *err);
/* The same for the tip of a project's branch. */
int call_export_project(Call *call, Error *err);
int call_unexport(Call *call, Error *err);

/* profile.c */

/* Sets call->profile, and narrows call->roles, if the request names a "profile" or the caller is bound to one. */
int call_assume_profile(Call *call, Error *err);
/* -EINVAL unless the call is made as one. */
int call_profile_require(const Call *call, Error *err);
/* -EALREADY once its budget is spent. Inside a transaction. */
int call_budget_require(const Call *call, Error *err);
/* The one that the call is made as, or null. */
json_t *call_profile(const Call *call);
json_t *call_profile_list(const Call *call);
/* Adds the fields of a ProfileCharge, but for "submissions", to its usage, and answers as call_profile(). */
int call_charge(Call *call, Error *err);
/* {"allow"?}, which must be part of the profile's network. */
int call_gateway(Call *call, Error *err);

/* review.c */

json_t *call_project_list(const Call *call);
json_t *call_queue(const Call *call);
json_t *call_alerts(const Call *call);
json_t *call_targets(const Call *call);
json_t *call_channels(const Call *call);
int call_incidents(Call *call, Error *err);
int call_show(Call *call, IncidentTxn *txn, Error *err);
int call_diff(Call *call, IncidentTxn *txn, Error *err);
int call_checks(Call *call, IncidentTxn *txn, Error *err);
int call_report(Call *call, Error *err);
/* The report as {"text"}: plain, or with "markdown". */
int call_report_text(Call *call, Error *err);
/* The result is a string. */
json_t *call_metrics(const Call *call);
/* {"after"?} and {"offset"?, "transcript"?}. These two wait for news, until the call's 'patience' is over. */
int call_events(Call *call, Error *err);
int call_logs(Call *call, IncidentTxn *txn, Error *err);

/* sandbox.c */

int call_sandbox_list(Call *call, Error *err);
/* {"name", "project", "ttl"?: as people write it} */
int call_sandbox_create(Call *call, Error *err);
/* "sandbox-fork" {"sandbox", "name"} and "sandbox-remove" {"sandbox"} */
int call_sandbox_change(Call *call, Error *err);

/* submit.c: {"files": patch_to_json(), "title"?, and "id" or else "project", "ref"? and "base"}. It is answered as
 * cli/sandbox/sandbox.h describes. */
int call_submit(Call *call, Error *err);
