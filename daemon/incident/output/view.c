#include "incident/output/view.h"

#include <inttypes.h>
#include <time.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/submissions.h"
#include "incident/records/logbook.h"
#include "stages/promote/stage.h"
#include "store/intake/submissions.h"
#include "store/lifecycle/pushes.h"
#include "store/lifecycle/steps.h"
#include "store/records/outbox.h"
#include "store/workers/assignments.h"

static json_t *next_in_words(const IncidentTxn *txn) {
    SCOPED(stored_candidate_release) StoredCandidate candidate = candidate_current(txn->db, &txn->incident);
    const json_t *stage = txn->incident.now.state == INCIDENT_WAITING ? pipeline_next(txn, &candidate) : NULL;
    if (!stage || !permit_wants_approval(txn, stage, &candidate))
        return json_string("");

    SCOPED(memory_release) char *target = pipeline_target(txn, stage);
    SCOPED(memory_release) char *words = xformat("%s %s", stage_type(stage)->verb, target);
    return json_text(words);
}

static const char *stage_state(const IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate) {
    const Incident *incident = &txn->incident;
    const char *name = json_get_label(stage, "name");

    if (incident->now.state == INCIDENT_WAITING && text_equal(incident->now.stage, name))
        return "waiting";
    if (pipeline_passed(txn, stage, candidate))
        return "passed";
    if (incident->now.state == INCIDENT_PROMOTING && text_equal(incident->now.stage, name))
        return "running";

    SCOPED(json_release) json_t *rows = steps_of(txn->db, incident->id);
    StepState last = STEP_LEFT;
    FOR_EACH_ITEM (row, rows) {
        SCOPED(step_release) Step step = step_from_row(row);
        if (step.race == incident->now.race && text_equal(step.stage, name) && text_equal(step.fixer, candidate->fixer))
            last = step.state;
    }
    if (last == STEP_UNDONE || last == STEP_COVERED)
        return "undone";
    if (last == STEP_STUCK || last == STEP_FAILED)
        return "failed";
    return incident_is_open(incident) ? "pending" : "skipped";
}

static json_t *pipeline_view(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    SCOPED(json_release) json_t *stages = pipeline_stages(txn);
    SCOPED(stored_candidate_release) StoredCandidate candidate = candidate_current(txn->db, &txn->incident);
    const char *race = candidate.id                                ? "passed"
                       : incident->now.state == INCIDENT_REPAIRING ? "running"
                       : incident->now.state == INCIDENT_UNFIXED   ? "failed"
                       : incident_is_open(incident)                ? "pending"
                                                                   : "skipped";
    json_t *view = json_pack("[{s:s, s:s, s:s}, {s:s, s:s, s:s}]", "name", "sandbox", "type", "sandbox", "state", race,
                             "name", "verify", "type", "verify", "state", race);

    FOR_EACH_ITEM (stage, stages)
        json_array_append_new(view,
                              json_pack("{s:s, s:s, s:s}", "name", json_get_label(stage, "name"), "type",
                                        json_get_label(stage, "type"), "state", stage_state(txn, stage, &candidate)));
    return view;
}

json_t *view_queued(Engine *engine, int64_t id) {
    json_t *row = view_incident(engine->db, id);
    IncidentTxn txn;

    if (!row)
        return NULL;
    (void) txn_load(engine, id, &txn);
    json_object_set_new(row, "next", next_in_words(&txn));
    json_object_set_new(row, "pipeline", pipeline_view(&txn));
    incident_release(&txn.incident);
    return row;
}

static void advice_add(json_t *advice, const Incident *incident, const char *verb, const char *fixer, const char *use) {
    json_t *line =
        json_sprintf("darn %s %" PRId64 "%s%s", verb, incident->id, fixer ? " --candidate " : "", fixer ?: "");
    json_array_append_new(advice, json_pack("{s:o, s:s}", "command", line, "purpose", use));
}

/* Commands that are of use to a person whom darn has left with the failure. */
static json_t *advice_view(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    IncidentState state = incident->now.state;
    json_t *advice = json_array();

    if (state == INCIDENT_NEEDS_HUMAN && steps_have(txn->db, incident->id, STEP_SET(STEP_STUCK)))
        advice_add(advice, incident, "rollback", NULL, "tries the undo again, once you have cleared its way");
    if (state != INCIDENT_UNFIXED && state != INCIDENT_FLAKY)
        return advice;

    advice_add(advice, incident, "shell", NULL, "opens a shell in the failing state");
    SCOPED(memory_release) char *fixer = view_nearest_fixer(txn->db, incident);
    if (fixer)
        advice_add(advice, incident, "diff", fixer, "shows a patch that was not accepted");
    advice_add(advice, incident, "retry", NULL,
               incident_is_change(incident) ? "verifies the submitted patches again" : "races the fixers again");
    return advice;
}

json_t *view_details(const IncidentTxn *txn) {
    int64_t id = txn->incident.id;
    json_t *view = view_incident(txn->db, id);

    json_object_set_new(view, "next", next_in_words(txn));
    json_object_set_new(view, "pipeline", pipeline_view(txn));
    json_object_update_new(view, view_history(txn->db, &txn->incident));

    SCOPED(strings_release) Strings transcripts = {0};
    logbook_list_transcripts(txn->engine->state, id, txn->incident.now.race, &transcripts);
    /* Every key is there, whether or not a race has found a failure. */
    json_t *failure = json_pack("{s:n, s:n, s:[], s:[], s:n, s:b, s:[], s:n}", "excerpt", "failed_check",
                                "failed_tests", "known_failures", "culprit", "drift", false, "drifted", "time");
    json_object_update_existing(failure, (json_t *) txn->incident.failure);
    json_object_update_new(view, failure);
    json_object_set_new(view, "worker", assignment_view(txn->db, &txn->incident) ?: json_null());
    json_object_set_new(view, "submissions", submissions_view(txn->db, id));
    json_object_update_new(view, json_pack("{s:O?, s:o, s:o?}", "jobs", txn->incident.jobs, "pushes",
                                           pushes_view(txn->db, id), "comment",
                                           txn->project->forge.type ? outbox_view(txn->db, &txn->incident) : NULL));
    json_object_update_new(view, json_pack("{s:o, s:o, s:o}", "advice", advice_view(txn), "alerts",
                                           view_alerts(txn->db), "transcripts", json_from_strings(&transcripts)));
    return view;
}

