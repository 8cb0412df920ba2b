/* The calls that hand people something from a mirror, which they may not read themselves. */
#include <inttypes.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/lifecycle/actions.h"
#include "job/promote/promote.h"
#include "store/records/views.h"
#include "web/calls/handlers.h"

#define PATCH_TIMEOUT (5 * USEC_PER_MINUTE)
#define EXPORT_TIMEOUT (15 * USEC_PER_MINUTE)

static int job_result_merge(Call *call, Error *err) {
    (void) err;
    json_object_update(call->result, call->job_result);
    json_object_del(call->result, "event");
    return 0;
}

int call_patch(Call *call, IncidentTxn *txn, Error *err) {
    SCOPED(stored_candidate_release) StoredCandidate candidate = {0};

    int r = action_pick_candidate(txn, call->request, &candidate, err);
    if (r < 0)
        return r;
    if (!text_equal(candidate.verdict, "passed"))
        return error_set(err, -EALREADY, "the patch by %s was not verified: its verdict is %s", candidate.fixer,
                         candidate.verdict);

    SCOPED(json_release) json_t *spec = engine_spec(call->engine, "patch", NULL);
    json_object_update_new(spec, json_pack("{s:{s:s}, s:s, s:s?}", "project", "name", txn->incident.project, "base",
                                           candidate.base, "head", candidate.head));
    call->result = json_pack("{s:I, s:s, s:O}", "id", (json_int_t) txn->incident.id, "fixer", candidate.fixer, "flags",
                             candidate.flags);
    return call_job_start(call, spec, PATCH_TIMEOUT, job_result_merge, err);
}

/* A candidate that was never verified has no commit, so its patch is applied in the sandbox. */
static int shell_candidate(const Call *call, const IncidentTxn *txn, json_t *spec, Error *err) {
    SCOPED(stored_candidate_release) StoredCandidate candidate = {0};

    int r = action_pick_candidate(txn, call->request, &candidate, err);
    if (r < 0)
        return r;
    const char *head = candidate.head;
    json_set_text(spec, "commit", head ?: candidate.base);
    if (head)
        return 0;
    SCOPED(json_release) json_t *patch = view_patch(txn->db, candidate.id);
    if (!*json_get_label(patch, "patch_bytes"))
        return error_set(err, -EALREADY, "%s left no patch: its verdict is %s", candidate.fixer, candidate.verdict);
    json_object_set(call->result, "patch_bytes", json_object_get(patch, "patch_bytes"));
    json_object_set(call->result, "files", candidate.files);
    return 0;
}

/* The sandbox of a profile has that profile's hosts and limits, and the service refuses a bound user others. */
static json_t *export_spec(const Call *call, const Project *project) {
    const json_t *profile = call->profile;

    if (!profile)
        return engine_spec(call->engine, "export", project);

    json_t *limits = json_copy(project->limits) ?: json_object();
    json_object_update(limits, json_object_get(profile, "limits"));
    json_t *changes = json_pack("{s:o, s:O*}", "limits", limits, "network", json_object_get(profile, "network"));
    if (text_equal(json_get_text(json_object_get(profile, "runtime"), "untrusted"), "runsc"))
        json_object_set_new(changes, "runtime", json_pack("{s:s, s:s}", "trusted", "runsc", "untrusted", "runsc"));
    SCOPED(project_release) Project *narrowed = project_with(project, changes);
    return engine_spec(call->engine, "export", narrowed);
}

int call_export(Call *call, IncidentTxn *txn, Error *err) {
    const Incident *incident = &txn->incident;
    SCOPED(json_release) json_t *spec = export_spec(call, txn->project);

    if (!project_is_configured(txn->project))
        return error_set(err, -EALREADY, "the project '%s' is no longer in the configuration", incident->project);
    if (json_is_null(json_object_get(incident->row, "trusted")))
        return error_set(err, -EALREADY, "incident %" PRId64 " is %s, and no repair of it has ended", incident->id,
                         incident_state_name(incident->now.state));
    json_object_update_new(spec, json_pack("{s:s, s:s, s:s*}", "ref", incident->ref, "commit", incident->now.base,
                                           "checkout", incident->checkout));
    json_object_set(spec, "job_choice", json_object_get(incident->failure, "job_choice"));
    call->result = json_pack("{s:b, s:s*, s:O*}", "trusted", incident->trusted, "checkout", incident->checkout,
                             "failed_check", json_object_get(incident->failure, "failed_check"));
    int r = json_get_text(call->request, "candidate") ? shell_candidate(call, txn, spec, err) : 0;
    if (r < 0)
        return r;
    audit_record(txn->db, &(AuditEntry){call->person, call->via, "shell", incident->project,
                                        .detail = json_get_text(call->request, "candidate"), .incident = incident->id});
    return call_job_start(call, spec, EXPORT_TIMEOUT, job_result_merge, err);
}

int call_export_project(Call *call, Error *err) {
    const char *name = json_get_label(call->request, "project");

    int r = call_project_require(call, name, err);
    if (r < 0)
        return r;
    const Project *project = engine_project(call->engine, name);
    SCOPED(json_release) json_t *spec = export_spec(call, project);
    json_set_text(spec, "ref", project->ref);
    r = call_audit_commit(call, "shell", name, project->ref, err);
    if (r < 0)
        return r;
    call->result = json_pack("{s:b}", "trusted", true);
    return call_job_start(call, spec, EXPORT_TIMEOUT, job_result_merge, err);
}

int call_unexport(Call *call, Error *err) {
    const char *name = json_get_label(call->request, "export");
    SCOPED(fd_release) int fd = job_exports_open(call->engine->state);

    return fd >= 0 && text_is_name(name) ? tree_remove(fd, name, err) : error_set(err, -EINVAL, "that is no export");
}
