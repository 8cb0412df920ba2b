#include "job/repair/findings.h"

#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"
#include "stages/prepare/versions.h"

#define LOG_LIMIT (8 * KIB)
enum { TEST_LIST_LIMIT = 1000 };

static json_t *tests_to_json(const Strings *ids) {
    json_t *list = json_array();

    for (size_t i = 0; i < ids->count && i < TEST_LIST_LIMIT; i++)
        json_array_append_new(list, json_text(ids->items[i]));
    return list;
}

void findings_add_failure(json_t *result, const Failure *failure) {
    const Buffer *log = &failure->evidence.log;
    size_t size = redact_tail_size(buffer_text(log), log->size, LOG_LIMIT);
    SCOPED(strings_release) Strings failed = {0};

    json_object_set_new(result, "known_failures", tests_to_json(&failure->known));
    json_object_set(result, "baseline", failure_baseline_json(failure));
    if (failure->verification.verdict == VERDICT_PASSED)
        return;
    results_list(&failure->evidence.tests, TEST_FAILED, &failed);
    strings_subtract(&failed, &failure->known);
    json_object_set_new(result, "log", json_textn(buffer_text(log) + log->size - size, size));
    json_set_text(result, "excerpt", text_empty(failure->excerpt) ? failure->verification.reason : failure->excerpt);
    json_set_text(result, "fingerprint", failure->fingerprint);
    json_set_text(result, "check", failure->evidence.check);
    json_object_set_new(result, "failed_tests", tests_to_json(&failed));
}

void findings_add_drift(json_t *result, const json_t *green_versions) {
    FOR_EACH_ITEM (candidate, json_object_get(result, "candidates")) {
        const json_t *details = json_object_get(candidate, "details");
        if (json_array_size(json_object_get(details, "drifted")) == 0)
            continue;
        json_object_set(result, "drifted", json_object_get(details, "drifted"));
        if (json_get_bool(details, "confirmed"))
            json_object_set_new(result, "drift", json_true());
        return;
    }
    json_object_set_new(result, "drifted",
                        json_get_bool(result, "drift")
                            ? versions_moved(green_versions, json_object_get(result, "versions"))
                            : json_array());
}

void findings_add_culprit(json_t *result, CulpritSearch *culprit_search) {
    const char *outcome = json_get_text(result, "outcome");
    bool is_left = text_equal(outcome, "unfixed") || text_equal(outcome, "needs-review");

    json_object_set_new(
        result, "culprit",
        json_deep_copy(is_left ? culprit_search_culprit(culprit_search) : culprit_search_peek(culprit_search)));
}
