#include "base/quantity.h"
#include "base/text.h"
#include "forge/forge.h"
#include "hooks/reduce.h"
#include "hooks/signature.h"

#define REQUEST_REFS "refs/merge-requests/"

static const Shape titled[] = {WANT("title"), {0}};

/* clang-format off */
static const Shape attributes_shape[] = {
    WANT("id"), WANT("iid"), WANT("action"), WANT("state"), WANT("url"), WANT("created_at"), WANT("updated_at"),
    WANT("name"), WANT("ref"), WANT("tag"), WANT("sha"), WANT("source"), WANT("status"), WANT("finished_at"),
    WANT("source_branch"), WANT("target_branch"), WANT("source_project_id"), WANT("target_project_id"), WANT("oldrev"),
    WANT_IN("last_commit", WANT("id")),
    WANT("note"), WANT("noteable_type"), WANT("system"), WANT("author_id"), WANT("confidential"), {0},
};

static const Shape gitlab_shape[] = {
    WANT("object_kind"), WANT_IN("project", WANT("path_with_namespace")), WANT_IN("user", WANT("id"), WANT("username")),
    WANT_AS("object_attributes", attributes_shape), WANT_AS("merge_request", attributes_shape),
    WANT_IN("issue", WANT("iid"), WANT("confidential")),
    WANT_IN("builds", WANT("id"), WANT("name"), WANT("status"), WANT("allow_failure"), WANT("failure_reason")),
    WANT("ref"), WANT("before"), WANT("after"), WANT("user_id"), WANT("user_username"),
    WANT("sha"), WANT("tag"), WANT("pipeline_id"), WANT("build_id"), WANT("build_name"), WANT("build_status"),
    WANT("build_allow_failure"), WANT("build_failure_reason"), WANT("build_finished_at"),
    WANT_AS("labels", titled), WANT_IN("changes", WANT_IN("labels", WANT_AS("previous", titled), WANT_AS("current", titled))),
    {0},
};
/* clang-format on */

/* The secret decides the scheme, so that a sender cannot choose the weaker one. */
static int gitlab_authenticate(const HookRequest *request, const Buffer *secret, Error *err) {
    return text_after(buffer_text(secret), SIGNING_TOKEN_PREFIX)
               ? signature_check_standard(request, secret, realtime_usec(), err)
               : signature_check_token(request, "X-Gitlab-Token", secret, err);
}

/* NULL if the status is no verdict. Old versions, and jobs that other systems report, give no reason. */
static const char *conclusion_of(const char *status, const char *reason) {
    if (text_equal(status, "success"))
        return "success";
    if (text_equal(status, "canceled"))
        return "cancelled";
    if (!text_equal(status, "failed"))
        return NULL;
    if (!*reason || text_equal(reason, "script_failure") || text_equal(reason, "unknown_failure"))
        return "failure";
    return text_equal(reason, "job_execution_timeout") ? "timed_out" : "infrastructure";
}

static void request_link(json_t *event, const json_t *request) {
    reduce_id(event, "pull", path_id(request, "iid"));
    reduce_branch(event, "base_ref", path_text(request, "target_branch"));
    reduce_origin(event, reduce_origin_of(path_id(request, "source_project_id"), path_id(request, "target_project_id")),
                  path_text(request, "source_branch"));
}

/* Starts the EVENT of a pipeline or a job: both have "ref", "tag" and "sha". */
static json_t *outcome_start(const json_t *subject, const char *unit, const char *name, const char *status,
                             const char *reason) {
    const char *ref = path_text(subject, "ref"), *conclusion = conclusion_of(status, reason);
    int64_t number = reduce_number_in(ref, REQUEST_REFS);

    if (!conclusion)
        return event_ignored("the %s's status is '%.60s'", unit, status);
    if (json_get_bool(subject, "tag"))
        return event_ignored("the %s is a tag's", unit);
    if (number > 0 && text_ends_with(ref, "/train"))
        return event_ignored("the %s belongs to a merge train", unit);

    json_t *event = reduce_outcome(unit, name, conclusion, path_text(subject, "sha"));
    reduce_id(event, "pull", number);
    if (number > 0)
        json_set_text(event, "tested", text_ends_with(ref, "/merge") ? "merged" : "head");
    return event;
}

