#include "forge/actions.h"

#include "base/text.h"
#include "forge/shape.h"

/* Each costs a request, and a matrix can have 256 jobs. */
#define EXPLAINED_LIMIT 8

const char *actions_tested(const Forge *forge, const char *event) {

    if (text_after(event, "pull_request") && !text_equal(event, "pull_request_target"))
        return forge->type->tests_merges ? "merge" : "head";
    return TEXT_IS_ANY(event, "", "push", "merge_group", "workflow_dispatch", "schedule", "release") ? "head" : "other";
}

static const char *state_of(const json_t *item) {
    const char *status = json_get_text(item, "status");
    return text_equal(status, "completed") || !status ? json_get_text(item, "conclusion") : status;
}

/* GitHub also lists pulls into other repositories, and none from a fork. Gitea's path is "FILE@REF". */
static int64_t pull_of_run(const json_t *item) {
    int64_t number = shape_number_after(strrchr(json_get_label(item, "path"), '@'), "@refs/pull/");
    size_t count = 0;

    if (number > 0)
        return number;
    FOR_EACH_ITEM (pull, json_object_get(item, "pull_requests"))
        if (json_get_int(json_object_get(json_object_get(pull, "base"), "repo"), "id") ==
            json_get_int(json_object_get(item, "repository"), "id")) {
            number = json_get_int(pull, "number");
            count++;
        }
    return count == 1 ? number : 0;
}

static json_t *run_shape(const Forge *forge, const json_t *item) {
    const char *event = json_get_label(item, "event"), *path = json_get_label(item, "path");
    json_t *run = json_object();

    json_set_int(run, "id", json_get_int(item, "id"));
    json_set_int(run, "attempt", json_get_int(item, "run_attempt") ?: 1);
    json_set_text(run, "sha", json_get_text(item, "head_sha") ?: json_get_label(item, "commit_sha"));
    json_set_text(run, "ref", json_get_text(item, "head_branch"));
    json_set_text(run, "event", event);
    json_set_text(run, "url", json_get_label(item, "html_url"));
    json_set_text(run, "conclusion", shape_conclusion(state_of(item)));
    json_set_int(run, "time", shape_time(item, "updated_at") ?: shape_time(item, "completed_at"));
    json_set_text(run, "tested", actions_tested(forge, event));
    if (pull_of_run(item) > 0)
        json_set_int(run, "pull", pull_of_run(item));
    json_object_set_new(run, "workflow",
                        json_incref(json_object_get(item, "name")) ?: json_stringn(path, strcspn(path, "@")));
    /* Runs with the same key repeat each other. */
    json_object_set_new(run, "key",
                        json_sprintf("%" PRId64 " %s %s %s %" PRId64, json_get_int(item, "workflow_id"),
                                     *path ? path : json_get_label(item, "name"), event, json_get_label(run, "ref"),
                                     json_get_int(json_object_get(item, "head_repository"), "id")));
    return run;
}

int actions_run(Forge *forge, int64_t id, json_t **ret_run, Error *err) {
    SCOPED(json_release) json_t *item = NULL;

    int r = api_get(forge, &item, err, "actions/runs/%" PRId64, id);
    if (r >= 0)
        *ret_run = run_shape(forge, item);
    return r;
}

static void steps_read(const json_t *item, json_t *job) {
    const json_t *steps = json_object_get(item, "steps");
    bool unfinished = false;

    FOR_EACH_ITEM (step, steps) {
        const char *conclusion = shape_conclusion(json_get_text(step, "conclusion"));
        if (text_equal(conclusion, "failure")) {
            json_set_text(job, "step", json_get_label(step, "name"));
            if (step_index == 0 && text_equal(json_get_text(step, "name"), "Set up job"))
                json_set_text(job, "reason", "infrastructure");
            return;
        }
        unfinished |= text_equal(conclusion, "pending");
    }
    if (json_get_bool(job, "timed_out"))
        return;
    if (unfinished)
        json_set_text(job, "reason", "runner");
    else if (json_is_array(steps) && json_array_size(steps) == 0 && text_empty(json_get_text(item, "runner_name")))
        json_set_text(job, "reason", "infrastructure");
}

static json_t *job_shape(const Forge *forge, const json_t *item) {
    json_t *job =
        shape_job("job", json_get_int(item, "id"), json_get_label(item, "name"), state_of(item),
                  json_get_label(item, "html_url"), shape_time(item, "completed_at") ?: shape_time(item, "started_at"));

    (void) forge;
    json_object_set_new(job, "has_log", json_true());
    json_set_int(job, "attempt", json_get_int(item, "run_attempt"));
    shape_job_runner(job, json_object_get(item, "labels"));
    if (text_equal(json_get_text(job, "conclusion"), "failure"))
        steps_read(item, job);
    return job;
}