static json_t *target_view(Db *db, const json_t *projects, const char *project, const json_t *stage,
                           const char *target) {
    const char *name = json_get_label(stage, "name");
    json_t *view =
        json_pack("{s:s, s:s, s:s}", "project", project, "stage", name, "type", json_get_label(stage, "type"));

    json_object_update_new(view, view_target(db, projects, project, name, target));
    return view;
}

/* A branch that was pushed to, or a stage that has left the configuration. */
static void other_holds_add(Db *db, const json_t *projects, json_t *targets) {
    SCOPED(json_release) json_t *holds = view_holds(db, projects);

    FOR_EACH_ITEM (hold, holds) {
        const json_t *stage = json_object_get(hold, "options");
        const char *target = json_get_label(hold, "target");
        const StageType *type = stage_type(stage);
        if (!(type && type->opens_pull) && !json_find(targets, "target", target))
            json_array_append_new(targets, target_view(db, projects, json_get_label(hold, "project"), stage, target));
    }
}

json_t *view_targets(const Engine *engine, const json_t *projects) {
    json_t *targets = json_array();

    FOR_EACH_PROJECT (project, engine) {
        if (projects && !json_has_string(projects, project->name))
            continue;
        FOR_EACH_PAIR (stage_name, stage, project->stages) {
            /* A branch differs from one incident to the next. */
            if (stage_type(stage)->branch)
                continue;
            SCOPED(memory_release) char *target = stage_target(project->name, stage);
            json_array_append_new(targets, target_view(engine->db, projects, project->name, stage, target));
        }
    }
    other_holds_add(engine->db, projects, targets);
    return targets;
}

#define NIGHT_START_HOUR 18

/* -1 unless all of the text is a date that exists. */
static time_t date_parse(const char *text) {
    static const char *const formats[] = {"%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M",
                                          "%Y-%m-%d %H:%M:%S",   "%Y-%m-%d %H:%M",    "%Y-%m-%d"};

    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm parts = {.tm_isdst = -1};
        if (!text_equal(strptime(text, formats[i], &parts), ""))
            continue;
        long day = parts.tm_mday, offset = parts.tm_gmtoff;
        time_t time = strstr(formats[i], "%z") ? timegm(&parts) - offset : mktime(&parts);
        return parts.tm_mday == day ? time : -1;
    }
    return -1;
}

static int moment_parse(const char *text, uint64_t now, uint64_t *ret_usec, Error *err) {
    time_t date = date_parse(text);
    uint64_t back = 0;

    if (date >= 0)
        *ret_usec = (uint64_t) date * USEC_PER_SEC;
    else if (duration_parse(text, &back, IGNORE_ERROR("the message below names every form")) >= 0)
        *ret_usec = now - back;
    else
        return error_set(err, -EINVAL, "'%.60s' is not a time: write it as in 12h, 2025-03-01 or '2025-03-01 18:00'",
                         text);
    return 0;
}

static uint64_t evening_before(uint64_t usec) {
    time_t time = (time_t) (usec / USEC_PER_SEC);
    struct tm day = {0};

    localtime_r(&time, &day);
    time = mktime(&(struct tm){.tm_year = day.tm_year,
                               .tm_mon = day.tm_mon,
                               .tm_mday = day.tm_mday - 1,
                               .tm_hour = NIGHT_START_HOUR,
                               .tm_isdst = -1});
    return time > 0 ? (uint64_t) time * USEC_PER_SEC : 0;
}

int period_parse(const char *since, const char *until, Period *ret_period, Error *err) {
    uint64_t now = realtime_usec();
    Period period = {.until = now};

    int r = until ? moment_parse(until, now, &period.until, err) : 0;
    period.since = evening_before(period.until);
    if (r >= 0 && since)
        r = moment_parse(since, now, &period.since, err);
    if (r < 0)
        return r;
    if (period.since > period.until)
        return error_set(err, -EINVAL, "the period starts at %s, after its end at %s",
                         timestamp_text(period.since).text, timestamp_text(period.until).text);
    *ret_period = period;
    return 0;
}

json_t *report_entry(Engine *engine, int64_t incident) {
    const char *console = json_get_text(engine->config, "public_url");
    json_t *entry = view_queued(engine, incident);

    if (!entry)
        return NULL;
    json_object_update_new(entry, report_failure(engine->db, incident));
    json_object_set_new(entry, "url",
                        console ? json_sprintf("%s/#/incidents/%" PRId64, console, incident) : json_null());
    return entry;
}

json_t *report_build(Engine *engine, Period period, const json_t *projects) {
    json_t *report = report_read(engine->db, period, projects);

    for (const char *const *name = report_lists; *name; name++) {
        json_t *entries = json_array();
        FOR_EACH_ITEM (id, json_object_get(report, *name))
            json_array_append_new(entries, report_entry(engine, json_integer_value(id)));
        json_object_set_new(report, *name, entries);
    }
    return report;
}
