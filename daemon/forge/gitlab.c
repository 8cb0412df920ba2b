#include <sys/param.h>

#include "base/quantity.h"
#include "base/text.h"
#include "forge/pipelines.h"
#include "forge/shape.h"

#define DEVELOPER 30
/* A note moves its thread's time only if that is more than a minute old. */
#define TOUCH_LAG_USEC (2 * USEC_PER_MINUTE)

static const char *threads_of(ForgeThread thread) {
    return thread == FORGE_PULL ? "merge_requests" : "issues";
}

static int can_write(Forge *forge, const json_t *user, bool *ret_can, Error *err) {
    SCOPED(json_release) json_t *member = NULL;

    int r = api_get(forge, &member, err, "members/all/%" PRId64, json_get_int(user, "id"));
    *ret_can = json_get_int(member, "access_level") >= DEVELOPER &&
               text_equal(json_get_text(member, "state") ?: "active", "active") &&
               text_equal(json_get_text(member, "membership_state") ?: "active", "active");
    return r;
}

static int repository(Forge *forge, json_t **ret_repository, Error *err) {
    SCOPED(json_release) json_t *item = NULL, *self = NULL;
    bool can_push = false;

    int r = api_call(forge, &(ApiCall){.path = ""}, &item, err);
    if (r >= 0)
        r = forge_self(forge, &self, err);
    /* The project's own "permissions" leave out what comes from groups further up. */
    if (r >= 0)
        r = forge_can_write(forge, self, &can_push, err);
    if (r < 0)
        return r;
    *ret_repository =
        json_pack("{s:I, s:s, s:s, s:s, s:s, s:b, s:b}", "id", (json_int_t) json_get_int(item, "id"), "name",
                  json_get_label(item, "path_with_namespace"), "url", json_get_label(item, "web_url"), "clone_url",
                  json_get_label(item, "http_url_to_repo"), "default_branch", json_get_label(item, "default_branch"),
                  "private", !text_equal(json_get_text(item, "visibility"), "public"), "can_push",
                  can_push && !json_get_bool(item, "archived"));
    return 0;
}

static json_t *pull_shape(const Forge *forge, const json_t *item) {
    const json_t *pipeline = json_object_get(item, "head_pipeline");
    int64_t source = json_get_int(item, "source_project_id"), number = json_get_int(item, "iid");
    bool ours = source != 0 && source == json_get_int(item, "target_project_id");
    json_t *pull = shape_thread(item);
    bool open = text_equal(json_get_text(pull, "state"), "open");

    if (text_equal(json_get_text(item, "state"), "merged"))
        json_set_text(pull, "state", "merged");
    json_object_set_new(pull, "draft", json_boolean(json_get_bool(item, "draft")));
    json_set_text(pull, "origin", ours ? "branch" : "fork");
    json_set_text(pull, "head_sha", json_get_label(item, "sha"));
    json_set_text(pull, "head_ref", json_get_label(item, "source_branch"));
    json_set_text(pull, "base_ref", json_get_label(item, "target_branch"));
    json_set_text(pull, "base_sha", json_get_label(json_object_get(item, "diff_refs"), "start_sha"));
    json_object_set_new(pull, "fetch_ref", json_sprintf("refs/merge-requests/%" PRId64 "/head", number));
    json_object_set_new(pull, "can_push", json_boolean(open && ours));
    if (ours)
        json_object_set_new(pull, "head_url", json_sprintf("%s/%s.git", forge->options.url, forge->options.repo));
    if (open)
        json_object_set_new(pull, "merge_ref", json_sprintf("refs/merge-requests/%" PRId64 "/merge", number));
    if (open && pipelines_ref_is_merge(json_get_text(pipeline, "ref")))
        json_set_text(pull, "merge_sha", json_get_text(pipeline, "sha"));
    return pull;
}

