/* From an EVENT to its FINDING. Events come late, twice and out of order, so one only says where to look. */
#include "job/forge/triage.h"

#include <inttypes.h>

#include "base/fields.h"
#include "base/ref.h"
#include "base/text.h"
#include "stages/prepare/origin.h"

EventFinding event_finding_read(const json_t *json) {
    static const Field fields[] = {
        FIELD(EventFinding, ignored),
        FIELD_LABEL(EventFinding, ref),
        FIELD_LABEL(EventFinding, sha),
        FIELD(EventFinding, issue),
        FIELD_ENUM(EventFinding, ci.state, forge_ci_state_names),
        FIELD(EventFinding, ci.first),
        FIELD(EventFinding, ci.merged),
        FIELD(EventFinding, ci.jobs),
        FIELD(EventFinding, can_write),
        FIELD(EventFinding, asked),
        {0},
    };
    EventFinding finding = {.pull = pull_read(json_object_get(json, "pull")),
                            .has_ci = json_object_get(json, "ci"),
                            .has_request = json_object_get(json, "can_write")};

    fields_read(fields, json, &finding);
    return finding;
}

static bool is_ignored(const json_t *finding) {
    return json_object_get(finding, "ignored");
}

PRINTF_LIKE(2, 3) static int ignore(json_t *finding, const char *format, ...) {
    SCOPED(memory_release) char *reason = FORMAT_ARGUMENTS(format);
    json_set_text(finding, "ignored", reason);
    return 0;
}

static void place_set(json_t *finding, const char *ref, const char *sha) {
    json_set_text(finding, "ref", ref);
    json_set_text(finding, "sha", sha);
}

/* A fork's branch may have any name, so its pull goes by a ref that is no branch. */
static int pull_set(json_t *finding, const json_t *whole, Error *err) {
    Pull pull = pull_read(whole);
    json_t *kept = json_copy((json_t *) whole);
    SCOPED(memory_release) char *branch = xformat(REF_BRANCH_PREFIX "%s", pull.head_ref), *ref = NULL;

    json_object_del(kept, "body");
    json_object_set_new(finding, "pull", kept);
    int r = ref_parse(pull.origin == HEAD_BRANCH ? branch : pull.fetch_ref, &ref, err);
    if (r < 0)
        return r;
    place_set(finding, ref, pull.head_sha);
    return pull_has_ended(&pull) ? ignore(finding, "pull %" PRId64 " is %s", pull.number, pull_state_names[pull.state])
                                 : 0;
}

static int pull_find(Lookup *lookup, int64_t number, json_t *finding, Error *err) {
    SCOPED(memory_release) char *key = xformat("pull %" PRId64, number);
    json_t *pull = json_object_get(lookup->answers, key);

    if (!pull) {
        int r = forge_pull(lookup->forge, number, &pull, err);
        if (r < 0)
            return r;
        json_object_set_new(lookup->answers, key, pull);
    }
    return pull_set(finding, pull, err);
}

/* A branch may live on after its pull has ended. */
static int branch_place(Lookup *lookup, const char *ref, const char *sha, json_t *finding, Error *err) {
    const char *name = text_after(ref, REF_BRANCH_PREFIX);
    SCOPED(json_release) json_t *pull = NULL;

    place_set(finding, ref, sha);
    if (!name || text_equal(ref, lookup->project->ref))
        return 0;
    int r = forge_pull_of_branch(lookup->forge, name, &pull, err);
    Pull found = pull_read(pull);
    return r >= 0 && (found.state == PULL_OPEN || text_equal(found.head_sha, sha)) ? pull_set(finding, pull, err) : r;
}

/* 1 if it does. */
static int branch_holds(Lookup *lookup, const char *ref, const ObjectId *commit, Error *err) {
    ObjectId tip;

    int r = ref && text_after(ref, REF_BRANCH_PREFIX) ? lookup_tip(lookup, ref, &tip, err) : -ENOENT;
    if (r != -ENOENT)
        return r < 0 ? r : history_holds(lookup->repo, &tip, commit);
    *err = (Error){0};
    return 0;
}

