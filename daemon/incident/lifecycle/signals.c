#include "incident/lifecycle/signals.h"

#include "base/text.h"
#include "incident/records/warming.h"
#include "store/intake/upstream.h"
#include "store/records/recall.h"
#include "store/records/saves.h"

int signal_open_incident(Engine *engine, const Signal *signal, const char *identity, int64_t *ret_incident,
                         Error *err) {
    const Project *project = engine_project(engine, signal->project);
    bool is_files = signal->kind == SIGNAL_FILES;
    const NewIncident fresh = {.project = signal->project,
                               .ref = signal->ref,
                               .sha = signal->sha,
                               .source = signal->source,
                               .pipeline = is_files                                ? PIPELINE_FILES
                                           : text_equal(signal->ref, project->ref) ? PIPELINE_BRANCH
                                                                                   : PIPELINE_PULL_REQUEST,
                               .identity = identity,
                               .checkout = is_files ? project->watch.path : NULL};

    return incident_create(engine->db, &fresh, ret_incident, err);
}

/* A commit that passed, or that could not be checked, may well give another answer tonight. */
static bool incident_check_again(Engine *engine, const Signal *signal, int64_t id) {
    SCOPED(incident_release) Incident incident = {0};

    if (!incident_load(engine->db, id, &incident) ||
        (incident.now.state != INCIDENT_NOT_REPRODUCED && incident.now.state != INCIDENT_INFRA))
        return false;
    incident_set_reason(&incident, "checking again for %s", signal->source);
    incident_restart(engine->db, &incident, EVENT_NEWS_ARRIVED);
    return incident_save(engine->db, &incident);
}

int signal_take(Engine *engine, const Signal *signal, int64_t request, SignalReceipt *ret_receipt, Error *err) {
    Db *db = engine->db;
    const char *identity = signal->kind == SIGNAL_FILES ? signal->tree : signal->sha;
    bool is_own = signal->kind == SIGNAL_FILES && saves_is_own(db, signal->project, signal->tree);
    const char *ignored = signal->kind == SIGNAL_SUCCESS ? "the check passed"
                          : is_own                       ? "darn itself left the files like this"
                                                         : NULL;
    SignalRow row = {.id = request,
                     .project = signal->project,
                     .source = signal->source,
                     .ref = signal->ref,
                     .sha = signal->sha,
                     .reason = ignored,
                     .result = ignored ? INTAKE_IGNORED : INTAKE_STORED};

    if (signal->kind == SIGNAL_SUCCESS)
        warming_want(engine, signal->project, signal->ref);
    if (signal->kind == SIGNAL_SUCCESS && signal->sha)
        recall_green(db, signal->project, signal->ref, NULL, signal->sha, "signal");
    if (!ignored && signal->kind == SIGNAL_FILES)
        saves_make_way(db, signal->project, signal->ref, signal->tree, signal->edited);
    if (!ignored)
        row.incident = incident_of_identity(db, signal->project, signal->ref, identity);
    if (row.incident) {
        if (signal->kind != SIGNAL_CHECK || !incident_check_again(engine, signal, row.incident))
            row.result = INTAKE_DUPLICATE;
    } else if (!ignored) {
        int r = signal_open_incident(engine, signal, identity, &row.incident, err);
        if (r < 0)
            return r;
    }

    /* Only an incident's first log is kept, so a repeated delivery costs one short row. */
    row.log = row.result == INTAKE_STORED ? signal->log : NULL;
    (void) signal_save(db, &row);
    if (row.result != INTAKE_DUPLICATE && signal->kind != SIGNAL_FILES)
        (void) upstream_note_commit(db, signal->project, signal->ref, signal->sha);
    engine_wake(engine);
    *ret_receipt = signal_receipt(row.result, row.incident, ignored ?: "");
    return 0;
}
