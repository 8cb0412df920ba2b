#include "store/lifecycle/candidates.h"

#include "base/quantity.h"
#include "store/query.h"

#define SELECT_CANDIDATE                                                                                               \
    "SELECT id, fixer, verdict, flags_json, files_json, makers_json, details_json, reason, digest, base, head, spent"  \
    " FROM candidates "

/* Takes over the row, which may be NULL. */
static StoredCandidate candidate_of(json_t *row) {
    return ROW_READ(StoredCandidate, row, FIELD(StoredCandidate, id), FIELD_LABEL(StoredCandidate, fixer),
                    FIELD_LABEL(StoredCandidate, verdict), FIELD(StoredCandidate, flags), FIELD(StoredCandidate, files),
                    FIELD(StoredCandidate, makers), FIELD_AS(StoredCandidate, left, "details.left"),
                    FIELD_AS(StoredCandidate, lead, "details.lead"), FIELD_LABEL(StoredCandidate, reason),
                    FIELD(StoredCandidate, digest), FIELD_LABEL(StoredCandidate, base), FIELD(StoredCandidate, head),
                    FIELD(StoredCandidate, spent));
}

/* A 'rank' other than 0 replaces that of each candidate that has one. */
static void candidates_insert(Db *db, const Incident *incident, const json_t *result, int64_t rank) {
    SCOPED(json_release) json_t *none = json_array();

    FOR_EACH_ITEM (item, json_object_get(result, "candidates"))
        db_run(db,
               "INSERT INTO candidates (incident, race, fixer, verdict, reason, rank, flags_json, files_json, digest,"
               " added, removed, base, head, verified, environment, patch, sources_json, chain_json, details_json,"
               " round, started_msec, duration_msec, dropped_json, dropped_hunks_json, flag_reasons_json, makers_json)"
               " VALUES (?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '[]', ?, ?)",
               DB_INT(incident->id), DB_INT(incident->now.race), DB_TEXT(json_get_label(item, "fixer")),
               DB_TEXT(json_get_label(item, "verdict")), DB_TEXT(json_get_label(item, "reason")),
               DB_ID(json_get_int(item, "rank") ? rank ?: json_get_int(item, "rank") : 0),
               DB_JSON(json_object_get(item, "flags") ?: none), DB_JSON(json_object_get(item, "files") ?: none),
               DB_TEXT(json_get_text(item, "digest")), DB_INT(json_get_int(item, "added")),
               DB_INT(json_get_int(item, "removed")), DB_TEXT(incident->now.base),
               DB_TEXT(json_get_text(item, "commit")), DB_INT(realtime_usec()),
               DB_TEXT(json_get_text(result, "environment")), DB_TEXT(json_get_label(item, "patch_bytes")),
               DB_JSON(json_object_get(item, "sources")), DB_JSON(json_object_get(item, "chain")),
               DB_JSON(json_object_get(item, "details")), DB_INT(json_get_int(item, "round")),
               DB_INT(json_get_int(item, "started_msec")), DB_INT(json_get_int(item, "duration_msec")),
               DB_JSON(json_object_get(item, "dropped") ?: none),
               DB_JSON(json_object_get(item, "flag_reasons") ?: none), DB_JSON(json_object_get(item, "makers")));
}

void candidates_store(Db *db, const Incident *incident, const json_t *result) {
    candidates_insert(db, incident, result, 0);
}

void candidates_append(Db *db, const Incident *incident, const char *name, const json_t *result) {
    db_run(db, "DELETE FROM candidates WHERE incident = ? AND race = ? AND fixer = ? AND verdict = 'error'",
           DB_INT(incident->id), DB_INT(incident->now.race), DB_TEXT(name));
    int64_t last = db_number(db, "SELECT max(rank) FROM candidates WHERE incident = ? AND race = ?",
                             DB_INT(incident->id), DB_INT(incident->now.race));
    candidates_insert(db, incident, result, last + 1);
}

