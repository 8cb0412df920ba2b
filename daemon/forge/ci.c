/* The CI of a commit, its logs and darn's own status, on any forge. */

#include "base/fields.h"
#include "base/quantity.h"
#include "base/text.h"
#include "forge/api.h"
#include "forge/log.h"
#include "forge/shape.h"

#define LOG_TAIL_LIMIT (2 * MIB)
/* More than any token, so that none is left in part where the download was cut. */
#define LOG_SEAM_SIZE (4 * KIB)
#define DESCRIPTION_LIMIT 140
#define STATUS_URL_LIMIT 255

static int sha_check(const char *sha, Error *err) {
    size_t size = sha ? strspn(sha, "0123456789abcdef") : 0;
    return (size == 40 || size == 64) && !sha[size] ? 0 : error_set(err, -EINVAL, "a commit needs its full hash");
}

bool forge_status_is_own(const char *name) {
    const char *rest = text_after(name, FORGE_STATUS_NAME);
    return rest && (!*rest || *rest == '/');
}

const char *const forge_ci_state_names[] = {"none", "success", "cancelled", "pending", "failure", NULL};

ForgeCiState forge_ci_state(const json_t *ci) {
    int state = enum_from_name(forge_ci_state_names, json_get_text(ci, "state"));
    return state < 0 ? FORGE_CI_NONE : state;
}

static bool counts_as(const json_t *job, const char *state) {
    if (!text_equal(json_get_text(job, "conclusion"), state))
        return false;
    /* A job that never saw the commit cannot vouch for it. */
    if (text_equal(state, "success"))
        return !text_equal(json_get_text(job, "tested"), "other");
    return text_equal(state, "pending") || !json_get_bool(job, "optional");
}

static bool any_counts_as(const json_t *jobs, const char *state) {
    FOR_EACH_ITEM (job, jobs)
        if (counts_as(job, state))
            return true;
    return false;
}

int forge_ci(Forge *forge, const char *sha, const json_t *pull, json_t **ret_ci, Error *err) {
    SCOPED(json_release) json_t *all = json_array(), *jobs = json_array();
    ForgeCiState state = FORGE_CI_FAILURE;

    int r = sha_check(sha, err);
    if (r >= 0)
        r = forge->type->jobs(forge, sha, pull, all, err);
    if (r < 0)
        return r;
    FOR_EACH_ITEM (job, all)
        if (!text_equal(json_get_text(job, "kind"), "status") || !forge_status_is_own(json_get_label(job, "name")))
            json_array_append(jobs, job);
    while (state != FORGE_CI_NONE && !any_counts_as(jobs, forge_ci_state_names[state]))
        state--;
    *ret_ci = json_pack("{s:s, s:b, s:O}", "state", forge_ci_state_names[state], "complete",
                        !any_counts_as(jobs, "pending"), "jobs", jobs);
    return 0;
}

void forge_run_hint(Forge *forge, int64_t id) {
    forge->hinted_run = id;
}

/* Runners have the last word. The same words further up may be a test's. */
static const char *log_reason(const char *text) {
    const char *start = text + strlen(text);

    for (int lines = 0; start > text && lines < 8;)
        lines += *--start == '\n';
    return shape_reason(start);
}

static json_t *log_of(const Forge *forge, HttpReply *reply, size_t limit) {
    json_t *log = json_object(), *merge = joblog_merge(buffer_text(&reply->body), reply->body.size);
    bool cut = false;

    if (merge)
        json_object_set_new(log, "merge", merge);
    if (reply->skipped > 0) {
        buffer_release(&reply->body);
        buffer_consume(&reply->tail, LOG_SEAM_SIZE);
    }
    buffer_append(&reply->body, buffer_text(&reply->tail), reply->tail.size);
    const char *const secrets[] = {buffer_text(&forge->token), NULL};
    SCOPED(memory_release) char *text = joblog_clean(buffer_text(&reply->body), reply->body.size, limit, secrets, &cut);
    json_set_text(log, "text", text);
    json_object_set_new(log, "cut", json_boolean(cut || reply->skipped > 0));
    if (log_reason(text))
        json_set_text(log, "reason", log_reason(text));
    return log;
}

int forge_job_log(Forge *forge, const json_t *job, size_t limit, json_t **ret_log, Error *err) {
    SCOPED(http_reply_release) HttpReply reply = {0};
    int64_t id = json_get_int(job, "id"), project = json_get_int(job, "project");

    if (id == 0 || json_is_false(json_object_get(job, "has_log")))
        return error_set(err, -ENOENT, "the forge has no log of this job");
    SCOPED(memory_release) char *root = project ? xformat("%s/%" PRId64, forge->type->root, project) : NULL;
    SCOPED(memory_release)
    char *path = xformat("%s%s%s/%" PRId64 "/%s", root ?: "", root ? "/" : "", forge->type->jobs_path, id,
                         forge->type->log_name);
    int r = api_fetch(forge, &(ApiCall){.path = path, .tail_limit = LOG_TAIL_LIMIT}, &reply, err);
    if (r >= 0)
        *ret_log = log_of(forge, &reply, limit);
    return r;
}

int forge_jobs_rerun(Forge *forge, const json_t *jobs, Error *err) {
    FOR_EACH_ITEM (job, jobs)
        if (!text_equal(json_get_text(job, "kind"), "job") || json_get_int(job, "id") == 0)
            return error_set(err, -EOPNOTSUPP, "it is another CI's");
    return forge->type->jobs_rerun(forge, jobs, err);
}

/* One line, without the characters of four bytes that GitHub refuses. */
static char *description_fit(const char *description) {
    SCOPED(memory_release) char *line = text_printable(description, strlen(description), false);
    char *out = line;

    for (const char *at = line; *at;)
        if ((unsigned char) *at >= 0xf0)
            at += 4;
        else
            *out++ = *at++;
    *out = '\0';
    return shape_cut(line, DESCRIPTION_LIMIT);
}

int forge_status_set(Forge *forge, const char *sha, const ForgeStatus *status, Error *err) {
    SCOPED(memory_release) char *description = description_fit(status->description ?: "");
    bool linked = !text_empty(status->url) && strlen(status->url) <= STATUS_URL_LIMIT;
    const ForgeStatus fitted = {.state = status->state, .description = description, .url = linked ? status->url : NULL};

    int r = sha_check(sha, err);
    return r < 0 ? r : forge->type->status_set(forge, sha, &fitted, err);
}