/* Only its annotations say why GitHub failed a job in which no step failed. */
static int job_explain(Forge *forge, json_t *job, Error *err) {
    SCOPED(json_release) json_t *notes = NULL;

    int r = api_list(forge, &(ApiListing){.pages = 1}, &notes, err, "check-runs/%" PRId64 "/annotations",
                     json_get_int(job, "id"));
    FOR_EACH_ITEM (note, notes) {
        SCOPED(memory_release) char *words = shape_cut(json_get_label(note, "message"), 500);
        if (shape_reason(words))
            json_set_text(job, "reason", shape_reason(words));
        else if (strstr(words, "exceeded the maximum execution time"))
            json_object_set_new(job, "timed_out", json_true());
        else
            continue;
        json_set_text(job, "detail", words);
    }
    return api_optional(r, err);
}

/* Stands for a run whose jobs do not show its state: more are to come, or its file is invalid. */
static json_t *stand_in(const json_t *run, const json_t *jobs) {
    const char *conclusion = json_get_label(run, "conclusion");

    if (json_array_size(jobs) > 0 && (text_equal(conclusion, "success") || text_equal(conclusion, "skipped")))
        return NULL;
    FOR_EACH_ITEM (job, jobs)
        if (text_equal(json_get_text(job, "conclusion"), conclusion) ||
            (!text_equal(conclusion, "pending") && json_get_text(job, "reason")))
            return NULL;
    json_t *job = shape_job("job", 0, json_get_label(run, "workflow"), conclusion, json_get_label(run, "url"),
                            json_get_int(run, "time"));
    if (text_equal(conclusion, "failure"))
        json_set_text(job, "reason", "infrastructure");
    return job;
}

int actions_run_jobs(Forge *forge, const json_t *run, json_t *jobs, Error *err) {
    SCOPED(json_release) json_t *own = NULL;
    int explained = 0;

    int r = api_list(forge, &(ApiListing){.key = "jobs", .convert = job_shape}, &own, err,
                     "actions/runs/%" PRId64 "/jobs?filter=latest", json_get_int(run, "id"));
    if (r < 0)
        return r;
    json_t *extra = stand_in(run, own);
    if (extra)
        json_array_append_new(own, extra);
    FOR_EACH_ITEM (job, own) {
        bool failed = text_equal(json_get_text(job, "conclusion"), "failure");
        shape_copy(job, run, (const char *const[]){"workflow", "event", "ref", "pull", "tested", NULL});
        json_set_int(job, "attempt", json_get_int(job, "attempt") ?: json_get_int(run, "attempt"));
        json_set_int(job, "run", json_get_int(run, "id"));
        /* The API does not show continue-on-error in any other way. */
        json_object_set_new(job, "optional",
                            json_boolean(failed && text_equal(json_get_text(run, "conclusion"), "success")));
        if (r >= 0 && failed && job != extra && forge->type->annotates_jobs && !json_get_text(job, "step") &&
            explained++ < EXPLAINED_LIMIT)
            r = job_explain(forge, job, err);
    }
    json_array_extend(jobs, own);
    return r;
}

int actions_jobs(Forge *forge, const char *sha, json_t *jobs, Error *err) {
    SCOPED(json_release) json_t *runs = NULL, *latest = json_object();

    int r = api_list(forge, &(ApiListing){.key = "workflow_runs", .convert = run_shape}, &runs, err,
                     "actions/runs?head_sha=%s", sha);
    /* A server of one's own may have no Actions. */
    if (r == -ENOENT)
        return api_optional(r, err);
    FOR_EACH_ITEM (run, runs)
        if (text_equal(json_get_text(run, "sha"), sha))
            shape_keep_latest(latest, json_get_label(run, "key"), run);
    FOR_EACH_PAIR (key, newest, latest)
        if (r >= 0)
            r = actions_run_jobs(forge, newest, jobs, err);
    return r;
}

int actions_jobs_rerun(Forge *forge, const json_t *jobs, Error *err) {
    SCOPED(strings_release) Strings paths = {0};
    int r = 0;

    FOR_EACH_ITEM (job, jobs) {
        SCOPED(memory_release)
        char *path = xformat("actions/runs/%" PRId64 "/rerun-failed-jobs", json_get_int(job, "run"));
        if (r >= 0 && !strings_contain(&paths, path))
            r = api_send(forge, "POST", json_object(), NULL, err, "%s", path);
        strings_add(&paths, path);
    }
    return r;
}
