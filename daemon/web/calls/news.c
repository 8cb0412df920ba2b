#include "web/calls/news.h"

#include "base/quantity.h"
#include "base/text.h"
#include "incident/records/logbook.h"
#include "store/records/views.h"

int call_events(Call *call, Error *err) {
    int64_t writes = view_write_count(call->engine->db);

    (void) err;
    if (!call->result || writes != call->awaited) {
        SCOPED(json_release) json_t *projects = call_projects(call);
        Hash cursor = view_cursor(call->engine->db, projects);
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