static int pull_get(Forge *forge, int64_t number, json_t **ret_pull, Error *err) {
    SCOPED(json_release) json_t *item = NULL, *fork = NULL;

    int r = api_get(forge, &item, err, "merge_requests/%" PRId64, number);
    if (r < 0)
        return r;
    SCOPED(json_release) json_t *pull = pull_shape(forge, item);
    int64_t source = json_get_int(item, "source_project_id");
    if (source != 0 && text_equal(json_get_text(pull, "origin"), "fork"))
        r = api_optional(api_get(forge, &fork, err, "/projects/%" PRId64, source), err);
    if (r < 0)
        return r;
    if (json_get_text(fork, "http_url_to_repo")) {
        bool open = text_equal(json_get_text(pull, "state"), "open");
        json_set_text(pull, "head_url", json_get_text(fork, "http_url_to_repo"));
        json_object_set_new(pull, "can_push", json_boolean(open && json_get_bool(item, "allow_collaboration")));
    }
    *ret_pull = MOVE(pull);
    return 0;
}

static int pulls_get(Forge *forge, json_t **ret_pulls, Error *err) {
    return api_list(forge, &(ApiListing){.convert = pull_shape}, ret_pulls, err, "merge_requests?state=opened");
}

static int pulls_near(Forge *forge, const char *branch, json_t **ret_pulls, Error *err) {
    SCOPED(memory_release) char *name = api_escape(branch);

    return api_list(forge, &(ApiListing){.convert = pull_shape}, ret_pulls, err,
                    "merge_requests?state=all&source_branch=%s", name);
}

static int pull_create(Forge *forge, const ForgeProposal *proposal, json_t **ret_pull, Error *err) {
    SCOPED(json_release) json_t *item = NULL;
    json_t *body = json_pack("{s:s, s:s, s:s+, s:s}", "source_branch", proposal->head, "target_branch", proposal->base,
                             "title", proposal->draft ? "Draft: " : "", proposal->title, "description", proposal->body);

    int r = api_send(forge, "POST", body, &item, err, "merge_requests");
    if (r >= 0)
        *ret_pull = pull_shape(forge, item);
    return r;
}

static int pull_close(Forge *forge, int64_t number, Error *err) {
    return api_send(forge, "PUT", json_pack("{s:s}", "state_event", "close"), NULL, err, "merge_requests/%" PRId64,
                    number);
}

static int status_set(Forge *forge, const char *sha, const ForgeStatus *status, Error *err) {
    json_t *body = json_pack("{s:s, s:s, s:s, s:s*}", "name", FORGE_STATUS_NAME, "state",
                             text_equal(status->state, "failure") ? "failed" : status->state, "description",
                             status->description, "target_url", status->url);

    int r = api_send(forge, "POST", body, NULL, err, "statuses/%s", sha);
    /* It is pending already. */
    if (r != -EINVAL || !text_equal(status->state, "pending") || !strstr(err->message, "Cannot transition status"))
        return r;
    *err = (Error){0};
    return 0;
}

static json_t *note_shape(const Forge *forge, ForgeThread thread, int64_t number, const json_t *item) {
    int64_t id = json_get_int(item, "id"), created = shape_time(item, "created_at");
    json_t *url = json_sprintf("%s/%s/-/%s/%" PRId64 "#note_%" PRId64, forge->options.url, forge->options.repo,
                               threads_of(thread), number, id);

    return json_pack("{s:I, s:I, s:b, s:o, s:s, s:o, s:I, s:I}", "id", (json_int_t) id, "number", (json_int_t) number,
                     "pull", thread == FORGE_PULL, "author", shape_user(json_object_get(item, "author")), "body",
                     json_get_label(item, "body"), "url", url, "created", (json_int_t) created, "updated",
                     (json_int_t) (shape_time(item, "updated_at") ?: created));
}

static int notes_add(Forge *forge, ForgeThread thread, int64_t number, json_t *comments, Error *err) {
    SCOPED(json_release) json_t *notes = NULL;

    int r = api_list(forge, &(ApiListing){0}, &notes, err, "%s/%" PRId64 "/notes?sort=asc", threads_of(thread), number);
    FOR_EACH_ITEM (note, notes)
        if (!json_get_bool(note, "system"))
            json_array_append_new(comments, note_shape(forge, thread, number, note));
    return r;
}

static int comments_get(Forge *forge, ForgeThread thread, int64_t number, json_t **ret_comments, Error *err) {
    SCOPED(json_release) json_t *comments = json_array();

    int r = notes_add(forge, thread, number, comments, err);
    if (r >= 0)
        *ret_comments = MOVE(comments);
    return r;
}

