#include "incident/intake/inbox.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "incident/intake/arrival.h"
#include "incident/intake/feed.h"
#include "incident/lifecycle/promotion.h"
#include "job/forge/triage.h"
#include "stages/promote/stage.h"
#include "store/intake/inbox.h"
#include "store/intake/signals.h"
#include "store/intake/upstream.h"

/* Without `forge:` the remote must tell, and a folder cannot. */
static bool is_for_project(const Project *project, const char *repo) {
    const char *ours = project->forge.repo;
    const char *remote = project->remote;
    size_t end = strlen(remote);

    if (!repo || ours)
        return !repo || strcasecmp(repo, ours) == 0;
    if (remote[0] == '/' || text_after(remote, "file://"))
        return true;
    while (end > 0 && remote[end - 1] == '/')
        end--;
    if (end > strlen(".git") && text_after(remote + end - strlen(".git"), ".git"))
        end -= strlen(".git");
    size_t size = strlen(repo);
    return end > size && strchr("/:", remote[end - size - 1]) && strncasecmp(remote + end - size, repo, size) == 0;
}

/* Whether 'success' is a later attempt at what 'failure' reports. */
static bool overrules(const InboxEvent *success, const InboxEvent *failure) {
    bool same_run = success->run && success->run == failure->run;
    bool covers = (same_run && success->unit == CI_UNIT_RUN) ||
                  (success->unit == failure->unit && text_equal(success->name, failure->name));

    if (same_run && success->attempt != failure->attempt)
        return covers && success->attempt > failure->attempt;
    if (success->time != failure->time)
        return covers && success->time > failure->time;
    /* Within one second ids tell the order. A suite has none, but only repeats what its checks said. */
    return covers && (success->job > failure->job || failure->unit == CI_UNIT_SUITE);
}

static bool failure_stands(const InboxEvent *failure, const InboxEvent *events, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (events[i].kind == INBOX_SUCCESS && overrules(&events[i], failure))
            return false;
    return true;
}

static json_t *jobs_of(const InboxEvent *event, const Project *project) {
    json_t *jobs = json_deep_copy(event->jobs) ?: json_array();

    FOR_EACH_ITEM (job, jobs)
        ci_job_classify(job, project);
    if (json_array_size(jobs) > 0)
        return jobs;

    /* A run's name is no job's, so `ci_job` cannot judge it. */
    SCOPED(json_release)
    json_t *run = json_pack("{s:s, s:s}", "name", event->name ?: "CI", "conclusion", event->conclusion ?: "");
    ci_job_classify(run, NULL);
    if (json_get_text(run, "skip"))
        json_array_append(jobs, run);
    return jobs;
}

/* From this event and the stored ones of its commit. */
static json_t *ci_finding(const Arrival *arrival) {
    const InboxEvent *event = &arrival->event;
    const Project *project = arrival->project;
    SCOPED(json_release) json_t *stored = inbox_events_of(arrival->engine->db, project->name, event->sha);
    SCOPED(memory_release) InboxEvent *events = xalloc((json_array_size(stored) + 1) * sizeof *events);
    bool is_fork = event->origin == HEAD_FORK, any_stands = false;
    size_t count = 0;

    FOR_EACH_ITEM (item, stored) {
        events[count] = event_read(item);
        /* Other events of a commit tell less than that of its run, so one that named a fork speaks for them too. */
        is_fork |= events[count++].origin == HEAD_FORK && !event->ref;
    }
    events[count++] = *event;

    json_t *finding =
        json_pack("{s:s, s:o}", "sha", event->sha, "ref",
                  event->ref ? json_string(event->ref) : json_sprintf(UNKNOWN_REF_PREFIX "%.12s", event->sha));
    if (is_fork || (event->pull && !text_equal(event->ref, project->ref)))
        json_object_set_new(finding, "pull",
                            json_pack("{s:o*, s:s}", "number", event->pull ? json_integer(event->pull) : NULL, "origin",
                                      head_origin_names[is_fork ? HEAD_FORK : event->origin]));
    if (event->kind == INBOX_FAILURE) {
        if (failure_stands(event, events, count))
            json_object_set_new(finding, "ci",
                                json_pack("{s:s, s:o}", "state", "failure", "jobs", jobs_of(event, project)));
        else
            json_set_text(finding, "ignored", "the latest attempt of CI passed");
        return finding;
    }
    for (size_t i = 0; i < count && !any_stands; i++)
        any_stands = events[i].kind == INBOX_FAILURE && failure_stands(&events[i], events, count);
    if (any_stands)
        json_set_text(finding, "ignored", "this passed, but another part of CI has failed");
    else
        json_object_set_new(finding, "ci", json_pack("{s:s}", "state", "success"));
    return finding;
}

