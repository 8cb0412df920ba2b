#include "incident/intake/inbox.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/alert.h"
#include "incident/intake/inbox_apply.h"
#include "incident/intake/intake.h"
#include "incident/intake/triage.h"

enum { MOST_PENDING = 10000, MOST_KEPT = 100000, TRIM_EVERY = 256 };

static bool queue_is_full(Db *db, const char *project) {
    /* Counting takes time, so it is done only once the ids are far enough apart. */
    return db_number(db,
                     "SELECT (SELECT max(id) FROM inbox) - min(id) + 1 FROM inbox WHERE project = ? AND result IS NULL",
                     DB_TEXT(project)) >= MOST_PENDING &&
           db_number(db, "SELECT count(*) FROM inbox WHERE project = ? AND result IS NULL", DB_TEXT(project)) >=
               MOST_PENDING;
}

/* Without `forge:` the remote must tell, and a folder cannot. */
static bool is_for_project(const Project *project, const char *repo) {
    const char *ours = project->forge.repo;
    const char *remote = project->remote;
    size_t end = strlen(remote);

    if (!repo || ours)
        return !repo || strcasecmp(repo, ours) == 0;
    if (remote[0] == '/' || text_after(remote, "file://"))
        return true;
    while (end > 0 && remote[end - 1] == '/')
        end--;
    if (end > strlen(".git") && text_after(remote + end - strlen(".git"), ".git"))
        end -= strlen(".git");
    size_t size = strlen(repo);
    return end > size && strchr("/:", remote[end - size - 1]) && strncasecmp(remote + end - size, repo, size) == 0;
}

static bool lacks_label(const Project *project, const json_t *event) {
    const char *label = project->forge.label;
    return label && text_equal(json_get_text(event, "action"), "labeled") &&
           !json_has_string(json_object_get(event, "labels"), label);
}

static int alerts_apply(Arrival *arrival, Error *err) {
    SignalReceipt receipt = {.result = "stored", .reason = ""};

    int r = alert_apply(arrival->engine, arrival->project, arrival->event, &receipt, err);
    arrival->incident = receipt.incident;
    return r < 0 ? r : arrival_end(arrival, receipt.result, "%s", receipt.reason);
}

/* Leaves the arrival without a result if it needs the API. */
static int arrival_settle(Arrival *arrival, Error *err) {
    const json_t *event = arrival->event;
    const Project *project = arrival->project;
    const char *kind = json_get_label(event, "kind"), *name = project->name;

    if (text_equal(kind, "ignored"))
        return arrival_end(arrival, "ignored", "%s", json_get_label(event, "reason"));
    if (!is_for_project(project, json_get_text(event, "repo")))
        return arrival_end(arrival, "ignored", "it is about another repository, %s", json_get_label(event, "repo"));
    if (lacks_label(project, event))
        return arrival_end(arrival, "ignored", "the label is not darn's");
    if (text_equal(kind, "alert"))
        return alerts_apply(arrival, err);
    if (text_equal(kind, "push")) {
        intake_note_commit(arrival->engine, name, json_get_label(event, "ref"), json_get_label(event, "sha"));
        return arrival_end(arrival, "stored", "fixes that wait for the branch are compared with it");
    }
    if (!project->forge.type) {
        SCOPED(json_release) json_t *finding = finding_from_payload(arrival);
        arrival->finding = finding;
        int r = arrival_apply(arrival, err);
        arrival->finding = NULL;
        return r;
    }
    if (queue_is_full(arrival->engine->db, name))
        return error_set(err, -EBUSY, "the queue is full: %d events wait for the forge's API", MOST_PENDING);
    triage_wake(arrival->engine, name);
    return 0;
}

/* A command that was obeyed stays, so that it is never obeyed again. */
static void rows_trim(Db *db, int64_t newest) {
    if (newest > MOST_KEPT && newest % TRIM_EVERY == 0)
        db_run(db,
               "DELETE FROM inbox WHERE id <= ? AND result IS NOT NULL"
               " AND NOT (result = 'stored' AND key GLOB 'comment:*')",
               DB_INT(newest - MOST_KEPT));
}

/* A comment may come by webhook and by polling. The caller frees the key. */
static char *key_of(const json_t *event) {
    const json_t *comment = json_object_get(event, "comment");

    if (comment)
        return xformat("comment:%" PRId64, json_get_int(comment, "id"));
    return json_get_text(event, "key") ? xstrdup(json_get_label(event, "key")) : NULL;
}

int inbox_store(Engine *engine, const Signal *signal, SignalReceipt *ret_receipt, Error *err) {
    static char reason[1024];
    SCOPED(memory_release) char *key = key_of(signal->event);
    SCOPED(arrival_release)
    Arrival arrival = {.engine = engine,
                       .project = engine_project(engine, signal->project),
                       .event = signal->event,
                       .source = signal->source};
    Db *db = engine->db;

    SCOPED(json_release)
    json_t *earlier = key ? db_row(db, "SELECT incident FROM inbox WHERE project = ? AND key = ?",
                                   DB_TEXT(signal->project), DB_TEXT(key))
                          : NULL;
    if (earlier) {
        *ret_receipt = (SignalReceipt){"duplicate", "", json_get_int(earlier, "incident")};
        return 0;
    }
    int r = arrival_settle(&arrival, err);
    if (r < 0)
        return r;
    rows_trim(db, db_number(db,
                            "INSERT INTO inbox (time, project, source, key, sha, event_json, result, reason, incident)"
                            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                            DB_INT(realtime_usec()), DB_TEXT(signal->project), DB_TEXT(signal->source), DB_TEXT(key),
                            DB_TEXT(json_get_text(signal->event, "sha")), DB_JSON(signal->event),
                            DB_TEXT(arrival.result), DB_TEXT(arrival.reason ?: ""), DB_ID(arrival.incident)));
    snprintf(reason, sizeof reason, "%s", text_equal(arrival.result, "ignored") ? arrival.reason : "");
    *ret_receipt = (SignalReceipt){arrival.result ?: "stored", reason, arrival.incident};
    return 0;
}

json_t *inbox_list(Db *db, const char *project, int64_t limit) {
    json_t *rows = db_rows(
        db,
        "SELECT * FROM (SELECT * FROM (SELECT time, project, source, event_json ->> 'kind' AS kind,"
        "  event_json ->> 'ref' AS ref, sha, event_json ->> 'pull' AS pull, event_json ->> 'issue' AS issue,"
        "  coalesce(result, 'waiting') AS result, reason, incident FROM inbox WHERE project = coalesce(?1, project)"
        "  ORDER BY id DESC LIMIT ?2)"
        " UNION ALL SELECT * FROM (SELECT time, project, source, 'check', ref, sha, NULL, NULL,"
        "  coalesce(result, 'waiting'), reason, incident FROM signals WHERE project = coalesce(?1, project)"
        "  AND result IS NOT 'log' ORDER BY id DESC LIMIT ?2)"
        " ORDER BY time DESC LIMIT ?2) ORDER BY time",
        DB_TEXT(project), DB_INT(limit));

    FOR_EACH_ITEM (row, rows) {
        int64_t time = json_get_int(row, "time");
        json_set_int(row, "age_seconds", ((int64_t) realtime_usec() - time) / (int64_t) USEC_PER_SEC);
        json_set_text(row, "time", timestamp_text((uint64_t) time).text);
    }
    return rows;
}
