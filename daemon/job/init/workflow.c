/* Reads a workflow of GitHub Actions, whose syntax Gitea and Forgejo share. */
#include "base/fs.h"
#include "base/text.h"
#include "job/init/ci.h"
#include "job/init/expression.h"

enum { JOB_LIMIT = 200, STEP_LIMIT = 200, VARIABLE_LIMIT = 200 };

typedef struct WorkflowJob {
    Place place;
    const json_t *workflow, *definition;
    json_t *scope; /* As in expression.h. */
    CiSession *sessions;
    size_t session_count;
} WorkflowJob;

static void workflow_job_release(WorkflowJob *job) {
    for (size_t i = 0; i < job->session_count; i++)
        ci_session_release(&job->sessions[i]);
    free(job->sessions);
    json_release(&job->scope);
}

static char *dumped(const json_t *value) {
    return value ? json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT) : xstrdup("");
}

static bool uses_secrets(const json_t *value) {
    SCOPED(memory_release) char *text = dumped(value);
    const char *expression = strstr(text, "${{");

    return expression && ci_mentions(expression, "secrets|github.token|gitea.token|forge.token|forgejo.token");
}

static bool has_event(const json_t *events, const char *name) {
    return text_equal(json_string_value(events), name) || json_has_string(events, name) ||
           json_object_get(events, name);
}

static bool runs_on_commits(const json_t *events) {
    const json_t *push = json_object_get(events, "push");
    bool only_tags = json_object_get(push, "tags") && !json_object_get(push, "branches") &&
                     !json_object_get(push, "branches-ignore");

    return has_event(events, "pull_request") || has_event(events, "merge_group") ||
           (has_event(events, "push") && !only_tags);
}

/* Expands the variables into 'out', and notes those that it cannot. */
static void env_read(const WorkflowJob *job, const json_t *env, json_t *out) {
    FOR_EACH_PAIR (name, value, env) {
        SCOPED(memory_release) char *text = expression_expand(job->scope, json_string_value(value) ?: "", NULL);
        if (text && ci_is_variable(name) && json_object_size(out) < VARIABLE_LIMIT) {
            json_set_text(out, name, text);
            continue;
        }
        json_object_del(out, name);
        place_note(&job->place, "the variable %.64s is left out: `%.80s` is not known here", name,
                   json_string_value(value) ?: "");
    }
}

static const char *step_setting(const WorkflowJob *job, const json_t *step, const char *key) {
    const json_t *own = json_object_get(json_object_get(job->definition, "defaults"), "run");
    const json_t *shared = json_object_get(json_object_get(job->workflow, "defaults"), "run");

    return json_get_text(step, key) ?: json_get_text(own, key) ?: json_get_label(shared, key);
}

static void action_note(const Place *place, const char *action) {
    int size = (int) strcspn(action, "@");

    if (!text_after(action, "actions/checkout@"))
        place_note(place, "`uses: %.*s` is not run%s", size, action,
                   strstr(action, "setup") || strstr(action, "toolchain") ? "; the sandbox has the host's tools" : "");
}

static bool step_read(WorkflowJob *job, const Place *place, const json_t *step) {
    const char *run = json_get_text(step, "run"), *shell = step_setting(job, step, "shell");
    Truth runs = expression_truth(job->scope, json_get_text(step, "if") ?: "true");
    SCOPED(json_release) json_t *env = json_object(), *scope = json_copy(job->scope);

    if (runs != TRUTH_NO && json_get_text(step, "uses"))
        action_note(place, json_get_text(step, "uses"));
    if (runs == TRUTH_NO || !run)
        return true;
    if (uses_secrets(step))
        return ci_step_drop(place, run, "uses a secret");
    if (runs == TRUTH_UNKNOWN)
        return ci_step_drop(place, run, "has an `if:` that only CI can decide");
    if (*shell && !text_equal(shell, "sh") && !text_after(shell, "bash"))
        return ci_step_drop(place, run, "is for another shell");
    if (expression_truth(job->scope, json_get_text(step, "continue-on-error") ?: "false") == TRUTH_YES) {
        place_note(place, "a step is left out: `%.60s` may fail in CI", run);
        return true;
    }

    env_read(job, json_object_get(step, "env"), env);
    json_object_set_new(scope, "env", json_copy(json_object_get(job->scope, "env")));
    json_object_update(json_object_get(scope, "env"), env);
    SCOPED(memory_release) char *script = expression_expand(scope, run, NULL);
    SCOPED(memory_release)
    char *directory = expression_expand(scope, step_setting(job, step, "working-directory"), NULL);
    if (!script || !directory)
        return ci_step_drop(place, run, "has a ${{ }} that only CI can fill in");

    CiSession *session = ARRAY_PUSH(job->sessions, job->session_count);
    session->pipefail = text_equal(shell, "bash");
    strings_add(&session->scripts, script);
    script_exports(env, &session->prelude);
    if (directory[strspn(directory, "./")]) {
        SCOPED(memory_release) char *quoted = text_shell_quote(directory);
        strings_adopt(&session->prelude, xformat("cd %s%s", *directory == '-' ? "./" : "", quoted));
    }
    return true;
}

