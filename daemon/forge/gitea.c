/* Gitea and Forgejo. */
#include "base/text.h"
#include "forge/actions.h"
#include "forge/rest.h"
#include "forge/shape.h"

#define RUN_PAGES "/actions/runs/"

static bool has_user(const json_t *users, const json_t *user) {
    FOR_EACH_ITEM (item, users)
        if (json_get_int(item, "id") == json_get_int(user, "id"))
            return true;
    return false;
}

static bool team_writes(const json_t *team) {
    const char *level = json_get_text(team, "permission");
    const char *code = json_get_text(json_object_get(team, "units_map"), "repo.code");

    return text_equal(level, "owner") || text_equal(level, "admin") || text_equal(code, "write") ||
           text_equal(code, "admin") || text_equal(code, "owner");
}

/* For someone who can be assigned. That takes write access, or any team; so with no team of readers it is proof. */
static int teams_confirm(Forge *forge, const json_t *teams, const json_t *user, bool *ret_can, Error *err) {
    bool readers = false;

    FOR_EACH_ITEM (team, teams)
        readers |= !team_writes(team);
    *ret_can = !readers;
    FOR_EACH_ITEM (team, teams) {
        SCOPED(json_release) json_t *members = NULL;
        if (*ret_can || !team_writes(team))
            continue;
        int r =
            api_list(forge, &(ApiListing){0}, &members, err, "/teams/%" PRId64 "/members", json_get_int(team, "id"));
        if (api_optional(r, err) < 0)
            return r;
        *ret_can = has_user(members, user);
    }
    return *ret_can ? 0
                    : error_set(err, -EACCES,
                                "the forge does not say whether this user may write or only read: make darn's account "
                                "an administrator of the repository, or a member of the writers' team");
}

/* Only a repository's administrators may ask for another's permission. */
static int can_write(Forge *forge, const json_t *user, bool *ret_can, Error *err) {
    SCOPED(json_release) json_t *assignees = NULL, *teams = NULL;

    int r = rest_can_write(forge, user, ret_can, err);
    if (r != -EACCES || forge->status != 403)
        return r;
    *err = (Error){0};
    r = api_list(forge, &(ApiListing){0}, &assignees, err, "assignees");
    if (r < 0 || !has_user(assignees, user))
        return r;
    r = api_list(forge, &(ApiListing){0}, &teams, err, "teams");
    /* That is the answer for a person's repository, which has no teams. */
    if (r == -EINVAL && forge->status == 405)
        *err = (Error){0};
    else if (r < 0)
        return r;
    return teams_confirm(forge, teams, user, ret_can, err);
}

static int pulls_near(Forge *forge, const char *branch, json_t **ret_pulls, Error *err) {
    SCOPED(json_release) json_t *closed = NULL;

    (void) branch;
    int r = api_list(forge, &(ApiListing){.convert = rest_pull_shape, .pages = 4}, &closed, err,
                     "pulls?state=closed&sort=recentupdate");
    if (r >= 0)
        r = rest_pulls(forge, ret_pulls, err);
    if (r >= 0)
        json_array_extend(*ret_pulls, closed);
    return r;
}

static int pull_create(Forge *forge, const ForgeProposal *proposal, json_t **ret_pull, Error *err) {
    SCOPED(memory_release) char *title = xformat("%s%s", proposal->draft ? "WIP: " : "", proposal->title);
    const ForgeProposal plain = {
        .head = proposal->head, .base = proposal->base, .title = title, .body = proposal->body};

    return rest_pull_create(forge, &plain, ret_pull, err);
}

/* Actions name a job's status "WORKFLOW / JOB (EVENT)", and call a cancelled job failed. */
static void actions_status_read(const Forge *forge, const json_t *status, json_t *job) {
    SCOPED(memory_release) char *context = xstrdup(json_get_label(status, "context"));
    char *name = strstr(context, " / "), *event = strrchr(context, '(');
    const char *page = json_get_label(status, "target_url"), *site = forge->options.url;
    const char *host = strstr(site, "://") + strlen("://");

    if (page[0] == '/')
        json_object_set_new(job, "url", json_sprintf("%.*s%s", (int) (host + strcspn(host, "/") - site), site, page));
    if (name && event && event > name + strlen(" / ") && text_ends_with(event, ")")) {
        *name = event[-1] = event[strlen(event) - 1] = '\0';
        json_set_text(job, "workflow", context);
        json_set_text(job, "name", name + strlen(" / "));
        json_set_text(job, "event", event + 1);
        json_set_text(job, "tested", actions_tested(forge, event + 1));
    }
    if (text_equal(json_get_text(status, "description"), "Has been cancelled")) {
        json_set_text(job, "conclusion", "cancelled");
        json_set_text(job, "reason", "cancelled");
    } else if (text_equal(json_get_text(status, "description"), "Has been skipped")) {
        json_set_text(job, "conclusion", "skipped");
    }
}

