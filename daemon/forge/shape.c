#include "forge/shape.h"

#include <ctype.h>
#include <time.h>

#include "base/quantity.h"
#include "base/text.h"
#include "base/utf8.h"

#define ELLIPSIS "\xe2\x80\xa6"

typedef struct Meaning {
    const char *word, *meaning;
} Meaning;

int64_t shape_time(const json_t *object, const char *key) {
    struct tm parts = {0}, zone = {0};
    const char *at = strptime(json_get_label(object, key), "%Y-%m-%dT%H:%M:%S", &parts);
    int64_t usec = 0;

    if (!at)
        return 0;
    if (*at == '.')
        for (int64_t unit = USEC_PER_SEC / 10; isdigit((unsigned char) *++at); unit /= 10)
            usec += (*at - '0') * unit;
    int64_t seconds = timegm(&parts) - (strptime(at, "%z", &zone) ? zone.tm_gmtoff : 0);
    return seconds > 0 ? seconds * (int64_t) USEC_PER_SEC + usec : 0;
}

json_t *shape_user(const json_t *user) {
    return json_pack("{s:I, s:s, s:b}", "id", (json_int_t) json_get_int(user, "id"), "login",
                     json_get_text(user, "login") ?: json_get_label(user, "username"), "bot",
                     text_equal(json_get_text(user, "type"), "Bot") || json_get_bool(user, "bot"));
}

/* Labels are strings or objects. */
static json_t *label_names(const json_t *labels) {
    json_t *names = json_array();

    FOR_EACH_ITEM (label, labels)
        json_array_append_new(names, json_string(json_string_value(label) ?: json_get_label(label, "name")));
    return names;
}

json_t *shape_thread(const json_t *item) {
    const char *state = json_get_text(item, "state");
    json_t *thread = json_object();

    json_set_int(thread, "number", json_get_int(item, "number") ?: json_get_int(item, "iid"));
    json_set_text(thread, "url", json_get_text(item, "html_url") ?: json_get_label(item, "web_url"));
    json_set_text(thread, "title", json_get_label(item, "title"));
    json_set_text(thread, "body", json_get_text(item, "body") ?: json_get_label(item, "description"));
    json_set_text(thread, "state", text_equal(state, "open") || text_equal(state, "opened") ? "open" : "closed");
    json_object_set_new(thread, "author", shape_user(json_object_get(item, "user") ?: json_object_get(item, "author")));
    json_object_set_new(thread, "labels", label_names(json_object_get(item, "labels")));
    json_set_int(thread, "updated", shape_time(item, "updated_at"));
    return thread;
}

json_t *shape_label_event(const json_t *event, const char *actor, bool added) {
    return json_pack("{s:I, s:o, s:I, s:s, s:b}", "id", (json_int_t) json_get_int(event, "id"), "actor",
                     shape_user(json_object_get(event, actor)), "time", (json_int_t) shape_time(event, "created_at"),
                     "label", json_get_label(json_object_get(event, "label"), "name"), "added", added);
}

const char *shape_conclusion(const char *word) {
    static const Meaning meanings[] = {
        {"success", "success"},         {"warning", "success"},         {"failure", "failure"},
        {"failed", "failure"},          {"error", "failure"},           {"timed_out", "failure"},
        {"cancelled", "cancelled"},     {"canceled", "cancelled"},      {"stale", "cancelled"},
        {"skipped", "skipped"},         {"neutral", "skipped"},         {"manual", "skipped"},
        {"action_required", "skipped"}, {"startup_failure", "failure"},
    };

    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (text_equal(word, meanings[i].word))
            return meanings[i].meaning;
    return "pending";
}

json_t *shape_job(const char *kind, int64_t id, const char *name, const char *word, const char *url, int64_t time) {
    const char *conclusion = shape_conclusion(word);
    json_t *job = json_pack("{s:I, s:s, s:o, s:s, s:o, s:I, s:b, s:b, s:b, s:[], s:s}", "id", (json_int_t) id, "kind",
                            kind, "name", json_text(name), "conclusion", conclusion, "url", json_text(url), "time",
                            (json_int_t) time, "has_log", false, "optional", false, "timed_out",
                            text_equal(word, "timed_out"), "labels", "tested", "head");

    if (text_equal(conclusion, "cancelled"))
        json_set_text(job, "reason", "cancelled");
    return job;
}

static const char *meaning_within(const char *text, const Meaning *meanings, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcasestr(text, meanings[i].word))
            return meanings[i].meaning;
    return NULL;
}

void shape_job_runner(json_t *job, const json_t *labels) {
    static const Meaning systems[] = {
        {"linux", "linux"}, {"ubuntu", "linux"}, {"debian", "linux"}, {"windows", "windows"},
        {"macos", "macos"}, {"darwin", "macos"}, {"osx", "macos"},
    };

    json_object_set_new(job, "labels", label_names(labels));
    FOR_EACH_ITEM (label, json_object_get(job, "labels")) {
        const char *system = meaning_within(json_string_value(label), systems, COUNT_OF(systems));
        if (system && !json_object_get(job, "os"))
            json_set_text(job, "os", system);
    }
}

const char *shape_reason(const char *words) {
    static const Meaning reasons[] = {
        {"account payments have failed", "billing"},
        {"spending limit needs to be increased", "billing"},
        {"due to a billing issue", "billing"},
        {"Actions budget is preventing", "billing"},
        {"lost communication with the server", "runner"},
        {"runner has received a shutdown signal", "runner"},
        {"was not acquired by Runner", "runner"},
        {"while awaiting a runner", "runner"},
        {"Job failed (system failure)", "runner"},
    };

    return meaning_within(words, reasons, COUNT_OF(reasons));
}

void shape_copy(json_t *to, const json_t *from, const char *const *keys) {
    for (; *keys; keys++)
        if (json_object_get(from, *keys))
            json_object_set(to, *keys, json_object_get(from, *keys));
}

int64_t shape_number_after(const char *text, const char *prefix) {
    const char *digits = text ? text_after(text, prefix) : NULL;
    size_t size = digits ? strspn(digits, "0123456789") : 0;

    return size > 0 && size <= 18 && (!digits[size] || digits[size] == '/') ? strtoll(digits, NULL, 10) : 0;
}

void shape_keep_latest(json_t *latest, const char *key, json_t *item) {
    const json_t *known = json_object_get(latest, key);

    if (!known || json_get_int(item, "id") > json_get_int(known, "id"))
        json_object_set(latest, key, item);
}

char *shape_cut(const char *text, size_t limit) {
    char *valid = text_to_utf8(text ?: "", text ? strlen(text) : 0);

    if (strlen(valid) <= limit)
        return valid;
    memcpy(valid + utf8_head_size(valid, limit - strlen(ELLIPSIS)), ELLIPSIS, sizeof ELLIPSIS);
    return valid;
}
