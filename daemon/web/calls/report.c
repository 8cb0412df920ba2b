#include "web/calls/report.h"

#include "incident/output/notify.h"
#include "web/calls/review.h"
#include "words/report.h"

int call_report_text(Call *call, Error *err) {
    int r = call_report(call, err);
    if (r < 0)
        return r;

    SCOPED(json_release) json_t *report = MOVE(call->result);
    SCOPED(memory_release)
    char *text = words_report(report, json_get_bool(call->request, "markdown") ? FORMAT_MARKDOWN : FORMAT_PLAIN);
    call->result = json_pack("{s:o}", "text", json_text(text));
    return 0;
}

int call_channels(Call *call, Error *err) {
    (void) err;
    call->result = notify_channels(call->engine);
    return 0;
}

static int await_test(Call *call, Error *err) {
    const char *channel = json_get_label(call->request, "channel");
    Db *db = call->engine->db;

    db_begin(db);
    SCOPED(json_release)
    json_t *row = db_row(db, "SELECT result, error FROM notifications WHERE id = ?", DB_INT(call->awaited));
    int r = db_commit(db, err);
    if (r < 0)
        return r;
    if (!row || json_get_text(row, "error"))
        return error_set(err, -EALREADY, "%s did not take the test message: %s", channel,
                         json_get_text(row, "error") ?: "the channel was removed");
    if (json_get_text(row, "result"))
        call->result = json_pack("{s:s, s:b}", "channel", channel, "sent", true);
    else
        call->resume = await_test;
    return 0;
}

int call_channel_test(Call *call, Error *err) {
    const char *channel = json_get_label(call->request, "channel");
    Db *db = call->engine->db;

    if (!json_object_get(json_object_get(call->engine->config, "notify"), channel))
        return error_set(err, -EINVAL, "there is no channel '%.64s'; `darn notify list` shows them", channel);
    db_begin(db);
    call_audit_record(call, "notify-test", NULL, channel);
    call->awaited = notify_test(db, channel);
    int r = db_commit(db, err);
    if (r < 0)
        return r;
    call->resume = await_test;
    engine_wake(call->engine);
    return 0;
}
