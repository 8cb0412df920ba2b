#include "store/incident.h"

#include <inttypes.h>

#include "base/fields.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"
#include "base/utf8.h"
#include "store/query.h"
#include "store/schema.h"

enum { NOTE_LIMIT = 2047 };

static const char *const unwind_names[] = {
    [UNWIND_NONE] = "",         [UNWIND_NEXT] = "next",         [UNWIND_SWITCH] = "switch", [UNWIND_RACE] = "race",
    [UNWIND_REJECT] = "reject", [UNWIND_ROLLBACK] = "rollback", [UNWIND_INFRA] = "infra",   NULL,
};
static const char *const gate_names[] = {
    [GATE_STATUS_DUE] = "due", [GATE_STATUS_REFRESH] = "refresh", [GATE_STATUS_CLEAR] = "clear", NULL};
static const char *const pipeline_names[] = {
    [PIPELINE_PULL_REQUEST] = "pull_request", [PIPELINE_BRANCH] = "branch", [PIPELINE_FILES] = "files", NULL};

static const Field progress_fields[] = {
    FIELD(IncidentProgress, race),
    FIELD(IncidentProgress, candidate),
    FIELD_ENUM(IncidentProgress, unwind, unwind_names),
    FIELD_ENUM(IncidentProgress, gate, gate_names),
    FIELD(IncidentProgress, conflicts),
    FIELD(IncidentProgress, chases),
    FIELD(IncidentProgress, crashes),
    FIELD(IncidentProgress, setbacks),
    FIELD(IncidentProgress, wake),
    {0},
};

const char *pipeline_kind_name(PipelineKind kind) {
    return pipeline_names[kind];
}

static IncidentProgress progress_of(const json_t *row) {
    int state = incident_state_from_name(json_get_text(row, "state"));
    IncidentProgress progress = {.state = state < 0 ? INCIDENT_NEEDS_HUMAN : (IncidentState) state};

    fields_read(progress_fields, row, &progress);
    snprintf(progress.stage, sizeof progress.stage, "%s", json_get_label(row, "stage"));
    snprintf(progress.reason, sizeof progress.reason, "%s", json_get_label(row, "reason"));
    snprintf(progress.base, sizeof progress.base, "%s", json_get_label(row, "base"));
    return progress;
}

static bool progress_equal(const IncidentProgress *a, const IncidentProgress *b) {
    return a->state == b->state && text_equal(a->stage, b->stage) && text_equal(a->reason, b->reason) &&
           text_equal(a->base, b->base) && a->race == b->race && a->candidate == b->candidate &&
           a->unwind == b->unwind && a->gate == b->gate && a->conflicts == b->conflicts && a->chases == b->chases &&
           a->crashes == b->crashes && a->setbacks == b->setbacks && a->wake == b->wake;
}

bool incident_load(Db *db, int64_t id, Incident *ret_incident) {
    json_t *row = db_row(db, "SELECT * FROM incidents WHERE id = ?", DB_INT(id));

    *ret_incident = ROW_READ(
        Incident, row, FIELD_LABEL(Incident, project), FIELD_LABEL(Incident, ref), FIELD_LABEL(Incident, sha),
        FIELD_LABEL(Incident, source), FIELD_ENUM(Incident, pipeline, pipeline_names), FIELD(Incident, checkout),
        FIELD(Incident, created), FIELD(Incident, failure), FIELD(Incident, trusted), FIELD(Incident, judging),
        FIELD(Incident, usage), FIELD(Incident, doubt), FIELD(Incident, pull), FIELD(Incident, jobs),
        FIELD(Incident, issue), FIELD(Incident, merged), FIELD(Incident, parent), FIELD(Incident, group));
    ret_incident->id = id;
    ret_incident->now = progress_of(row);
    return row != NULL;
}

