/* Polling compares the forge with a cursor, and makes the EVENTs that a webhook would have brought.
 *
 * The cursor is {"start": when polling first ran, "comments": the time to list them from, "issues": [numbers that have
 * the label], "branch": MARK, "pulls": {NUMBER: MARK}}. A MARK is {"sha", "updated", "labeled", "ci" (a digest of what
 * CI last said), "checked" (when; 0 if it is due), "settled", "active" (when it last changed)}. */
#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "hooks/event.h"
#include "job/forge/triage.h"

/* How far the first poll looks back, and for how long after a change a commit's CI is watched. */
#define RECENT ((int64_t) USEC_PER_DAY)
#define COMMENT_OVERLAP (60 * (int64_t) USEC_PER_SEC)
/* Commits whose CI one poll asks for. A settled one is looked at again only because a rerun changes nothing else. */
enum { MOST_UNSETTLED = 10, MOST_SETTLED = 1 };

typedef struct Poll {
    Lookup lookup;
    const json_t *old;
    json_t *cursor, *events;
    int64_t now;
    const char *label;
} Poll;

/* Takes 'fields'. */
PRINTF_LIKE(4, 5) static void event_add(Poll *poll, const char *kind, json_t *fields, const char *key_format, ...) {
    va_list args;

    va_start(args, key_format);
    json_object_set_new(fields, "key", json_vsprintf(key_format, args));
    va_end(args);
    json_set_text(fields, "kind", kind);
    json_object_set_new(fields, "polled", json_true());
    json_array_append_new(poll->events, fields);
}

static bool is_ancient(const Poll *poll, int64_t time) {
    return time > 0 && time < json_get_int(poll->cursor, "start") - RECENT;
}

static json_t *mark_next(const Poll *poll, const json_t *old, const char *sha, int64_t updated) {
    bool moved = !text_equal(json_get_text(old, "sha"), sha);
    json_t *mark = moved ? json_pack("{s:s}", "sha", sha) : json_deep_copy(old);

    if ((moved || updated != json_get_int(old, "updated")) && !is_ancient(poll, updated)) {
        json_set_int(mark, "checked", 0);
        json_set_int(mark, "active", poll->now);
        json_object_del(mark, "settled");
    }
    json_set_int(mark, "updated", updated);
    return mark;
}

/* 'place' says where the commit is, in an EVENT's words. */
static int ci_poll(Poll *poll, json_t *mark, const json_t *pull, const json_t *place, Error *err) {
    const char *sha = json_get_label(mark, "sha");
    SCOPED(json_release) json_t *ci = NULL;
    int64_t latest = 0;
    uint64_t sum = 0;

    json_set_int(mark, "checked", poll->now);
    int r = forge_ci(poll->lookup.forge, sha, pull, &ci, err);
    if (r < 0)
        return r;
    FOR_EACH_ITEM (job, json_object_get(ci, "jobs")) {
        const char *conclusion = json_get_text(job, "conclusion");
        latest = json_get_int(job, "time") > latest ? json_get_int(job, "time") : latest;
        if (text_equal(conclusion, "failure") || text_equal(conclusion, "cancelled"))
            sum += (uint64_t) json_get_int(job, "id") + (uint64_t) json_get_int(job, "attempt") + 1;
    }
    ForgeCiState state = forge_ci_state(ci);
    bool has_result = state != FORGE_CI_PENDING && state != FORGE_CI_NONE;
    SCOPED(memory_release) char *digest = xformat("%s:%" PRIx64, forge_ci_state_names[state], sum);
    if (has_result && !text_equal(digest, json_get_text(mark, "ci")) && !(pull && is_ancient(poll, latest))) {
        json_t *event = json_deep_copy(place);
        json_set_text(event, "sha", sha);
        event_add(poll, state == FORGE_CI_SUCCESS ? "success" : "failure", event, "poll:ci:%" PRId64 ":%s:%s:%" PRId64,
                  json_get_int(pull, "number"), sha, digest, poll->now);
    }
    json_set_text(mark, "ci", digest);
    json_object_set_new(mark, "settled", json_boolean(has_result && json_get_bool(ci, "complete")));
    return 0;
}

