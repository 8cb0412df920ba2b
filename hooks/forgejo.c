#include "base/ref.h"
#include "base/text.h"
#include "hooks/github_family.h"
#include "hooks/signature.h"

static const Shape cause_shape[] = {WANT("ref"), WANT_AS("pull_request", github_family_pull_shape), {0}};

static int forgejo_authenticate(const HookRequest *request, const Buffer *secret, Error *err) {
    return signature_check_payload(request, "X-Forgejo-Signature", secret, err);
}

/* 'cause' is the payload that started the run, or NULL. */
static void origin_set(json_t *event, const json_t *run, const json_t *cause) {
    const json_t *pull = json_object_get(cause, "pull_request");
    const char *branch = text_after(path_text(cause, "ref"), REF_BRANCH_PREFIX);

    github_family_pull_link(event, pull);
    if (json_get_bool(run, "is_fork_pull_request"))
        reduce_origin(event, "fork", path_text(pull, "head.ref"));
    else if (json_is_object(pull))
        github_family_pull_origin(event, pull);
    else if (branch)
        reduce_origin(event, "branch", branch);
}

static json_t *run_reduce(const json_t *run) {
    const char *text = path_text(run, "event_payload"),
               *conclusion = github_family_conclusion(path_text(run, "status"));
    SCOPED(json_release) json_t *cause = NULL;

    (void) scan_object(text, strlen(text), cause_shape, &cause, IGNORE_ERROR("the run then has no known cause"));
    if (!conclusion)
        return event_ignored("the run ended as '%.60s', which is neither a pass nor a failure",
                             path_text(run, "status"));
    if (text_after(path_text(cause, "ref"), "refs/tags/"))
        return event_ignored("the run is a tag's");
    if (json_get_bool(run, "is_ref_deleted"))
        return event_ignored("the run's branch was deleted");
    json_t *event =
        github_family_trigger_refusal(path_text(run, *path_text(run, "trigger_event") ? "trigger_event" : "event"));
    if (event)
        return event;

    event = reduce_outcome("run", path_text(run, "workflow_id"), conclusion, path_text(run, "commit_sha"));
    json_set_text(event, "tested", "head");
    origin_set(event, run, cause);
    reduce_id(event, "run", path_id(run, "id"));
    reduce_time(event, path_text(run, "stopped"));
    reduce_url(event, path_text(run, "html_url"));
    return github_family_sign(event, run);
}

static json_t *forgejo_reduce(const char *name, const json_t *payload) {
    return text_after(name, "action_run_") ? run_reduce(json_object_get(payload, "run"))
                                           : github_family_sign(github_family_reduce(name, payload), payload);
}

static int forgejo_parse(const HookRequest *request, HookEvent *ret_event, Error *err) {
    return github_family_parse(request, "X-Forgejo-Event", forgejo_reduce, ret_event, err);
}

const HookSource hook_forgejo = {
    .kind = {"forgejo", hook_options},
    .body_limit = HOOK_BODY_LIMIT,
    .authenticate = forgejo_authenticate,
    .parse = forgejo_parse,
};
