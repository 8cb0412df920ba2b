#include "incident/inbox_apply.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/commands.h"
#include "incident/forks.h"
#include "incident/intake.h"
#include "incident/logbook.h"
#include "incident/pulls.h"
#include "incident/pushes.h"
#include "incident/race.h"
#include "incident/recall.h"

#define ISSUE_TEXT_LIMIT (16 * KIB)
/* Incidents that one failure may lead to, its own included, by way of darn's commits. */
enum { LONGEST_CHAIN = 3, MOST_JOBS = 100 };

void arrival_release(Arrival *arrival) {
    free(MOVE(arrival->reason));
}

int arrival_end(Arrival *arrival, const char *result, const char *format, ...) {
    va_list args;

    va_start(args, format);
    char *reason = xformat_list(format, args);
    va_end(args);
    arrival_release(arrival);
    arrival->result = result;
    arrival->reason = reason;
    return 0;
}

static const char *name_of(const Arrival *arrival) {
    return json_get_label(arrival->project, "name");
}

static int64_t incident_find(const Arrival *arrival) {
    const char *sha = json_get_label(arrival->finding, "sha"), *ref = json_get_label(arrival->finding, "ref");

    return db_number(arrival->engine->db,
                     "SELECT id FROM incidents WHERE project = ?1 AND sha = ?2 AND checkout IS NULL AND (ref = ?3"
                     " OR ref GLOB '" UNKNOWN_REF_PREFIX "*' OR ?3 GLOB '" UNKNOWN_REF_PREFIX "*')"
                     " ORDER BY ref <> ?3, id DESC",
                     DB_TEXT(name_of(arrival)), DB_TEXT(sha), DB_TEXT(ref));
}

/* Anyone can open a pull from a fork with one of darn's commits, and that inherits nothing. */
static int64_t parent_find(const Arrival *arrival) {
    const json_t *pull = json_object_get(arrival->finding, "pull");

    return db_number(arrival->engine->db,
                     "SELECT incident FROM pushes p JOIN incidents i ON i.id = incident WHERE p.project = ?"
                     " AND p.sha = ? AND (? IS NOT 'fork' OR pull_number = ?)",
                     DB_TEXT(name_of(arrival)), DB_TEXT(json_get_text(arrival->finding, "sha")),
                     DB_TEXT(json_get_text(pull, "origin")), DB_INT(json_get_int(pull, "number")));
}

static int incident_open(Arrival *arrival, Error *err) {
    const json_t *finding = arrival->finding;
    Signal signal = {.kind = SIGNAL_FAILURE,
                     .project = name_of(arrival),
                     .source = arrival->source,
                     .ref = json_get_label(finding, "ref"),
                     .sha = json_get_label(finding, "sha")};

    int r = intake_open(arrival->engine, &signal, &arrival->incident, err);
    if (r < 0)
        return r;
    db_run(arrival->engine->db, "UPDATE incidents SET pull_json = ?, parent = ? WHERE id = ?",
           DB_JSON(json_object_get(finding, "pull")), DB_ID(parent_find(arrival)), DB_INT(arrival->incident));
    return arrival_end(arrival, "stored", "opened the incident");
}

/* The race copies what is stored before it begins into the incident's log. */
static void log_keep(const Arrival *arrival, const Incident *incident, const char *title, const char *text) {
    SCOPED(memory_release) char *whole = xformat("--- %s\n%s", title, text);
    SCOPED(memory_release) char *clean = text_printable(whole, strlen(whole), true);

    if (incident->now.race > 0)
        logbook_add(arrival->engine->state, incident->id, "ci", clean);
    else
        db_run(arrival->engine->db,
               "INSERT INTO signals (time, project, source, ref, sha, log, result, incident)"
               " VALUES (?, ?, ?, ?, ?, ?, 'log', ?)",
               DB_INT(realtime_usec()), DB_TEXT(incident->project), DB_TEXT(arrival->source), DB_TEXT(incident->ref),
               DB_TEXT(incident->sha), DB_TEXT(clean), DB_INT(incident->id));
}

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
            log_keep(arrival, incident, name, json_get_label(job, "log"));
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

