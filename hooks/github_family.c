#include "hooks/github_family.h"

#include "base/text.h"
#include "forge/forge.h"

static const Shape user[] = {WANT("id"), WANT("login"), WANT("username"), {0}};
static const Shape repository[] = {WANT("id"), WANT("full_name"), WANT("default_branch"), {0}};
static const Shape named[] = {WANT("name"), {0}};
static const Shape side[] = {WANT("ref"), WANT("sha"), WANT("repo_id"), WANT_IN("repo", WANT("id")), {0}};

/* clang-format off */
const Shape github_family_pull_shape[] = {
    WANT("number"), WANT("state"), WANT("merged"), WANT("html_url"), WANT("updated_at"),
    WANT_AS("head", side), WANT_AS("base", side), WANT_AS("labels", named), {0},
};

static const Shape subject_shape[] = {
    WANT("id"), WANT("run_id"), WANT("run_attempt"), WANT("name"), WANT("event"), WANT("path"), WANT("conclusion"),
    WANT("head_sha"), WANT("head_branch"), WANT("html_url"), WANT("completed_at"), WANT("updated_at"),
    WANT_IN("head_repository", WANT("id")), WANT_AS("pull_requests", github_family_pull_shape), WANT_AS("app", named),
    WANT_IN("check_suite", WANT("head_branch")), {0},
};

const Shape github_family_shape[] = {
    WANT("action"), WANT_AS("repository", repository), WANT_AS("sender", user),
    WANT("ref"), WANT("before"), WANT("after"),
    WANT("id"), WANT("sha"), WANT("state"), WANT("context"), WANT("description"), WANT("target_url"), WANT("updated_at"),
    WANT_IN("branches", WANT("name"), WANT_IN("commit", WANT("sha"))),
    WANT("number"), WANT("is_pull"), WANT_AS("pull_request", github_family_pull_shape), WANT_AS("label", named),
    WANT_IN("issue", WANT("number"), WANT("state"), WANT("html_url"), WANT("updated_at"), WANT("pull_request"),
            WANT_AS("labels", named)),
    WANT_IN("comment", WANT("id"), WANT("body"), WANT("html_url"), WANT("created_at"), WANT_AS("user", user)),
    WANT_AS("workflow_run", subject_shape), WANT_AS("workflow_job", subject_shape), WANT_AS("workflow", named),
    WANT_AS("check_run", subject_shape), WANT_AS("check_suite", subject_shape),
    WANT_IN("run", WANT("id"), WANT("workflow_id"), WANT("commit_sha"), WANT("event"), WANT("trigger_event"),
            WANT("event_payload"), WANT("is_fork_pull_request"), WANT("is_ref_deleted"), WANT("status"),
            WANT("html_url"), WANT("stopped"), WANT_AS("trigger_user", user), WANT_AS("repository", repository)),
    {0},
};
/* clang-format on */

static void actor_set(json_t *event, const json_t *person) {
    reduce_actor(event, path_id(person, "id"), json_get_text(person, "login") ?: path_text(person, "username"));
}

json_t *github_family_sign(json_t *event, const json_t *payload) {
    reduce_text(event, "repo", path_text(payload, "repository.full_name"));
    if (!json_object_get(event, "actor") && !path_is(event, "kind", "comment"))
        actor_set(event, path_value(payload, "sender") ?: path_value(payload, "trigger_user"));
    return event;
}

const char *github_family_conclusion(const char *word) {
    static const char *const words[][2] = {
        {"success", "success"},     {"failure", "failure"},     {"error", "failure"},
        {"timed_out", "timed_out"}, {"cancelled", "cancelled"}, {"startup_failure", "infrastructure"},
    };

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text_equal(word, words[i][0]))
            return words[i][1];
    return NULL;
}

json_t *github_family_trigger_refusal(const char *trigger) {
    if (TEXT_IS_ANY(trigger, "", "push", "pull_request", "pull_request_sync", "schedule", "workflow_dispatch",
                    "repository_dispatch"))
        return NULL;
    return event_ignored("runs started by '%.60s' do not test a branch or a pull request", trigger);
}