bool incident_save(Db *db, const Incident *incident) {
    const IncidentProgress *now = &incident->now, loaded = progress_of(incident->row);
    if (progress_equal(now, &loaded))
        return false;

    db_run(db,
           "UPDATE incidents SET state = ?, stage = ?, reason = ?, base = ?, race = ?, candidate = ?, unwind = ?,"
           " gate = ?, conflicts = ?, chases = ?, crashes = ?, setbacks = ?, wake = ?, updated = ? WHERE id = ?",
           DB_TEXT(incident_state_name(now->state)), DB_TEXT(now->stage), DB_TEXT(now->reason), DB_TEXT(now->base),
           DB_INT(now->race), DB_ID(now->candidate), DB_TEXT(unwind_names[now->unwind]), DB_TEXT(gate_names[now->gate]),
           DB_INT(now->conflicts), DB_INT(now->chases), DB_INT(now->crashes), DB_INT(now->setbacks), DB_INT(now->wake),
           DB_INT(realtime_usec()), DB_INT(incident->id));
    return true;
}

void incident_release(Incident *incident) {
    json_release(&incident->row);
}

void incident_set_stage(Incident *incident, const char *stage) {
    snprintf(incident->now.stage, sizeof incident->now.stage, "%s", stage);
}

void incident_set_base(Incident *incident, const char *commit) {
    snprintf(incident->now.base, sizeof incident->now.base, "%s", commit);
}

void incident_set_reason(Incident *incident, const char *format, ...) {
    SCOPED(memory_release) char *whole = FORMAT_ARGUMENTS(format), *text = redact(whole, NULL);

    /* Cut between characters, so that the text reads back from the database as it was written. */
    SCOPED(memory_release) char *clean = text_to_utf8(text, strlen(text));
    size_t length = utf8_head_size(clean, sizeof incident->now.reason - 1);
    snprintf(incident->now.reason, sizeof incident->now.reason, "%.*s", (int) length, clean);
}

void incident_log(const Incident *incident, int priority, const char *message_id, const char *text) {
    const LogFields fields = {.message_id = message_id,
                              .project = incident->project,
                              .state = incident_state_name(incident->now.state),
                              .stage = incident->now.stage,
                              .incident = incident->id};

    log_about(priority, &fields, "incident %" PRId64 " (%s): %s", incident->id, incident->project, text);
}

static void history_add(Db *db, const Incident *incident, int priority, const char *message_id, const char *text) {
    db_run(db, "INSERT INTO events (incident, time, text) VALUES (?, ?, ?)", DB_INT(incident->id),
           DB_INT(realtime_usec()), DB_TEXT(text));
    incident_log(incident, priority, message_id, text);
}

static int priority_of(IncidentState state) {
    if (state == INCIDENT_NEEDS_HUMAN)
        return LOG_ERR;
    if (state == INCIDENT_ROLLED_BACK || state == INCIDENT_UNFIXED || state == INCIDENT_INFRA)
        return LOG_WARNING;
    return state >= INCIDENT_WAITING ? LOG_NOTICE : LOG_INFO;
}

void incident_note(Db *db, const Incident *incident, const char *format, ...) {
    SCOPED(memory_release) char *whole = FORMAT_ARGUMENTS(format), *text = redact(whole, NULL);
    text[strnlen(text, NOTE_LIMIT)] = '\0';
    history_add(db, incident, LOG_INFO, LOG_ID_HISTORY, text);
}

/* The caller frees it. */
static char *state_line(IncidentState state, const char *reason) {
    return xformat("%s%s%s", incident_state_name(state), *reason ? ": " : "", reason);
}

void incident_forget_wait(Db *db, const Incident *incident, const char *reason, int lines_since) {
    SCOPED(memory_release) char *line = state_line(INCIDENT_WAITING, reason);

    db_run(db,
           "DELETE FROM events WHERE incident = ?1 AND id >= (SELECT id FROM (SELECT id, text FROM events"
           " WHERE incident = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2) WHERE text = ?3)",
           DB_INT(incident->id), DB_INT(lines_since), DB_TEXT(line));
}

void incident_apply(Db *db, Incident *incident, IncidentEvent event) {
    const Transition *transition = transition_of(event);

    if (!transition_is_allowed(incident->now.state, event)) {
        db_refuse(db, "incident %" PRId64 " is %s, and the event '%s' cannot happen then", incident->id,
                  incident_state_name(incident->now.state), transition->event);
        return;
    }
    incident->now.state = transition->to;
    incident->now.wake = 0;
    if (!incident_is_open(incident))
        incident->now.unwind = UNWIND_NONE;
    if (transition->quiet)
        return;
    SCOPED(memory_release) char *line = state_line(transition->to, incident->now.reason);
    history_add(db, incident, priority_of(transition->to), LOG_ID_STATE, line);
}

