/* Reads a workflow of GitHub Actions, whose syntax Gitea and Forgejo share. */
#include <ctype.h>
#include <fnmatch.h>
#include <sys/utsname.h>

#include "base/fs.h"
#include "base/ref.h"
#include "base/text.h"
#include "stages/ci/containers.h"
#include "stages/ci/matrix.h"
#include "stages/ci/runner/runner.h"
#include "stages/ci/steps.h"
#include "stages/common/pattern.h"

/* What a first commit is compared with. */
#define EMPTY_TREE "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
enum { CALL_LIMIT = 10, CHAIN_LIMIT = 100 };

typedef struct Workflow {
    CiReader *reader;
    const char *file, *name;
    const json_t *value;
    const json_t *githubs; /* The context "github" for each event that starts it, the likeliest first. */
    const json_t *inputs;
    const char *optional; /* Why no commit starts it, or NULL. */
    const json_t *caller; /* The job that calls it, or NULL. */
    json_t *entries;      /* By id: the jobs that each of its own has come to. */
    unsigned calls, chain;
} Workflow;

static void jobs_read(Workflow *workflow);

static bool branch_passes(const json_t *filter, const char *branch) {
    json_t *wanted = json_object_get(filter, "branches"), *unwanted = json_object_get(filter, "branches-ignore");
    SCOPED(json_release) json_t *patterns = list_of(wanted ?: unwanted);
    bool listed = false;

    if (!wanted && !unwanted)
        return !json_object_get(filter, "tags") && !json_object_get(filter, "tags-ignore");
    FOR_EACH_ITEM (item, patterns) {
        SCOPED(memory_release) char *pattern = value_text(item);
        if (!*branch || fnmatch(pattern + (*pattern == '!'), branch, 0) == 0)
            listed = *branch ? *pattern != '!' : wanted != NULL;
    }
    return listed == (wanted != NULL);
}

/* The filters of `pull_request` are about the branch that it is for, which a checkout does not know. */
static bool event_starts(const json_t *events, const char *event, const char *branch) {
    const json_t *filter = json_object_get(events, event), *types = json_object_get(filter, "types");

    if (!filter)
        return text_equal(json_string_value(events), event) || json_has_string(events, event);
    if (text_equal(event, "push"))
        return branch_passes(filter, branch);
    return !json_is_array(types) || json_has_string(types, "opened") || json_has_string(types, "synchronize");
}

/* A job that keeps out of forks names its repository, and a clone stands for that one. The caller frees the name. */
static char *repository_of(const Workflow *workflow) {
    const CiSource *source = workflow->reader->source;
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(strings_release) Strings names = {0};

    if (source->repository)
        return xstrdup(source->repository);
    (void) reader_text(workflow->reader, workflow->file, &text);
    match_all("github\\.repository *== *'([\\w.-]++/[\\w.-]++)'", &text, &names);
    match_all("github\\.repository_owner *== *'([\\w.-]++)'", &text, &names);
    if (names.count > 0 && strchr(names.items[0], '/'))
        return xstrdup(names.items[0]);
    return xformat("%s/%s", names.count > 0 ? names.items[0] : "local", path_name(source->root));
}