static json_t *issue_shape(const Forge *forge, const json_t *item) {
    (void) forge;
    return shape_thread(item);
}

static int recent_notes_add(Forge *forge, ForgeThread thread, uint64_t since_usec, json_t *comments, Error *err) {
    SCOPED(json_release) json_t *changed = NULL;

    int r = api_list(forge, &(ApiListing){.convert = issue_shape}, &changed, err, "%s?state=all&updated_after=%s",
                     threads_of(thread), timestamp_text(since_usec - MIN(since_usec, TOUCH_LAG_USEC)).text);
    /* A project may have turned its issues off. */
    if (thread == FORGE_ISSUE)
        r = api_optional(r, err);
    FOR_EACH_ITEM (item, changed)
        if (r >= 0)
            r = notes_add(forge, thread, json_get_int(item, "number"), comments, err);
    return r;
}

static int comments_since(Forge *forge, uint64_t since_usec, json_t **ret_comments, Error *err) {
    SCOPED(json_release) json_t *comments = json_array();

    int r = recent_notes_add(forge, FORGE_PULL, since_usec, comments, err);
    if (r >= 0)
        r = recent_notes_add(forge, FORGE_ISSUE, since_usec, comments, err);
    if (r >= 0)
        *ret_comments = MOVE(comments);
    return r;
}

static int comment_write(Forge *forge, ForgeThread thread, int64_t number, int64_t id, const char *body,
                         json_t **ret_comment, Error *err) {
    SCOPED(json_release) json_t *item = NULL;
    json_t *request = json_pack("{s:s}", "body", body);
    const char *threads = threads_of(thread);

    int r = id ? api_send(forge, "PUT", request, &item, err, "%s/%" PRId64 "/notes/%" PRId64, threads, number, id)
               : api_send(forge, "POST", request, &item, err, "%s/%" PRId64 "/notes", threads, number);
    if (r >= 0)
        *ret_comment = note_shape(forge, thread, number, item);
    return r;
}

static int issue_get(Forge *forge, int64_t number, json_t **ret_issue, Error *err) {
    SCOPED(json_release) json_t *item = NULL;

    int r = api_get(forge, &item, err, "issues/%" PRId64, number);
    if (r >= 0)
        *ret_issue = shape_thread(item);
    return r;
}

static int issues_get(Forge *forge, const char *label, json_t **ret_issues, Error *err) {
    SCOPED(memory_release) char *name = api_escape(label);

    return api_list(forge, &(ApiListing){.convert = issue_shape}, ret_issues, err, "issues?state=opened&labels=%s",
                    name);
}

static json_t *label_event_shape(const Forge *forge, const json_t *item) {
    (void) forge;
    return shape_label_event(item, "user", text_equal(json_get_text(item, "action"), "add"));
}

static int label_events(Forge *forge, ForgeThread thread, int64_t number, json_t **ret_events, Error *err) {
    return api_list(forge, &(ApiListing){.convert = label_event_shape}, ret_events, err,
                    "%s/%" PRId64 "/resource_label_events", threads_of(thread), number);
}

const ForgeType forge_gitlab = {
    .kind = {"gitlab", "https://gitlab.com", "/api/v4", .nested_groups = true, .status_joins_ci = true},
    .root = "/projects",
    .flat_names = true,
    .scheme = "Bearer",
    .page_query = "per_page=100",
    .git_user = "oauth2",
    .jobs_path = "jobs",
    .log_name = "trace",
    .body_limit = 1000000,
    .quick_actions = true,
    .repository = repository,
    .can_write = can_write,
    .pull = pull_get,
    .pulls = pulls_get,
    .pulls_near = pulls_near,
    .pull_of_merge = pipelines_pull_of_merge,
    .pull_create = pull_create,
    .pull_close = pull_close,
    .jobs = pipelines_jobs,
    .jobs_rerun = pipelines_jobs_rerun,
    .status_set = status_set,
    .comments = comments_get,
    .comments_since = comments_since,
    .comment_write = comment_write,
    .issue = issue_get,
    .issues = issues_get,
    .label_events = label_events,
};