void incident_move(Db *db, Incident *incident, IncidentEvent event, const char *format, ...) {
    SCOPED(memory_release) char *reason = FORMAT_ARGUMENTS(format);

    incident_set_reason(incident, "%s", reason);
    incident_apply(db, incident, event);
}

void incident_restart(Db *db, Incident *incident, IncidentEvent event) {
    IncidentProgress *now = &incident->now;

    db_run(db, "UPDATE steps SET state = 'left' WHERE incident = ? AND state = 'stuck'", DB_INT(incident->id));
    db_run(db, "DELETE FROM approvals WHERE incident = ?", DB_INT(incident->id));
    incident_store_judging(db, incident, false);
    db_run(db, "UPDATE dispatches SET lost = 0 WHERE assignment IN (SELECT id FROM assignments WHERE incident = ?)",
           DB_INT(incident->id));
    now->conflicts = now->chases = now->crashes = now->setbacks = now->candidate = 0;
    incident_set_base(incident, incident->sha);
    incident_set_stage(incident, "");
    incident_apply(db, incident, event);
}

void incident_store_judging(Db *db, const Incident *incident, bool judging) {
    db_run(db, "UPDATE incidents SET judging = ? WHERE id = ?", DB_INT(judging), DB_INT(incident->id));
}

void incident_store_group(Db *db, const Incident *incident, int64_t group) {
    db_run(db, "UPDATE incidents SET \"group\" = ? WHERE id = ?", DB_INT(group), DB_INT(incident->id));
}

void incident_store_usage(Db *db, const Incident *incident, const json_t *usage) {
    db_run(db, "UPDATE incidents SET usage_json = ? WHERE id = ?", DB_JSON(usage), DB_INT(incident->id));
}

void incidents_reset_gates(Db *db) {
    db_run(db, "UPDATE incidents SET gate = 'due' WHERE " SQL_IS_OPEN " AND gate = 'clear'");
}

json_t *incidents_open(Db *db) {
    return db_rows(db, "SELECT id, state FROM incidents WHERE " SQL_IS_OPEN
                       " ORDER BY state IN ('queued', 'repairing'), id");
}

json_t *incidents_of_earlier_saves(Db *db, const Incident *incident) {
    return db_rows(db,
                   "SELECT id FROM incidents i WHERE " SQL_IS_OPEN " AND state IN ('queued', 'waiting')"
                   " AND checkout = ? AND project = ? AND ref = ? AND id < ?"
                   " AND NOT EXISTS (SELECT 1 FROM steps WHERE incident = i.id AND state = 'passed')",
                   DB_TEXT(incident->checkout), DB_TEXT(incident->project), DB_TEXT(incident->ref),
                   DB_INT(incident->id));
}

json_t *incident_signal_logs(Db *db, const Incident *incident) {
    return db_rows(db, "SELECT log FROM signals WHERE incident = ? AND log <> '' ORDER BY id", DB_INT(incident->id));
}

/* It is neither a checkout's nor a submitted change's. */
#define SQL_IS_UPSTREAM "checkout IS NULL AND source <> 'submit'"

int incident_create(Db *db, const NewIncident *fresh, int64_t *ret_id, Error *err) {
    SCOPED(incident_release) Incident incident = {0};

    if (db_number(db, "SELECT count(*) FROM incidents WHERE " SQL_IS_OPEN) >= OPEN_INCIDENT_LIMIT)
        return error_set(err, -EBUSY, "the queue is full: %d incidents are open", OPEN_INCIDENT_LIMIT);
    *ret_id = db_number(db,
                        "INSERT INTO incidents (project, ref, sha, base, identity, source, pipeline, checkout,"
                        " created, updated, state) VALUES (?1, ?2, ?3, ?3, ?4, ?5, ?6, ?7, ?8, ?8, 'queued')"
                        " RETURNING id",
                        DB_TEXT(fresh->project), DB_TEXT(fresh->ref), DB_TEXT(fresh->sha), DB_TEXT(fresh->identity),
                        DB_TEXT(fresh->source), DB_TEXT(pipeline_kind_name(fresh->pipeline)), DB_TEXT(fresh->checkout),
                        DB_INT(realtime_usec()));
    if (incident_load(db, *ret_id, &incident))
        incident_note(db, &incident, "opened by %s for %s at %.12s", fresh->source, fresh->ref, fresh->sha);
    return 0;
}