json_t *github_family_outcome(const json_t *payload, const json_t *subject, const char *unit, const char *name) {
    const char *word = path_text(subject, "conclusion"), *conclusion = github_family_conclusion(word);
    const char *branch = json_get_text(subject, "head_branch") ?: path_text(subject, "check_suite.head_branch");

    if (!path_is(payload, "action", "completed"))
        return event_ignored("the %s has not completed", unit);
    if (!conclusion)
        return event_ignored("the %s ended as '%.60s', which is neither a pass nor a failure", unit, word);
    if (text_after(branch, "gh-readonly-queue/"))
        return event_ignored("the %s belongs to a merge queue", unit);

    json_t *event = reduce_outcome(unit, name, conclusion, path_text(subject, "head_sha"));
    reduce_id(event, "attempt", path_id(subject, "run_attempt"));
    reduce_time(event, json_get_text(subject, "completed_at") ?: path_text(subject, "updated_at"));
    reduce_url(event, path_text(subject, "html_url"));
    if (!text_equal(unit, "run"))
        reduce_origin(event, "unknown", branch);
    if (text_equal(unit, "job") || text_equal(unit, "check")) {
        reduce_id(event, "job", path_id(subject, "id"));
        reduce_job(event, path_id(subject, "id"), name, conclusion, NULL);
    }
    reduce_id(event, "run", path_id(subject, text_equal(unit, "run") ? "id" : "run_id"));
    return event;
}

static int64_t side_repository(const json_t *pull, const char *key) {
    const json_t *end = json_object_get(pull, key);
    return path_id(end, "repo.id") ?: path_id(end, "repo_id");
}

const json_t *github_family_pull_find(const json_t *payload, const json_t *subject) {
    int64_t head = path_id(subject, "head_repository.id");
    const json_t *found = NULL;

    FOR_EACH_ITEM (pull, json_object_get(subject, "pull_requests")) {
        if (!path_is(pull, "head.sha", path_text(subject, "head_sha")) ||
            side_repository(pull, "base") != path_id(payload, "repository.id") ||
            (head > 0 && side_repository(pull, "head") != head))
            continue;
        if (found)
            return NULL;
        found = pull;
    }
    return found;
}

void github_family_pull_link(json_t *event, const json_t *pull) {
    reduce_id(event, "pull", path_id(pull, "number"));
    reduce_branch(event, "base_ref", path_text(pull, "base.ref"));
    reduce_sha(event, "base_sha", path_text(pull, "base.sha"));
}

void github_family_pull_origin(json_t *event, const json_t *pull) {
    const char *branch = path_text(pull, "head.ref");
    /* Gitea lets strangers push a pull request without a branch or a fork, and then names the pull's own ref. */
    bool branchless = text_after(branch, "refs/pull/");

    reduce_origin(event,
                  branchless ? "fork" : reduce_origin_of(side_repository(pull, "head"), side_repository(pull, "base")),
                  branchless ? "" : branch);
}

/* GitHub names the label that was added, and the others only say that the labels changed. */
static json_t *labels_read(const json_t *payload, const json_t *subject) {
    json_t *names = json_array();

    if (path_is(payload, "action", "labeled") && *path_text(payload, "label.name"))
        json_array_append_new(names, event_text(path_text(payload, "label.name"), EVENT_TEXT_LIMIT));
    else
        FOR_EACH_ITEM (label, json_object_get(subject, "labels"))
            if (*path_text(label, "name") && json_array_size(names) < EVENT_LIST_LIMIT)
                json_array_append_new(names, event_text(path_text(label, "name"), EVENT_TEXT_LIMIT));
    return names;
}

static bool is_labelling(const char *action) {
    return text_equal(action, "labeled") || text_equal(action, "label_updated");
}

static const char *pull_action(const char *word, const json_t *pull) {
    if (text_equal(word, "opened") || text_equal(word, "reopened"))
        return "opened";
    if (text_equal(word, "synchronize") || text_equal(word, "synchronized"))
        return "updated";
    if (text_equal(word, "closed"))
        return json_get_bool(pull, "merged") ? "merged" : "closed";
    return is_labelling(word) ? "labeled" : NULL;
}