/* Lists the jobs that made a pipeline fail. If none of them failed by its own commands, the pipeline did not either. */
static void builds_add(json_t *event, const json_t *builds) {
    bool by_code = false, by_time = false, by_other = false;

    FOR_EACH_ITEM (build, builds) {
        const char *reason = path_text(build, "failure_reason"), *name = path_text(build, "name");
        const char *conclusion = conclusion_of(path_text(build, "status"), reason);
        by_code |= json_is_null(build); /* Past the scanner's budget, so it may have. */
        if (!path_is(build, "status", "failed") || json_get_bool(build, "allow_failure") || forge_status_is_own(name))
            continue;
        reduce_job(event, path_id(build, "id"), name, conclusion, reason);
        by_code |= text_equal(conclusion, "failure");
        by_time |= text_equal(conclusion, "timed_out");
        by_other = true;
    }
    if (!by_code && by_other)
        json_set_text(event, "conclusion", by_time ? "timed_out" : "infrastructure");
}

static json_t *pipeline_reduce(const json_t *payload, const json_t *pipeline) {
    const json_t *request = json_object_get(payload, "merge_request");
    const char *ref = path_text(pipeline, "ref"), *source = path_text(pipeline, "source");
    json_t *event = outcome_start(pipeline, "run", path_text(pipeline, "name"), path_text(pipeline, "status"), "");

    if (json_is_object(request)) {
        request_link(event, request);
    } else if (strstr(source, "request_event") || text_equal(source, "parent_pipeline") || text_after(ref, "refs/")) {
        reduce_origin(event, "unknown", text_after(ref, "refs/") ? "" : ref);
    } else {
        reduce_origin(event, "branch", ref);
        json_set_text(event, "tested", "head");
    }
    if (path_is(pipeline, "status", "failed"))
        builds_add(event, json_object_get(payload, "builds"));
    reduce_id(event, "run", path_id(pipeline, "id"));
    reduce_time(event, path_text(pipeline, "finished_at"));
    return event;
}

static json_t *job_reduce(const json_t *payload) {
    const char *name = path_text(payload, "build_name"), *status = path_text(payload, "build_status");
    const char *reason = path_text(payload, "build_failure_reason"), *ref = path_text(payload, "ref");

    if (json_get_bool(payload, "build_allow_failure"))
        return event_ignored("the job is allowed to fail");
    json_t *event = outcome_start(payload, "job", name, status, reason);
    if (path_is(event, "kind", "failure"))
        reduce_job(event, path_id(payload, "build_id"), name, path_text(event, "conclusion"), reason);
    reduce_origin(event, "unknown", text_after(ref, "refs/") ? "" : ref);
    reduce_id(event, "run", path_id(payload, "pipeline_id"));
    reduce_id(event, "job", path_id(payload, "build_id"));
    reduce_time(event, path_text(payload, "build_finished_at"));
    return event;
}

static json_t *labels_added(const json_t *now, const json_t *before) {
    SCOPED(json_release) json_t *old = json_object();
    json_t *names = json_array();

    FOR_EACH_ITEM (label, before)
        json_object_set(old, path_text(label, "title"), json_true());
    FOR_EACH_ITEM (label, now) {
        const char *title = path_text(label, "title");
        if (*title && !json_object_get(old, title) && json_array_size(names) < EVENT_LIST_LIMIT)
            json_array_append_new(names, event_text(title, EVENT_TEXT_LIMIT));
    }
    return names;
}

static json_t *labels_changed(const json_t *payload) {
    return labels_added(path_value(payload, "changes.labels.current"), path_value(payload, "changes.labels.previous"));
}

static bool is_opening(const json_t *subject) {
    return path_is(subject, "action", "open") || path_is(subject, "action", "reopen");
}

static const char *request_action(const json_t *request, const json_t *labels) {
    if (is_opening(request))
        return "opened";
    if (path_is(request, "action", "close"))
        return "closed";
    if (path_is(request, "action", "merge"))
        return "merged";
    if (!path_is(request, "action", "update"))
        return NULL;
    if (*path_text(request, "oldrev"))
        return "updated";
    return json_array_size(labels) > 0 ? "labeled" : NULL;
}