static json_t *github_of(const Workflow *workflow, const char *event, const char *branch) {
    const CiSource *source = workflow->reader->source;
    const json_t *pull = json_object_get(source->choice, "pull");
    const char *sha = source->commit->hex, *trunk = *source->default_branch        ? source->default_branch
                                                    : text_equal(branch, "master") ? branch
                                                                                   : "main";
    const char *base_ref = json_get_text(pull, "base_ref") ?: trunk, *base = *source->base ? source->base : EMPTY_TREE;
    json_int_t number = json_get_int(pull, "number") ?: 1;
    bool is_pull = text_equal(event, "pull_request");
    SCOPED(memory_release) char *full = repository_of(workflow), *owner = xstrndup(full, strcspn(full, "/"));
    SCOPED(json_release) json_t *head = json_text(branch), *target = json_text(base_ref);
    SCOPED(json_release)
    json_t *repository = json_pack("{s:o, s:o, s:o, s:b}", "full_name", json_text(full), "name",
                                   json_text(path_name(full)), "default_branch", json_text(trunk), "fork", false);
    json_t *payload =
        is_pull ? json_pack("{s:s, s:I, s:O, s:{s:I, s:b, s:[], s:{s:s}, s:{s:O, s:s, s:O}, s:{s:O, s:s, s:O}}}",
                            "action", "synchronize", "number", number, "repository", repository, "pull_request",
                            "number", number, "draft", false, "labels", "user", "login", "darn", "head", "ref", head,
                            "sha", sha, "repo", repository, "base", "ref", target, "sha", base, "repo", repository)
                : json_pack("{s:s, s:s, s:O, s:{s:s, s:s}}", "before", base, "after", sha, "repository", repository,
                            "head_commit", "id", sha, "message", "");
    json_t *github = json_pack("{s:s, s:o, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s}", "event_name", event,
                               "event", payload, "sha", sha, "ref_type", "branch", "actor", "darn", "run_id", "1",
                               "run_number", "1", "run_attempt", "1", "token", "", "server_url", "https://github.com",
                               "api_url", "https://api.github.com", "event_path", RUNNER_EVENT, "base_sha", base);
    SCOPED(memory_release) char *name = is_pull ? xformat("%d/merge", (int) number) : xstrdup(branch);
    SCOPED(memory_release) char *ref = xformat("refs/%s/%s", is_pull ? "pull" : "heads", name);
    const char *const texts[][2] = {{"ref", ref},
                                    {"ref_name", name},
                                    {"head_ref", is_pull ? branch : ""},
                                    {"base_ref", is_pull ? base_ref : ""},
                                    {"repository", full},
                                    {"repository_owner", owner},
                                    {"workspace", source->root},
                                    {"workflow", workflow->name}};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        json_set_text(github, texts[i][0], texts[i][1]);
    return github;
}

static json_t *runner_context(const CiSource *source) {
    SCOPED(memory_release) char *above = path_parent(source->root);
    struct utsname host = {0};

    (void) uname(&host);
    return json_pack("{s:o, s:s, s:s, s:s, s:s, s:s, s:s}", "workspace", json_text(above), "os", "Linux", "arch",
                     text_equal(host.machine, "aarch64") ? "ARM64" : "X64", "name", "darn", "environment",
                     "self-hosted", "temp", RUNNER_TEMP, "tool_cache", RUNNER_TOOL_CACHE);
}

/* Each plain member of these contexts is also a variable. */
static json_t *variables_of(const json_t *contexts) {
    json_t *variables = json_pack("{s:s}", "GITHUB_ACTIONS", "true");

    for (const char *const *context = (const char *[]){"github", "runner", NULL}; *context; context++)
        FOR_EACH_PAIR (key, value, json_object_get(contexts, *context)) {
            SCOPED(memory_release) char *name = xformat("%s_%s", *context, key);
            for (char *letter = name; *letter; letter++)
                *letter = (char) toupper((unsigned char) *letter);
            if (json_is_string(value) && !TEXT_IS_ANY(key, "token", "base_sha"))
                json_object_set(variables, name, value);
        }
    return variables;
}

/* The jobs that this one waits for, also through others, that upload something. */
static void producers_find(const Workflow *workflow, const json_t *definition, json_t *out) {
    SCOPED(json_release) json_t *needs = list_of(json_object_get(definition, "needs"));

    FOR_EACH_ITEM (need, needs) {
        const char *id = json_string_value(need) ?: "";
        const json_t *other = json_object_get(json_object_get(workflow->value, "jobs"), id);
        if (json_object_get(out, id))
            continue;
        SCOPED(memory_release) char *text = json_dumps(other, JSON_COMPACT);
        bool uploads = text && ci_text_is("uploads_artifact", text);
        json_object_set_new(out, id, uploads ? json_incref(json_object_get(workflow->entries, id)) : json_array());
        producers_find(workflow, other, out);
    }
}