static json_t *pull_finding(const InboxEvent *event) {
    PullState state = event->action == ACTION_CLOSED   ? PULL_CLOSED
                      : event->action == ACTION_MERGED ? PULL_MERGED
                                                       : PULL_OPEN;

    return json_pack("{s:{s:I, s:s, s:s, s:s, s:I}, s:s*}", "pull", "number", (json_int_t) event->pull, "origin",
                     head_origin_names[event->origin], "state", pull_state_names[state], "head_sha", event->sha,
                     "updated", (json_int_t) event->time, "ref", event->ref);
}

/* What Alertmanager's alerts do: run a check, or fail a release that is soaking. */

#define SOURCE "alertmanager"

static bool pattern_matches(const char *patterns, const char *value) {
    SCOPED(strings_release) Strings choices = {0};

    strings_split(&choices, patterns, strlen(patterns), '|');
    FOR_EACH_STRING (choice, &choices)
        if (fnmatch(choice, value, 0) == 0)
            return true;
    return choices.count == 0 && !*value;
}

/* As in Prometheus, a label that is missing is empty. */
static bool labels_match(json_t *matchers, const json_t *alert) {
    FOR_EACH_PAIR (label, patterns, matchers)
        if (!pattern_matches(json_string_value(patterns), json_get_label(json_object_get(alert, "labels"), label)))
            return false;
    return true;
}

/* When the step's release went live; 0 while it is still being built. */
static int64_t live_since(const Engine *engine, const Step *step) {
    SCOPED(memory_release) char *journal = xformat("%s/journal/%" PRId64, engine->state, step->id);
    SCOPED(json_release) json_t *live = NULL;
    Error err = {0};

    if (stage_record_read(journal, "live", &live, &err) < 0)
        log_warning("an alert cannot tell whether %s is live: %s", step->stage, err.message);
    return json_get_int(live, "built");
}

/* An alert fails a soak just as a failed health check does. */
static SignalReceipt soaks_fail(Engine *engine, const Project *project, const json_t *alert) {
    const json_t *named = json_object_get(json_object_get(project->hooks, SOURCE), "stages");
    SCOPED(json_release) json_t *rows = steps_applying(engine->db, project->name, stage_release.kind.name);
    const char *reason = "no release is soaking";
    int64_t failed = 0;

    FOR_EACH_ITEM (row, rows) {
        SCOPED(step_release) Step step = step_from_row(row);
        int64_t since = named && !json_has_string(named, step.stage) ? 0 : live_since(engine, &step);
        if (since == 0)
            continue;
        IncidentTxn txn;
        (void) txn_load(engine, step.incident, &txn);
        if (json_get_int(alert, "time") >= since) {
            SCOPED(memory_release)
            char *detail = xformat("the alert %s fired during the soak", json_get_label(alert, "name"));
            promotion_fail(&txn, &step, detail);
            (void) incident_save(txn.db, &txn.incident);
            engine_cancel(engine, txn.incident.id);
            engine_wake(engine);
            failed = txn.incident.id;
            reason = "";
        } else {
            reason = "the alert began before the release";
            incident_note(engine->db, &txn.incident, "the alert %s began before the release, so %s goes on",
                          json_get_label(alert, "name"), step.stage);
        }
        incident_release(&txn.incident);
    }
    return signal_receipt(failed ? INTAKE_STORED : INTAKE_IGNORED, failed, reason);
}