static json_t *pull_reduce(const json_t *payload) {
    const json_t *pull = json_object_get(payload, "pull_request");
    const char *word = path_text(payload, "action"), *action = pull_action(word, pull);

    if (!action)
        return event_ignored("the pull request's action is '%.60s'", word);
    json_t *event = json_pack("{s:s, s:s}", "kind", "pull", "action", action);
    reduce_id(event, "pull", path_id(payload, "number"));
    github_family_pull_link(event, pull);
    github_family_pull_origin(event, pull);
    reduce_head(event, path_text(pull, "head.sha"));
    reduce_time(event, path_text(pull, "updated_at"));
    reduce_url(event, path_text(pull, "html_url"));
    if (is_labelling(word))
        json_object_set_new(event, "labels", labels_read(payload, pull));
    return event;
}

static json_t *issue_reduce(const json_t *payload) {
    const json_t *issue = json_object_get(payload, "issue");
    const char *action = path_text(payload, "action");

    if (!is_labelling(action) && !text_equal(action, "opened") && !text_equal(action, "reopened"))
        return event_ignored("the issue's action is '%.60s'", action);
    json_t *event =
        reduce_issue(path_id(issue, "number"), !path_is(issue, "state", "closed"), labels_read(payload, issue));
    reduce_time(event, path_text(issue, "updated_at"));
    reduce_url(event, path_text(issue, "html_url"));
    return event;
}

static json_t *comment_reduce(const json_t *payload) {
    const json_t *comment = json_object_get(payload, "comment");
    bool on_pull = json_get_bool(payload, "is_pull") || json_is_object(path_value(payload, "issue.pull_request"));

    if (!path_is(payload, "action", "created"))
        return event_ignored("only new comments count, and this one was %.60s", path_text(payload, "action"));
    json_t *event = reduce_comment(on_pull ? "pull" : "issue", path_id(payload, "issue.number"), path_id(comment, "id"),
                                   path_text(comment, "body"));
    actor_set(event, json_object_get(comment, "user"));
    reduce_time(event, path_text(comment, "created_at"));
    reduce_url(event, path_text(comment, "html_url"));
    return event;
}

/* GitHub lists branches that merely contain the commit too. */
static const char *status_branch(const json_t *payload) {
    const char *found = NULL;

    FOR_EACH_ITEM (branch, json_object_get(payload, "branches"))
        if (path_is(branch, "commit.sha", path_text(payload, "sha")))
            found = found ? "" : path_text(branch, "name");
    return found ?: "";
}

static json_t *status_reduce(const json_t *payload) {
    const char *name = path_text(payload, "context"),
               *conclusion = github_family_conclusion(path_text(payload, "state"));

    if (forge_status_is_own(name))
        return event_ignored("the status is darn's own");
    if (!conclusion)
        return event_ignored("the status is '%.60s'", path_text(payload, "state"));
    /* Gitea Actions has no other way to say so. */
    if (text_equal(conclusion, "failure") && path_is(payload, "description", "Has been cancelled"))
        conclusion = "cancelled";

    json_t *event = reduce_outcome("status", name, conclusion, path_text(payload, "sha"));
    reduce_origin(event, "unknown", status_branch(payload));
    reduce_job(event, 0, name, conclusion, NULL);
    reduce_id(event, "salt", path_id(payload, "id"));
    reduce_time(event, path_text(payload, "updated_at"));
    reduce_url(event, path_text(payload, "target_url"));
    return event;
}

json_t *github_family_reduce(const char *name, const json_t *payload) {
    if (text_equal(name, "push"))
        return reduce_push(path_text(payload, "ref"), path_text(payload, "before"), path_text(payload, "after"));
    if (text_equal(name, "pull_request"))
        return pull_reduce(payload);
    if (text_equal(name, "issues"))
        return issue_reduce(payload);
    if (text_equal(name, "issue_comment"))
        return comment_reduce(payload);
    if (text_equal(name, "status"))
        return status_reduce(payload);
    if (text_equal(name, "workflow_job"))
        return github_family_outcome(payload, json_object_get(payload, name), "job",
                                     path_text(payload, "workflow_job.name"));
    return event_ignored("darn does not use '%.60s' events", name);
}

int github_family_parse(const HookRequest *request, const char *header, Reducer reducer, HookEvent *ret_event,
                        Error *err) {
    const char *name = request->header(request->userdata, header);

    if (text_empty(name))
        return error_set(err, -EBADMSG, "the header %s is missing", header);
    return reduce_request(request, name, github_family_shape, reducer, ret_event, err);
}
