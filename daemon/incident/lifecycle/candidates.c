#include "incident/lifecycle/candidates.h"

#include "base/quantity.h"

#define SELECT_CANDIDATE                                                                                               \
    "SELECT id, fixer, verdict, reason, rank, flags_json, files_json, digest, base, head, spent,"                      \
    " makers_json FROM candidates "

void candidates_store(IncidentTxn *txn, const json_t *result) {
    const Incident *incident = &txn->incident;
    SCOPED(json_release) json_t *none = json_array();

    FOR_EACH_ITEM (item, json_object_get(result, "candidates"))
        db_run(txn->db,
               "INSERT INTO candidates (incident, race, fixer, verdict, reason, rank, flags_json, files_json, digest,"
               " added, removed, base, head, verified, environment, patch, sources_json, chain_json, details_json,"
               " round, started_msec, duration_msec, dropped_json, dropped_hunks_json, flag_reasons_json, makers_json)"
               " VALUES (?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '[]', ?, ?)",
               DB_INT(incident->id), DB_INT(incident->now.race), DB_TEXT(json_get_label(item, "fixer")),
               DB_TEXT(json_get_label(item, "verdict")), DB_TEXT(json_get_label(item, "reason")),
               DB_ID(json_get_int(item, "rank")), DB_JSON(json_object_get(item, "flags") ?: none),
               DB_JSON(json_object_get(item, "files") ?: none), DB_TEXT(json_get_text(item, "digest")),
               DB_INT(json_get_int(item, "added")), DB_INT(json_get_int(item, "removed")), DB_TEXT(incident->now.base),
               DB_TEXT(json_get_text(item, "commit")), DB_INT(realtime_usec()),
               DB_TEXT(json_get_text(result, "environment")), DB_TEXT(json_get_label(item, "patch_bytes")),
               DB_JSON(json_object_get(item, "sources")), DB_JSON(json_object_get(item, "chain")),
               DB_JSON(json_object_get(item, "details")), DB_INT(json_get_int(item, "round")),
               DB_INT(json_get_int(item, "started_msec")), DB_INT(json_get_int(item, "duration_msec")),
               DB_JSON(json_object_get(item, "dropped") ?: none),
               DB_JSON(json_object_get(item, "flag_reasons") ?: none), DB_JSON(json_object_get(item, "makers")));
}

json_t *candidate_current(const IncidentTxn *txn) {
    return db_row(txn->db, SELECT_CANDIDATE "WHERE id = ?", DB_INT(txn->incident.now.candidate));
}

json_t *candidate_named(const IncidentTxn *txn, const char *fixer) {
    return db_row(txn->db, SELECT_CANDIDATE "WHERE incident = ? AND race = ? AND fixer = ?", DB_INT(txn->incident.id),
                  DB_INT(txn->incident.now.race), DB_TEXT(fixer));
}

json_t *candidate_best(const IncidentTxn *txn) {
    return db_row(txn->db,
                  SELECT_CANDIDATE "WHERE incident = ? AND race = ? AND verdict = 'passed' AND rank IS NOT NULL"
                                   " AND head IS NOT NULL AND spent IS NULL"
                                   " AND digest NOT IN (SELECT digest FROM rejections WHERE project = ?)"
                                   " ORDER BY rank, id LIMIT 1",
                  DB_INT(txn->incident.id), DB_INT(txn->incident.now.race), DB_TEXT(txn->incident.project));
}

bool candidate_was_rejected(const IncidentTxn *txn, const json_t *candidate) {
    return db_number(txn->db, "SELECT 1 FROM rejections WHERE project = ? AND digest = ?",
                     DB_TEXT(txn->incident.project), DB_TEXT(json_get_text(candidate, "digest")));
}

/* A rebase may have changed the digest between a patch's submission and its rejection. */
json_t *candidates_rejected(const IncidentTxn *txn) {
    SCOPED(json_release)
    json_t *row = db_row(txn->db,
                         "SELECT json_group_array(digest) AS digests_json FROM (SELECT digest FROM rejections"
                         " WHERE project = ?1 UNION SELECT s.digest FROM rejections r JOIN candidates c"
                         " USING (incident, digest) JOIN submissions s ON (s.incident, s.name) = (c.incident, c.fixer)"
                         " WHERE project = ?1 AND s.digest IS NOT NULL)",
                         DB_TEXT(txn->incident.project));
    return json_incref(json_object_get(row, "digests"));
}

void candidate_spend(IncidentTxn *txn, const char *reason) {
    const Incident *incident = &txn->incident;

    db_run(txn->db,
           "UPDATE candidates SET spent = ? WHERE incident = ? AND race = ?"
           " AND digest = (SELECT digest FROM candidates WHERE id = ?)",
           DB_TEXT(reason), DB_INT(incident->id), DB_INT(incident->now.race), DB_INT(incident->now.candidate));
    db_run(txn->db, "DELETE FROM approvals WHERE incident = ?", DB_INT(incident->id));
}

void candidate_rebase(IncidentTxn *txn, const json_t *rebased) {
    db_run(txn->db,
           "UPDATE candidates SET base = ?, head = ?, digest = ?, patch = ?, files_json = ?, added = ?, removed = ?,"
           " environment = ?, verified = ? WHERE id = ?",
           DB_TEXT(json_get_text(rebased, "base")), DB_TEXT(json_get_text(rebased, "head")),
           DB_TEXT(json_get_text(rebased, "digest")), DB_TEXT(json_get_text(rebased, "patch_bytes")),
           DB_JSON(json_object_get(rebased, "files")), DB_INT(json_get_int(rebased, "added")),
           DB_INT(json_get_int(rebased, "removed")), DB_TEXT(json_get_text(rebased, "environment")),
           DB_INT(realtime_usec()), DB_INT(txn->incident.now.candidate));
}

char *candidate_flags(const json_t *candidate) {
    SCOPED(strings_release) Strings flags = {0};
    json_to_strings(json_object_get(candidate, "flags"), &flags);
    return strings_join(&flags, ", ");
}
