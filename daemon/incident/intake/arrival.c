#include "incident/intake/arrival.h"

#include "incident/records/warming.h"
#include <inttypes.h>
#include <strings.h>
#include <sys/param.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/commands.h"
#include "incident/lifecycle/pulls.h"
#include "incident/lifecycle/signals.h"
#include "incident/records/logbook.h"
#include "store/db.h"
#include "store/intake/pulls.h"
#include "store/lifecycle/pushes.h"
#include "store/lifecycle/steps.h"
#include "store/records/recall.h"

#define ISSUE_TEXT_LIMIT (16 * KIB)
#define MOST_JOBS 100
/* Incidents that one failure may lead to, its own included, by way of darn's commits. */
#define LONGEST_CHAIN 3

void arrival_release(Arrival *arrival) {
    free(MOVE(arrival->reason));
}

int arrival_end(Arrival *arrival, IntakeResult result, const char *format, ...) {
    char *reason = FORMAT_ARGUMENTS(format);
    arrival_release(arrival);
    arrival->result = result;
    arrival->reason = reason;
    return 0;
}

/* A pull from a fork is a stranger's code. darn runs it only once a writer has asked, and only the commit that the
 * writer saw. Call these inside a transaction. Each returns NULL, or a refusal that the caller frees. */

/* A commit can be made to share its first few digits with another. */
enum { SHORTEST_COMMIT = 7, EXACT_COMMIT = 12 };

/* Brings 'fork' up to date, and gives the earliest time of a request that is for this head. A pull does not tell when
 * its head was pushed, but that was before the pull's last change, after its other heads were seen, and before its CI
 * unless the head has come back. Some clocks count only seconds, so a request that brings the first news of a push must
 * be from a later one. */
static int64_t head_update(ForkHead *fork, const EventFinding *finding) {
    const Pull *pull = &finding->pull;
    const int64_t second = (int64_t) USEC_PER_SEC;
    bool is_news = fork->exists && !text_equal(fork->head, pull->head_sha);
    int64_t since = pull->updated ?: INT64_MAX - second;

    if (is_news)
        fork->other_seen = fork->seen;
    if (finding->ci.first > fork->other_seen)
        since = MIN(since, finding->ci.first);
    fork->since = fork->exists && !is_news ? MIN(since, fork->since) : since;
    fork->seen = MAX(fork->seen, pull->updated);
    snprintf(fork->head, sizeof fork->head, "%s", pull->head_sha);
    return MAX((fork->since / second + is_news) * second, fork->other_seen + 1);
}

/* Notes the head of the finding's pull, if that is a fork's, and a writer's request for it. 'named' is what followed
 * `/darn fix`, or "". Refuses a request that may be for another commit. */
static char *fork_pull_note(Db *db, const Project *project, const EventFinding *finding, const char *named) {
    const Pull *pull = &finding->pull;

    if (pull->origin != HEAD_FORK || !pull->head_sha)
        return NULL;
    ForkHead fork = fork_head_load(db, project->name, pull->number);
    int64_t since = head_update(&fork, finding);
    size_t digits = strspn(named, "0123456789abcdefABCDEF");
    if (named[digits] || digits < SHORTEST_COMMIT)
        digits = 0;
    bool is_request = finding->can_write && finding->has_ci;
    bool is_for_head =
        strncasecmp(pull->head_sha, named, digits) == 0 && (digits >= EXACT_COMMIT || finding->asked >= since);
    if (is_request && is_for_head)
        memcpy(fork.allowed, fork.head, sizeof fork.allowed);
    fork_head_save(db, project->name, pull->number, &fork);
    if (!is_request || is_for_head)
        return NULL;
    return xformat("the request may be for an earlier commit than the fork's head; `/darn fix %.12s` asks for that one",
                   pull->head_sha);
}

/* Refuses the finding's commit if it is a fork's that no writer has asked for. */
static char *fork_pull_refusal(Db *db, const Project *project, const EventFinding *finding) {
    if (finding->pull.origin != HEAD_FORK)
        return NULL;
    ForkHead fork = fork_head_load(db, project->name, finding->pull.number);
    if (*fork.allowed && text_equal(fork.allowed, finding->sha))
        return NULL;
    if (!project->forge.type)
        return xstrdup("the commit is from a fork, and without `forge:` no writer can ask for it");
    return xformat("pull %" PRId64 " is from a fork: a writer can ask with `/darn fix` or the label '%s'",
                   finding->pull.number, project->forge.label);
}