/* A run's pages go by its number in the repository, which is not its id. 0 for another CI's address. */
static int64_t run_number(const json_t *item, const char *key) {
    return shape_number_after(strstr(json_get_label(item, key), RUN_PAGES), RUN_PAGES);
}

/* Adds the hinted run's jobs, unless it is of another commit or a later run has replaced its statuses. */
static int hinted_jobs(Forge *forge, const char *sha, json_t *statuses, json_t *jobs, Error *err) {
    SCOPED(json_release) json_t *run = NULL;

    int r = forge->hinted_run ? actions_run(forge, forge->hinted_run, &run, err) : 0;
    if (r < 0 || !text_equal(json_get_text(run, "sha"), sha))
        return r;
    FOR_EACH_PAIR (context, status, statuses)
        if (run_number(status, "target_url") == run_number(run, "url"))
            return actions_run_jobs(forge, run, jobs, err);
    return 0;
}

static int listed_jobs(Forge *forge, const char *sha, json_t *statuses, json_t *jobs, Error *err) {
    if (!forge->type->lists_runs)
        return 0;
    int r = actions_jobs(forge, sha, jobs, err);
    if (r != -EACCES && r != -ENOENT)
        return r;
    *err = (Error){0};
    json_array_clear(jobs);
    return api_optional(hinted_jobs(forge, sha, statuses, jobs, err), err);
}

static bool run_is_listed(const json_t *jobs, int64_t number) {
    FOR_EACH_ITEM (job, jobs)
        if (text_equal(json_get_text(job, "kind"), "job") && run_number(job, "url") == number)
            return true;
    return false;
}

/* Each job of Actions is a status too, which serves where the job cannot be read. */
static int commit_jobs(Forge *forge, const char *sha, const json_t *pull, json_t *jobs, Error *err) {
    SCOPED(json_release) json_t *statuses = NULL, *latest = json_object();

    (void) pull;
    int r = api_list(forge, &(ApiListing){0}, &statuses, err, "commits/%s/statuses?sort=highestindex", sha);
    FOR_EACH_ITEM (item, statuses)
        shape_keep_latest(latest, json_get_label(item, "context"), item);
    if (r >= 0)
        r = listed_jobs(forge, sha, latest, jobs, err);
    FOR_EACH_PAIR (context, status, latest) {
        int64_t run = run_number(status, "target_url");
        if (run > 0 && run_is_listed(jobs, run))
            continue;
        json_t *job = rest_status_shape(status);
        if (run > 0)
            actions_status_read(forge, status, job);
        json_array_append_new(jobs, job);
    }
    return r;
}

static json_t *label_event_shape(const Forge *forge, const json_t *item) {
    (void) forge;
    if (!text_equal(json_get_text(item, "type"), "label"))
        return NULL;
    return shape_label_event(item, "user", text_equal(json_get_text(item, "body"), "1"));
}

static int label_events(Forge *forge, ForgeThread thread, int64_t number, json_t **ret_events, Error *err) {
    (void) thread;
    return api_list(forge, &(ApiListing){.convert = label_event_shape, .until_empty = true}, ret_events, err,
                    "issues/%" PRId64 "/timeline", number);
}

#define GITEA_MEMBERS                                                                                                  \
    REST_MEMBERS, .scheme = "token", .page_query = "limit=50", .git_user = "oauth2", .body_limit = 65535,              \
                  .can_write = can_write, .pulls_near = pulls_near, .pull_create = pull_create, .jobs = commit_jobs,   \
                  .jobs_rerun = actions_jobs_rerun, .label_events = label_events

const ForgeType forge_gitea = {GITEA_MEMBERS, .kind = {"gitea", "https://gitea.com", .api_path = "/api/v1"},
                               .lists_runs = true};
const ForgeType forge_forgejo = {GITEA_MEMBERS, .kind = {"forgejo", "https://codeberg.org", .api_path = "/api/v1"}};