int64_t incident_of_identity(Db *db, const char *project, const char *ref, const char *identity) {
    return db_number(db, "SELECT id FROM incidents WHERE project = ? AND ref = ? AND identity = ?", DB_TEXT(project),
                     DB_TEXT(ref), DB_TEXT(identity));
}

int64_t incident_of_commit(Db *db, const char *project, const char *ref, const char *sha) {
    return db_number(db,
                     "SELECT id FROM incidents WHERE project = ?1 AND sha = ?2 AND " SQL_IS_UPSTREAM " AND (ref = ?3"
                     " OR ref GLOB '" UNKNOWN_REF_PREFIX "*' OR ?3 GLOB '" UNKNOWN_REF_PREFIX "*')"
                     " ORDER BY ref <> ?3, id DESC",
                     DB_TEXT(project), DB_TEXT(sha), DB_TEXT(ref));
}

int64_t incident_of_labelling(Db *db, const char *project, int64_t issue, int64_t labelling) {
    return db_number(
        db, "SELECT id FROM incidents WHERE project = ? AND issue_number = ? AND issue_json ->> 'labelling' = ?",
        DB_TEXT(project), DB_INT(issue), DB_INT(labelling));
}

int64_t incident_of_thread(Db *db, const char *project, int64_t pull, int64_t issue) {
    return db_number(db,
                     "SELECT max(id) FROM (SELECT id FROM incidents WHERE project = ?1 AND pull_number = ?2"
                     " UNION ALL SELECT id FROM incidents WHERE project = ?1 AND issue_number = ?3)",
                     DB_TEXT(project), DB_ID(pull), DB_ID(issue));
}

bool incident_covers_tip(Db *db, const char *project, const char *ref, const char *sha) {
    return incident_of_identity(db, project, ref, sha) ||
           db_number(db,
                     "SELECT 1 FROM incidents WHERE " SQL_IS_OPEN " AND project = ? AND ref = ? AND " SQL_IS_UPSTREAM,
                     DB_TEXT(project), DB_TEXT(ref)) ||
           db_number(db,
                     "SELECT 1 FROM incidents i LEFT JOIN candidates c ON c.id = i.candidate WHERE project = ?"
                     " AND ref = ? AND ? IN (i.base, c.base) AND " SQL_IS_UPSTREAM,
                     DB_TEXT(project), DB_TEXT(ref), DB_TEXT(sha));
}

json_t *incidents_open_refs(Db *db, const char *project) {
    return db_rows(db, "SELECT id, ref FROM incidents WHERE " SQL_IS_OPEN " AND project = ?", DB_TEXT(project));
}

void incident_store_origin(Db *db, int64_t id, const json_t *pull, int64_t parent) {
    db_run(db, "UPDATE incidents SET pull_json = ?, parent = ? WHERE id = ?", DB_JSON(pull), DB_ID(parent), DB_INT(id));
}

void incident_store_ref(Db *db, int64_t id, const char *ref, PipelineKind pipeline, const json_t *pull) {
    db_run(db, "UPDATE incidents SET ref = ?, pipeline = ?, pull_json = ? WHERE id = ?", DB_TEXT(ref),
           DB_TEXT(pipeline_kind_name(pipeline)), DB_JSON(pull), DB_INT(id));
}

void incident_store_jobs(Db *db, int64_t id, const json_t *jobs) {
    db_run(db, "UPDATE incidents SET jobs_json = ? WHERE id = ?", DB_JSON(jobs), DB_INT(id));
}

void incident_store_issue(Db *db, int64_t id, const json_t *issue) {
    db_run(db, "UPDATE incidents SET issue_json = ? WHERE id = ?", DB_JSON(issue), DB_INT(id));
}

void incident_store_merged(Db *db, int64_t id, const char *merged) {
    db_run(db, "UPDATE incidents SET merged = ? WHERE id = ?", DB_TEXT(merged), DB_INT(id));
}