static int64_t incident_find(const Arrival *arrival) {
    return incident_of_commit(arrival->engine->db, arrival->project->name, arrival->finding.ref, arrival->finding.sha);
}

static int64_t parent_find(const Arrival *arrival) {
    const Pull *pull = &arrival->finding.pull;

    return pull_parent(arrival->engine->db, arrival->project->name, arrival->finding.sha, pull->origin == HEAD_FORK,
                       pull->number);
}

static int incident_open(Arrival *arrival, int64_t parent, Error *err) {
    const EventFinding *finding = &arrival->finding;
    Signal signal = {.kind = SIGNAL_FAILURE,
                     .project = arrival->project->name,
                     .source = arrival->source,
                     .ref = finding->ref,
                     .sha = finding->sha};

    int r = signal_open_incident(arrival->engine, &signal, signal.sha, &arrival->incident, err);
    if (r < 0)
        return r;
    incident_store_origin(arrival->engine->db, arrival->incident, finding->pull.json, parent);
    return arrival_end(arrival, INTAKE_STORED, "opened the incident");
}

/* What is stored before the race begins is copied to the incident's log by the race. */
static void log_keep(const Arrival *arrival, const Incident *incident, const char *title, const char *text) {
    SCOPED(memory_release) char *whole = xformat("--- %s\n%s", title, text);
    SCOPED(memory_release) char *clean = text_printable(whole, strlen(whole), true);

    if (incident->now.race > 0)
        logbook_add(arrival->engine->state, incident->id, "ci", clean);
    else
        (void) signal_save(arrival->engine->db, &(SignalRow){.project = incident->project,
                                                             .source = arrival->source,
                                                             .ref = incident->ref,
                                                             .sha = incident->sha,
                                                             .log = clean,
                                                             .result = INTAKE_LOG,
                                                             .incident = incident->id});
}