static int commit_place(Lookup *lookup, const InboxEvent *event, json_t *finding, Error *err) {
    const char *usual = lookup->project->ref, *hint = event->head_ref;
    bool is_fork = event->origin == HEAD_FORK;
    ObjectId commit = job_commit_id(event->json, "sha");
    SCOPED(json_release) json_t *pulls = NULL;

    if (text_equal(event->ref, usual))
        return branch_place(lookup, usual, commit.hex, finding, err);
    if (event->pull)
        return pull_find(lookup, event->pull, finding, err);
    if (event->ref)
        return branch_place(lookup, event->ref, commit.hex, finding, err);

    int r = is_fork ? 0 : branch_holds(lookup, usual, &commit, err);
    if (r != 0)
        return r < 0 ? r : branch_place(lookup, usual, commit.hex, finding, err);
    r = forge_pulls_of_commit(lookup->forge, commit.hex, &pulls, err);
    if (r < 0)
        return r;
    /* Anyone can open a pull from a fork with the head of one of ours. */
    FOR_EACH_ITEM (pull, pulls)
        if ((pull_read(pull).origin == HEAD_FORK) == is_fork)
            return pull_set(finding, pull, err);
    r = is_fork ? 0 : branch_holds(lookup, hint, &commit, err);
    if (r != 0)
        return r < 0 ? r : branch_place(lookup, hint, commit.hex, finding, err);
    if (json_array_size(pulls) > 0)
        return pull_set(finding, json_array_get(pulls, 0), err);
    return ignore(finding, "%.12s is the head of no open pull, and on no branch that the event names", commit.hex);
}

static int ci_triage(Lookup *lookup, const InboxEvent *event, json_t *finding, Error *err) {
    const char *usual = lookup->project->ref;

    int r = commit_place(lookup, event, finding, err);
    if (r < 0 || is_ignored(finding))
        return r;
    Pull pull = pull_read(json_object_get(finding, "pull"));
    const char *head = json_get_label(finding, "sha");
    bool is_of_merge = text_equal(event->tested, "merged") || text_equal(pull.merge_sha, event->sha);
    if (!is_of_merge && !text_equal(event->sha, head))
        return ignore(finding, "pull %" PRId64 " has a newer head, %.12s", pull.number, head);
    if (text_equal(json_get_text(finding, "ref"), usual))
        json_object_del(finding, "pull");
    return lookup_ci(lookup, event, finding, err);
}

static int request_set(Lookup *lookup, const json_t *user, int64_t time, json_t *finding, Error *err) {
    bool can = false;

    int r = forge_can_write(lookup->forge, user, &can, err);
    if (r == -EACCES)
        return ignore(finding, "%s", err->message);
    json_object_set_new(finding, "can_write", json_boolean(can));
    json_set_int(finding, "asked", time);
    return r;
}

/* Gives the id of the labelling if a writer put darn's label on the thread, and else 0. */
static int label_confirm(Lookup *lookup, ForgeThread thread, int64_t number, json_t *finding, int64_t *ret_id,
                         Error *err) {
    const char *label = lookup->project->forge.label;
    SCOPED(json_release) json_t *labelling = NULL;

    int r = forge_labelling(lookup->forge, thread, number, label, &labelling, err);
    if (r < 0 || !labelling)
        return r < 0 ? r : ignore(finding, "the label '%s' is gone", label);
    const json_t *actor = json_object_get(labelling, "actor");
    r = request_set(lookup, actor, json_get_int(labelling, "time"), finding, err);
    if (r < 0 || is_ignored(finding))
        return r;
    if (!json_get_bool(finding, "can_write"))
        return ignore(finding, "%s put on the label, but may not write", json_get_label(actor, "login"));
    *ret_id = json_get_int(labelling, "id");
    return 0;
}

