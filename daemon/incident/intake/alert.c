#include "incident/intake/alert.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/feed.h"
#include "incident/lifecycle/promotion.h"
#include "incident/records/recall.h"
#include "stages/promote/stage.h"
#include "store/schema.h"

#define SOURCE "alertmanager"
/* Since it was last heard of. Alertmanager repeats itself every few hours. */
#define FIRING_MEMORY (30 * USEC_PER_DAY)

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
    const char *label;
    json_t *patterns;

    json_object_foreach (matchers, label, patterns)
        if (!pattern_matches(json_string_value(patterns), json_get_label(json_object_get(alert, "labels"), label)))
            return false;
    return true;
}

static bool is_news(Db *db, const char *project, const json_t *alert) {
    return db_number(db,
                     "INSERT INTO firings (project, key, time) VALUES (?1, ?2, ?3)"
                     " ON CONFLICT DO UPDATE SET time = ?3, repeats = repeats + 1 RETURNING repeats = 0",
                     DB_TEXT(project), DB_TEXT(json_get_label(alert, "key")), DB_INT(realtime_usec()));
}

/* When the step's release went live; 0 while it is still being built. */
static int64_t live_since(const Engine *engine, const json_t *step) {
    SCOPED(memory_release) char *journal = xformat("%s/journal/%" PRId64, engine->state, json_get_int(step, "id"));
    SCOPED(json_release) json_t *live = NULL;
    Error err = {0};

    if (stage_record_read(journal, "live", &live, &err) < 0)
        log_warning("an alert cannot tell whether %s is live: %s", json_get_label(step, "stage"), err.message);
    return json_get_int(live, "built");
}

/* The same as a failed health check. */
static void soak_fail(IncidentTxn *txn, const json_t *row, const json_t *alert) {
    SCOPED(memory_release) char *detail = xformat("the alert %s fired during the soak", json_get_label(alert, "name"));
    SCOPED(step_release) Step step = step_from_row(row);

    promotion_fail(txn, &step, detail);
    (void) incident_save(txn->db, &txn->incident);
    engine_cancel(txn->engine, txn->incident.id);
    engine_wake(txn->engine);
}

static void soaks_fail(Engine *engine, const Project *project, const json_t *alert, SignalReceipt *receipt) {
    const json_t *named = json_object_get(json_object_get(project->hooks, SOURCE), "stages");
    SCOPED(json_release)
    json_t *steps = db_rows(engine->db,
                            "SELECT s.* FROM steps s JOIN incidents i ON i.id = incident WHERE project = ?"
                            " AND i." SQL_IS_OPEN
                            " AND s.state = 'applying' AND unwind = '' AND options_json ->> 'type' = 'release'",
                            DB_TEXT(project->name));

    receipt->reason = "no release is soaking";
    FOR_EACH_ITEM (step, steps) {
        IncidentTxn txn = {.engine = engine, .db = engine->db, .project = project};
        const char *stage = json_get_label(step, "stage");
        int64_t since = named && !json_has_string(named, stage) ? 0 : live_since(engine, step);
        if (since == 0)
            continue;
        (void) incident_load(engine->db, json_get_int(step, "incident"), &txn.incident);
        if (json_get_int(alert, "time") >= since) {
            soak_fail(&txn, step, alert);
            *receipt = (SignalReceipt){"stored", "", txn.incident.id};
        } else {
            receipt->reason = "the alert began before the release";
            incident_note(engine->db, &txn.incident, "the alert %s began before the release, so %s goes on",
                          json_get_label(alert, "name"), stage);
        }
        incident_release(&txn.incident);
    }
}

/* A fetch cannot start inside a transaction. */
static int on_stored(sd_event_source *source, void *userdata) {
    Engine *engine = userdata;

    sd_event_source_disable_unref(source);
    db_begin(engine->db);
    SCOPED(json_release)
    json_t *rows = db_rows(engine->db, "SELECT DISTINCT project FROM signals WHERE result IS NULL AND source = ?",
                           DB_TEXT(SOURCE));
    db_rollback(engine->db);
    FOR_EACH_ITEM (row, rows)
        feed_fetch(engine, json_get_label(row, "project"), false);
    return 0;
}

static int check_request(Engine *engine, const Project *project, Error *err) {
    db_run(engine->db, "INSERT INTO signals (time, project, source, ref) VALUES (?, ?, ?, ?)", DB_INT(realtime_usec()),
           DB_TEXT(project->name), DB_TEXT(SOURCE), DB_TEXT(project->ref));
    int r = sd_event_add_defer(engine->event, NULL, on_stored, engine);
    return r < 0 ? error_add(err, r, "cannot ask for a check") : 0;
}

int alert_apply(Engine *engine, const Project *project, const json_t *event, SignalReceipt *ret_receipt, Error *err) {
    const json_t *hook = json_object_get(project->hooks, SOURCE);
    json_t *rollback = json_object_get(hook, "rollback"), *check = json_object_get(hook, "check");
    SignalReceipt receipt = {"ignored", "no alert has newly begun to fire", 0};
    bool wants_check = false;

    db_run(engine->db, "DELETE FROM firings WHERE time < ?", DB_INT(realtime_usec() - FIRING_MEMORY));
    FOR_EACH_ITEM (alert, json_object_get(event, "alerts")) {
        if (!is_news(engine->db, project->name, alert) || !text_equal(json_get_text(alert, "status"), "firing"))
            continue;
        SignalReceipt one = {"ignored", "the alert matches neither 'check' nor 'rollback'", 0};
        if (rollback && labels_match(rollback, alert))
            soaks_fail(engine, project, alert, &one);
        wants_check |= !one.incident && (check ? labels_match(check, alert) : !rollback);
        if (!receipt.incident)
            receipt = one;
    }
    *ret_receipt = wants_check || receipt.incident ? (SignalReceipt){"stored", "", receipt.incident} : receipt;
    return wants_check ? check_request(engine, project, err) : 0;
}
