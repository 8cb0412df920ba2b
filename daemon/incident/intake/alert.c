#include "incident/intake/alert.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/feed.h"
#include "incident/lifecycle/promotion.h"
#include "stages/promote/stage.h"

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

SignalReceipt alerts_apply(Engine *engine, const Project *project, const json_t *alerts) {
    const json_t *hook = json_object_get(project->hooks, SOURCE);
    json_t *rollback = json_object_get(hook, "rollback"), *check = json_object_get(hook, "check");
    SignalReceipt receipt = {INTAKE_IGNORED, .reason = "no alert has newly begun to fire"};
    bool wants_check = false;

    firings_expire(engine->db, realtime_usec() - FIRING_MEMORY);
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