static int producers_add(const Workflow *workflow, const json_t *definition, json_t *job, json_t *steps, Error *err) {
    SCOPED(json_release) json_t *producers = json_object();
    size_t place = 0, size = 0;

    producers_find(workflow, definition, producers);
    FOR_EACH_PAIR (id, entries, producers)
        FOR_EACH_ITEM (entry, entries) {
            CiJob producer = ci_job_read(entry);
            if (!producer.program || json_array_size(producer.doubts) > 0 ||
                !text_equal(producer.image, json_get_text(job, "image")) || json_array_size(producer.services) > 0)
                return error_set(err, -ENOTSUP,
                                 "it needs artifacts of the job '%.100s', which darn cannot run before it", id);
            size += json_dumpb(producer.program, NULL, 0, JSON_COMPACT);
            if (size > 1 << 20)
                return error_set(err, -E2BIG, "the jobs whose artifacts it needs have more than 1 MiB of steps");
            json_array_insert_new(steps, place++, job_as_step(producer.json));
        }
    return 0;
}

static json_t *defaults_of(const Workflow *workflow, const json_t *definition) {
    json_t *defaults = json_object();

    json_object_update(defaults, json_object_get(json_object_get(workflow->value, "defaults"), "run"));
    json_object_update(defaults, json_object_get(json_object_get(definition, "defaults"), "run"));
    return defaults;
}

static int program_read(const Workflow *workflow, const json_t *definition, json_t *contexts, json_t *job, Error *err) {
    SCOPED(json_release) json_t *outer = NULL, *known = NULL, *defaults = defaults_of(workflow, definition);
    SCOPED(json_release)
    json_t *program =
        json_pack("{s:O, s:o, s:[O?, O?], s:[], s:O*}", "contexts", contexts, "variables", variables_of(contexts),
                  "env", json_object_get(workflow->value, "env"), json_object_get(definition, "env"), "steps",
                  "outputs", json_object_get(definition, "outputs"));
    json_t *steps = json_object_get(program, "steps");

    if (!json_is_array(json_object_get(definition, "steps")))
        return error_set(err, -EINVAL, "the job has no list of `steps`");
    int r = contexts_with_env(contexts, json_object_get(workflow->value, "env"), &outer, err);
    if (r < 0 || (r = contexts_with_env(outer, json_object_get(definition, "env"), &known, err)) < 0 ||
        (r = containers_read(workflow->reader, definition, known, job, program, err)) < 0)
        return r;
    json_object_set(program, "known_env", json_object_get(known, "env"));
    StepSource source = {workflow->reader, job, workflow->file, json_get_int(job, "line"), known, .defaults = defaults};
    if ((r = steps_read(&source, json_object_get(definition, "steps"), steps, err)) < 0)
        return r;
    if (ci_job_read(job).role != CI_JOB_CHECK)
        return 0;
    if (json_get_bool(job, "downloads") && (r = producers_add(workflow, definition, job, steps, err)) < 0)
        return r;
    job_finish(workflow->reader, job, MOVE(program));
    return 0;
}

static json_t *inputs_of(const json_t *value, const char *event, const json_t *with) {
    json_t *inputs = json_object();

    FOR_EACH_PAIR (name, input, json_object_get(json_object_get(json_object_get(value, "on"), event), "inputs"))
        json_object_set(inputs, name, json_object_get(input, "default"));
    json_object_update(inputs, (json_t *) with);
    return inputs;
}

