/* Without an API, a webhook's word is all that there is. Whether a branch holds the commit is still checked by git. */
#include <inttypes.h>

#include "base/text.h"
#include "incident/intake/inbox_apply.h"
#include "job/forge/triage_jobs.h"

#define MOST_EVENTS_COMPARED 200

static bool is_kind(const json_t *event, const char *kind) {
    return text_equal(json_get_text(event, "kind"), kind);
}

static bool same_text(const json_t *a, const json_t *b, const char *key) {
    return text_equal(json_get_text(a, key), json_get_text(b, key));
}

/* Whether 'success' is a later attempt at what 'failure' reports. */
static bool overrules(const json_t *success, const json_t *failure) {
    bool same_run = json_get_int(success, "run") && json_get_int(success, "run") == json_get_int(failure, "run");
    bool covers = (same_run && text_equal(json_get_text(success, "unit"), "run")) ||
                  (same_text(success, failure, "unit") && same_text(success, failure, "name"));

    if (same_run && json_get_int(success, "attempt") != json_get_int(failure, "attempt"))
        return covers && json_get_int(success, "attempt") > json_get_int(failure, "attempt");
    if (json_get_int(success, "time") != json_get_int(failure, "time"))
        return covers && json_get_int(success, "time") > json_get_int(failure, "time");
    /* Within one second ids tell the order. A suite has none, but only repeats what its checks said. */
    return covers && (json_get_int(success, "job") > json_get_int(failure, "job") ||
                      text_equal(json_get_text(failure, "unit"), "suite"));
}

static bool failure_stands(const json_t *failure, const json_t *rows) {
    FOR_EACH_ITEM (row, rows)
        if (is_kind(json_object_get(row, "event"), "success") && overrules(json_object_get(row, "event"), failure))
            return false;
    return true;
}

/* Other events of a commit tell less than that of its run, so one that named a fork speaks for them too. */
static bool was_named_fork(const json_t *rows) {
    FOR_EACH_ITEM (row, rows)
        if (text_equal(json_get_text(json_object_get(row, "event"), "origin"), "fork"))
            return true;
    return false;
}

static json_t *jobs_of(const Arrival *arrival) {
    const json_t *event = arrival->event;
    json_t *jobs = json_deep_copy(json_object_get(event, "jobs")) ?: json_array();

    FOR_EACH_ITEM (job, jobs)
        ci_job_classify(job, arrival->project);
    if (json_array_size(jobs) > 0)
        return jobs;

    /* A run's name is no job's, so `ci_job` cannot judge it. */
    SCOPED(json_release)
    json_t *run = json_pack("{s:s, s:s}", "name", json_get_text(event, "name") ?: "CI", "conclusion",
                            json_get_label(event, "conclusion"));
    ci_job_classify(run, NULL);
    if (json_get_text(run, "skip"))
        json_array_append(jobs, run);
    return jobs;
}

static void ci_add(const Arrival *arrival, json_t *rows, json_t *finding) {
    if (is_kind(arrival->event, "failure")) {
        if (failure_stands(arrival->event, rows))
            json_object_set_new(finding, "ci", json_pack("{s:s, s:o}", "state", "failure", "jobs", jobs_of(arrival)));
        else
            json_set_text(finding, "ignored", "the latest attempt of CI passed");
        return;
    }
    json_array_append_new(rows, json_pack("{s:O}", "event", arrival->event));
    FOR_EACH_ITEM (row, rows)
        if (is_kind(json_object_get(row, "event"), "failure") && failure_stands(json_object_get(row, "event"), rows)) {
            json_set_text(finding, "ignored", "this passed, but another part of CI has failed");
            return;
        }
    json_object_set_new(finding, "ci", json_pack("{s:s}", "state", "success"));
}

static json_t *pull_finding(const json_t *event) {
    const char *action = json_get_label(event, "action");
    bool has_ended = text_equal(action, "closed") || text_equal(action, "merged");

    return json_pack("{s:{s:O, s:s, s:s, s:s, s:I}, s:s*}", "pull", "number", json_object_get(event, "pull"), "origin",
                     json_get_label(event, "origin"), "state", has_ended ? action : "open", "head_sha",
                     json_get_label(event, "sha"), "updated", (json_int_t) json_get_int(event, "time"), "ref",
                     json_get_text(event, "ref"));
}

json_t *finding_from_payload(const Arrival *arrival) {
    const json_t *event = arrival->event;
    const char *ref = json_get_text(event, "ref"), *origin = json_get_label(event, "origin");
    const char *sha = json_get_text(event, "head_sha") ?: json_get_label(event, "sha");

    if (is_kind(event, "pull"))
        return pull_finding(event);
    if (!is_kind(event, "failure") && !is_kind(event, "success"))
        return json_pack("{s:s}", "ignored", "without `forge:`, darn cannot ask who may write");

    SCOPED(json_release)
    json_t *rows =
        db_rows(arrival->engine->db,
                "SELECT event_json FROM inbox WHERE sha = ? AND result IS NOT NULL AND +project = ?"
                " ORDER BY id DESC LIMIT ?",
                DB_TEXT(json_get_text(event, "sha")), DB_TEXT(arrival->project->name), DB_INT(MOST_EVENTS_COMPARED));
    json_t *finding = json_pack("{s:s, s:o}", "sha", sha, "ref",
                                ref ? json_string(ref) : json_sprintf(UNKNOWN_REF_PREFIX "%.12s", sha));
    bool is_fork = text_equal(origin, "fork") || (!ref && was_named_fork(rows));
    if (is_fork || (json_get_int(event, "pull") && !text_equal(ref, arrival->project->ref)))
        json_object_set_new(
            finding, "pull",
            json_pack("{s:O*, s:s}", "number", json_object_get(event, "pull"), "origin", is_fork ? "fork" : origin));
    ci_add(arrival, rows, finding);
    return finding;
}
