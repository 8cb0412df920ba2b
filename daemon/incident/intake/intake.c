#include "incident/intake/intake.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/feed.h"
#include "incident/intake/inbox.h"
#include "incident/records/recall.h"
#include "store/records/saves.h"
#include "store/schema.h"

#define MOST_OPEN_INCIDENTS 1000

static const char *pipeline_for(const Project *project, const Signal *signal) {
    if (signal->kind == SIGNAL_FILES)
        return "files";
    return text_equal(signal->ref, project->ref) ? "branch" : "pull_request";
}

static const char *identity_of(const Signal *signal) {
    return signal->kind == SIGNAL_FILES ? signal->tree : signal->sha;
}

int intake_open(Engine *engine, const Signal *signal, int64_t *ret_incident, Error *err) {
    return intake_open_as(engine, signal, identity_of(signal), ret_incident, err);
}

int intake_open_as(Engine *engine, const Signal *signal, const char *identity, int64_t *ret_incident, Error *err) {
    const Project *project = engine_project(engine, signal->project);
    const char *checkout = signal->kind == SIGNAL_FILES ? project->watch.path : NULL;
    SCOPED(incident_release) Incident incident = {0};

    if (db_number(engine->db, "SELECT count(*) FROM incidents WHERE " SQL_IS_OPEN) >= MOST_OPEN_INCIDENTS)
        return error_set(err, -EBUSY, "the queue is full: %d incidents are open", MOST_OPEN_INCIDENTS);
    int64_t id = db_number(engine->db,
                           "INSERT INTO incidents (project, ref, sha, base, identity, source, pipeline, checkout,"
                           " created, updated, state) VALUES (?1, ?2, ?3, ?3, ?4, ?5, ?6, ?7, ?8, ?8, 'queued')"
                           " RETURNING id",
                           DB_TEXT(signal->project), DB_TEXT(signal->ref), DB_TEXT(signal->sha), DB_TEXT(identity),
                           DB_TEXT(signal->source), DB_TEXT(pipeline_for(project, signal)), DB_TEXT(checkout),
                           DB_INT(realtime_usec()));
    if (incident_load(engine->db, id, &incident))
        incident_note(engine->db, &incident, "opened by %s for %s at %.12s", signal->source, signal->ref, signal->sha);
    *ret_incident = id;
    return 0;
}

void intake_note_commit(Engine *engine, const char *project, const char *ref, const char *sha) {
    if (db_number(engine->db,
                  "UPDATE incidents SET gate = 'refresh' WHERE " SQL_IS_OPEN " AND state = 'waiting' AND project = ?"
                  " AND ref = ? AND checkout IS NULL AND ? <> (SELECT base FROM candidates WHERE id = candidate)"
                  " RETURNING id",
                  DB_TEXT(project), DB_TEXT(ref), DB_TEXT(sha)))
        engine_wake(engine);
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

static const char *reason_to_ignore(Db *db, const Signal *signal) {
    if (signal->kind == SIGNAL_SUCCESS)
        return "the check passed";
    if (signal->kind == SIGNAL_FILES && saves_is_own(db, signal->project, signal->tree))
        return "darn itself left the files like this";
    return NULL;
}

int intake_store(Engine *engine, const Signal *signal, int64_t pending, SignalReceipt *ret_receipt, Error *err) {
    const char *identity = identity_of(signal);
    const char *ignored = reason_to_ignore(engine->db, signal);
    SignalReceipt receipt = {.result = ignored ? "ignored" : "stored", .reason = ignored ?: ""};
    Db *db = engine->db;

    if (signal->kind == SIGNAL_SUCCESS && signal->sha)
        recall_green(db, signal->project, signal->ref, NULL, signal->sha, "signal");
    if (!ignored && signal->kind == SIGNAL_FILES)
        saves_make_way(db, signal->project, signal->ref, signal->tree, signal->edited);
    if (!ignored)
        receipt.incident = db_number(db, "SELECT id FROM incidents WHERE project = ? AND ref = ? AND identity = ?",
                                     DB_TEXT(signal->project), DB_TEXT(signal->ref), DB_TEXT(identity));
    if (receipt.incident) {
        if (signal->kind != SIGNAL_CHECK || !incident_check_again(engine, signal, receipt.incident))
            receipt.result = "duplicate";
    } else if (!ignored) {
        int r = intake_open(engine, signal, &receipt.incident, err);
        if (r < 0)
            return r;
    }

    /* Only an incident's first log is kept, so a repeated delivery costs one short row. */
    bool is_news = !text_equal(receipt.result, "duplicate");
    db_run(db,
           "INSERT OR REPLACE INTO signals (id, time, project, source, ref, sha, log, result, reason, incident)"
           " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
           DB_ID(pending), DB_INT(realtime_usec()), DB_TEXT(signal->project), DB_TEXT(signal->source),
           DB_TEXT(signal->ref), DB_TEXT(signal->sha), DB_TEXT(is_news && !ignored ? signal->log : NULL),
           DB_TEXT(receipt.result), DB_TEXT(receipt.reason), DB_ID(receipt.incident));

    if (is_news && signal->kind != SIGNAL_FILES)
        intake_note_commit(engine, signal->project, signal->ref, signal->sha);
    engine_wake(engine);
    *ret_receipt = receipt;
    return 0;
}

int intake_request(Engine *engine, const char *project, const char *source, const char *ref, int64_t *ret_signal,
                   Error *err) {
    db_begin(engine->db);
    *ret_signal =
        db_number(engine->db, "INSERT INTO signals (time, project, source, ref) VALUES (?, ?, ?, ?) RETURNING id",
                  DB_INT(realtime_usec()), DB_TEXT(project), DB_TEXT(source), DB_TEXT(ref));
    int r = db_commit(engine->db, err);
    if (r >= 0)
        feed_fetch(engine, project, false);
    return r;
}

static int deliver(void *userdata, const Signal *signal, SignalReceipt *ret_receipt, Error *err) {
    Engine *engine = userdata;
    const Project *project = engine_project(engine, signal->project);
    int64_t pending = 0;

    *ret_receipt = (SignalReceipt){.result = "stored", .reason = ""};
    if (!project_is_configured(project))
        return error_set(err, -ENOENT, "there is no project '%s'", signal->project);
    if (signal->kind == SIGNAL_POLL) {
        feed_fetch(engine, signal->project, true);
        return 0;
    }
    if (signal->kind == SIGNAL_CHECK)
        return intake_request(engine, signal->project, signal->source, project->ref, &pending, err);

    db_begin(engine->db);
    int r = signal->kind == SIGNAL_EVENT ? inbox_store(engine, signal, ret_receipt, err)
                                         : intake_store(engine, signal, 0, ret_receipt, err);
    if (r >= 0)
        return db_commit(engine->db, err);
    db_rollback(engine->db);
    return r;
}

SignalSink intake_sink(Engine *engine) {
    return (SignalSink){deliver, engine};
}
