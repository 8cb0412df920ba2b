#include "forge/pipelines.h"

#include "base/text.h"
#include "forge/shape.h"

#define REQUEST_PREFIX "refs/merge-requests/"
#define PIPELINE_LIMIT 100
/* How many of a merge request's newest merged results are searched for the head. */
#define MERGE_LIMIT 5

typedef struct Walk {
    Forge *forge;
    json_t *jobs;
    json_t *seen; /* "job ID", "pipeline ID", and from name_key() */
    unsigned pipelines;
} Walk;

bool pipelines_ref_is_merge(const char *ref) {
    return shape_number_after(ref, REQUEST_PREFIX) > 0 &&
           (text_ends_with(ref, "/merge") || text_ends_with(ref, "/train"));
}

static json_t *run_shape(const Forge *forge, const json_t *item) {
    const char *ref = json_get_label(item, "ref");
    int64_t pull = shape_number_after(ref, REQUEST_PREFIX);
    json_t *run = json_object();

    (void) forge;
    json_set_int(run, "id", json_get_int(item, "id"));
    json_set_int(run, "attempt", 1);
    json_set_text(run, "sha", json_get_label(item, "sha"));
    json_set_text(run, "ref", ref);
    json_set_text(run, "event", json_get_label(item, "source"));
    json_set_text(run, "url", json_get_label(item, "web_url"));
    json_set_text(run, "conclusion", shape_conclusion(json_get_text(item, "status")));
    json_set_int(run, "time", shape_time(item, "updated_at"));
    json_set_text(run, "tested", pipelines_ref_is_merge(ref) ? "merge" : "head");
    if (pull > 0)
        json_set_int(run, "pull", pull);
    if (pipelines_ref_is_merge(ref))
        json_set_text(run, "tested_sha", json_get_label(item, "sha"));
    json_set_int(run, "project", json_get_int(item, "project_id"));
    return run;
}

static int runs_of_commit(Forge *forge, const char *sha, json_t **ret_runs, Error *err) {
    SCOPED(memory_release) char *name = api_escape(sha);
    return api_list(forge, &(ApiListing){.convert = run_shape, .pages = 1}, ret_runs, err, "pipelines?sha=%s", name);
}

int pipelines_pull_of_merge(Forge *forge, const char *sha, int64_t *ret_number, Error *err) {
    SCOPED(json_release) json_t *runs = NULL;

    int r = runs_of_commit(forge, sha, &runs, err);
    FOR_EACH_ITEM (run, runs)
        if (text_equal(json_get_text(run, "tested_sha"), sha))
            *ret_number = json_get_int(run, "pull");
    return api_optional(r, err);
}

/* A fork's pipelines run in the fork. */
static char *project_path(const Forge *forge, const json_t *run) {
    int64_t project = json_get_int(run, "project");
    return project ? xformat("/projects/%" PRId64, project) : xstrdup(forge->root);
}

/* Sets the "base_sha" and "head_sha" of a merged result, from its parents. */
static int merge_describe(Forge *forge, json_t *run, Error *err) {
    SCOPED(memory_release) char *project = project_path(forge, run), *sha = api_escape(json_get_label(run, "sha"));
    SCOPED(json_release) json_t *commit = NULL;

    int r = api_get(forge, &commit, err, "%s/repository/commits/%s", project, sha);
    const json_t *parents = json_object_get(commit, "parent_ids");
    if (json_array_size(parents) == 2) {
        json_object_set(run, "base_sha", json_array_get(parents, 0));
        json_object_set(run, "head_sha", json_array_get(parents, 1));
    }
    return api_optional(r, err);
}

static const char *reason_of(const char *failure) {
    static const struct {
        const char *failure, *reason;
    } reasons[] = {
        {"", NULL},
        {"script_failure", NULL},
        {"job_execution_timeout", NULL},
        {"ci_quota_exceeded", "billing"},
        {"runner_system_failure", "runner"},
        {"runner_unsupported", "runner"},
        {"no_matching_runner", "runner"},
        {"stuck_or_timeout_failure", "runner"},
    };

    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (text_equal(failure, reasons[i].failure))
            return reasons[i].reason;
    return "infrastructure";
}

