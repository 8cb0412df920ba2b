/* The calls on the named sandboxes of darnd's user. The service blocks, so each is a job. A sandbox belongs to the
 * project that it was made from; any other needs a role in every project. */
#include "base/quantity.h"
#include "base/text.h"
#include "web/calls/handlers.h"

#define QUICK_TIMEOUT (2 * USEC_PER_MINUTE)
#define CREATE_TIMEOUT (2 * USEC_PER_HOUR)

static int job_value_take(Call *call, Error *err) {
    const char *refusal = json_get_text(call->job_result, "refusal");

    json_decref(call->result);
    call->result = json_incref(json_object_get(call->job_result, "value"));
    return refusal ? error_set(err, -EALREADY, "%s", refusal) : 0;
}

static int list_start(Call *call, CallFunction after_job, Error *err) {
    SCOPED(json_release) json_t *spec = engine_spec(call->engine, "sandbox-list", NULL);
    return call_job_start(call, spec, QUICK_TIMEOUT, after_job, err);
}

static int list_filter(Call *call, Error *err) {
    if (job_value_take(call, err) < 0)
        return -EALREADY;
    for (size_t i = json_array_size(call->result); i-- > 0;)
        if (roles_in(call->roles, json_get_text(json_array_get(call->result, i), "project")) == ROLE_NONE)
            json_array_remove(call->result, i);
    return 0;
}

int call_sandbox_list(Call *call, Error *err) {
    return list_start(call, list_filter, err);
}

static int intent_record(Call *call, const char *project, Error *err) {
    const char *parent = json_get_text(call->request, "sandbox"), *name = json_get_text(call->request, "name");
    SCOPED(memory_release) char *detail = xformat("%s%s%s", parent ?: "", parent && name ? " as " : "", name ?: "");

    return call_audit_commit(call, json_get_label(call->request, "call"), project, detail, err);
}

static int name_check(const Call *call, Error *err) {
    const char *name = json_get_text(call->request, "name");

    if (name && (!text_is_name(name) || text_after(name, "warm-")))
        return error_set(err, -EINVAL,
                         "'%.80s' cannot name a sandbox: use up to 64 letters, digits, '.', '_' and '-', starting with "
                         "a letter or digit, and not with 'warm-'",
                         name);
    return 0;
}

int call_sandbox_create(Call *call, Error *err) {
    const char *project = json_get_label(call->request, "project"), *ttl = json_get_text(call->request, "ttl");
    uint64_t ttl_usec = USEC_PER_DAY;

    int r = call_project_require(call, project, err);
    if (r < 0 || (r = name_check(call, err)) < 0)
        return r;
    if (ttl && (duration_parse(ttl, &ttl_usec, err) < 0 || ttl_usec < USEC_PER_SEC))
        return error_set(err, -EINVAL, "'ttl' must be a duration of at least a second, as in 1h");
    r = intent_record(call, project, err);
    if (r < 0)
        return r;

    SCOPED(json_release)
    json_t *spec = engine_spec(call->engine, "sandbox-project", engine_project(call->engine, project));
    json_set_text(spec, "name", json_get_label(call->request, "name"));
    json_set_int(spec, "ttl", (int64_t) ttl_usec);
    return call_job_start(call, spec, CREATE_TIMEOUT, job_value_take, err);
}

/* Only the list says whose the sandbox is. */
static int change_start(Call *call, Error *err) {
    if (job_value_take(call, err) < 0)
        return -EALREADY;

    const char *name = json_get_label(call->request, "sandbox");
    const json_t *sandbox = json_find(call->result, "name", name);
    const char *project = json_get_text(sandbox, "project");
    if (!sandbox || roles_in(call->roles, project) == ROLE_NONE)
        return error_set(err, CALL_MISSING, "there is no sandbox '%.64s'", name);
    int r = call_role_require(call, project, ROLE_ADMIN, err);
    if (r < 0 || (r = intent_record(call, project, err)) < 0)
        return r;

    SCOPED(json_release) json_t *spec = engine_spec(call->engine, "sandbox-change", NULL);
    json_object_update_new(spec, json_pack("{s:s, s:s*, s:s*}", "sandbox", name, "owner", project, "fork",
                                           json_get_text(call->request, "name")));
    return call_job_start(call, spec, QUICK_TIMEOUT, job_value_take, err);
}

int call_sandbox_change(Call *call, Error *err) {
    bool forks = text_equal(json_get_text(call->request, "call"), "sandbox-fork");

    if (forks != (json_get_text(call->request, "name") != NULL))
        return error_set(err, -EINVAL, "a fork needs a 'name', and a removal takes none");
    int r = name_check(call, err);
    return r < 0 ? r : list_start(call, change_start, err);
}
