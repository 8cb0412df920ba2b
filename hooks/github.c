#include "base/text.h"
#include "forge/forge.h"
#include "hooks/github_family.h"
#include "hooks/signature.h"

/* A form is signed as it was sent. */
static int github_authenticate(const HookRequest *request, const Buffer *secret, Error *err) {
    return signature_check_hex(request, "X-Hub-Signature-256", "sha256=", request->body, secret, err);
}

static json_t *run_reduce(const json_t *payload) {
    const json_t *run = json_object_get(payload, "workflow_run");
    const char *branch = path_text(run, "head_branch");
    bool of_pull = path_is(run, "event", "pull_request");

    json_t *event = github_family_trigger_refusal(path_text(run, "event"));
    if (event)
        return event;
    event = github_family_outcome(payload, run, "run", path_text(run, "name"));
    reduce_origin(event, reduce_origin_of(path_id(run, "head_repository.id"), path_id(payload, "repository.id")),
                  branch);
    json_set_text(event, "tested", of_pull ? "merge" : "head");
    /* A pull request out of the default branch does not make that branch's failures its own. */
    if (of_pull || !path_is(payload, "repository.default_branch", branch))
        github_family_pull_link(event, github_family_pull_find(payload, run));
    return event;
}

static json_t *check_reduce(const json_t *payload, const json_t *check, const char *unit, const char *name) {
    if (forge_status_is_own(name))
        return event_ignored("the %s is darn's own", unit);

    json_t *event = github_family_outcome(payload, check, unit, name);
    github_family_pull_link(event, github_family_pull_find(payload, check));
    if (text_equal(unit, "suite"))
        reduce_id(event, "salt", path_id(check, "id"));
    return event;
}

static json_t *github_reduce(const char *name, const json_t *payload) {
    const json_t *subject = json_object_get(payload, name);

    if (text_equal(name, "ping"))
        return event_ignored("a ping needs no action: the hook works");
    if (text_equal(name, "workflow_run"))
        return github_family_sign(run_reduce(payload), payload);
    if (text_equal(name, "check_run"))
        return github_family_sign(check_reduce(payload, subject, "check", path_text(subject, "name")), payload);
    if (text_equal(name, "check_suite"))
        return github_family_sign(check_reduce(payload, subject, "suite", path_text(subject, "app.name")), payload);
    return github_family_sign(github_family_reduce(name, payload), payload);
}

static int github_parse(const HookRequest *request, HookEvent *ret_event, Error *err) {
    return github_family_parse(request, "X-GitHub-Event", github_reduce, ret_event, err);
}

const HookSource hook_github = {
    .kind = {"github", hook_options},
    .body_limit = HOOK_BODY_LIMIT,
    .authenticate = github_authenticate,
    .parse = github_parse,
};