/* The called workflow's jobs take the place of this one, which is the reader's last. */
static int call_read(const Workflow *workflow, const json_t *definition, const json_t *contexts, json_t *job,
                     Error *err) {
    const char *uses = json_get_label(definition, "uses"), *path = text_after(uses, "./");
    SCOPED(json_release) json_t *with = NULL, *caller = json_incref(job), *entries = json_object();
    SCOPED(json_release) json_t *githubs = json_pack("[O]", json_object_get(contexts, "github"));
    Workflow called = {workflow->reader,
                       path,
                       workflow->name,
                       .githubs = githubs,
                       .caller = caller,
                       .entries = entries,
                       .optional = json_get_bool(job, "optional") ? json_get_label(job, "reason") : NULL,
                       .calls = workflow->calls + 1};

    if (!path)
        return error_set(err, -ENOTSUP, "it calls %.200s, which is in another repository", uses);
    if (called.calls > CALL_LIMIT)
        return error_set(err, -ELOOP, "workflows call each other more than %d deep", CALL_LIMIT);
    int r = reader_file(workflow->reader, path, true, &called.value, err);
    if (r < 0 || (r = template_value(&(ExpressionScope){.contexts = contexts}, json_object_get(definition, "with"),
                                     &with, err)) < 0)
        return r;
    SCOPED(json_release) json_t *inputs = inputs_of(called.value, "workflow_call", with);
    called.inputs = inputs;
    json_array_remove(workflow->reader->jobs, json_array_size(workflow->reader->jobs) - 1);
    jobs_read(&called);
    return 0;
}

