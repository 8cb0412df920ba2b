#include "hooks/reduce.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>
#include <time.h>

#include "base/quantity.h"
#include "base/ref.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/utf8.h"

#define URL_LIMIT 1024
#define SHA_LENGTH 40
#define HEX_DIGITS "0123456789abcdefABCDEF"

void reduce_text(json_t *event, const char *key, const char *text) {
    if (!text_empty(text))
        json_object_set_new(event, key, event_text(text, EVENT_TEXT_LIMIT));
}

void reduce_id(json_t *event, const char *key, int64_t id) {
    if (id > 0)
        json_set_int(event, key, id);
}

static bool is_zeros(const char *sha) {
    return *sha && !sha[strspn(sha, "0")];
}

void reduce_sha(json_t *event, const char *key, const char *text) {
    char sha[SHA_LENGTH + 1] = "";

    if (strspn(text, HEX_DIGITS) != SHA_LENGTH || text[SHA_LENGTH] || is_zeros(text))
        return;
    for (size_t i = 0; i < SHA_LENGTH; i++)
        sha[i] = (char) tolower((unsigned char) text[i]);
    json_set_text(event, key, sha);
}

void reduce_branch(json_t *event, const char *key, const char *name) {
    SCOPED(memory_release) char *full = xformat(REF_BRANCH_PREFIX "%s", name), *ref = NULL;

    if (ref_parse(full, &ref, IGNORE_ERROR("an invalid name is left out")) >= 0)
        json_set_text(event, key, ref);
}

void reduce_url(json_t *event, const char *text) {
    const char *host = text_after(text, "https://") ?: text_after(text, "http://");

    /* An '@' before the path would be someone's credentials. */
    if (!host || strlen(text) > URL_LIMIT || host[strcspn(host, "/@")] == '@')
        return;
    for (const char *at = host; *at; at++)
        if (*at <= ' ' || *at > '~' || strchr("\"<>\\`", *at))
            return;
    json_set_text(event, "url", text);
}

void reduce_time(json_t *event, const char *text) {
    struct tm parts = {0}, zone = {0};
    uint64_t fraction = 0, scale = USEC_PER_SEC;

    const char *at = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) ?: strptime(text, "%Y-%m-%d %H:%M:%S", &parts);
    if (!at)
        return;
    if (*at == '.')
        for (at++; isdigit((unsigned char) *at); at++)
            fraction += (uint64_t) (*at - '0') * (scale /= 10);
    at = text_after(at, " UTC") ?: strptime(at, "%z", &zone);
    int64_t seconds = (int64_t) timegm(&parts) - zone.tm_gmtoff;
    if (at && !*at && seconds > 0)
        json_set_int(event, "time", seconds * (int64_t) USEC_PER_SEC + (int64_t) fraction);
}

void reduce_actor(json_t *event, int64_t id, const char *login) {
    SCOPED(json_release) json_t *actor = json_object();

    reduce_id(actor, "id", id);
    reduce_text(actor, "login", login);
    if (json_object_size(actor) > 0)
        json_object_set(event, "actor", actor);
}

void reduce_origin(json_t *event, const char *origin, const char *branch) {
    json_set_text(event, "origin", origin);
    reduce_branch(event, text_equal(origin, "branch") ? "ref" : "head_ref", branch);
}

const char *reduce_origin_of(int64_t head, int64_t base) {
    return head > 0 && head == base ? "branch" : "fork";
}

void reduce_head(json_t *event, const char *sha) {
    reduce_sha(event, "sha", sha);
    if (strspn(sha, HEX_DIGITS) == (size_t) 2 * SHA256_DIGEST_LENGTH)
        json_set_text(event, "reason", "repositories with SHA-256 commit ids are not supported");
}

json_t *reduce_outcome(const char *unit, const char *name, const char *conclusion, const char *sha) {
    json_t *event = json_pack("{s:s, s:s, s:s, s:s}", "kind", text_equal(conclusion, "success") ? "success" : "failure",
                              "unit", unit, "conclusion", conclusion, "origin", "unknown");

    reduce_text(event, "name", name);
    reduce_head(event, sha);
    return event;
}

