#include "base/text.h"
#include "forge/actions.h"
#include "forge/rest.h"
#include "forge/shape.h"

static int pulls_near(Forge *forge, const char *branch, json_t **ret_pulls, Error *err) {
    const char *repo = forge->options.repo;
    SCOPED(memory_release) char *name = api_escape(branch);

    return api_list(forge, &(ApiListing){.convert = rest_pull_shape}, ret_pulls, err, "pulls?state=all&head=%.*s:%s",
                    (int) strcspn(repo, "/"), repo, name);
}

static json_t *check_shape(const Forge *forge, const json_t *item) {
    (void) forge;
    if (text_equal(json_get_text(json_object_get(item, "app"), "slug"), "github-actions"))
        return NULL;
    json_t *job =
        shape_job("check", json_get_int(item, "id"), json_get_label(item, "name"), json_get_text(item, "conclusion"),
                  json_get_label(item, "html_url"), shape_time(item, "completed_at") ?: shape_time(item, "started_at"));
    json_set_text(job, "workflow", json_get_text(json_object_get(item, "app"), "slug"));
    json_set_text(job, "detail", json_get_text(json_object_get(item, "output"), "title"));
    return job;
}

static int commit_jobs(Forge *forge, const char *sha, const json_t *pull, json_t *jobs, Error *err) {
    SCOPED(json_release) json_t *checks = NULL, *statuses = NULL;

    (void) pull;
    int r = actions_jobs(forge, sha, jobs, err);
    if (r < 0)
        return r;
    /* A fine-grained token cannot be allowed to read the checks of a private repository. */
    r = api_list(forge, &(ApiListing){.key = "check_runs", .convert = check_shape}, &checks, err,
                 "commits/%s/check-runs?filter=latest", sha);
    if (api_optional(r, err) < 0)
        return r;
    r = api_list(forge, &(ApiListing){.key = "statuses"}, &statuses, err, "commits/%s/status", sha);
    FOR_EACH_ITEM (check, checks)
        json_array_append(jobs, check);
    FOR_EACH_ITEM (status, statuses)
        json_array_append_new(jobs, rest_status_shape(status));
    return r;
}

static json_t *label_event_shape(const Forge *forge, const json_t *item) {
    bool added = text_equal(json_get_text(item, "event"), "labeled");

    (void) forge;
    return added || text_equal(json_get_text(item, "event"), "unlabeled") ? shape_label_event(item, "actor", added)
                                                                          : NULL;
}

static int label_events(Forge *forge, ForgeThread thread, int64_t number, json_t **ret_events, Error *err) {
    (void) thread;
    return api_list(forge, &(ApiListing){.convert = label_event_shape}, ret_events, err, "issues/%" PRId64 "/events",
                    number);
}

const ForgeType forge_github = {
    REST_MEMBERS,
    .kind = {"github", "https://github.com", "/api/v3", .hosted_suffix = ".ghe.com", .has_apps = true},
    .scheme = "Bearer",
    .accept = "application/vnd.github+json",
    .version = "2022-11-28",
    .page_query = "per_page=100",
    .git_user = "x-access-token",
    .body_limit = 65536,
    .tests_merges = true,
    .annotates_jobs = true,
    .can_write = rest_can_write,
    .pulls_near = pulls_near,
    .pull_create = rest_pull_create,
    .jobs = commit_jobs,
    .jobs_rerun = actions_jobs_rerun,
    .label_events = label_events,
};
