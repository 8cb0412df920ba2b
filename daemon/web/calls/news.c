#include "web/calls/news.h"

#include "base/quantity.h"
#include "base/text.h"
#include "incident/records/logbook.h"
#include "store/schema.h"
#include "web/credentials.h"

/* An incident that has ended changes only through a deed that is audited, so the cost follows the open ones. */
static Hash cursor_compute(const Call *call) {
    SCOPED(json_release) json_t *projects = call_projects(call);
    SCOPED(json_release)
    json_t *row = db_row(
        call->engine->db,
        "SELECT json_array((SELECT json_group_array(json_array(id, updated, state, stage, reason,"
        "   (SELECT max(id) FROM events WHERE incident = i.id), (SELECT max(id) FROM staleness WHERE incident = i.id),"
        "   (SELECT count(*) FROM charges WHERE incident = i.id))) FROM incidents i WHERE " SQL_IS_OPEN
        "  AND (?1 IS NULL OR project IN (SELECT value FROM json_each(?1)))),"
        " (SELECT json_group_array(json_array((SELECT max(id) FROM incidents WHERE project = p.value),"
        "   (SELECT max(id) FROM audit WHERE project = p.value))) FROM json_each(?1) p),"
        " (SELECT group_concat(person) FROM pauses WHERE project = ''),"
        " iif(?1 IS NULL, json_array((SELECT max(id) FROM incidents), (SELECT max(id) FROM audit),"
        "   (SELECT group_concat(id) FROM alerts WHERE closed IS NULL)), NULL)) AS state",
        DB_JSON(projects));

    return hash_of(json_get_label(row, "state"));
}

int call_events(Call *call, Error *err) {
    int64_t writes = db_number(call->engine->db, "SELECT total_changes()");

    (void) err;
    if (!call->result || writes != call->awaited) {
        Hash cursor = cursor_compute(call);
        json_decref(call->result);
        call->result = json_pack("{s:s, s:b}", "cursor", cursor.hex, "changed",
                                 !text_equal(cursor.hex, json_get_text(call->request, "after")));
        call->awaited = writes;
    }
    if (!json_get_bool(call->result, "changed") && monotonic_usec() < call->patience)
        call->resume = call_start;
    return 0;
}

int call_logs(Call *call, IncidentTxn *txn, Error *err) {
    SCOPED(buffer_release) Buffer log = {0};
    uint64_t offset = (uint64_t) json_get_int(call->request, "offset");
    const char *transcript = json_get_text(call->request, "transcript");
    bool open = incident_is_open(&txn->incident);

    (void) err;
    offset = transcript ? logbook_read_transcript(call->engine->state, txn->incident.id, transcript, offset, &log)
                        : logbook_read(call->engine->state, txn->incident.id, offset, &log);
    if (log.size == 0 && open && monotonic_usec() < call->patience)
        call->resume = call_start;
    else
        call->result = json_pack("{s:I, s:o, s:I, s:b}", "id", (json_int_t) txn->incident.id, "log",
                                 json_textn(log.data, log.size), "offset", (json_int_t) offset, "open", open);
    return 0;
}