static void start_over(const Arrival *arrival, Incident *incident, const char *reason) {
    engine_cancel(arrival->engine, incident->id);
    incident_set_reason(incident, "%s", reason);
    race_restart(arrival->engine->db, incident);
    (void) incident_save(arrival->engine->db, incident);
}

static void supersede(const Arrival *arrival, Incident *incident, const char *reason) {
    engine_cancel(arrival->engine, incident->id);
    incident_set_reason(incident, "%s", reason);
    incident_enter(arrival->engine->db, incident, INCIDENT_SUPERSEDED);
    (void) incident_save(arrival->engine->db, incident);
}

/* A job's event often comes before that of its run, which is the first to say whose commit it is. */
static void place_learn(const Arrival *arrival, Incident *incident) {
    const char *ref = json_get_label(arrival->finding, "ref");

    if (!text_after(incident->ref, UNKNOWN_REF_PREFIX) || text_after(ref, UNKNOWN_REF_PREFIX) ||
        incident->now.state == INCIDENT_REJECTED)
        return;
    db_run(arrival->engine->db, "UPDATE incidents SET ref = ?, pipeline = ?, pull_json = ? WHERE id = ?", DB_TEXT(ref),
           DB_TEXT(text_equal(ref, json_get_text(arrival->project, "ref")) ? "branch" : "pull_request"),
           DB_JSON(json_object_get(arrival->finding, "pull")), DB_INT(incident->id));
    SCOPED(memory_release) char *reason = xformat("the commit is on %s", ref);
    start_over(arrival, incident, reason);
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
            start_over(arrival, &incident, is_other_tree ? "CI failed on the merge as well" : "CI failed again");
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
    if (!text_after(incident.ref, UNKNOWN_REF_PREFIX) || fork_is_allowed(arrival))
        return false;
    if (incident_is_open(&incident))
        supersede(arrival, &incident, arrival->reason);
    return true;
}

static int failure_apply(Arrival *arrival, Error *err) {
    SCOPED(memory_release) char *skipped = skips_explain(json_object_get(arrival->finding, "ci"));
    bool is_asked = json_object_get(arrival->event, "comment");
    int64_t parent = parent_find(arrival);
    Db *db = arrival->engine->db;

    arrival->incident = incident_find(arrival);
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
    if (!parent && !fork_is_allowed(arrival))
        return 0;
    if (parent && pull_chain_length(db, parent) >= LONGEST_CHAIN && !is_asked)
        return arrival_end(arrival, "ignored",
                           "the commit is darn's own, from incident %" PRId64 ", and %d incidents in a row are enough",
                           parent, LONGEST_CHAIN);
    int r = incident_open(arrival, err);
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
        recall_green(db, name_of(arrival), ref, NULL, json_get_label(finding, "sha"), "signal");
    if (!incident_load(db, incident_find(arrival), &incident) || !incident_is_open(&incident) ||
        !json_is_array(json_object_get(incident.row, "jobs")) || json_get_int(incident.row, "issue_number") ||
        has_steps(db, &incident))
        return arrival_end(arrival, "ignored", "the latest attempt of CI passed");

    supersede(arrival, &incident, "a later attempt of CI passed");
    arrival->incident = incident.id;
    return arrival_end(arrival, "stored", "a later attempt of CI passed, which ends the incident");
}

static int ci_apply(Arrival *arrival, Error *err) {
    const json_t *ci = json_object_get(arrival->finding, "ci");
    const char *state = json_get_label(ci, "state");

    pushes_hear(arrival->engine, name_of(arrival), json_get_label(arrival->finding, "sha"));
    if (text_equal(state, "success"))
        return success_apply(arrival);
    if (json_array_size(json_object_get(ci, "jobs")) > 0 || text_equal(state, "failure"))
        return failure_apply(arrival, err);
    return arrival_end(arrival, "ignored", text_equal(state, "none") ? "CI has not run" : "CI has not finished");
}