static bool delivers(const WorkflowJob *job) {
    const char *condition = json_get_label(job->definition, "if");

    FOR_EACH_ITEM (step, json_object_get(job->definition, "steps")) {
        SCOPED(memory_release)
        char *action = xstrndup(json_get_label(step, "uses"), strcspn(json_get_label(step, "uses"), "@"));
        if (ci_mentions(action, "deploy|publish|release|gh-pages|build-push-action"))
            return true;
    }
    return ci_names_delivery(job->place.job) || ci_names_delivery(json_get_text(job->definition, "name")) ||
           json_object_get(job->definition, "environment") ||
           (strstr(condition, "refs/tags") && !strchr(condition, '!'));
}

static const char *obstacle_of(const WorkflowJob *job) {
    const json_t *definition = job->definition;
    SCOPED(memory_release) char *labels = dumped(json_object_get(definition, "runs-on"));
    SCOPED(memory_release) char *runner = expression_expand(job->scope, labels, "");

    if (delivers(job))
        return "deploys or publishes";
    if (json_object_get(definition, "uses"))
        return "calls another workflow with `uses:`";
    if (!json_object_get(job->scope, "matrix") || ci_names_other_system(runner))
        return "runs on Windows or macOS";
    if (json_object_get(definition, "services"))
        return "needs `services:` from images; write them as darn's own `services:`";
    if (uses_secrets(json_object_get(definition, "env")))
        return "gives a secret to every step";
    if (expression_truth(job->scope, json_get_text(definition, "if") ?: "true") == TRUTH_NO)
        return "does not run when all goes well";
    if (expression_truth(job->scope, json_get_text(definition, "continue-on-error") ?: "false") == TRUTH_YES)
        return "may fail in CI";
    return json_array_size(json_object_get(definition, "steps")) > STEP_LIMIT ? "has more than 200 steps" : NULL;
}

/* CI reports a job by its name, in which a matrix's values vary. */
static char *pattern_of(const WorkflowJob *job) {
    const char *name = json_get_text(job->definition, "name") ?: job->place.job;
    char *pattern = expression_expand(NULL, name, "*") ?: xstrdup(job->place.job);

    if (!pattern[strspn(pattern, "* ")]) {
        free(pattern);
        return xformat("%s / *", json_get_text(job->workflow, "name") ?: job->place.file);
    }
    for (char *at = pattern; strchr(pattern, '*') && (at = strpbrk(at, "[]\\"));)
        *at = '?';
    return pattern;
}

static void job_read(WorkflowJob *job, const Node *node) {
    const char *obstacle = obstacle_of(job);
    const Member *steps = node_find(node, "steps");
    json_t *env = json_object_get(job->scope, "env");

    if (obstacle) {
        place_note(&job->place, "the job '%.100s' is left out: it %s", job->place.job, obstacle);
        return;
    }
    env_read(job, json_object_get(job->workflow, "env"), env);
    env_read(job, json_object_get(job->definition, "env"), env);
    if (json_object_get(job->definition, "container"))
        place_note(&job->place, "the `container:` image of '%.100s' is not used; see `rootfs`", job->place.job);
    SCOPED(memory_release) char *matrix = dumped(json_object_get(job->scope, "matrix")), *pattern = pattern_of(job);
    if (!text_equal(matrix, "{}"))
        place_note(&job->place, "of the matrix of '%.100s', only %.200s is taken", job->place.job, matrix);

    for (size_t i = 0; steps && steps->value->kind == NODE_LIST && i < steps->value->count; i++) {
        Place place = job->place;
        place.line = steps->value->members[i].line;
        if (!step_read(job, &place, json_array_get(json_object_get(job->definition, "steps"), i)))
            return;
    }
    ci_job_add(&job->place, pattern, env, job->sessions, job->session_count);
}

static json_t *scope_of(const json_t *definition) {
    const json_t *matrix = json_object_get(json_object_get(definition, "strategy"), "matrix");
    SCOPED(memory_release) char *text = dumped(matrix);

    return json_pack("{s:o*, s:b, s:{}, s:{s:s, s:s}}", "matrix", matrix_choose(matrix), "whole_matrix",
                     !strstr(text, "${{"), "env", "runner", "os", "Linux", "temp", "/tmp");
}

void draft_workflow(json_t *draft, const char *file, const Buffer *text) {
    const Place place = {.draft = draft, .file = file};
    SCOPED(document_release) Document document = {0};
    SCOPED(json_release) json_t *workflow = ci_parse(&place, text, &document);
    const json_t *jobs = json_object_get(workflow, "jobs"), *events = json_object_get(workflow, "on");

    if (!workflow)
        return;
    bool named_so = ci_names_delivery(path_name(file)) || ci_names_delivery(json_get_text(workflow, "name"));
    const char *obstacle = json_object_size(jobs) == 0                      ? "has no jobs"
                           : json_object_size(jobs) > JOB_LIMIT             ? "has more than 200 jobs"
                           : named_so && !has_event(events, "pull_request") ? "deploys or publishes"
                           : !runs_on_commits(events)                       ? "runs on no push or pull request"
                                                                            : NULL;
    if (obstacle) {
        place_note(&place, "the workflow is left out: it %s", obstacle);
        return;
    }
    FOR_EACH_MEMBER (member, node_find(document.root, "jobs")->value) {
        const json_t *definition = json_object_get(jobs, member->key);
        SCOPED(workflow_job_release)
        WorkflowJob job = {
            {draft, file, member->line, member->key}, workflow, definition, .scope = scope_of(definition)};
        job_read(&job, member->value);
    }
}