static int pull_triage(Lookup *lookup, const InboxEvent *event, json_t *finding, Error *err) {
    int64_t number = event->pull, labelling = 0;

    int r = pull_find(lookup, number, finding, err);
    if (r < 0 || is_ignored(finding) || event->action != ACTION_LABELED)
        return r;
    r = label_confirm(lookup, FORGE_PULL, number, finding, &labelling, err);
    return r < 0 || is_ignored(finding) ? r : lookup_ci(lookup, event, finding, err);
}

static int issue_place(Lookup *lookup, int64_t number, int64_t request, json_t *finding, Error *err) {
    const char *usual = lookup->project->ref;
    json_t *issue = NULL;
    ObjectId tip;

    int r = forge_issue(lookup->forge, number, &issue, err);
    if (r < 0)
        return r;
    json_set_int(issue, "labelling", request);
    json_object_set_new(finding, "issue", issue);
    if (!text_equal(json_get_text(issue, "state"), "open"))
        return ignore(finding, "issue %" PRId64 " is closed", number);
    r = lookup_tip(lookup, usual, &tip, err);
    if (r >= 0)
        place_set(finding, usual, tip.hex);
    return r;
}

static int issue_triage(Lookup *lookup, const InboxEvent *event, json_t *finding, Error *err) {
    int64_t number = event->issue, labelling = 0;

    int r = label_confirm(lookup, FORGE_ISSUE, number, finding, &labelling, err);
    return r < 0 || is_ignored(finding) ? r : issue_place(lookup, number, labelling, finding, err);
}

static int comment_triage(Lookup *lookup, const InboxEvent *event, json_t *finding, Error *err) {
    json_t *self = json_object_get(lookup->answers, "self");

    int r = self ? 0 : forge_self(lookup->forge, &self, err);
    if (r < 0)
        return r;
    if (!json_object_get(lookup->answers, "self"))
        json_object_set_new(lookup->answers, "self", self);
    if (json_get_int(event->actor, "id") == json_get_int(self, "id"))
        return ignore(finding, "the comment is darn's own");

    r = request_set(lookup, event->actor, event->time, finding, err);
    if (r >= 0 && event->pull)
        r = pull_find(lookup, event->pull, finding, err);
    if (r < 0 || is_ignored(finding) || !json_get_bool(finding, "can_write") ||
        !text_equal(event->comment.command, "fix"))
        return r;
    if (event->pull)
        return lookup_ci(lookup, event, finding, err);
    return issue_place(lookup, event->issue, event->comment.id, finding, err);
}

static int event_triage(Lookup *lookup, const InboxEvent *event, json_t *finding, Error *err) {
    switch (event->kind) {
    case INBOX_FAILURE:
    case INBOX_SUCCESS:
        return ci_triage(lookup, event, finding, err);
    case INBOX_COMMENT:
        return comment_triage(lookup, event, finding, err);
    case INBOX_PULL:
        return pull_triage(lookup, event, finding, err);
    case INBOX_ISSUE:
        return issue_triage(lookup, event, finding, err);
    case INBOX_IGNORED:
    case INBOX_PUSH:
    case INBOX_ALERT:
        break;
    }
    return ignore(finding, "the event needs no answer from the forge");
}

int job_triage(const Job *job, json_t *result, Error *err) {
    SCOPED(lookup_release) Lookup lookup = {0};
    json_t *findings = json_array();

    json_object_set_new(result, "findings", findings);
    int r = lookup_open(job, &lookup, err);
    if (r < 0)
        return r;
    FOR_EACH_ITEM (item, json_object_get(job->spec, "events")) {
        SCOPED(json_release) json_t *finding = json_object();
        InboxEvent event = event_read(json_object_get(item, "event"));
        Error cause = {0};

        r = event_triage(&lookup, &event, finding, &cause);
        json_t *answer = r < 0 ? lookup_trouble(&lookup, r, &cause) : MOVE(finding);
        json_set_int(answer, "id", json_get_int(item, "id"));
        json_array_append_new(findings, answer);
        if (json_get_bool(answer, "passes"))
            break;
    }
    return 0;
}