static json_t *job_shape(const json_t *item, const json_t *run) {
    const char *status = json_get_text(item, "status"), *failure = json_get_label(item, "failure_reason");
    /* Such a job waits behind a manual one. */
    bool held = text_equal(status, "created") && !text_equal(json_get_text(run, "conclusion"), "pending");
    json_t *job =
        shape_job("job", json_get_int(item, "id"), json_get_label(item, "name"), held ? "skipped" : status,
                  json_get_label(item, "web_url"), shape_time(item, "finished_at") ?: shape_time(item, "created_at"));

    shape_copy(job, run,
               (const char *const[]){"event", "ref", "pull", "tested", "tested_sha", "base_sha", "project", NULL});
    shape_job_runner(job, json_object_get(item, "tag_list"));
    json_set_int(job, "run", json_get_int(run, "id"));
    json_object_set_new(job, "optional", json_boolean(json_get_bool(item, "allow_failure")));
    json_object_set_new(job, "timed_out", json_boolean(text_equal(failure, "job_execution_timeout")));
    if (text_equal(status, "failed") && reason_of(failure)) {
        json_set_text(job, "reason", reason_of(failure));
        json_set_text(job, "detail", failure);
    }
    return job;
}

/* Whether it was seen before. */
static bool walk_saw(Walk *walk, const char *kind, int64_t id, bool remember) {
    SCOPED(memory_release) char *key = xformat("%s %" PRId64, kind, id);
    bool seen = json_object_get(walk->seen, key);

    if (remember)
        json_object_set_new(walk->seen, key, json_true());
    return seen;
}

/* A job that is retried between two requests keeps its name and pipeline, but not its id. The caller frees the key. */
static char *name_key(const json_t *item) {
    return xformat("name %s in", json_get_label(item, "name"));
}

static int pipeline_walk(Walk *walk, const json_t *run, int64_t id, bool optional, Error *err);

static int bridge_walk(Walk *walk, const json_t *run, const json_t *bridge, bool optional, Error *err) {
    const json_t *child = json_object_get(bridge, "downstream_pipeline");
    bool elsewhere = json_get_int(child, "project_id") != json_get_int(run, "project");

    optional |= json_get_bool(bridge, "allow_failure");
    walk_saw(walk, "job", json_get_int(bridge, "id"), true);
    if (json_get_int(child, "id") != 0 && !elsewhere) {
        /* A child can outlast its parent. */
        SCOPED(json_release) json_t *below = json_deep_copy(run);
        json_set_text(below, "conclusion", shape_conclusion(json_get_text(child, "status")));
        return pipeline_walk(walk, below, json_get_int(child, "id"), optional, err);
    }

    json_t *job = job_shape(bridge, run);
    json_object_set_new(job, "optional", json_boolean(optional));
    if (json_is_object(child))
        json_set_text(job, "tested", "other");
    json_array_append_new(walk->jobs, job);
    return 0;
}

static int pipeline_walk(Walk *walk, const json_t *run, int64_t id, bool optional, Error *err) {
    SCOPED(memory_release) char *project = project_path(walk->forge, run);
    SCOPED(json_release) json_t *items = NULL, *bridges = NULL;

    if (walk_saw(walk, "pipeline", id, true))
        return 0;
    if (++walk->pipelines > PIPELINE_LIMIT)
        return error_set(err, -E2BIG, "the commit has more than %d pipelines", PIPELINE_LIMIT);
    int r = api_list(walk->forge, &(ApiListing){0}, &items, err, "%s/pipelines/%" PRId64 "/jobs", project, id);
    if (r >= 0)
        r = api_list(walk->forge, &(ApiListing){0}, &bridges, err, "%s/pipelines/%" PRId64 "/bridges", project, id);
    FOR_EACH_ITEM (item, items) {
        json_t *job = job_shape(item, run);
        SCOPED(memory_release) char *name = name_key(item);
        walk_saw(walk, "job", json_get_int(item, "id"), true);
        walk_saw(walk, name, id, true);
        json_object_set_new(job, "has_log", json_true());
        if (optional)
            json_object_set_new(job, "optional", json_true());
        json_array_append_new(walk->jobs, job);
    }
    FOR_EACH_ITEM (bridge, bridges)
        if (r >= 0)
            r = bridge_walk(walk, run, bridge, optional, err);
    return r;
}

