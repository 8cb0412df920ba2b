#include "base/ref.h"
#include "base/text.h"
#include "hooks/github_family.h"
#include "hooks/signature.h"

static int gitea_authenticate(const HookRequest *request, const Buffer *secret, Error *err) {
    return signature_check_payload(request, "X-Gitea-Signature", secret, err);
}

/* A run names no head repository, and its ref only in "path", as FILE@REF. */
static json_t *run_reduce(const json_t *payload) {
    const json_t *run = json_object_get(payload, "workflow_run");
    const char *marker = strstr(path_text(run, "path"), "@refs/"), *ref = marker ? marker + 1 : "";
    const json_t *pull = github_family_pull_find(payload, run) ?: json_object_get(payload, "pull_request");
    const char *branch = text_after(ref, REF_BRANCH_PREFIX);

    json_t *event = text_after(ref, "refs/tags/") ? event_ignored("the run is a tag's")
                                                  : github_family_trigger_refusal(path_text(run, "event"));
    if (event)
        return event;
    event =
        github_family_outcome(payload, run, "run", json_get_text(run, "name") ?: path_text(payload, "workflow.name"));
    json_set_text(event, "tested", "head");
    if (branch && !text_after(path_text(run, "event"), "pull_request")) {
        reduce_origin(event, "branch", branch);
    } else if (path_is(pull, "head.sha", path_text(run, "head_sha"))) {
        github_family_pull_link(event, pull);
        github_family_pull_origin(event, pull);
    } else {
        reduce_origin(event, "unknown", path_text(run, "head_branch"));
        reduce_id(event, "pull", reduce_number_in(ref, "refs/pull/"));
    }
    return event;
}

static json_t *gitea_reduce(const char *name, const json_t *payload) {
    return github_family_sign(
        text_equal(name, "workflow_run") ? run_reduce(payload) : github_family_reduce(name, payload), payload);
}

static int gitea_parse(const HookRequest *request, HookEvent *ret_event, Error *err) {
    return github_family_parse(request, "X-Gitea-Event", gitea_reduce, ret_event, err);
}

const HookSource hook_gitea = {
    .kind = {"gitea", hook_options},
    .body_limit = HOOK_BODY_LIMIT,
    .authenticate = gitea_authenticate,
    .parse = gitea_parse,
};