static int branch_poll(Poll *poll, Error *err) {
    const char *ref = poll->lookup.project->ref;
    const json_t *old = json_object_get(poll->old, "branch");
    SCOPED(json_release) json_t *place = json_pack("{s:s, s:s}", "ref", ref, "origin", "branch");
    ObjectId tip;

    int r = lookup_tip(&poll->lookup, ref, &tip, err);
    if (r < 0)
        return r;
    json_t *mark = mark_next(poll, old, tip.hex, 0);
    json_object_set_new(poll->cursor, "branch", mark);
    if (old && !text_equal(json_get_text(old, "sha"), tip.hex))
        event_add(poll, "push", json_pack("{s:s, s:s, s:s}", "ref", ref, "sha", tip.hex, "origin", "branch"),
                  "poll:push:%s:%" PRId64, tip.hex, poll->now);
    return ci_poll(poll, mark, NULL, place, err);
}

static void pull_event_add(Poll *poll, int64_t number, const char *action) {
    event_add(poll, "pull",
              json_pack("{s:I, s:s, s:[s]}", "pull", (json_int_t) number, "action", action, "labels", poll->label),
              "poll:pull:%" PRId64 ":%s:%" PRId64, number, action, poll->now);
}

static void pull_compare(Poll *poll, const json_t *pull) {
    int64_t number = json_get_int(pull, "number"), updated = json_get_int(pull, "updated");
    SCOPED(memory_release) char *key = xformat("%" PRId64, number);
    const json_t *old = json_object_get(json_object_get(poll->old, "pulls"), key);
    json_t *mark = mark_next(poll, old, json_get_label(pull, "head_sha"), updated);
    bool labeled = json_has_string(json_object_get(pull, "labels"), poll->label);

    json_object_set_new(mark, "labeled", json_boolean(labeled));
    json_object_set_new(json_object_get(poll->cursor, "pulls"), key, mark);
    if (poll->old && !text_equal(json_get_text(old, "sha"), json_get_text(mark, "sha")))
        pull_event_add(poll, number, old ? "updated" : "opened");
    /* It may have been taken off and put on again since the last poll. */
    if (labeled && !is_ancient(poll, updated) &&
        (!json_get_bool(old, "labeled") || updated != json_get_int(old, "updated")))
        pull_event_add(poll, number, "labeled");
}

static json_t *mark_of(const Poll *poll, const json_t *pull) {
    SCOPED(memory_release) char *key = xformat("%" PRId64, json_get_int(pull, "number"));
    return json_object_get(json_object_get(poll->cursor, "pulls"), key);
}

/* The pull whose CI has waited longest for a look. */
static const json_t *pull_next(const Poll *poll, const json_t *pulls, bool settled) {
    int64_t oldest = poll->now;
    const json_t *next = NULL;

    FOR_EACH_ITEM (pull, pulls) {
        const json_t *mark = mark_of(poll, pull);
        if (json_get_bool(mark, "settled") == settled && json_get_int(mark, "checked") < oldest &&
            json_get_int(mark, "checked") < json_get_int(mark, "active") + RECENT && json_get_int(mark, "active") > 0) {
            oldest = json_get_int(mark, "checked");
            next = pull;
        }
    }
    return next;
}

static int pulls_ci_poll(Poll *poll, const json_t *pulls, bool settled, size_t limit, Error *err) {
    const json_t *pull = NULL;

    for (; limit > 0 && (pull = pull_next(poll, pulls, settled)); limit--) {
        SCOPED(json_release) json_t *place = json_pack("{s:O}", "pull", json_object_get(pull, "number"));
        int r = ci_poll(poll, mark_of(poll, pull), pull, place, err);
        if (r < 0 && (forge_error_passes(r) || r == -EACCES))
            return r;
        *err = (Error){0};
    }
    return 0;
}

