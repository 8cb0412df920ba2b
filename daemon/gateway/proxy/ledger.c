#include "gateway/proxy/ledger.h"

#include "base/text.h"

static json_t *denial_find(const json_t *denials, const char *message) {
    FOR_EACH_ITEM (denial, denials)
        if (text_equal(json_get_text(denial, "message"), message))
            return denial;
    return NULL;
}

void ledger_deny(Ledger *ledger, const Endpoint *target, const char *message) {
    pthread_mutex_lock(&ledger->lock);
    ledger->denied++;
    if (!ledger->denials)
        ledger->denials = json_array();
    json_t *known = denial_find(ledger->denials, message);
    if (known)
        json_set_int(known, "count", json_get_int(known, "count") + 1);
    else if (json_array_size(ledger->denials) < LEDGER_DENIAL_LIMIT)
        json_array_append_new(ledger->denials, json_pack("{s:s, s:i, s:i, s:o}", "host", target->host, "port",
                                                         target->port, "count", 1, "message", json_text(message)));
    pthread_mutex_unlock(&ledger->lock);
}

json_t *ledger_take(Ledger *ledger) {
    json_t *report = json_object();

    json_set_int(report, "sent", (int64_t) atomic_exchange(&ledger->sent, 0));
    json_set_int(report, "received", (int64_t) atomic_exchange(&ledger->received, 0));
    pthread_mutex_lock(&ledger->lock);
    json_set_int(report, "denied", ledger->denied);
    json_object_set_new(report, "denials", ledger->denials ? MOVE(ledger->denials) : json_array());
    ledger->denied = 0;
    pthread_mutex_unlock(&ledger->lock);
    return report;
}