void reduce_job(json_t *event, int64_t id, const char *name, const char *conclusion, const char *reason) {
    if (text_equal(conclusion, "success") || json_array_size(json_object_get(event, "jobs")) == EVENT_LIST_LIMIT)
        return;

    json_t *job = json_pack("{s:o, s:s}", "name", event_text(name, EVENT_TEXT_LIMIT), "conclusion", conclusion);
    reduce_id(job, "id", id);
    reduce_text(job, "reason", reason);
    if (!json_object_get(event, "jobs"))
        json_object_set_new(event, "jobs", json_array());
    json_array_append_new(json_object_get(event, "jobs"), job);
}

json_t *reduce_push(const char *ref, const char *before, const char *after) {
    const char *branch = text_after(ref, REF_BRANCH_PREFIX);

    if (is_zeros(after))
        return event_ignored("'%.200s' was deleted", ref);
    if (!branch && *ref)
        return event_ignored("'%.200s' is not a branch", ref);

    json_t *event = json_pack("{s:s}", "kind", "push");
    reduce_origin(event, "branch", branch ?: "");
    reduce_head(event, after);
    reduce_sha(event, "before", before);
    return event;
}

json_t *reduce_comment(const char *thread, int64_t number, int64_t id, const char *body) {
    json_t *comment = event_command(body);

    if (!comment)
        return event_ignored("the comment holds no /darn command");
    json_t *event = json_pack("{s:s, s:o}", "kind", "comment", "comment", comment);
    reduce_id(comment, "id", id);
    reduce_id(event, thread, number);
    return event;
}

json_t *reduce_issue(int64_t number, bool is_open, json_t *labels) {
    SCOPED(json_release) json_t *names = labels;

    if (!is_open || json_array_size(names) == 0)
        return event_ignored(is_open ? "the issue has no new label" : "the issue is closed");
    json_t *event = json_pack("{s:s, s:s, s:O}", "kind", "issue", "action", "labeled", "labels", names);
    reduce_id(event, "issue", number);
    return event;
}

int64_t reduce_number_in(const char *ref, const char *prefix) {
    const char *digits = text_after(ref, prefix) ?: "";
    size_t length = strspn(digits, "0123456789");

    return length < 19 && digits[length] == '/' ? strtoll(digits, NULL, 10) : 0;
}

char *reduce_digest(const json_t *value) {
    SCOPED(memory_release) char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);

    if (!text)
        abort(); /* Out of memory. */
    return sha256_hex(text, strlen(text), 32);
}

/* What an EVENT lacks, in the sender's terms, or NULL. */
static const char *event_lack(const json_t *event) {
    bool is_comment = path_is(event, "kind", "comment"), is_issue = path_is(event, "kind", "issue");

    if (path_is(event, "kind", "alert"))
        return json_array_size(json_object_get(event, "alerts")) > 0 ? NULL : "alerts";
    if (is_comment && (!path_id(event, "comment.id") || !json_object_get(event, "actor")))
        return "comment id and author";
    if ((is_comment || is_issue || path_is(event, "kind", "pull")) && !path_id(event, "pull") &&
        !path_id(event, "issue"))
        return "pull request or issue number";
    if (!is_comment && !is_issue && !json_object_get(event, "sha"))
        return "commit id of 40 hex digits";
    return path_is(event, "kind", "push") && !json_object_get(event, "ref") ? "branch name" : NULL;
}

