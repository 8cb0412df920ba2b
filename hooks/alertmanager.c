#include "base/text.h"
#include "hooks/reduce.h"
#include "hooks/signature.h"

#define ALERT_LIMIT 100
#define LABEL_LIMIT 32

static const Shape alertmanager_shape[] = {
    WANT("status"),
    WANT("truncatedAlerts"),
    WANT_IN("alerts", WANT("status"), WANT("startsAt"), WANT("generatorURL"), WANT_IN("labels", WANT("*")),
            WANT_IN("annotations", WANT("summary"))),
    {0},
};

static json_t *labels_reduce(json_t *labels) {
    json_t *kept = json_object();

    FOR_EACH_PAIR (name, value, labels) {
        if (json_object_size(kept) == LABEL_LIMIT)
            break;
        SCOPED(json_release) json_t *key = event_text(name, EVENT_TEXT_LIMIT);
        reduce_text(kept, json_string_value(key), json_string_value(value));
    }
    return kept;
}

static json_t *alert_reduce(const json_t *alert, const char *status) {
    json_t *labels = json_object_get(alert, "labels");
    json_t *kept =
        json_pack("{s:s, s:o, s:o}", "status", status, "name",
                  event_text(path_text(labels, "alertname"), EVENT_TEXT_LIMIT), "labels", labels_reduce(labels));

    reduce_text(kept, "summary", path_text(alert, "annotations.summary"));
    reduce_time(kept, path_text(alert, "startsAt"));
    reduce_url(kept, path_text(alert, "generatorURL"));

    /* A fingerprint is only a hash of the labels, and old versions send none. */
    SCOPED(json_release) json_t *identity = json_pack("[O?, I]", labels, (json_int_t) path_id(kept, "time"));
    SCOPED(memory_release) char *key = reduce_digest(identity);
    json_set_text(kept, "key", key);
    return kept;
}

static json_t *alertmanager_reduce(const char *name, const json_t *payload) {
    static const char *const statuses[] = {"firing", "resolved"};
    const json_t *given = json_object_get(payload, "alerts");
    json_t *alerts = json_array(), *states = json_object();

    (void) name;
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        FOR_EACH_ITEM (alert, given) {
            if (json_array_size(alerts) == ALERT_LIMIT || !json_is_object(alert) ||
                !text_equal(json_get_text(alert, "status") ?: path_text(payload, "status"), statuses[i]))
                continue;
            json_t *kept = alert_reduce(alert, statuses[i]);
            json_set_text(states, path_text(kept, "key"), statuses[i]);
            json_array_append_new(alerts, kept);
        }

    json_t *event = json_pack("{s:s, s:o, s:o}", "kind", "alert", "alerts", alerts, "salt", states);
    int64_t truncated = path_id(payload, "truncatedAlerts");
    reduce_id(event, "omitted",
              (int64_t) (json_array_size(given) - json_array_size(alerts)) +
                  (truncated < INT32_MAX ? truncated : INT32_MAX));
    return event;
}

static int alertmanager_parse(const HookRequest *request, HookEvent *ret_event, Error *err) {
    return reduce_request(request, "", alertmanager_shape, alertmanager_reduce, ret_event, err);
}

static const Option alertmanager_options[] = {
    {.key = "secret_file", .type = OPTION_SECRET_FILE, .required = true},
    {.key = "check", .type = OPTION_TEXT_MAP},
    {.key = "rollback", .type = OPTION_TEXT_MAP},
    {.key = "stages", .type = OPTION_TEXT_LIST},
    {0},
};

const HookSource hook_alertmanager = {
    .kind = {"alertmanager", alertmanager_options},
    .body_limit = HOOK_BODY_LIMIT,
    .authenticate = signature_check_authorization,
    .parse = alertmanager_parse,
};