/* The issue's text goes into the log for people to read, and to no fixer. */
static int issue_apply(Arrival *arrival, Error *err) {
    const json_t *issue = json_object_get(arrival->finding, "issue");
    SCOPED(incident_release) Incident incident = {0};
    Db *db = arrival->engine->db;

    arrival->incident = db_number(
        db, "SELECT id FROM incidents WHERE project = ? AND issue_number = ? AND issue_json ->> 'labelling' = ?",
        DB_TEXT(name_of(arrival)), DB_INT(json_get_int(issue, "number")), DB_INT(json_get_int(issue, "labelling")));
    if (arrival->incident)
        return arrival_end(arrival, "duplicate", "the issue has its incident already");
    arrival->incident = incident_find(arrival);
    int r = arrival->incident ? arrival_end(arrival, "stored", "the issue joined the incident of the branch's tip")
                              : incident_open(arrival, err);
    if (r < 0 || !incident_load(db, arrival->incident, &incident))
        return r;

    SCOPED(json_release) json_t *kept = json_copy((json_t *) issue);
    SCOPED(memory_release)
    char *title = xformat("issue %" PRId64 ", as its author wrote it", json_get_int(issue, "number"));
    SCOPED(memory_release)
    char *text =
        xformat("%.255s\n%.*s", json_get_label(issue, "title"), (int) ISSUE_TEXT_LIMIT, json_get_label(issue, "body"));
    json_object_del(kept, "body");
    db_run(db, "UPDATE incidents SET issue_json = ? WHERE id = ?", DB_JSON(kept), DB_INT(incident.id));
    log_keep(arrival, &incident, title, text);
    if (incident.now.state == INCIDENT_NOT_REPRODUCED || incident.now.state == INCIDENT_INFRA)
        start_over(arrival, &incident, "checking again for an issue");
    return 0;
}

static int finding_apply(Arrival *arrival, Error *err) {
    const json_t *finding = arrival->finding, *pull = json_object_get(finding, "pull");
    int64_t ended = pull ? pull_note(arrival->engine, name_of(arrival), pull, json_get_text(finding, "ref")) : 0;

    if (!fork_note(arrival))
        return 0;
    if (json_get_text(finding, "ignored") && !ended)
        return arrival_end(arrival, "ignored", "%s", json_get_label(finding, "ignored"));
    if (json_object_get(finding, "ci"))
        return ci_apply(arrival, err);
    if (json_object_get(finding, "issue"))
        return issue_apply(arrival, err);
    arrival->incident = ended;
    return ended ? arrival_end(arrival, "stored", "the pull has moved on, which ends the incident")
                 : arrival_end(arrival, "ignored", "nothing has failed");
}

static void command_pass(Arrival *arrival) {
    const json_t *event = arrival->event, *finding = arrival->finding;
    SCOPED(json_release) json_t *command = json_copy((json_t *) event);
    bool is_fix = text_equal(json_get_text(json_object_get(event, "comment"), "command"), "fix");
    bool has_incident = is_fix && arrival->incident && !json_get_text(finding, "ignored");
    SignalReceipt receipt = {.result = "stored", .reason = ""};

    json_object_set(command, "can_write", json_object_get(finding, "can_write"));
    json_object_set(command, "pull_state", json_object_get(finding, "pull"));
    json_set_int(command, "incident",
                 has_incident ? arrival->incident
                              : db_number(arrival->engine->db,
                                          "SELECT max(id) FROM (SELECT id FROM incidents WHERE project = ?1"
                                          " AND pull_number = ?2 UNION ALL SELECT id FROM incidents"
                                          " WHERE project = ?1 AND issue_number = ?3)",
                                          DB_TEXT(name_of(arrival)), DB_ID(json_get_int(event, "pull")),
                                          DB_ID(json_get_int(event, "issue"))));
    if (has_incident)
        json_object_set_new(
            command, "opened",
            json_boolean(db_number(arrival->engine->db, "SELECT state = 'queued' FROM incidents WHERE id = ?",
                                   DB_INT(arrival->incident))));
    else if (is_fix && json_get_bool(finding, "can_write"))
        json_set_text(command, "refusal", arrival->reason);
    commands_apply(arrival->engine, arrival->project, command, &receipt);
    arrival->incident = receipt.incident ?: arrival->incident;
    (void) arrival_end(arrival, receipt.result, "%s", receipt.reason);
}

int arrival_apply(Arrival *arrival, Error *err) {
    int r = finding_apply(arrival, err);

    if (r >= 0 && json_object_get(arrival->event, "comment") && json_object_get(arrival->finding, "can_write"))
        command_pass(arrival);
    if (arrival->incident)
        engine_wake(arrival->engine);
    return r;
}