/* Acts on the "alerts" of an EVENT, inside the caller's transaction. */
static SignalReceipt alerts_apply(Engine *engine, const Project *project, const json_t *alerts) {
    const json_t *hook = json_object_get(project->hooks, SOURCE);
    json_t *rollback = json_object_get(hook, "rollback"), *check = json_object_get(hook, "check");
    SignalReceipt receipt = {INTAKE_IGNORED, .reason = "no alert has newly begun to fire"};
    bool wants_check = false;

    firings_expire(engine->db);
    FOR_EACH_ITEM (alert, alerts) {
        if (!firing_note(engine->db, project->name, json_get_label(alert, "key")) ||
            !text_equal(json_get_text(alert, "status"), "firing"))
            continue;
        SignalReceipt one = {INTAKE_IGNORED, .reason = "the alert matches neither 'check' nor 'rollback'"};
        if (rollback && labels_match(rollback, alert))
            one = soaks_fail(engine, project, alert);
        wants_check |= !one.incident && (check ? labels_match(check, alert) : !rollback);
        if (!receipt.incident)
            receipt = one;
    }
    if (wants_check)
        (void) feed_request(engine, project->name, SOURCE, project->ref);
    return wants_check || receipt.incident ? signal_receipt(INTAKE_STORED, receipt.incident, "") : receipt;
}

/* Leaves the arrival pending if it needs the API. Without `forge:`, a webhook's word is all that there is; whether a
 * branch holds the commit is still checked by git. */
static int arrival_settle(Arrival *arrival, Error *err) {
    const InboxEvent *event = &arrival->event;
    const Project *project = arrival->project;
    const ForgeOptions *forge = &project->forge;
    SCOPED(json_release) json_t *finding = NULL;

    if (!is_for_project(project, event->repo))
        return arrival_end(arrival, INTAKE_IGNORED, "it is about another repository, %s", event->repo);
    if (forge->label && event->action == ACTION_LABELED && !json_has_string(event->labels, forge->label))
        return arrival_end(arrival, INTAKE_IGNORED, "the label is not darn's");
    switch (event->kind) {
    case INBOX_IGNORED:
        return arrival_end(arrival, INTAKE_IGNORED, "%s", event->reason ?: "");
    case INBOX_ALERT: {
        SignalReceipt receipt = alerts_apply(arrival->engine, project, event->alerts);
        arrival->incident = receipt.incident;
        return arrival_end(arrival, receipt.result, "%s", receipt.reason);
    }
    case INBOX_PUSH:
        if (upstream_note_commit(arrival->engine->db, project->name, event->ref, event->sha))
            engine_wake(arrival->engine);
        return arrival_end(arrival, INTAKE_STORED, "fixes that wait for the branch are compared with it");
    case INBOX_FAILURE:
    case INBOX_SUCCESS:
        finding = forge->type ? NULL : ci_finding(arrival);
        break;
    case INBOX_PULL:
        finding = forge->type ? NULL : pull_finding(event);
        break;
    case INBOX_COMMENT:
    case INBOX_ISSUE:
        if (!forge->type)
            return arrival_end(arrival, INTAKE_IGNORED, "without `forge:`, darn cannot ask who may write");
        break;
    }
    if (finding)
        return arrival_apply(arrival, finding, err);
    if (inbox_is_full(arrival->engine->db, project->name))
        return error_set(err, -EBUSY, "the queue is full: %d events wait for the forge's API", INBOX_PENDING_LIMIT);
    return 0;
}

int inbox_take(Engine *engine, const Signal *signal, SignalReceipt *ret_receipt, Error *err) {
    SCOPED(arrival_release)
    Arrival arrival = {.engine = engine,
                       .project = engine_project(engine, signal->project),
                       .source = signal->source,
                       .event = event_read(signal->event)};
    /* A comment may come by webhook and by polling. */
    SCOPED(memory_release)
    char *comment_key =
        arrival.event.kind == INBOX_COMMENT ? xformat(INBOX_COMMENT_KEY "%" PRId64, arrival.event.comment.id) : NULL;
    const char *key = comment_key ?: arrival.event.key;

    if (key && inbox_has(engine->db, signal->project, key, &arrival.incident)) {
        *ret_receipt = signal_receipt(INTAKE_DUPLICATE, arrival.incident, "");
        return 0;
    }
    int r = arrival_settle(&arrival, err);
    if (r < 0)
        return r;
    inbox_add(engine->db, &(InboxRow){.project = signal->project,
                                      .source = signal->source,
                                      .key = key,
                                      .event = signal->event,
                                      .result = arrival.result,
                                      .reason = arrival.reason,
                                      .incident = arrival.incident});
    bool is_pending = arrival.result == INTAKE_PENDING;
    *ret_receipt = signal_receipt(is_pending ? INTAKE_STORED : arrival.result, arrival.incident,
                                  arrival.result == INTAKE_IGNORED ? arrival.reason : "");
    return is_pending;
}
