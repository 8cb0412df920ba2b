#include "incident/progress.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "incident/ledger.h"
#include "incident/logbook.h"
#include "incident/saves.h"
#include "stages/usage.h"

static void candidate_progress(const Turn *turn, const json_t *event) {
    const char *reason = json_get_label(event, "reason");
    SCOPED(memory_release)
    char *line = xformat("fixer %s: %s%s%s", json_get_label(event, "fixer"), json_get_label(event, "state"),
                         *reason ? ": " : "", reason);

    logbook_add(turn->engine->state, turn->incident.id, "darn", line);
    incident_log(&turn->incident, LOG_INFO, LOG_ID_FIXER, line);
}

static void incident_progress(Turn *turn, const char *name, const json_t *event) {
    if (text_equal(name, "candidate"))
        candidate_progress(turn, event);
    else if (text_equal(name, "stage") && turn->incident.now.state == INCIDENT_REPAIRING)
        incident_set_stage(&turn->incident, json_get_label(event, "name"));
    else if (text_equal(name, "warning"))
        incident_note(turn->db, &turn->incident, "%s: %s", turn->incident.now.stage, json_get_label(event, "text"));
    else if (text_equal(name, "spend"))
        ledger_spend(turn, event);
    else if (text_equal(name, "breaker"))
        ledger_trip(turn, event);
    else if (text_equal(name, "own-tree"))
        saves_note_own(turn, event);
}

void progress_add_usage(Turn *turn, const json_t *usage) {
    SCOPED(json_release) json_t *sum = json_object();

    if (!usage)
        return;
    usage_json_add(sum, json_object_get(turn->incident.row, "usage"));
    usage_json_add(sum, usage);
    db_run(turn->db, "UPDATE incidents SET usage_json = ? WHERE id = ?", DB_JSON(sum), DB_INT(turn->incident.id));
}

void progress_record(Engine *engine, int64_t incident, const char *name, const json_t *event) {
    Turn turn;

    if (text_equal(name, "log") || text_equal(name, "note")) {
        logbook_add(engine->state, incident, json_get_text(event, "part") ?: "darn", json_get_label(event, "text"));
        return;
    }
    if (turn_begin(engine, incident, &turn))
        incident_progress(&turn, name, event);
    bool is_charge = text_equal(name, "spend") || text_equal(name, "breaker");
    Error err = {0};
    if (is_charge)
        ledger_publish(engine);
    if (text_equal(name, "breaker"))
        engine_wake(engine);
    /* Spending that cannot be recorded cannot be limited. */
    if (turn_end(&turn, &err) < 0 && is_charge) {
        log_error("incident %" PRId64 ": stopping the repair, whose spending cannot be stored: %s", incident,
                  err.message);
        engine_cancel(engine, incident);
    }
}