static int pulls_poll(Poll *poll, Error *err) {
    SCOPED(json_release) json_t *pulls = NULL;

    int r = forge_pulls(poll->lookup.forge, &pulls, err);
    if (r < 0)
        return r;
    FOR_EACH_ITEM (pull, pulls)
        pull_compare(poll, pull);
    FOR_EACH_PAIR (key, mark, json_object_get(poll->old, "pulls"))
        if (!json_object_get(json_object_get(poll->cursor, "pulls"), key))
            pull_event_add(poll, strtoll(key, NULL, 10), "closed");
    r = pulls_ci_poll(poll, pulls, false, MOST_UNSETTLED, err);
    return r < 0 ? r : pulls_ci_poll(poll, pulls, true, MOST_SETTLED, err);
}

/* An edited comment is no command: others than its author may have edited it. The inbox drops repeats. */
static int comments_poll(Poll *poll, Error *err) {
    int64_t start = json_get_int(poll->cursor, "start"), since = json_get_int(poll->old, "comments") ?: start;
    SCOPED(json_release) json_t *comments = NULL;

    int r = forge_comments_since(poll->lookup.forge, (uint64_t) since, &comments, err);
    json_set_int(poll->cursor, "comments", poll->now - COMMENT_OVERLAP > since ? poll->now - COMMENT_OVERLAP : since);
    FOR_EACH_ITEM (comment, comments) {
        int64_t created = json_get_int(comment, "created");
        SCOPED(json_release) json_t *command = event_command(json_get_label(comment, "body"));
        if (!command || created < since || json_get_int(comment, "updated") >= created + (int64_t) USEC_PER_SEC)
            continue;
        json_object_set(command, "id", json_object_get(comment, "id"));
        event_add(poll, "comment",
                  json_pack("{s:O, s:O, s:O, s:I, s:s}", json_get_bool(comment, "pull") ? "pull" : "issue",
                            json_object_get(comment, "number"), "comment", command, "actor",
                            json_object_get(comment, "author"), "time", (json_int_t) created, "url",
                            json_get_label(comment, "url")),
                  "comment:%" PRId64, json_get_int(comment, "id"));
    }
    return r;
}

static int issues_poll(Poll *poll, Error *err) {
    SCOPED(json_release) json_t *issues = NULL;

    /* The repository may have no issues, or the token no right to them. */
    int r = forge_issues(poll->lookup.forge, poll->label, &issues, err);
    if (r < 0)
        return forge_error_passes(r) ? r : 0;
    FOR_EACH_ITEM (issue, issues) {
        json_int_t number = json_get_int(issue, "number");
        SCOPED(memory_release) char *name = xformat("%" JSON_INTEGER_FORMAT, number);
        json_array_append_new(json_object_get(poll->cursor, "issues"), json_string(name));
        if (!json_has_string(json_object_get(poll->old, "issues"), name) &&
            !is_ancient(poll, json_get_int(issue, "updated")))
            event_add(poll, "issue",
                      json_pack("{s:I, s:s, s:[s]}", "issue", number, "action", "labeled", "labels", poll->label),
                      "poll:issue:%s:%" PRId64, name, poll->now);
    }
    return 0;
}

int job_forge_poll(const Job *job, json_t *result, Error *err) {
    int64_t now = (int64_t) realtime_usec(), second = now - now % (int64_t) USEC_PER_SEC;
    const json_t *old = json_object_get(job->spec, "cursor");
    SCOPED(json_release)
    json_t *events = json_array(),
           *cursor = json_pack("{s:I, s:{}, s:[]}", "start", (json_int_t) (json_get_int(old, "start") ?: second),
                               "pulls", "issues");
    Poll poll = {.old = old, .cursor = cursor, .events = events, .now = now};

    int r = lookup_open(job, &poll.lookup, err);
    poll.label = poll.lookup.project->forge.label;
    if (r >= 0)
        r = branch_poll(&poll, err);
    if (r >= 0)
        r = pulls_poll(&poll, err);
    if (r >= 0)
        r = comments_poll(&poll, err);
    if (r >= 0)
        r = issues_poll(&poll, err);
    json_object_update_new(result, r < 0 ? lookup_trouble(&poll.lookup, r, err)
                                         : json_pack("{s:O, s:O}", "events", events, "cursor", cursor));
    lookup_release(&poll.lookup);
    return 0;
}
