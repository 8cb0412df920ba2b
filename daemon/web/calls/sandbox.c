#include "web/calls/sandbox.h"

#include "base/quantity.h"
#include "base/text.h"

#define QUICK_TIMEOUT (2 * USEC_PER_MINUTE)
#define CREATE_TIMEOUT (2 * USEC_PER_HOUR)

static void on_job_end(void *userdata, const JobEnd *end) {
    Call *call = userdata;
    const char *refusal = json_get_text(end->result, "refusal");

    json_decref(call->result);
    call->result = json_incref(json_object_get(end->result, "value"));
    if (!end->result || refusal)
        (void) error_set(&call->job_error, refusal ? -EALREADY : -EIO, "%s", refusal ?: end->error);
    runner_release(&call->job);
    engine_wake(call->engine);
}

/* Whether the job's result is there. If not, 'resume' is asked again, or 'err' says why it failed. */
static bool job_is_done(Call *call, CallFunction resume, Error *err) {
    call->resume = call->job ? resume : NULL;
    *err = call->job_error;
    return !call->job && err->code == 0;
}

static int job_begin(Call *call, json_t *spec, uint64_t timeout_usec, CallFunction resume, Error *err) {
    SCOPED(json_release) json_t *owned = spec;

    call->resume = resume;
    return runner_start(call->engine->event, owned, timeout_usec, (JobListener){NULL, on_job_end, call}, &call->job,
                        err);
}

static int await_list(Call *call, Error *err) {
    if (!job_is_done(call, await_list, err))
        return err->code;
    for (size_t i = json_array_size(call->result); i-- > 0;)
        if (roles_in(call->roles, json_get_text(json_array_get(call->result, i), "project")) == ROLE_NONE)
            json_array_remove(call->result, i);
    return 0;
}

int call_sandbox_list(Call *call, Error *err) {
    return job_begin(call, engine_spec(call->engine, "sandbox-list", NULL), QUICK_TIMEOUT, await_list, err);
}

/* The intent is audited before its effect, which no transaction can hold. */
static int intent_record(Call *call, const char *project, Error *err) {
    const char *parent = json_get_text(call->request, "sandbox"), *name = json_get_text(call->request, "name");
    SCOPED(memory_release) char *detail = xformat("%s%s%s", parent ?: "", parent && name ? " as " : "", name ?: "");

    db_begin(call->engine->db);
    call_audit_record(call, json_get_label(call->request, "call"), project, detail);
    return db_commit(call->engine->db, err);
}

static int await_change(Call *call, Error *err) {
    (void) job_is_done(call, await_change, err);
    return err->code;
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

    json_t *spec = engine_spec(call->engine, "sandbox-project", engine_project(call->engine, project));
    json_set_text(spec, "name", json_get_label(call->request, "name"));
    json_set_int(spec, "ttl", (int64_t) ttl_usec);
    return job_begin(call, spec, CREATE_TIMEOUT, await_change, err);
}

static const json_t *sandbox_named(const json_t *sandboxes, const char *name) {
    FOR_EACH_ITEM (sandbox, sandboxes)
        if (text_equal(json_get_text(sandbox, "name"), name))
            return sandbox;
    return NULL;
}

/* Only the list says whose the sandbox is. */
static int await_owner(Call *call, Error *err) {
    if (!job_is_done(call, await_owner, err))
        return err->code;

    const char *name = json_get_label(call->request, "sandbox");
    const json_t *sandbox = sandbox_named(call->result, name);
    const char *project = json_get_text(sandbox, "project");
    if (!sandbox || roles_in(call->roles, project) == ROLE_NONE)
        return error_set(err, CALL_MISSING, "there is no sandbox '%.64s'", name);
    int r = call_role_require(call, project, ROLE_ADMIN, err);
    if (r < 0 || (r = intent_record(call, project, err)) < 0)
        return r;

    json_t *spec = engine_spec(call->engine, "sandbox-change", NULL);
    json_object_update_new(spec, json_pack("{s:s, s:s*, s:s*}", "sandbox", name, "owner", project, "fork",
                                           json_get_text(call->request, "name")));
    return job_begin(call, spec, QUICK_TIMEOUT, await_change, err);
}

int call_sandbox_change(Call *call, Error *err) {
    bool forks = text_equal(json_get_text(call->request, "call"), "sandbox-fork");

    if (forks != (json_get_text(call->request, "name") != NULL))
        return error_set(err, -EINVAL, "a fork needs a 'name', and a removal takes none");
    int r = name_check(call, err);
    return r < 0 ? r
                 : job_begin(call, engine_spec(call->engine, "sandbox-list", NULL), QUICK_TIMEOUT, await_owner, err);
}
