#include "incident/progress.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "incident/records/logbook.h"
#include "store/lifecycle/pushes.h"
#include "store/records/model_costs.h"
#include "store/records/saves.h"

static void candidate_progress(const IncidentTxn *txn, const json_t *event) {
    const char *reason = json_get_label(event, "reason");
    SCOPED(memory_release)
    char *line = xformat("fixer %s: %s%s%s", json_get_label(event, "fixer"), json_get_label(event, "state"),
                         *reason ? ": " : "", reason);

    logbook_add(txn->engine->state, txn->incident.id, "darn", line);
    incident_log(&txn->incident, LOG_INFO, LOG_ID_FIXER, line);
}

static void incident_progress(IncidentTxn *txn, const char *name, const json_t *event) {
    if (text_equal(name, "candidate"))
        candidate_progress(txn, event);
    else if (text_equal(name, "stage") && txn->incident.now.state == INCIDENT_REPAIRING)
        incident_set_stage(&txn->incident, json_get_label(event, "name"));
    else if (text_equal(name, "warning"))
        incident_note(txn->db, &txn->incident, "%s: %s", txn->incident.now.stage, json_get_label(event, "text"));
    else if (text_equal(name, "spend"))
        model_costs_spend(txn->db, &txn->incident, event);
    else if (text_equal(name, "breaker"))
        model_costs_trip(txn->db, &txn->incident, event);
    else if (text_equal(name, "own-tree"))
        saves_note_own(txn->db, &txn->incident, event);
}

static void push_record(Engine *engine, int64_t incident, const json_t *event) {
    Error err = {0};

    db_begin(engine->db);
    pushes_record(engine->db, incident, event);
    if (db_commit(engine->db, &err) < 0)
        log_error("incident %" PRId64 ": cannot record its commit: %s", incident, err.message);
    engine_wake(engine);
}

void progress_record(Engine *engine, int64_t incident, const char *name, const json_t *event) {
    IncidentTxn txn;

    if (text_equal(name, "log") || text_equal(name, "note")) {
        logbook_add(engine->state, incident, json_get_text(event, "part") ?: "darn", json_get_label(event, "text"));
        return;
    }
    if (text_equal(name, "push")) {
        push_record(engine, incident, event);
        return;
    }
    if (txn_begin(engine, incident, &txn))
        incident_progress(&txn, name, event);
    bool is_charge = text_equal(name, "spend") || text_equal(name, "breaker");
    Error err = {0};
    if (is_charge)
        model_costs_publish(engine->db, engine->state);
    if (text_equal(name, "breaker"))
        engine_wake(engine);
    /* Spending that cannot be recorded cannot be limited. */
    if (txn_end(&txn, &err) < 0 && is_charge) {
        log_error("incident %" PRId64 ": stopping the repair, whose spending cannot be stored: %s", incident,
                  err.message);
        engine_cancel(engine, incident);
    }
}
