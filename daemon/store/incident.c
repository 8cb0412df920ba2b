#include "store/incident.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"

enum { NOTE_LIMIT = 2047 };

static const char *const state_names[] = {
    [INCIDENT_QUEUED] = "queued",
    [INCIDENT_REPAIRING] = "repairing",
    [INCIDENT_PROMOTING] = "promoting",
    [INCIDENT_WAITING] = "waiting",
    [INCIDENT_VERIFIED] = "verified",
    [INCIDENT_PROMOTED] = "promoted",
    [INCIDENT_UNFIXED] = "unfixed",
    [INCIDENT_FLAKY] = "flaky",
    [INCIDENT_NOT_REPRODUCED] = "not-reproduced",
    [INCIDENT_INFRA] = "infra",
    [INCIDENT_SUPERSEDED] = "superseded",
    [INCIDENT_REJECTED] = "rejected",
    [INCIDENT_ROLLED_BACK] = "rolled-back",
    [INCIDENT_NEEDS_HUMAN] = "needs-human",
};

static const char *const unwind_names[] = {
    [UNWIND_NONE] = "",         [UNWIND_NEXT] = "next",         [UNWIND_SWITCH] = "switch", [UNWIND_RACE] = "race",
    [UNWIND_REJECT] = "reject", [UNWIND_ROLLBACK] = "rollback", [UNWIND_INFRA] = "infra",
};

static const char *const gate_names[] = {[GATE_DUE] = "due", [GATE_REFRESH] = "refresh", [GATE_CLEAR] = "clear"};

static int index_of(const char *const *names, size_t count, const char *name, int fallback) {
    for (size_t i = 0; i < count; i++)
        if (text_equal(names[i], name))
            return (int) i;
    return fallback;
}

const char *incident_state_name(IncidentState state) {
    return state_names[state];
}

int incident_state_from_name(const char *name) {
    return index_of(state_names, COUNT_OF(state_names), name, -1);
}

static IncidentProgress progress_of(const json_t *row) {
    IncidentProgress progress = {
        .state = index_of(state_names, COUNT_OF(state_names), json_get_text(row, "state"), INCIDENT_NEEDS_HUMAN),
        .race = json_get_int(row, "race"),
        .candidate = json_get_int(row, "candidate"),
        .unwind = index_of(unwind_names, COUNT_OF(unwind_names), json_get_text(row, "unwind"), UNWIND_NONE),
        .gate = index_of(gate_names, COUNT_OF(gate_names), json_get_text(row, "gate"), GATE_DUE),
        .conflicts = json_get_int(row, "conflicts"),
        .chases = json_get_int(row, "chases"),
        .crashes = json_get_int(row, "crashes"),
        .setbacks = json_get_int(row, "setbacks"),
        .wake = (uint64_t) json_get_int(row, "wake"),
    };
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

    *ret_incident = (Incident){
        .id = id,
        .project = json_get_label(row, "project"),
        .ref = json_get_label(row, "ref"),
        .sha = json_get_label(row, "sha"),
        .source = json_get_label(row, "source"),
        .pipeline = json_get_label(row, "pipeline"),
        .checkout = json_get_text(row, "checkout"),
        .created = (uint64_t) json_get_int(row, "created"),
        .now = progress_of(row),
        .row = row,
    };
    return row != NULL;
}

bool incident_save(Db *db, const Incident *incident) {
    const IncidentProgress *now = &incident->now, loaded = progress_of(incident->row);
    if (progress_equal(now, &loaded))
        return false;

    db_run(db,
           "UPDATE incidents SET state = ?, stage = ?, reason = ?, base = ?, race = ?, candidate = ?, unwind = ?,"
           " gate = ?, conflicts = ?, chases = ?, crashes = ?, setbacks = ?, wake = ?, updated = ? WHERE id = ?",
           DB_TEXT(state_names[now->state]), DB_TEXT(now->stage), DB_TEXT(now->reason), DB_TEXT(now->base),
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
    va_list args;

    va_start(args, format);
    SCOPED(memory_release) char *whole = xformat_list(format, args), *text = redact(whole, NULL);
    va_end(args);

    /* Cut between characters, so that the text reads back from the database as it was written. */
    SCOPED(memory_release) char *clean = text_to_utf8(text, strlen(text));
    size_t length = strnlen(clean, sizeof incident->now.reason - 1);
    while (length > 0 && (clean[length] & 0xc0) == 0x80)
        length--;
    snprintf(incident->now.reason, sizeof incident->now.reason, "%.*s", (int) length, clean);
}

void incident_log(const Incident *incident, int priority, const char *message_id, const char *text) {
    const LogFields fields = {.message_id = message_id,
                              .project = incident->project,
                              .state = state_names[incident->now.state],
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
    va_list args;

    va_start(args, format);
    SCOPED(memory_release) char *whole = xformat_list(format, args), *text = redact(whole, NULL);
    va_end(args);
    text[strnlen(text, NOTE_LIMIT)] = '\0';
    history_add(db, incident, LOG_INFO, LOG_ID_HISTORY, text);
}

void incident_enter(Db *db, Incident *incident, IncidentState state) {
    incident->now.state = state;
    incident->now.wake = 0;
    if (!incident_is_open(incident))
        incident->now.unwind = UNWIND_NONE;

    SCOPED(memory_release)
    char *text = xformat("%s%s%s", state_names[state], *incident->now.reason ? ": " : "", incident->now.reason);
    history_add(db, incident, priority_of(state), LOG_ID_STATE, text);
}
