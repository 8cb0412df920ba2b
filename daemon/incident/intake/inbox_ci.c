/* From what CI says of a commit to its incident: opening it, joining it and ending it. */
#include <inttypes.h>

#include "base/text.h"
#include "incident/intake/fork_pulls.h"
#include "incident/intake/inbox_apply.h"
#include "incident/lifecycle/pulls.h"
#include "incident/records/recall.h"
#include "store/lifecycle/pushes.h"

/* Incidents that one failure may lead to, its own included, by way of darn's commits. */
enum { LONGEST_CHAIN = 3, MOST_JOBS = 100 };

/* Gitea may show one job first as a status, which has no id and calls its workflow by another name. */
static json_t *job_like(const json_t *jobs, const json_t *job) {
    FOR_EACH_ITEM (known, jobs)
        if (text_equal(json_get_text(known, "name"), json_get_text(job, "name")) &&
            (!json_get_int(known, "id") != !json_get_int(job, "id") ||
             text_equal(json_get_text(known, "workflow"), json_get_text(job, "workflow"))))
            return known;
    return NULL;
}

static bool is_rerun(const json_t *job, const json_t *known) {
    return json_get_int(job, "id") > json_get_int(known, "id") ||
           (json_get_int(known, "id") == 0 && json_get_int(job, "attempt") > json_get_int(known, "attempt"));
}

/* Gives the name of a job that darn can work on and that the incident did not have, or NULL. */
static const char *jobs_join(const Arrival *arrival, const Incident *incident) {
    const json_t *ci = json_object_get(arrival->finding, "ci"), *before = json_object_get(incident->row, "jobs");
    SCOPED(json_release) json_t *jobs = json_is_array(before) ? json_deep_copy(before) : json_array();
    const char *news = NULL;

    FOR_EACH_ITEM (job, json_object_get(ci, "jobs")) {
        const char *name = json_get_label(job, "name"), *skip = json_get_text(job, "skip");
        json_t *known = job_like(jobs, job);
        if (known ? !is_rerun(job, known) : json_array_size(jobs) >= MOST_JOBS)
            continue;
        bool was_status = known && !json_get_int(known, "id") && json_get_int(job, "id");
        if (!known)
            json_array_append_new(jobs, known = json_object());
        json_object_clear(known);
        json_object_update(known, job);
        json_object_del(known, "log");
        if (json_get_text(job, "log"))
            arrival_log_keep(arrival, incident, name, json_get_label(job, "log"));
        if (skip)
            incident_note(arrival->engine->db, incident, "%s", skip);
        else if (!was_status)
            incident_note(arrival->engine->db, incident, "the job '%s' failed", name);
        news = skip ? news : name;
    }
    db_run(arrival->engine->db, "UPDATE incidents SET jobs_json = ? WHERE id = ?", DB_JSON(jobs), DB_INT(incident->id));
    return news;
}

static bool has_steps(Db *db, const Incident *incident) {
    return db_number(db, "SELECT 1 FROM steps WHERE incident = ?", DB_INT(incident->id));
}

static void supersede(const Arrival *arrival, Incident *incident, const char *reason) {
    engine_cancel(arrival->engine, incident->id);
    incident_set_reason(incident, "%s", reason);
    incident_apply(arrival->engine->db, incident, EVENT_SUPERSEDED);
    (void) incident_save(arrival->engine->db, incident);
}

/* A job's event often comes before that of its run, which is the first to say whose commit it is. */
static void place_learn(const Arrival *arrival, Incident *incident) {
    const char *ref = json_get_label(arrival->finding, "ref");

    if (!text_after(incident->ref, UNKNOWN_REF_PREFIX) || text_after(ref, UNKNOWN_REF_PREFIX) ||
        incident->now.state == INCIDENT_REJECTED)
        return;
    db_run(arrival->engine->db, "UPDATE incidents SET ref = ?, pipeline = ?, pull_json = ? WHERE id = ?", DB_TEXT(ref),
           DB_TEXT(text_equal(ref, arrival->project->ref) ? "branch" : "pull_request"),
           DB_JSON(json_object_get(arrival->finding, "pull")), DB_INT(incident->id));
    SCOPED(memory_release) char *reason = xformat("the commit is on %s", ref);
    arrival_start_over(arrival, incident, reason);
}