void candidate_rebase(Db *db, const Incident *incident, const json_t *rebased) {
    db_run(db,
           "UPDATE candidates SET base = ?, head = ?, digest = ?, patch = ?, files_json = ?, added = ?, removed = ?,"
           " environment = ?, verified = ? WHERE id = ?",
           DB_TEXT(json_get_text(rebased, "base")), DB_TEXT(json_get_text(rebased, "head")),
           DB_TEXT(json_get_text(rebased, "digest")), DB_TEXT(json_get_text(rebased, "patch_bytes")),
           DB_JSON(json_object_get(rebased, "files")), DB_INT(json_get_int(rebased, "added")),
           DB_INT(json_get_int(rebased, "removed")), DB_TEXT(json_get_text(rebased, "environment")),
           DB_INT(realtime_usec()), DB_INT(incident->now.candidate));
}

void candidate_spend(Db *db, const Incident *incident, const char *reason) {
    db_run(db,
           "UPDATE candidates SET spent = ? WHERE incident = ? AND race = ?"
           " AND digest = (SELECT digest FROM candidates WHERE id = ?)",
           DB_TEXT(reason), DB_INT(incident->id), DB_INT(incident->now.race), DB_INT(incident->now.candidate));
    db_run(db, "DELETE FROM approvals WHERE incident = ?", DB_INT(incident->id));
}

StoredCandidate candidate_current(Db *db, const Incident *incident) {
    return candidate_of(db_row(db, SELECT_CANDIDATE "WHERE id = ?", DB_INT(incident->now.candidate)));
}

StoredCandidate candidate_named(Db *db, const Incident *incident, const char *fixer) {
    return candidate_of(db_row(db, SELECT_CANDIDATE "WHERE incident = ? AND race = ? AND fixer = ?",
                               DB_INT(incident->id), DB_INT(incident->now.race), DB_TEXT(fixer)));
}

StoredCandidate candidate_best(Db *db, const Incident *incident) {
    return candidate_of(db_row(db,
                               SELECT_CANDIDATE
                               "WHERE incident = ? AND race = ? AND verdict = 'passed' AND rank IS NOT NULL"
                               " AND head IS NOT NULL AND spent IS NULL"
                               " AND digest NOT IN (SELECT digest FROM rejections WHERE project = ?)"
                               " ORDER BY rank, id LIMIT 1",
                               DB_INT(incident->id), DB_INT(incident->now.race), DB_TEXT(incident->project)));
}

char *candidates_with_patch(Db *db, const Incident *incident) {
    return db_text(db,
                   "SELECT group_concat(fixer || ' (' || verdict || ')', ', ') FROM candidates"
                   " WHERE incident = ? AND race = ? AND patch <> ''",
                   DB_INT(incident->id), DB_INT(incident->now.race));
}

char *candidate_flag_names(const StoredCandidate *candidate) {
    SCOPED(strings_release) Strings flags = {0};

    json_to_strings(candidate->flags, &flags);
    return strings_join(&flags, ", ");
}

void candidate_reject(Db *db, const Incident *incident) {
    db_run(db,
           "INSERT OR IGNORE INTO rejections (project, digest, incident) SELECT ?, digest, incident FROM candidates"
           " WHERE id = ?",
           DB_TEXT(incident->project), DB_INT(incident->now.candidate));
}

bool candidate_was_rejected(Db *db, const char *project, const StoredCandidate *candidate) {
    return db_number(db, "SELECT 1 FROM rejections WHERE project = ? AND digest = ?", DB_TEXT(project),
                     DB_TEXT(candidate->digest));
}

/* A rebase may have changed the digest between a patch's submission and its rejection. */
json_t *candidates_rejected(Db *db, const char *project) {
    return db_column(db,
                     "SELECT digest FROM rejections WHERE project = ?1 UNION SELECT s.digest FROM rejections r"
                     " JOIN candidates c USING (incident, digest) JOIN submissions s"
                     " ON (s.incident, s.name) = (c.incident, c.fixer) WHERE project = ?1 AND s.digest IS NOT NULL",
                     DB_TEXT(project));
}