static json_t *request_reduce(const json_t *payload, const json_t *request) {
    SCOPED(json_release) json_t *labels = labels_changed(payload);
    const char *action = request_action(request, labels);

    if (!action)
        return event_ignored("the merge request's '%.60s' brings no commit or label", path_text(request, "action"));
    json_t *event = json_pack("{s:s, s:s}", "kind", "pull", "action", action);
    request_link(event, request);
    reduce_head(event, path_text(request, "last_commit.id"));
    reduce_time(event, path_text(request, "updated_at"));
    if (text_equal(action, "labeled"))
        json_object_set(event, "labels", labels);
    return event;
}

static json_t *issue_reduce(const json_t *payload, const json_t *issue) {
    json_t *event = reduce_issue(path_id(issue, "iid"), !path_is(issue, "state", "closed"),
                                 is_opening(issue) ? labels_added(json_object_get(payload, "labels"), NULL)
                                                   : labels_changed(payload));

    reduce_time(event, path_text(issue, "updated_at"));
    return event;
}

static json_t *note_reduce(const json_t *payload, const json_t *note) {
    bool on_request = path_is(note, "noteable_type", "MergeRequest");

    if (!on_request && !path_is(note, "noteable_type", "Issue"))
        return event_ignored("the comment is not on a merge request or an issue");
    if (json_get_bool(note, "system"))
        return event_ignored("the comment is GitLab's own");
    if (*path_text(note, "action") && !path_is(note, "action", "create"))
        return event_ignored("only new comments count, and this one was edited");

    json_t *event =
        reduce_comment(on_request ? "pull" : "issue", path_id(payload, on_request ? "merge_request.iid" : "issue.iid"),
                       path_id(note, "id"), path_text(note, "note"));
    reduce_actor(event, path_id(note, "author_id") ?: path_id(payload, "user.id"), path_text(payload, "user.username"));
    reduce_time(event, path_text(note, "created_at"));
    return event;
}

static json_t *kind_reduce(const char *kind, const json_t *payload, const json_t *subject) {
    /* A fix would tell everyone what it is about. */
    if (json_get_bool(subject, "confidential") || json_is_true(path_value(payload, "issue.confidential")))
        return event_ignored("it is confidential");
    if (text_equal(kind, "pipeline"))
        return pipeline_reduce(payload, subject);
    if (text_equal(kind, "build"))
        return job_reduce(payload);
    if (text_equal(kind, "push"))
        return reduce_push(path_text(payload, "ref"), path_text(payload, "before"), path_text(payload, "after"));
    if (text_equal(kind, "merge_request"))
        return request_reduce(payload, subject);
    if (text_equal(kind, "issue"))
        return issue_reduce(payload, subject);
    if (text_equal(kind, "note"))
        return note_reduce(payload, subject);
    return event_ignored("darn does not use '%.60s' events", kind);
}

/* The body says what it is, and unlike the header it can be signed. */
static json_t *gitlab_reduce(const char *name, const json_t *payload) {
    const json_t *subject = json_object_get(payload, "object_attributes");
    json_t *event = kind_reduce(json_get_text(payload, "object_kind") ?: name, payload, subject);

    reduce_text(event, "repo", path_text(payload, "project.path_with_namespace"));
    reduce_url(event, path_text(subject, "url"));
    if (path_is(event, "kind", "push"))
        reduce_actor(event, path_id(payload, "user_id"), path_text(payload, "user_username"));
    else if (!json_object_get(event, "actor"))
        reduce_actor(event, path_id(payload, "user.id"), path_text(payload, "user.username"));
    return event;
}

static int gitlab_parse(const HookRequest *request, HookEvent *ret_event, Error *err) {
    return reduce_request(request, "unnamed", gitlab_shape, gitlab_reduce, ret_event, err);
}

const HookSource hook_gitlab = {
    .kind = {"gitlab", hook_options},
    .body_limit = HOOK_BODY_LIMIT,
    .authenticate = gitlab_authenticate,
    .parse = gitlab_parse,
};
