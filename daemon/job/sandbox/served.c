#include "job/sandbox/sandbox.h"

#include "base/text.h"
#include "git/remote/mirror.h"
#include "sandbox/document.h"
#include "sandbox/source.h"
#include "stages/prepare/workspace.h"
#include "stages/race/recipe.h"

static const json_t *provenance(const json_t *sandbox) {
    return json_object_get(json_object_get(sandbox, "labels"), "origin");
}

static json_t *served_document(const json_t *sandbox) {
    json_t *document = sandbox_document(sandbox);

    json_set_text(document, "project", json_get_text(provenance(sandbox), "project"));
    json_set_text(document, "commit", json_get_text(provenance(sandbox), "commit"));
    return document;
}

int job_sandbox_list(const Job *job, json_t *result, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *sandboxes = NULL, *documents = json_array();

    int r = sandbox_connect(job->state, &client, err);
    if (r < 0 || (r = sandbox_list(client, &sandboxes, err)) < 0)
        return r;
    FOR_EACH_ITEM (sandbox, sandboxes)
        if (!text_after(json_get_label(sandbox, "name"), "warm-"))
            json_array_append_new(documents, served_document(sandbox));
    json_object_set(result, "value", documents);
    return 0;
}

static int name_refuse(const char *name, json_t *result) {
    json_object_set_new(result, "refusal", json_sprintf("there is a sandbox '%s' already", name));
    return 0;
}

static int fork_publish(SandboxClient *client, const char *parent, const SandboxSpec *spec, json_t *result,
                        Error *err) {
    SCOPED(json_release) json_t *sandbox = NULL;

    int r = sandbox_fork(client, parent, spec, NULL, err);
    if (r == -EEXIST)
        return name_refuse(spec->name, result);
    if (r == -EPERM) {
        json_set_text(result, "refusal", err->message);
        return 0;
    }
    if (r >= 0 && (r = sandbox_describe(client, spec->name, &sandbox, err)) >= 0)
        json_object_set_new(result, "value", served_document(sandbox));
    return r;
}

int job_sandbox_project(const Job *job, json_t *result, Error *err) {
    const Project *configured = job->project;
    const char *state = job->state, *name = json_get_label(job->spec, "name");
    const char *ref = configured->ref;
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(project_release) Project *project = NULL;
    SCOPED(json_release) json_t *namesake = NULL;
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(workspace_release) Workspace *workspace = NULL;
    ObjectId tip;

    int r = sandbox_connect(state, &client, err);
    if (r >= 0 && sandbox_describe(client, name, &namesake, IGNORE_ERROR("the name should be free")) >= 0)
        return name_refuse(name, result);
    if (r >= 0)
        r = job_mirror(job, &repo, err);
    if (r < 0 || (r = mirror_fetch(repo, configured->remote, ref, &tip, err)) < 0)
        return r;
    r = recipe_resolve(configured, repo, &tip, "", &project, err);
    if (r < 0 ||
        (r = workspace_prepare(&(WorkspaceSpec){state, repo, tip, ref, .project = project}, &workspace, err)) < 0)
        return r;

    SCOPED(json_release) json_t *policy = json_pack("{s:O}", "ttl", json_object_get(job->spec, "ttl"));
    SCOPED(json_release)
    json_t *labels = json_pack("{s:{s:s, s:s}}", "origin", "project", configured->name, "commit", tip.hex);
    return fork_publish(client, workspace_base(workspace),
                        &(SandboxSpec){.name = name, .labels = labels, .policy = policy}, result, err);
}

int job_sandbox_change(const Job *job, json_t *result, Error *err) {
    const char *state = job->state, *name = json_get_label(job->spec, "sandbox");
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *sandbox = NULL;

    int r = sandbox_connect(state, &client, err);
    if (r < 0 || (r = sandbox_describe(client, name, &sandbox, err)) < 0)
        return r;
    if (!text_equal(json_get_text(provenance(sandbox), "project"), json_get_text(job->spec, "owner"))) {
        json_object_set_new(result, "refusal", json_sprintf("the sandbox '%s' was replaced meanwhile", name));
        return 0;
    }
    if (json_get_text(job->spec, "fork"))
        return fork_publish(client, name, &(SandboxSpec){.name = json_get_text(job->spec, "fork")}, result, err);
    r = sandbox_destroy(client, name, err);
    source_sweep(client, state);
    json_object_set_new(result, "value", json_pack("{s:s}", "name", name));
    return r;
}
