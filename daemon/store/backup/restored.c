#include "store/backup/restored.h"

#include "base/quantity.h"
#include "base/text.h"
#include "store/query.h"
#include "store/records/audit.h"
#include "store/records/views.h"
#include "store/schema.h"

#define SELECT_LINEAGE "SELECT substr(stamp, 1, ?1) AS name, substr(stamp, ?1 + 1) + 0 AS commits FROM lineage"
#define SELECT_TARGETS                                                                                                 \
    "SELECT json_group_object(target, steps) AS targets_json FROM (SELECT target, group_concat(id || state) AS steps"  \
    " FROM (SELECT target, id, state FROM steps ORDER BY id) GROUP BY target)"
#define IS_DOUBTED "target IN (SELECT value FROM json_each(?))"

/* Releases are named after steps, so no id may come again. Where the last is unknown, more than this many and one
 * for each minute since the backup are skipped. */
enum { STEPS_SKIPPED = 1000 };

static bool grew_from(Db *later, Db *db) {
    SCOPED(json_release) json_t *ours = db_row(db, SELECT_LINEAGE, DB_INT(SCHEMA_LINEAGE_SIZE));
    SCOPED(json_release) json_t *theirs = db_row(later, SELECT_LINEAGE, DB_INT(SCHEMA_LINEAGE_SIZE));

    /* Opening ours has added a commit. */
    return theirs && text_equal(json_get_text(ours, "name"), json_get_text(theirs, "name")) &&
           json_get_int(theirs, "commits") >= json_get_int(ours, "commits") - 1;
}

/* Those whose steps differ, which with no later database is all that have any, and those with a step under way. */
static json_t *targets_in_doubt(Db *db, Db *later) {
    SCOPED(json_release)
    json_t *ours = db_row(db, SELECT_TARGETS), *theirs = later ? db_row(later, SELECT_TARGETS) : NULL;
    json_t *before = json_object_get(ours, "targets"), *after = json_object_get(theirs, "targets");
    json_t *doubted = json_array();

    FOR_EACH_PAIR (target, steps, before)
        if (!json_equal(steps, json_object_get(after, target)) ||
            db_number(db, "SELECT 1 FROM steps WHERE target = ? AND state = 'applying'", DB_TEXT(target)))
            json_array_append_new(doubted, json_string(target));
    FOR_EACH_PAIR (target, steps, after)
        if (!json_object_get(before, target))
            json_array_append_new(doubted, json_string(target));
    return doubted;
}

static void sequence_raise(Db *db, const char *table, int64_t least) {
    db_run(db, "INSERT INTO sqlite_sequence SELECT ?1, 0 WHERE ?1 NOT IN (SELECT name FROM sqlite_sequence)",
           DB_TEXT(table));
    db_run(db, "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?", DB_INT(least), DB_TEXT(table));
}

static void ids_skip(Db *db, Db *later, uint64_t taken_usec) {
    SCOPED(json_release) json_t *sequences = later ? db_rows(later, "SELECT name, seq FROM sqlite_sequence") : NULL;
    uint64_t now = realtime_usec(), minutes = now > taken_usec ? (now - taken_usec) / USEC_PER_MINUTE : 0;

    FOR_EACH_ITEM (row, sequences)
        sequence_raise(db, json_get_label(row, "name"), json_get_int(row, "seq"));
    if (!later)
        sequence_raise(db, "steps",
                       db_number(db, "SELECT seq FROM sqlite_sequence WHERE name = 'steps'") + STEPS_SKIPPED +
                           (int64_t) minutes);
}

static json_t *work_stop(Db *db, const json_t *targets, const char *cause) {
    SCOPED(json_release)
    json_t *rows =
        db_rows(db,
                "SELECT DISTINCT i.id FROM incidents i JOIN steps s ON s.incident = i.id WHERE i." SQL_IS_OPEN
                " AND " IS_DOUBTED " AND (s.state IN ('applying', 'failed', 'undoing')"
                "  OR unwind <> '' AND s.state = 'passed') ORDER BY i.id",
                DB_JSON(targets));
    json_t *ids = json_array();

    FOR_EACH_ITEM (row, rows) {
        SCOPED(incident_release) Incident incident = {0};
        if (!incident_load(db, json_get_int(row, "id"), &incident))
            continue;
        /* The journal of one that was applying may lack what it did next, so undoing it could remove what is live. */
        db_run(db,
               "UPDATE steps SET state = iif(state = 'applying', 'left', 'stuck'), reason = ? WHERE incident = ?"
               " AND state IN ('applying', 'failed', 'undoing')",
               DB_TEXT(cause), DB_INT(incident.id));
        incident_move(db, &incident, EVENT_BACKUP_RESTORED,
                      "%s, when %s was under way; see what is live, since darn has left it as it is", cause,
                      incident.now.stage);
        (void) incident_save(db, &incident);
        json_array_append(ids, json_object_get(row, "id"));
    }
    return ids;
}

int restored_settle(Db *db, Db *replaced, uint64_t taken_usec, json_t *summary, Error *err) {
    db_begin(db);
    Db *later = replaced && grew_from(replaced, db) ? replaced : NULL;
    SCOPED(json_release) json_t *targets = targets_in_doubt(db, later);
    SCOPED(memory_release)
    char *cause = xformat("darn was restored from a backup of %s", timestamp_text(taken_usec).text);
    SCOPED(memory_release) char *doubt = xformat("%s, and may have promoted something since", cause);

    json_object_set_new(summary, "needs_human", work_stop(db, targets, cause));
    db_run(db, "UPDATE steps SET doubt = ? WHERE state <> 'undone' AND " IS_DOUBTED, DB_TEXT(doubt), DB_JSON(targets));
    if (!later || json_array_size(targets) > 0) {
        db_run(db, "UPDATE incidents SET doubt = ? WHERE " SQL_IS_OPEN, DB_TEXT(doubt));
        db_run(db, "DELETE FROM approvals WHERE incident IN (SELECT id FROM incidents WHERE " SQL_IS_OPEN ")");
    }
    ids_skip(db, later, taken_usec);
    /* A backup has no assignment's files, so those races start again. */
    db_run(db,
           "UPDATE assignments SET state = 'closed', reason = ?, spec_json = NULL, brief_json = NULL"
           " WHERE state <> 'closed'",
           DB_TEXT(cause));
    db_run(db, "DELETE FROM sessions");
    audit_record(db, &(AuditEntry){"darn", "cli", "restore", .detail = cause});
    db_run(db, "UPDATE lineage SET stamp = hex(randomblob(?1 / 2)) || substr(stamp, ?1 + 1)",
           DB_INT(SCHEMA_LINEAGE_SIZE));

    json_set_int(summary, "incidents", view_incident_count(db));
    json_object_set_new(summary, "later_known", json_boolean(later));
    json_object_set(summary, "doubted_targets", targets);
    int r = later ? db_commit(later, err) : 0;
    return r < 0 ? r : db_commit(db, err);
}