static void start_over(const Arrival *arrival, Incident *incident, const char *reason) {
    engine_cancel(arrival->engine, incident->id);
    incident_set_reason(incident, "%s", reason);
    incident_restart(arrival->engine->db, incident, EVENT_NEWS_ARRIVED);
    (void) incident_save(arrival->engine->db, incident);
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
    SCOPED(json_release) json_t *jobs = json_deep_copy(incident->jobs) ?: json_array();
    const char *news = NULL;

    FOR_EACH_ITEM (job, arrival->finding.ci.jobs) {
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
    incident_store_jobs(arrival->engine->db, incident->id, jobs);
    return news;
}

static void supersede(const Arrival *arrival, Incident *incident, const char *reason) {
    engine_cancel(arrival->engine, incident->id);
    incident_move(arrival->engine->db, incident, EVENT_SUPERSEDED, "%s", reason);
    (void) incident_save(arrival->engine->db, incident);
}

/* A job's event often comes before that of its run, which is the first to say whose commit it is. */
static void ref_learn(const Arrival *arrival, Incident *incident) {
    const char *ref = arrival->finding.ref;

    if (!text_after(incident->ref, UNKNOWN_REF_PREFIX) || text_after(ref, UNKNOWN_REF_PREFIX) ||
        incident->now.state == INCIDENT_REJECTED)
        return;
    incident_store_ref(arrival->engine->db, incident->id, ref,
                       text_equal(ref, arrival->project->ref) ? PIPELINE_BRANCH : PIPELINE_PULL_REQUEST,
                       arrival->finding.pull.json);
    SCOPED(memory_release) char *reason = xformat("the commit is on %s", ref);
    start_over(arrival, incident, reason);
}

/* A newly failed job restarts an incident that was superseded, or that tested the head while CI tests the merge. */
static void incident_join(Arrival *arrival, bool is_new) {
    const char *merged = arrival->finding.ci.merged;
    SCOPED(incident_release) Incident incident = {0};
    Db *db = arrival->engine->db;

    (void) incident_load(db, arrival->incident, &incident);
    ref_learn(arrival, &incident);
    const char *news = jobs_join(arrival, &incident);
    bool is_other_tree = merged && !incident.merged && incident.now.state != INCIDENT_REJECTED &&
                         (incident.now.state <= INCIDENT_REPAIRING || incident.now.state == INCIDENT_NOT_REPRODUCED);
    bool was_overtaken = incident.now.state == INCIDENT_SUPERSEDED && arrival->finding.pull.json && !incident.group;
    if (news && (is_other_tree || was_overtaken) && !steps_have(db, incident.id, STEP_ANY)) {
        incident_store_merged(db, incident.id, merged);
        if (incident.now.state != INCIDENT_QUEUED)
            start_over(arrival, &incident, is_other_tree ? "CI failed on the merge as well" : "CI failed again");
    }
    if (!is_new && news)
        (void) arrival_end(arrival, INTAKE_STORED, "the job '%s' joined the incident", news);
    else if (!is_new)
        (void) arrival_end(arrival, INTAKE_DUPLICATE, "the incident has this failure already");
}

/* Why none of the jobs is darn's to mend, or NULL. The caller frees it. */
static char *skips_explain(const json_t *jobs) {
    SCOPED(strings_release) Strings reasons = {0};

    FOR_EACH_ITEM (job, jobs) {
        if (!json_get_text(job, "skip"))
            return NULL;
        if (reasons.count < 5)
            strings_add(&reasons, json_get_label(job, "skip"));
    }
    return reasons.count > 0 ? strings_join(&reasons, "; ") : NULL;
}

static int failure_apply(Arrival *arrival, Error *err) {
    const EventFinding *finding = &arrival->finding;
    Db *db = arrival->engine->db;
    SCOPED(memory_release) char *stranger = fork_pull_refusal(db, arrival->project, finding);
    SCOPED(incident_release) Incident incident = {0};

    arrival->incident = incident_find(arrival);
    /* An incident of unknown origin ends once its commit is known to be a fork's. */
    if (stranger && incident_load(db, arrival->incident, &incident) && text_after(incident.ref, UNKNOWN_REF_PREFIX)) {
        if (incident_is_open(&incident))
            supersede(arrival, &incident, stranger);
        return arrival_end(arrival, INTAKE_IGNORED, "%s", stranger);
    }
    if (arrival->incident) {
        incident_join(arrival, false);
        return 0;
    }

    SCOPED(memory_release) char *skipped = skips_explain(finding->ci.jobs);
    if (skipped)
        return arrival_end(arrival, INTAKE_IGNORED, "%s", skipped);
    bool is_asked = arrival->event.kind == INBOX_COMMENT;
    int64_t parent = parent_find(arrival);
    if (!parent && stranger)
        return arrival_end(arrival, INTAKE_IGNORED, "%s", stranger);
    if (parent && !is_asked && pull_commit_is_revert(db, parent, finding->sha))
        return arrival_end(arrival, INTAKE_IGNORED, "with this commit, incident %" PRId64 " took its fix back", parent);
    if (parent && !is_asked && pull_chain_length(db, parent) >= LONGEST_CHAIN)
        return arrival_end(arrival, INTAKE_IGNORED,
                           "the commit is darn's own, from incident %" PRId64 ", and %d incidents in a row are enough",
                           parent, LONGEST_CHAIN);
    int r = incident_open(arrival, parent, err);
    if (r >= 0)
        incident_join(arrival, true);
    return r;
}

/* An incident that CI did not open, such as a night's, may know of a failure that CI does not. */
static int success_apply(Arrival *arrival) {
    const char *ref = arrival->finding.ref;
    SCOPED(incident_release) Incident incident = {0};
    Db *db = arrival->engine->db;

    warming_want(arrival->engine, arrival->project->name, ref);
    if (!text_after(ref, UNKNOWN_REF_PREFIX))
        recall_green(db, arrival->project->name, ref, NULL, arrival->finding.sha, "signal");
    if (!incident_load(db, incident_find(arrival), &incident) || !incident_is_open(&incident) || !incident.jobs ||
        incident.issue || steps_have(db, incident.id, STEP_ANY))
        return arrival_end(arrival, INTAKE_IGNORED, "the latest attempt of CI passed");

    supersede(arrival, &incident, "a later attempt of CI passed");
    arrival->incident = incident.id;
    return arrival_end(arrival, INTAKE_STORED, "a later attempt of CI passed, which ends the incident");
}

static int ci_apply(Arrival *arrival, Error *err) {
    const EventFinding *finding = &arrival->finding;

    if (pushes_mark_news(arrival->engine->db, arrival->project->name, finding->sha))
        engine_wake(arrival->engine);
    if (finding->ci.state == FORGE_CI_SUCCESS)
        return success_apply(arrival);
    if (json_array_size(finding->ci.jobs) > 0 || finding->ci.state == FORGE_CI_FAILURE)
        return failure_apply(arrival, err);
    return arrival_end(arrival, INTAKE_IGNORED,
                       finding->ci.state == FORGE_CI_NONE ? "CI has not run" : "CI has not finished");
}

/* The issue's text goes into the log for people to read, and to no fixer. */
static int issue_apply(Arrival *arrival, Error *err) {
    const json_t *issue = arrival->finding.issue;
    SCOPED(incident_release) Incident incident = {0};
    Db *db = arrival->engine->db;

    arrival->incident = incident_of_labelling(db, arrival->project->name, json_get_int(issue, "number"),
                                              json_get_int(issue, "labelling"));
    if (arrival->incident)
        return arrival_end(arrival, INTAKE_DUPLICATE, "the issue has its incident already");
    arrival->incident = incident_find(arrival);
    int r = arrival->incident ? arrival_end(arrival, INTAKE_STORED, "the issue joined the incident of the branch's tip")
                              : incident_open(arrival, parent_find(arrival), err);
    if (r < 0 || !incident_load(db, arrival->incident, &incident))
        return r;

    SCOPED(json_release) json_t *kept = json_copy((json_t *) issue);
    SCOPED(memory_release)
    char *title = xformat("issue %" PRId64 ", as its author wrote it", json_get_int(issue, "number"));
    SCOPED(memory_release)
    char *text =
        xformat("%.255s\n%.*s", json_get_label(issue, "title"), (int) ISSUE_TEXT_LIMIT, json_get_label(issue, "body"));
    json_object_del(kept, "body");
    incident_store_issue(db, incident.id, kept);
    log_keep(arrival, &incident, title, text);
    if (incident.now.state == INCIDENT_NOT_REPRODUCED || incident.now.state == INCIDENT_INFRA)
        start_over(arrival, &incident, "checking again for an issue");
    return 0;
}

static int finding_apply(Arrival *arrival, Error *err) {
    const EventFinding *finding = &arrival->finding;
    int64_t ended = pull_note(arrival->engine, arrival->project->name, &finding->pull, finding->ref);
    SCOPED(memory_release)
    char *refusal = fork_pull_note(arrival->engine->db, arrival->project, finding, arrival->event.comment.argument);

    if (refusal || (finding->ignored && !ended))
        return arrival_end(arrival, INTAKE_IGNORED, "%s", refusal ?: finding->ignored);
    if (finding->has_ci)
        return ci_apply(arrival, err);
    if (finding->issue)
        return issue_apply(arrival, err);
    arrival->incident = ended;
    return ended ? arrival_end(arrival, INTAKE_STORED, "the pull has moved on, which ends the incident")
                 : arrival_end(arrival, INTAKE_IGNORED, "nothing has failed");
}

/* `fix` is for the incident that its finding has just led to. Other commands are for their thread's newest. */
static void comment_apply(Arrival *arrival) {
    const InboxEvent *event = &arrival->event;
    bool is_fix = text_equal(event->comment.command, "fix");
    bool has_incident = is_fix && arrival->incident && !arrival->finding.ignored;
    int64_t incident = has_incident
                           ? arrival->incident
                           : incident_of_thread(arrival->engine->db, arrival->project->name, event->pull, event->issue);

    SignalReceipt receipt = command_apply(arrival->engine, arrival->project, event, &arrival->finding, incident,
                                          is_fix && !has_incident ? arrival->reason : NULL);
    arrival->incident = receipt.incident ?: arrival->incident;
    (void) arrival_end(arrival, receipt.result, "%s", receipt.reason);
}

int arrival_apply(Arrival *arrival, const json_t *finding, Error *err) {
    arrival->finding = event_finding_read(finding);
    int r = finding_apply(arrival, err);
    if (r >= 0 && arrival->event.kind == INBOX_COMMENT && arrival->finding.has_request)
        comment_apply(arrival);
    if (arrival->incident)
        engine_wake(arrival->engine);
    return r;
}