static void key_add(json_t *event) {
    static const char *const parts[] = {"repo", "sha",     "before", "ref",  "unit",   "name",   "conclusion", "run",
                                        "job",  "attempt", "jobs",   "salt", "action", "labels", "comment.id"};
    SCOPED(json_release) json_t *content = json_array();

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        json_array_append(content, path_value(event, parts[i]) ?: json_null());
    /* Which pull a run belongs to can change between deliveries. Without an attempt, only the time tells a rerun. */
    if (!json_object_get(event, "unit"))
        json_array_append_new(content, json_integer(path_id(event, "pull") ?: path_id(event, "issue")));
    if (!json_object_get(event, "attempt"))
        json_array_append_new(content, json_integer(path_id(event, "time")));

    SCOPED(memory_release) char *digest = reduce_digest(content);
    json_object_set_new(event, "key", json_sprintf("%s:%s", path_text(event, "kind"), digest));
    json_object_del(event, "salt");
}

int reduce_request(const HookRequest *request, const char *name, const Shape *shape, Reducer reducer,
                   HookEvent *ret_event, Error *err) {
    SCOPED(buffer_release) Buffer storage = {0};
    SCOPED(json_release) json_t *payload = NULL;
    const Buffer *text = NULL;

    int r = form_payload(request, &storage, &text, err);
    if (r >= 0)
        r = scan_object(buffer_text(text), text->size, shape, &payload, err);
    if (r < 0)
        return r;

    SCOPED(json_release) json_t *event = reducer(name, payload);
    const char *reason = json_get_text(event, "reason"), *lack = reason ? NULL : event_lack(event);
    if (lack)
        return error_set(err, -EBADMSG, "the event has no valid %s", lack);
    if (!reason)
        key_add(event);
    *ret_event = (HookEvent){.kind = SIGNAL_EVENT, .event = reason ? event_ignored("%s", reason) : MOVE(event)};
    return 0;
}

#define FORM_TYPE "application/x-www-form-urlencoded"
#define FIELD_LIMIT 64

static int value_decode(const char *at, const char *end, Buffer *ret_value, Error *err) {
    size_t capacity = (size_t) (end - at) + 1;
    SCOPED(memory_release) char *value = xalloc(capacity);
    char *out = value;

    for (; at < end; at++) {
        if (*at != '%') {
            *out++ = (char) (*at == '+' ? ' ' : *at);
            continue;
        }
        int high = end - at > 2 ? OPENSSL_hexchar2int((unsigned char) at[1]) : -1;
        int low = high >= 0 ? OPENSSL_hexchar2int((unsigned char) at[2]) : -1;
        if (low < 0)
            return error_set(err, -EBADMSG, "the form has a '%%' without two hex digits");
        *out++ = (char) (high << 4 | low);
        at += 2;
    }
    size_t size = (size_t) (out - value);
    *ret_value = (Buffer){MOVE(value), size, capacity};
    return 0;
}

int form_field(const Buffer *body, const char *name, Buffer *ret_value, Error *err) {
    const char *at = buffer_text(body), *end = at + body->size, *value = NULL, *value_end = NULL;
    size_t length = strlen(name);

    for (int count = 1; at < end; count++) {
        const char *stop = memchr(at, '&', (size_t) (end - at)) ?: end;
        if (count > FIELD_LIMIT)
            return error_set(err, -EBADMSG, "the form has more than %d fields", FIELD_LIMIT);
        if (strncmp(at, name, length) == 0 && at[length] == '=') {
            if (value)
                return error_set(err, -EBADMSG, "the form has the field '%s' twice", name);
            value = at + length + 1;
            value_end = stop;
        }
        at = stop + 1;
    }
    return value ? value_decode(value, value_end, ret_value, err)
                 : error_set(err, -EBADMSG, "the form has no field '%s'", name);
}

int form_payload(const HookRequest *request, Buffer *storage, const Buffer **ret_text, Error *err) {
    const char *type = request->header(request->userdata, "Content-Type"), *body = buffer_text(request->body);

    /* curl calls every body a form unless it is told otherwise. */
    if (!type || strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) != 0 ||
        body[strspn(body, " \t\r\n" UTF8_BOM)] == '{') {
        *ret_text = request->body;
        return 0;
    }
    *ret_text = storage;
    return form_field(request->body, "payload", storage, err);
}
