#include "forge/rest.h"

#include "base/quantity.h"
#include "base/text.h"
#include "forge/shape.h"

int rest_repository(Forge *forge, json_t **ret_repository, Error *err) {
    SCOPED(json_release) json_t *item = NULL;

    int r = api_call(forge, &(ApiCall){.path = ""}, &item, err);
    if (r < 0)
        return r;
    bool can_push =
        forge_is_app(forge) ? forge->app.can_push : json_get_bool(json_object_get(item, "permissions"), "push");
    *ret_repository =
        json_pack("{s:I, s:s, s:s, s:s, s:s, s:b, s:b}", "id", (json_int_t) json_get_int(item, "id"), "name",
                  json_get_label(item, "full_name"), "url", json_get_label(item, "html_url"), "clone_url",
                  json_get_label(item, "clone_url"), "default_branch", json_get_label(item, "default_branch"),
                  "private", json_get_bool(item, "private"), "can_push", can_push && !json_get_bool(item, "archived"));
    return 0;
}

int rest_can_write(Forge *forge, const json_t *user, bool *ret_can, Error *err) {
    SCOPED(memory_release) char *login = api_escape(json_get_label(user, "login"));
    SCOPED(json_release) json_t *reply = NULL;

    int r = api_get(forge, &reply, err, "collaborators/%s/permission", login);
    if (r < 0)
        return r;
    const char *level = json_get_text(reply, "permission");
    *ret_can = (text_equal(level, "write") || text_equal(level, "admin") || text_equal(level, "owner")) &&
               json_get_int(json_object_get(reply, "user"), "id") == json_get_int(user, "id");
    return 0;
}

static void head_describe(const Forge *forge, const json_t *item, bool open, json_t *pull) {
    const json_t *head = json_object_get(item, "head"), *repo = json_object_get(head, "repo");
    const json_t *base_repo = json_object_get(json_object_get(item, "base"), "repo");
    const char *ref = json_get_label(head, "ref");

    /* Gitea gives this ref once the branch is deleted, and for an AGit pull, which any reader can push to us. */
    if (!open && text_after(ref, "refs/pull/") && !text_empty(json_get_text(head, "label")))
        ref = json_get_label(head, "label");
    bool has_branch =
        json_get_int(repo, "id") != 0 && !text_after(ref, "refs/pull/") && json_get_int(item, "flow") == 0;
    bool ours = has_branch && json_get_int(repo, "id") == json_get_int(base_repo, "id");
    bool invited = json_get_bool(item, "maintainer_can_modify") || json_get_bool(item, "allow_maintainer_edit");

    json_set_text(pull, "origin", ours ? "branch" : "fork");
    json_set_text(pull, "head_sha", json_get_label(head, "sha"));
    json_set_text(pull, "head_ref", ref);
    json_set_text(pull, "head_url", json_get_text(repo, "clone_url"));
    /* An App's token is good for our repository alone. */
    json_object_set_new(pull, "can_push",
                        json_boolean(open && (ours || (has_branch && invited && !forge_is_app(forge)))));
}

json_t *rest_pull_shape(const Forge *forge, const json_t *item) {
    const json_t *base = json_object_get(item, "base");
    json_t *pull = shape_thread(item);
    bool open = text_equal(json_get_text(pull, "state"), "open");
    int64_t number = json_get_int(pull, "number");

    if (json_get_bool(item, "merged") || json_get_text(item, "merged_at"))
        json_set_text(pull, "state", "merged");
    json_object_set_new(pull, "draft", json_boolean(json_get_bool(item, "draft")));
    head_describe(forge, item, open, pull);
    json_set_text(pull, "base_ref", json_get_label(base, "ref"));
    json_set_text(pull, "base_sha", json_get_label(base, "sha"));
    json_object_set_new(pull, "fetch_ref", json_sprintf("refs/pull/%" PRId64 "/head", number));
    if (open && forge->type->tests_merges) {
        json_object_set_new(pull, "merge_ref", json_sprintf("refs/pull/%" PRId64 "/merge", number));
        json_set_text(pull, "merge_sha", json_get_text(item, "merge_commit_sha"));
    }
    return pull;
}

int rest_pull(Forge *forge, int64_t number, json_t **ret_pull, Error *err) {
    SCOPED(json_release) json_t *item = NULL;

    int r = api_get(forge, &item, err, "pulls/%" PRId64, number);
    if (r >= 0)
        *ret_pull = rest_pull_shape(forge, item);
    return r;
}

int rest_pulls(Forge *forge, json_t **ret_pulls, Error *err) {
    return api_list(forge, &(ApiListing){.convert = rest_pull_shape}, ret_pulls, err, "pulls?state=open");
}

