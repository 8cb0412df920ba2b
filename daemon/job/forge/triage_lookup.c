/* Asking the forge about one commit's CI. */
#include <ctype.h>
#include <fnmatch.h>

#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "git/remote/mirror.h"
#include "job/forge/triage.h"
#include "stages/prepare/origin.h"
#include "stages/race/recipe.h"
#include "stages/results/digest.h"

#define LOG_LIMIT (64 * KIB)
enum { MOST_JOBS = 50, MOST_LOGS = 5 };

int lookup_open(const Job *job, Lookup *ret_lookup, Error *err) {
    *ret_lookup = (Lookup){.spec = job->spec, .project = job->project, .answers = json_object()};
    int r = forge_open(ret_lookup->project, NULL, &ret_lookup->forge, err);
    return r < 0 ? r : job_mirror(job, &ret_lookup->repo, err);
}

void lookup_release(Lookup *lookup) {
    forge_release(&lookup->forge);
    repo_release(&lookup->repo);
    json_release(&lookup->answers);
}

json_t *lookup_trouble(const Lookup *lookup, int code, const Error *err) {
    bool passes = forge_error_passes(code) || code == -EACCES || code == -EKEYREJECTED;
    uint64_t wait = code == -EAGAIN && lookup->forge ? forge_wait_usec(lookup->forge) : 0;

    return json_pack("{s:o, s:b, s:I}", "error", json_text(err->message), "passes", passes, "wait", (json_int_t) wait);
}

int lookup_tip(Lookup *lookup, const char *ref, ObjectId *ret_tip, Error *err) {
    *ret_tip = job_commit_id(lookup->answers, ref);
    if (*ret_tip->hex)
        return 0;
    int r = mirror_fetch(lookup->repo, lookup->project->remote, ref, ret_tip, err);
    if (r >= 0)
        json_set_text(lookup->answers, ref, ret_tip->hex);
    return r;
}

/* A .darn.yaml that cannot be read maps nothing, and the repair says what is wrong with it. */
static int recipe_find(Lookup *lookup, Project **ret_project, Error *err) {
    SCOPED(project_release) Project *project = project_new(lookup->project->json);
    ObjectId tip;

    if (project->check_count == 0) {
        int r = lookup_tip(lookup, project->ref, &tip, err);
        if (r < 0)
            return r;
        (void) recipe_read(&project, lookup->repo, &tip, "", IGNORE_ERROR("the repair reports it"));
    }
    *ret_project = MOVE(project);
    return 0;
}

static bool log_is_wanted(const Lookup *lookup, const json_t *job) {
    FOR_EACH_ITEM (id, json_object_get(lookup->spec, "logged"))
        if (json_equal(id, json_object_get(job, "id")))
            return false;
    return json_get_bool(job, "has_log") && !json_get_text(job, "skip");
}

/* darn runs the check itself, so it does without a log that cannot be had. */
static int log_add(Lookup *lookup, json_t *job, Error *err) {
    SCOPED(json_release) json_t *log = NULL;

    int r = forge_job_log(lookup->forge, job, LOG_LIMIT, &log, err);
    if (r == -EAGAIN)
        return r;
    json_set_text(job, "log", r < 0 ? err->message : json_get_label(log, "text"));
    *err = (Error){0};
    if (log) {
        const char *text = json_get_label(log, "text");
        FailureDigest digest = failure_digest(&(FailureOutput){.log = text, .size = strlen(text)});
        json_set_text(job, "excerpt", digest.excerpt);
        free(digest.excerpt);
    }
    if (json_get_text(log, "reason"))
        json_object_set(job, "reason", json_object_get(log, "reason"));
    if (json_get_text(json_object_get(log, "merge"), "base"))
        json_object_set(job, "base_sha", json_object_get(json_object_get(log, "merge"), "base"));
    return 0;
}

static int jobs_study(Lookup *lookup, json_t *jobs, Error *err) {
    SCOPED(project_release) Project *project = NULL;
    size_t logs = 0;

    int r = json_array_size(jobs) > 0 ? recipe_find(lookup, &project, err) : 0;
    FOR_EACH_ITEM (job, r < 0 ? NULL : jobs) {
        ci_job_classify(job, project);
        if (!log_is_wanted(lookup, job) || logs++ >= MOST_LOGS)
            continue;
        r = log_add(lookup, job, err);
        if (r < 0)
            return r;
        json_object_del(job, "check");
        ci_job_classify(job, project);
    }
    return r;
}

/* What a job says of its base counts only if the base branch holds that commit. */
static int merge_find(Lookup *lookup, const json_t *pull, const json_t *job, json_t *ci, Error *err) {
    SCOPED(memory_release) char *ref = xformat(REF_BRANCH_PREFIX "%s", pull_read(pull).base_ref);
    ObjectId base = job_commit_id(job, "base_sha"), merge = job_commit_id(job, "tested_sha"), tip;
    Error ignored = {0};
    CommitInfo info;

    int r = lookup_tip(lookup, ref, &tip, err);
    if (r < 0)
        return r;
    if (*merge.hex && mirror_require(lookup->repo, lookup->project->remote, &merge, &ignored) >= 0 &&
        repo_commit(lookup->repo, merge.hex, &info, &ignored) >= 0)
        base = info.parent;
    json_set_text(ci, "merged", *base.hex && history_holds(lookup->repo, &tip, &base) ? base.hex : tip.hex);
    return 0;
}