static int run_walk(Walk *walk, json_t *run, Error *err) {
    size_t before = json_array_size(walk->jobs);
    const char *conclusion = json_get_label(run, "conclusion");

    int r =
        json_get_text(run, "tested_sha") && !json_get_text(run, "base_sha") ? merge_describe(walk->forge, run, err) : 0;
    if (r >= 0)
        r = pipeline_walk(walk, run, json_get_int(run, "id"), false, err);
    /* A fork may hide its jobs, and an invalid file makes none. */
    if (r < 0 && (r != -ENOENT && r != -EACCES))
        return r;
    if (json_array_size(walk->jobs) > before || text_equal(json_get_text(run, "event"), "external"))
        return r;

    json_t *job = shape_job("job", 0, "pipeline", conclusion, json_get_label(run, "url"), json_get_int(run, "time"));
    json_set_int(job, "run", json_get_int(run, "id"));
    if (text_equal(conclusion, "failure"))
        json_set_text(job, "reason", "infrastructure");
    if (r < 0)
        json_set_text(job, "detail", err->message);
    json_array_append_new(walk->jobs, job);
    return api_optional(r, err);
}

/* Of a merge request's pipelines only the newest counts, whether it tests the head or a merge. */
static void run_keep(json_t *latest, json_t *run) {
    int64_t pull = json_get_int(run, "pull");
    SCOPED(memory_release)
    char *key =
        pull ? xformat("!%" PRId64, pull) : xformat("%s %s", json_get_label(run, "ref"), json_get_label(run, "event"));

    if (!text_equal(json_get_text(run, "event"), "parent_pipeline"))
        shape_keep_latest(latest, key, run);
}

static int request_runs_keep(Forge *forge, const char *sha, int64_t number, json_t *latest, Error *err) {
    SCOPED(json_release) json_t *runs = NULL;
    int merges = 0;

    int r = api_list(forge, &(ApiListing){.convert = run_shape, .pages = 1}, &runs, err,
                     "merge_requests/%" PRId64 "/pipelines", number);
    FOR_EACH_ITEM (run, runs) {
        if (r >= 0 && json_get_text(run, "tested_sha") && merges++ < MERGE_LIMIT)
            r = merge_describe(forge, run, err);
        if (text_equal(json_get_text(run, "sha"), sha) || text_equal(json_get_text(run, "head_sha"), sha)) {
            run_keep(latest, run);
            merges = json_get_text(run, "tested_sha") ? MERGE_LIMIT : merges;
        }
    }
    return r;
}

/* The list mixes another CI's statuses with GitLab's own jobs, those of older pipelines included. */
static int statuses_add(Walk *walk, const char *sha, Error *err) {
    SCOPED(json_release) json_t *statuses = NULL;

    int r = api_list(walk->forge, &(ApiListing){0}, &statuses, err, "repository/commits/%s/statuses", sha);
    FOR_EACH_ITEM (status, statuses) {
        int64_t pipeline = json_get_int(status, "pipeline_id");
        SCOPED(memory_release) char *name = name_key(status);
        if (walk_saw(walk, "job", json_get_int(status, "id"), false) || walk_saw(walk, name, pipeline, false) ||
            (pipeline != 0 && !walk_saw(walk, "pipeline", pipeline, false)))
            continue;
        json_t *job = shape_job("status", 0, json_get_label(status, "name"), json_get_text(status, "status"),
                                json_get_label(status, "target_url"),
                                shape_time(status, "finished_at") ?: shape_time(status, "created_at"));
        json_set_int(job, "attempt", json_get_int(status, "id"));
        json_set_text(job, "detail", json_get_text(status, "description"));
        json_object_set_new(job, "optional", json_boolean(json_get_bool(status, "allow_failure")));
        json_array_append_new(walk->jobs, job);
    }
    return api_optional(r, err);
}

int pipelines_jobs(Forge *forge, const char *sha, const json_t *pull, json_t *jobs, Error *err) {
    SCOPED(json_release) json_t *runs = NULL, *latest = json_object(), *seen = json_object();
    Walk walk = {.forge = forge, .jobs = jobs, .seen = seen};

    int r = runs_of_commit(forge, sha, &runs, err);
    FOR_EACH_ITEM (run, runs)
        run_keep(latest, run);
    if (r >= 0 && json_get_int(pull, "number") > 0)
        r = request_runs_keep(forge, sha, json_get_int(pull, "number"), latest, err);
    FOR_EACH_PAIR (key, newest, latest)
        if (r >= 0)
            r = run_walk(&walk, newest, err);
    return r < 0 ? r : statuses_add(&walk, sha, err);
}

int pipelines_jobs_rerun(Forge *forge, const json_t *jobs, Error *err) {
    int r = 0;

    FOR_EACH_ITEM (job, jobs) {
        SCOPED(memory_release) char *project = project_path(forge, job);
        if (r >= 0)
            r = api_send(forge, "POST", json_object(), NULL, err, "%s/jobs/%" PRId64 "/retry", project,
                         json_get_int(job, "id"));
    }
    return r;
}
