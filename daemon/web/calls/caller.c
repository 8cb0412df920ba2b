/* What calls share: the caller's roles, the audit log, jobs and pages. */
#include "base/text.h"
#include "web/calls/handlers.h"

#define USUAL_PAGE 50
#define LARGEST_PAGE 500

int call_role_require(const Call *call, const char *project, Role role, Error *err) {
    if (roles_in(call->roles, project) >= role)
        return 0;
    return error_set(err, CALL_FORBIDDEN, "%s lacks the role %s in %.64s", call->person, role_name(role),
                     project ?: "every project");
}

int call_project_require(const Call *call, const char *name, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    if (project_is_configured(engine_project(call->engine, name)))
        return 0;
    FOR_EACH_PROJECT (project, call->engine)
        if (roles_in(call->roles, project->name) != ROLE_NONE)
            strings_add(&names, project->name);
    const char *nearest = text_nearest(name, &names);
    return error_set(err, -EINVAL, "there is no project '%s'%s%s", name, nearest ? "; the nearest is " : "",
                     nearest ?: "");
}

json_t *call_projects(const Call *call) {
    const char *name = json_get_text(call->request, "project");

    if (name)
        return json_pack("[s*]", roles_in(call->roles, name) != ROLE_NONE ? name : NULL);
    if (roles_in(call->roles, NULL) != ROLE_NONE)
        return NULL;
    json_t *names = json_array();
    FOR_EACH_PAIR (project, role, call->roles)
        json_array_append_new(names, json_string(project));
    return names;
}

void call_audit_record(const Call *call, const char *action, const char *project, const char *detail) {
    audit_record(call->engine->db, &(AuditEntry){call->person, call->via, action, project, .detail = detail});
}

int call_audit_commit(const Call *call, const char *action, const char *project, const char *detail, Error *err) {
    db_begin(call->engine->db);
    call_audit_record(call, action, project, detail);
    return db_commit(call->engine->db, err);
}

static void on_job_end(void *userdata, const JobEnd *end) {
    Call *call = userdata;

    json_decref(call->job_result);
    call->job_result = json_incref((json_t *) end->result);
    if (!end->result)
        (void) error_set(&call->job_error, -EIO, "%s", end->error);
    runner_release(&call->job);
    engine_wake(call->engine);
}

static int await_job(Call *call, Error *err) {
    if (call->job) {
        call->resume = await_job;
        return 0;
    }
    *err = call->job_error;
    return err->code ?: call->after_job(call, err);
}

int call_job_start(Call *call, const json_t *spec, uint64_t timeout_usec, CallFunction after_job, Error *err) {
    call->resume = await_job;
    call->after_job = after_job;
    return runner_start(call->engine->event, spec, timeout_usec, (JobListener){NULL, on_job_end, call}, &call->job,
                        err);
}

int call_page(const Call *call, Page *ret_page, Error *err) {
    int64_t limit = json_object_get(call->request, "limit") ? json_get_int(call->request, "limit") : USUAL_PAGE;

    if (limit < 1 || limit > LARGEST_PAGE)
        return error_set(err, -EINVAL, "'limit' must be from 1 to %d", LARGEST_PAGE);
    *ret_page = (Page){json_get_int(call->request, "before") ?: INT64_MAX, limit};
    return 0;
}

json_t *page_result(const Page *page, const char *key, json_t *rows) {
    bool more = json_array_remove(rows, (size_t) page->limit) == 0;
    json_t *last = json_array_get(rows, (size_t) page->limit - 1);

    return json_pack("{s:o, s:O?}", key, rows, "next", more ? json_object_get(last, "id") : NULL);
}