int rest_pull_create(Forge *forge, const ForgeProposal *proposal, json_t **ret_pull, Error *err) {
    SCOPED(json_release) json_t *item = NULL;
    json_t *body = json_pack("{s:s, s:s, s:s, s:s, s:o*}", "head", proposal->head, "base", proposal->base, "title",
                             proposal->title, "body", proposal->body, "draft", proposal->draft ? json_true() : NULL);

    int r = api_send(forge, "POST", body, &item, err, "pulls");
    if (r >= 0)
        *ret_pull = rest_pull_shape(forge, item);
    return r;
}

int rest_pull_close(Forge *forge, int64_t number, Error *err) {
    return api_send(forge, "PATCH", json_pack("{s:s}", "state", "closed"), NULL, err, "pulls/%" PRId64, number);
}

json_t *rest_status_shape(const json_t *status) {
    json_t *job = shape_job("status", 0, json_get_label(status, "context"),
                            json_get_text(status, "state") ?: json_get_text(status, "status"),
                            json_get_label(status, "target_url"), shape_time(status, "updated_at"));
    const char *reason = shape_reason(json_get_label(status, "description"));

    json_set_text(job, "detail", json_get_text(status, "description"));
    json_set_int(job, "attempt", json_get_int(status, "id"));
    if (reason && text_equal(json_get_text(job, "conclusion"), "failure"))
        json_set_text(job, "reason", reason);
    return job;
}

int rest_status_set(Forge *forge, const char *sha, const ForgeStatus *status, Error *err) {
    json_t *body = json_pack("{s:s, s:s, s:s, s:s*}", "context", FORGE_STATUS_NAME, "state", status->state,
                             "description", status->description, "target_url", status->url);
    return api_send(forge, "POST", body, NULL, err, "statuses/%s", sha);
}

/* Only the address says where a comment is: ".../pull/12#issuecomment-34", with "pulls" on Gitea. */
static json_t *comment_shape(const Forge *forge, const json_t *item) {
    const char *url = json_get_label(item, "html_url");
    SCOPED(memory_release) char *page = xstrndup(url, strcspn(url, "#"));
    char *last = strrchr(page, '/');
    int64_t number = shape_number_after(last, "/"), created = shape_time(item, "created_at");

    (void) forge;
    if (last)
        *last = '\0';
    return json_pack("{s:I, s:I, s:b, s:o, s:s, s:s, s:I, s:I}", "id", (json_int_t) json_get_int(item, "id"), "number",
                     (json_int_t) number, "pull", text_ends_with(page, "/pull") || text_ends_with(page, "/pulls"),
                     "author", shape_user(json_object_get(item, "user")), "body", json_get_label(item, "body"), "url",
                     url, "created", (json_int_t) created, "updated",
                     (json_int_t) (shape_time(item, "updated_at") ?: created));
}

int rest_comments(Forge *forge, ForgeThread thread, int64_t number, json_t **ret_comments, Error *err) {
    (void) thread;
    return api_list(forge, &(ApiListing){.convert = comment_shape}, ret_comments, err, "issues/%" PRId64 "/comments",
                    number);
}

int rest_comments_since(Forge *forge, uint64_t since_usec, json_t **ret_comments, Error *err) {
    /* A second early, since a forge may take "since" to mean "after". */
    uint64_t from = since_usec > USEC_PER_SEC ? since_usec - USEC_PER_SEC : 0;

    return api_list(forge, &(ApiListing){.convert = comment_shape}, ret_comments, err, "issues/comments?since=%s",
                    timestamp_text(from).text);
}

int rest_comment_write(Forge *forge, ForgeThread thread, int64_t number, int64_t id, const char *body,
                       json_t **ret_comment, Error *err) {
    SCOPED(json_release) json_t *item = NULL;
    json_t *request = json_pack("{s:s}", "body", body);

    (void) thread;
    int r = id ? api_send(forge, "PATCH", request, &item, err, "issues/comments/%" PRId64, id)
               : api_send(forge, "POST", request, &item, err, "issues/%" PRId64 "/comments", number);
    if (r >= 0)
        *ret_comment = comment_shape(forge, item);
    return r;
}

static json_t *issue_shape(const Forge *forge, const json_t *item) {
    (void) forge;
    return json_is_object(json_object_get(item, "pull_request")) ? NULL : shape_thread(item);
}

int rest_issue(Forge *forge, int64_t number, json_t **ret_issue, Error *err) {
    SCOPED(json_release) json_t *item = NULL;

    int r = api_get(forge, &item, err, "issues/%" PRId64, number);
    if (r < 0)
        return r;
    *ret_issue = issue_shape(forge, item);
    return *ret_issue ? 0 : error_set(err, -ENOENT, "#%" PRId64 " is a pull request, not an issue", number);
}

int rest_issues(Forge *forge, const char *label, json_t **ret_issues, Error *err) {
    SCOPED(memory_release) char *name = api_escape(label);

    return api_list(forge, &(ApiListing){.convert = issue_shape}, ret_issues, err, "issues?state=open&labels=%s", name);
}
