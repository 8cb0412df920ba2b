#include "incident/intake/arrival.h"

#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/intake.h"
#include "incident/records/logbook.h"
#include "stages/race/submitted.h"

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

int64_t arrival_incident_find(const Arrival *arrival) {
    const char *sha = json_get_label(arrival->finding, "sha"), *ref = json_get_label(arrival->finding, "ref");

    return db_number(arrival->engine->db,
                     "SELECT id FROM incidents WHERE project = ?1 AND sha = ?2 AND checkout IS NULL AND (ref = ?3"
                     " OR ref GLOB '" UNKNOWN_REF_PREFIX "*' OR ?3 GLOB '" UNKNOWN_REF_PREFIX "*')"
                     " AND source <> '" SUBMITTED_SOURCE "' ORDER BY ref <> ?3, id DESC",
                     DB_TEXT(arrival_project(arrival)), DB_TEXT(sha), DB_TEXT(ref));
}

int64_t arrival_parent_find(const Arrival *arrival) {
    const json_t *pull = json_object_get(arrival->finding, "pull");

    return db_number(arrival->engine->db,
                     "SELECT incident FROM pushes p JOIN incidents i ON i.id = incident WHERE p.project = ?"
                     " AND p.sha = ? AND (? IS NOT 'fork' OR pull_number = ?)",
                     DB_TEXT(arrival_project(arrival)), DB_TEXT(json_get_text(arrival->finding, "sha")),
                     DB_TEXT(json_get_text(pull, "origin")), DB_INT(json_get_int(pull, "number")));
}

int arrival_incident_open(Arrival *arrival, Error *err) {
    const json_t *finding = arrival->finding;
    Signal signal = {.kind = SIGNAL_FAILURE,
                     .project = arrival_project(arrival),
                     .source = arrival->source,
                     .ref = json_get_label(finding, "ref"),
                     .sha = json_get_label(finding, "sha")};

    int r = intake_open(arrival->engine, &signal, &arrival->incident, err);
    if (r < 0)
        return r;
    db_run(arrival->engine->db, "UPDATE incidents SET pull_json = ?, parent = ? WHERE id = ?",
           DB_JSON(json_object_get(finding, "pull")), DB_ID(arrival_parent_find(arrival)), DB_INT(arrival->incident));
    return arrival_end(arrival, "stored", "opened the incident");
}

void arrival_log_keep(const Arrival *arrival, const Incident *incident, const char *title, const char *text) {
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

void arrival_start_over(const Arrival *arrival, Incident *incident, const char *reason) {
    engine_cancel(arrival->engine, incident->id);
    incident_set_reason(incident, "%s", reason);
    incident_restart(arrival->engine->db, incident, EVENT_NEWS_ARRIVED);
    (void) incident_save(arrival->engine->db, incident);
}