/* One that was overtaken, or that tested the head alone in vain, has not dealt with a job that fails afterwards. */
static void incident_join(Arrival *arrival, bool is_new) {
    const char *merged = json_get_text(json_object_get(arrival->finding, "ci"), "merged");
    SCOPED(incident_release) Incident incident = {0};
    Db *db = arrival->engine->db;

    (void) incident_load(db, arrival->incident, &incident);
    place_learn(arrival, &incident);
    const char *news = jobs_join(arrival, &incident);
    bool is_other_tree = merged && !json_get_text(incident.row, "merged") && incident.now.state != INCIDENT_REJECTED &&
                         (incident.now.state <= INCIDENT_REPAIRING || incident.now.state == INCIDENT_NOT_REPRODUCED);
    bool was_overtaken = incident.now.state == INCIDENT_SUPERSEDED && json_object_get(arrival->finding, "pull") &&
                         !json_get_int(incident.row, "group");
    if (news && (is_other_tree || was_overtaken) && !has_steps(db, &incident)) {
        db_run(db, "UPDATE incidents SET merged = ? WHERE id = ?", DB_TEXT(merged), DB_INT(incident.id));
        if (incident.now.state != INCIDENT_QUEUED)
            arrival_start_over(arrival, &incident,
                               is_other_tree ? "CI failed on the merge as well" : "CI failed again");
    }
    if (!is_new && news)
        (void) arrival_end(arrival, "stored", "the job '%s' joined the incident", news);
    else if (!is_new)
        (void) arrival_end(arrival, "duplicate", "the incident has this failure already");
}

/* Why none of the jobs is darn's to mend, or NULL. The caller frees it. */
static char *skips_explain(const json_t *ci) {
    SCOPED(strings_release) Strings reasons = {0};

    FOR_EACH_ITEM (job, json_object_get(ci, "jobs")) {
        if (!json_get_text(job, "skip"))
            return NULL;
        if (reasons.count < 5)
            strings_add(&reasons, json_get_label(job, "skip"));
    }
    return reasons.count > 0 ? strings_join(&reasons, "; ") : NULL;
}

/* An incident of unknown origin has no business with what turns out to be a fork's. */
static bool fork_unmasked(Arrival *arrival) {
    SCOPED(incident_release) Incident incident = {0};

    (void) incident_load(arrival->engine->db, arrival->incident, &incident);
    if (!text_after(incident.ref, UNKNOWN_REF_PREFIX) || fork_pull_is_allowed(arrival))
        return false;
    if (incident_is_open(&incident))
        supersede(arrival, &incident, arrival->reason);
    return true;
}

static int failure_apply(Arrival *arrival, Error *err) {
    SCOPED(memory_release) char *skipped = skips_explain(json_object_get(arrival->finding, "ci"));
    bool is_asked = json_object_get(arrival->event, "comment");
    int64_t parent = arrival_parent_find(arrival);
    Db *db = arrival->engine->db;

    arrival->incident = arrival_incident_find(arrival);
    if (arrival->incident) {
        if (!fork_unmasked(arrival))
            incident_join(arrival, false);
        return 0;
    }
    if (skipped)
        return arrival_end(arrival, "ignored", "%s", skipped);
    if (db_number(db, "SELECT 1 FROM pushes WHERE incident = ? AND sha = ? AND kind = 'revert'", DB_INT(parent),
                  DB_TEXT(json_get_text(arrival->finding, "sha"))) &&
        !is_asked)
        return arrival_end(arrival, "ignored", "with this commit, incident %" PRId64 " took its fix back", parent);
    if (!parent && !fork_pull_is_allowed(arrival))
        return 0;
    if (parent && pull_chain_length(db, parent) >= LONGEST_CHAIN && !is_asked)
        return arrival_end(arrival, "ignored",
                           "the commit is darn's own, from incident %" PRId64 ", and %d incidents in a row are enough",
                           parent, LONGEST_CHAIN);
    int r = arrival_incident_open(arrival, err);
    if (r >= 0)
        incident_join(arrival, true);
    return r;
}

/* An incident that CI did not open, such as a night's, may know of a failure that CI does not. */
static int success_apply(Arrival *arrival) {
    const json_t *finding = arrival->finding;
    const char *ref = json_get_label(finding, "ref");
    SCOPED(incident_release) Incident incident = {0};
    Db *db = arrival->engine->db;

    if (!text_after(ref, UNKNOWN_REF_PREFIX))
        recall_green(db, arrival_project(arrival), ref, NULL, json_get_label(finding, "sha"), "signal");
    if (!incident_load(db, arrival_incident_find(arrival), &incident) || !incident_is_open(&incident) ||
        !json_is_array(json_object_get(incident.row, "jobs")) || json_get_int(incident.row, "issue_number") ||
        has_steps(db, &incident))
        return arrival_end(arrival, "ignored", "the latest attempt of CI passed");

    supersede(arrival, &incident, "a later attempt of CI passed");
    arrival->incident = incident.id;
    return arrival_end(arrival, "stored", "a later attempt of CI passed, which ends the incident");
}

int inbox_ci_apply(Arrival *arrival, Error *err) {
    const json_t *ci = json_object_get(arrival->finding, "ci");
    const char *state = json_get_label(ci, "state");

    if (pushes_mark_news(arrival->engine->db, arrival_project(arrival), json_get_label(arrival->finding, "sha")))
        engine_wake(arrival->engine);
    if (text_equal(state, "success"))
        return success_apply(arrival);
    if (json_array_size(json_object_get(ci, "jobs")) > 0 || text_equal(state, "failure"))
        return failure_apply(arrival, err);
    return arrival_end(arrival, "ignored", text_equal(state, "none") ? "CI has not run" : "CI has not finished");
}