static int entry_fill(const Workflow *workflow, const json_t *definition, json_t *contexts, json_t *job, Error *err) {
    SCOPED(json_release) json_t *settings = NULL;
    SCOPED(json_release)
    json_t *written =
        json_pack("[O?, O?, O?]", json_object_get(definition, "runs-on"),
                  json_object_get(definition, "continue-on-error"), json_object_get(definition, "timeout-minutes"));

    int r = template_value(&(ExpressionScope){.contexts = contexts}, written, &settings, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *labels = json_dumps(json_array_get(settings, 0), JSON_ENCODE_ANY);
    double minutes = json_number_value(json_array_get(settings, 2));
    bool on_arm = text_equal(json_get_text(json_object_get(contexts, "runner"), "arch"), "ARM64");
    if (minutes >= 1 && minutes <= 24 * 60)
        json_set_int(job, "timeout_minutes", (int64_t) minutes);
    json_object_set_new(job, "delivers", json_boolean(json_object_get(definition, "environment")));
    if (json_is_true(json_array_get(settings, 1)))
        job_make_optional(job, "it may fail in CI");
    if (ci_text_is("other_system", labels))
        job_set_aside(job, CI_JOB_UNRELATED, "it runs on Windows or macOS");
    else if (!on_arm && ci_text_is("arm", labels))
        job_set_aside(job, CI_JOB_UNRELATED, "it runs on another kind of processor");
    else if (json_object_get(definition, "uses"))
        return call_read(workflow, definition, contexts, job, err);
    else
        return program_read(workflow, definition, contexts, job, err);
    return 0;
}

static json_t *entry_add(const Workflow *workflow, const char *id, const json_t *definition, const json_t *contexts,
                         const json_t *shown) {
    const json_t *written = json_object_get(definition, "name");
    const char *caller = json_get_text(workflow->caller, "name");
    SCOPED(memory_release) char *own = NULL;
    SCOPED(strings_release) Strings values = {0};

    if (contexts && written)
        (void) template_text(&(ExpressionScope){.contexts = contexts}, written, &own, IGNORE_ERROR("its id will do"));
    else if (json_is_string(written) && !strstr(json_string_value(written), "${{"))
        own = xstrdup(json_string_value(written));
    if (!strstr(json_string_value(written) ?: "", "matrix"))
        json_to_strings(shown, &values);
    SCOPED(memory_release)
    char *title = xformat("%s%s%s", caller ?: "", caller ? " / " : "", text_empty(own) ? id : own);
    SCOPED(memory_release)
    char *list = strings_join(&values, ", "), *name = xformat(*list ? "%s (%s)" : "%s%s", title, list);
    json_t *job =
        job_add(workflow->reader, workflow->file, reader_line(workflow->reader, definition), workflow->name, id, name);

    json_set_text(job, "title", title);
    if (caller)
        json_object_set_new(job, "group", json_sprintf("%s/%s", json_get_label(workflow->caller, "group"), id));
    if (workflow->optional)
        job_make_optional(job, workflow->optional);
    return job;
}

static int entries_read(const Workflow *workflow, const char *id, const json_t *definition, const json_t *shared,
                        Error *err) {
    SCOPED(json_release) json_t *matrix = NULL, *entries = NULL;

    int r = template_value(&(ExpressionScope){.contexts = shared},
                           json_object_get(json_object_get(definition, "strategy"), "matrix"), &matrix, err);
    if (r < 0 || (r = matrix_expand(matrix, &entries, err)) < 0)
        return r;
    FOR_EACH_ITEM (entry, entries) {
        SCOPED(json_release) json_t *contexts = json_copy((json_t *) shared);
        Error cause = {0};

        if ((r = reader_spend(workflow->reader, err)) < 0)
            return r;
        json_object_update_new(contexts,
                               json_pack("{s:O, s:{s:i, s:i}}", "matrix", json_object_get(entry, "values"), "strategy",
                                         "job-index", (int) entry_index, "job-total", (int) json_array_size(entries)));
        json_t *job = entry_add(workflow, id, definition, contexts, json_object_get(entry, "shown"));
        if (entry_fill(workflow, definition, contexts, job, &cause) < 0)
            job_refuse(job, cause.message);
    }
    return 0;
}

/* Fills the context "needs". Returns 1 if the job was added as one that is skipped or must wait. */
static int needs_settle(Workflow *workflow, const char *id, const json_t *definition, json_t *out, Error *err) {
    SCOPED(json_release) json_t *needs = list_of(json_object_get(definition, "needs"));
    SCOPED(memory_release) char *text = json_dumps(definition, JSON_COMPACT);

    FOR_EACH_ITEM (need, needs) {
        const char *name = json_string_value(need) ?: "";
        const json_t *first = json_array_get(json_object_get(workflow->entries, name), 0);
        const json_t *outputs = json_object_get(json_object_get(workflow->reader->source->choice, "outputs"),
                                                json_get_label(first, "group"));
        SCOPED(memory_release)
        char *use = xformat("needs.%s.outputs", name), *other_use = xformat("needs['%s'].outputs", name);
        bool skipped = json_get_bool(first, "skipped");

        if (!first)
            return error_set(err, -EINVAL, "it needs '%.100s', which is no job that comes before it", name);
        if (skipped && !MATCHES("always\\(|cancelled\\(", json_get_label(definition, "if"), NULL)) {
            json_t *job = entry_add(workflow, id, definition, NULL, NULL);
            job_set_aside(job, CI_JOB_UNRELATED, "it follows the job '%.100s', which is left out", name);
            json_object_set_new(job, "skipped", json_true());
            return 1;
        }
        if (!skipped && !outputs && (strcasestr(text, use) || strcasestr(text, other_use))) {
            json_t *job = entry_add(workflow, id, definition, NULL, NULL);
            job_set_aside(job, CI_JOB_WAITING, "it needs the outputs of the job '%.100s'", name);
            json_object_set(job, "awaits", json_object_get(first, "group"));
            return 1;
        }
        json_object_set_new(out, name,
                            json_pack("{s:s, s:O?}", "result", skipped ? "skipped" : "success", "outputs", outputs));
    }
    return 0;
}

static int definition_read(Workflow *workflow, const char *id, const json_t *definition, Error *err) {
    SCOPED(json_release)
    json_t *contexts = json_pack("{s:{}, s:O, s:{}, s:{}, s:o}", "needs", "inputs", workflow->inputs, "vars", "secrets",
                                 "runner", runner_context(workflow->reader->source));

    if (!json_is_object(definition))
        return error_set(err, -EINVAL, "the job is no mapping");
    int r = needs_settle(workflow, id, definition, json_object_get(contexts, "needs"), err);
    FOR_EACH_ITEM (github, r == 0 ? workflow->githubs : NULL) {
        json_t *own = json_copy(github);
        bool holds = false;

        json_set_text(own, "job", id);
        json_object_set_new(contexts, "github", own);
        r = condition_test(&(ExpressionScope){.contexts = contexts}, json_object_get(definition, "if"), &holds, err);
        if (r < 0 || holds)
            return r < 0 ? r : entries_read(workflow, id, definition, contexts, err);
    }
    if (r != 0)
        return r;
    json_t *job = entry_add(workflow, id, definition, NULL, NULL);
    job_set_aside(job, CI_JOB_UNRELATED, "its `if` does not hold for a commit or a pull request");
    json_object_set_new(job, "skipped", json_true());
    return 0;
}

static void job_read(Workflow *workflow, const char *id) {
    const json_t *definition = json_object_get(json_object_get(workflow->value, "jobs"), id);
    SCOPED(json_release) json_t *needs = list_of(json_object_get(definition, "needs"));
    json_t *jobs = workflow->reader->jobs;
    Error err = {0};

    if (!definition || json_object_get(workflow->entries, id) || workflow->chain > CHAIN_LIMIT)
        return;
    json_object_set_new(workflow->entries, id, json_array());
    workflow->chain++;
    FOR_EACH_ITEM (need, needs)
        job_read(workflow, json_string_value(need) ?: "");
    workflow->chain--;

    size_t first = json_array_size(jobs);
    if (definition_read(workflow, id, definition, &err) < 0)
        job_refuse(entry_add(workflow, id, definition, NULL, NULL), err.message);
    for (size_t i = first; i < json_array_size(jobs); i++)
        json_array_append(json_object_get(workflow->entries, id), json_array_get(jobs, i));
}

static void jobs_read(Workflow *workflow) {
    const json_t *jobs = json_object_get(workflow->value, "jobs");

    FOR_EACH_PAIR (id, definition, jobs)
        job_read(workflow, id);
    if (json_object_size(jobs) == 0)
        job_refuse(entry_add(workflow, path_name(workflow->file), workflow->value, NULL, NULL),
                   "the workflow has no `jobs`");
}

void workflow_read(CiReader *reader, const char *path) {
    const CiSource *source = reader->source;
    const char *branch = text_after(source->ref ?: "", REF_BRANCH_PREFIX) ?: "";
    SCOPED(json_release) json_t *githubs = json_array(), *entries = json_object();
    Workflow workflow = {reader, path, .githubs = githubs, .entries = entries};
    Error err = {0};

    if (reader_file(reader, path, true, &workflow.value, &err) < 0) {
        job_refuse(job_add(reader, path, 1, path, "", path_name(path)), err.message);
        return;
    }
    const json_t *events = json_object_get(workflow.value, "on");
    SCOPED(json_release) json_t *inputs = inputs_of(workflow.value, "workflow_dispatch", NULL), *none = json_object();
    /* Some steps run only for a pull request, which is where another branch is going. */
    bool pull_first =
        json_object_get(source->choice, "pull") || (!json_object_get(source->choice, "failed") &&
                                                    !TEXT_IS_ANY(branch, "", "main", "master", source->default_branch));
    workflow.name = json_get_text(workflow.value, "name") ?: path;
    for (int i = 0; i < 2; i++) {
        const char *event = (i == 0) == pull_first ? "pull_request" : "push";
        if (event_starts(events, event, branch))
            json_array_append_new(githubs, github_of(&workflow, event, *branch ? branch : "main"));
    }
    workflow.inputs = json_array_size(githubs) > 0 ? none : inputs;
    if (json_array_size(githubs) == 0 && events) {
        workflow.optional = "no push to this branch or pull request starts it";
        json_array_append_new(
            githubs, github_of(&workflow, event_starts(events, "schedule", "") ? "schedule" : "workflow_dispatch",
                               *branch ? branch : "main"));
    }
    /* A file that is all comments is no workflow, and one that is only called has its jobs where it is called. */
    if (json_object_size(workflow.value) == 0 ||
        (workflow.optional && event_starts(events, "workflow_call", "") && json_object_size(events) <= 1))
        return;
    if (!events)
        job_refuse(job_add(reader, path, 1, workflow.name, "", path_name(path)), "the workflow has no `on`");
    else
        jobs_read(&workflow);
}