/* Failures come first, so that a large cancelled matrix cannot crowd them out. */
static json_t *ci_reduce(const json_t *ci) {
    static const char *const conclusions[] = {"failure", "cancelled"};
    json_t *jobs = json_array();
    int64_t first = 0;

    for (size_t i = 0; i < COUNT_OF(conclusions); i++)
        FOR_EACH_ITEM (job, json_object_get(ci, "jobs")) {
            int64_t time = json_get_int(job, "time");
            first = time > 0 && (first == 0 || time < first) ? time : first;
            if (text_equal(json_get_text(job, "conclusion"), conclusions[i]) && !json_get_bool(job, "optional") &&
                json_array_size(jobs) < MOST_JOBS)
                json_array_append(jobs, job);
        }
    return json_pack("{s:s, s:b, s:I, s:o}", "state", json_get_label(ci, "state"), "complete",
                     json_get_bool(ci, "complete"), "first", (json_int_t) first, "jobs", jobs);
}

static int64_t run_of(const Lookup *lookup, const char *sha) {
    int64_t run = 0;

    FOR_EACH_ITEM (item, json_object_get(lookup->spec, "events")) {
        InboxEvent event = event_read(json_object_get(item, "event"));
        if (text_equal(event.sha, sha) && (!run || event.kind == INBOX_FAILURE))
            run = event.run ?: run;
    }
    return run;
}

static int ci_ask(Lookup *lookup, const char *sha, const json_t *pull, json_t **ret_ci, Error *err) {
    SCOPED(json_release) json_t *whole = NULL;

    forge_run_hint(lookup->forge, run_of(lookup, sha));
    int r = forge_ci(lookup->forge, sha, pull, &whole, err);
    if (r < 0)
        return r;
    SCOPED(json_release) json_t *ci = ci_reduce(whole);
    r = jobs_study(lookup, json_object_get(ci, "jobs"), err);
    FOR_EACH_ITEM (job, json_object_get(ci, "jobs"))
        if (r >= 0 && pull && !json_get_text(ci, "merged") && !json_get_text(job, "skip") &&
            text_equal(json_get_text(job, "tested"), "merge"))
            r = merge_find(lookup, pull, job, ci, err);
    if (r >= 0)
        *ret_ci = MOVE(ci);
    return r;
}

int lookup_ci(Lookup *lookup, const InboxEvent *event, json_t *finding, Error *err) {
    const char *sha = json_get_label(finding, "sha");
    SCOPED(memory_release) char *key = xformat("ci %s %s", sha, json_get_label(finding, "ref"));
    json_t *ci = json_object_get(lookup->answers, key);

    if (!ci) {
        int r = ci_ask(lookup, sha, json_object_get(finding, "pull"), &ci, err);
        if (r < 0)
            return r;
        json_object_set_new(lookup->answers, key, ci);
    }
    /* A webhook may be ahead of the API. */
    if (event->kind == INBOX_FAILURE && forge_ci_state(ci) == FORGE_CI_NONE)
        return error_set(err, -ENODATA, "the API lists no CI for %.12s", sha);
    json_object_set(finding, "ci", ci);
    return 0;
}

/* What forges add to a name: "test (3.12)", "test: [3.12]", "test 2/4", and "test / called job". */
static bool is_variant(const char *rest) {
    return !*rest || text_after(rest, " (") || text_after(rest, ": [") || text_after(rest, " / ") ||
           (rest[0] == ' ' && isdigit((unsigned char) rest[1]) && rest[1 + strspn(rest + 1, "0123456789")] == '/');
}

static bool name_matches(const char *pattern, const char *name) {
    const char *rest = text_after(name, pattern);
    return (rest && is_variant(rest)) || (strchr(pattern, '*') && fnmatch(pattern, name, 0) == 0);
}

static bool job_matches(const char *pattern, const json_t *job) {
    const char *name = json_get_label(job, "name"), *inner = strstr(name, " / ");
    SCOPED(memory_release) char *full = xformat("%s / %s", json_get_label(job, "workflow"), name);

    return name_matches(pattern, name) || (json_get_text(job, "workflow") && name_matches(pattern, full)) ||
           (inner && name_matches(pattern, inner + strlen(" / ")));
}

static const char *obstacle_of(const json_t *job) {
    const char *reason = json_get_text(job, "reason"), *conclusion = json_get_text(job, "conclusion");
    const char *os = json_get_text(job, "os");

    if (text_equal(reason, "billing"))
        return "did not start, because of billing";
    if (text_equal(reason, "runner"))
        return "lost its runner, or found none";
    if (text_equal(reason, "cancelled") || text_equal(conclusion, "cancelled"))
        return "was cancelled";
    if (text_equal(reason, "infrastructure") || text_equal(conclusion, "infrastructure"))
        return "failed in CI's own infrastructure";
    if (text_equal(os, "windows"))
        return "is unsupported: it ran on Windows";
    if (text_equal(os, "macos"))
        return "is unsupported: it ran on macOS";
    return text_equal(json_get_text(job, "tested"), "other") ? "did not test this commit" : NULL;
}

void ci_job_classify(json_t *job, const Project *project) {
    const char *obstacle = obstacle_of(job), *mapped = NULL;
    bool has_mappings = false;

    for (size_t i = 0; project && i < project->check_count; i++)
        FOR_EACH_ITEM (pattern, project->checks[i].ci_job) {
            has_mappings = true;
            if (!mapped && job_matches(json_string_value(pattern), job))
                mapped = project->checks[i].name;
        }
    if (!obstacle && has_mappings && !mapped)
        obstacle = "is unsupported: no check names it in `ci_job`";
    if (obstacle)
        json_object_set_new(job, "skip", json_sprintf("the job '%s' %s", json_get_label(job, "name"), obstacle));
    else if (mapped)
        json_set_text(job, "check", mapped);
}
