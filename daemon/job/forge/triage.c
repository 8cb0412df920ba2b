/* From an EVENT to its FINDING. Events come late, twice and out of order, so one only says where to look. */
#include "job/forge/triage.h"

#include <inttypes.h>

#include "base/ref.h"
#include "base/text.h"
#include "job/promote/promote.h"
#include "stages/prepare/origin.h"

PRINTF_LIKE(2, 3) static int ignore(json_t *finding, const char *format, ...) {
    va_list args;

    va_start(args, format);
    SCOPED(memory_release) char *reason = xformat_list(format, args);
    va_end(args);
    json_set_text(finding, "ignored", reason);
    return 0;
}

static void place_set(json_t *finding, const char *ref, const char *sha) {
    json_set_text(finding, "ref", ref);
    json_set_text(finding, "sha", sha);
}

/* A fork's branch may have any name, so its pull goes by a ref that is no branch. */
static int pull_set(json_t *finding, const json_t *whole, Error *err) {
    json_t *pull = json_copy((json_t *) whole);
    bool is_ours = text_equal(json_get_text(pull, "origin"), "branch");
    SCOPED(memory_release)
    char *branch = xformat(REF_BRANCH_PREFIX "%s", json_get_label(pull, "head_ref")), *ref = NULL;

    json_object_del(pull, "body");
    json_object_set_new(finding, "pull", pull);
    int r = ref_parse(is_ours ? branch : json_get_label(pull, "fetch_ref"), &ref, err);
    if (r < 0)
        return r;
    place_set(finding, ref, json_get_label(pull, "head_sha"));
    if (text_equal(json_get_text(pull, "state"), "open"))
        return 0;
    return ignore(finding, "pull %" PRId64 " is %s", json_get_int(pull, "number"), json_get_label(pull, "state"));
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
    if (r < 0 ||
        !(text_equal(json_get_text(pull, "state"), "open") || text_equal(json_get_text(pull, "head_sha"), sha)))
        return r;
    return pull_set(finding, pull, err);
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

static int commit_place(Lookup *lookup, const json_t *event, json_t *finding, Error *err) {
    const char *usual = lookup->project->ref, *hint = json_get_text(event, "head_ref");
    bool is_fork = text_equal(json_get_text(event, "origin"), "fork");
    ObjectId commit = job_commit_id(event, "sha");
    SCOPED(json_release) json_t *pulls = NULL;

    if (text_equal(json_get_text(event, "ref"), usual))
        return branch_place(lookup, usual, commit.hex, finding, err);
    if (json_get_int(event, "pull"))
        return pull_find(lookup, json_get_int(event, "pull"), finding, err);
    if (json_get_text(event, "ref"))
        return branch_place(lookup, json_get_label(event, "ref"), commit.hex, finding, err);

    int r = is_fork ? 0 : branch_holds(lookup, usual, &commit, err);
    if (r != 0)
        return r < 0 ? r : branch_place(lookup, usual, commit.hex, finding, err);
    r = forge_pulls_of_commit(lookup->forge, commit.hex, &pulls, err);
    if (r < 0)
        return r;
    /* Anyone can open a pull from a fork with the head of one of ours. */
    FOR_EACH_ITEM (pull, pulls)
        if (text_equal(json_get_text(pull, "origin"), "fork") == is_fork)
            return pull_set(finding, pull, err);
    r = is_fork ? 0 : branch_holds(lookup, hint, &commit, err);
    if (r != 0)
        return r < 0 ? r : branch_place(lookup, hint, commit.hex, finding, err);
    if (json_array_size(pulls) > 0)
        return pull_set(finding, json_array_get(pulls, 0), err);
    return ignore(finding, "%.12s is the head of no open pull, and on no branch that the event names", commit.hex);
}

static int ci_triage(Lookup *lookup, const json_t *event, json_t *finding, Error *err) {
    const char *usual = lookup->project->ref;

    int r = commit_place(lookup, event, finding, err);
    if (r < 0 || json_get_text(finding, "ignored"))
        return r;
    const json_t *pull = json_object_get(finding, "pull");
    const char *sha = json_get_label(event, "sha"), *head = json_get_label(finding, "sha");
    bool is_of_merge =
        text_equal(json_get_text(event, "tested"), "merged") || text_equal(json_get_text(pull, "merge_sha"), sha);
    if (!text_equal(is_of_merge ? json_get_text(event, "head_sha") ?: head : sha, head))
        return ignore(finding, "pull %" PRId64 " has a newer head, %.12s", json_get_int(pull, "number"), head);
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
    if (r < 0 || json_get_text(finding, "ignored"))
        return r;
    if (!json_get_bool(finding, "can_write"))
        return ignore(finding, "%s put on the label, but may not write", json_get_label(actor, "login"));
    *ret_id = json_get_int(labelling, "id");
    return 0;
}

static int pull_triage(Lookup *lookup, const json_t *event, json_t *finding, Error *err) {
    int64_t number = json_get_int(event, "pull"), labelling = 0;

    int r = pull_find(lookup, number, finding, err);
    if (r < 0 || json_get_text(finding, "ignored") || !text_equal(json_get_text(event, "action"), "labeled"))
        return r;
    r = label_confirm(lookup, FORGE_PULL, number, finding, &labelling, err);
    return r < 0 || json_get_text(finding, "ignored") ? r : lookup_ci(lookup, event, finding, err);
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

static int issue_triage(Lookup *lookup, const json_t *event, json_t *finding, Error *err) {
    int64_t number = json_get_int(event, "issue"), labelling = 0;

    int r = label_confirm(lookup, FORGE_ISSUE, number, finding, &labelling, err);
    return r < 0 || json_get_text(finding, "ignored") ? r : issue_place(lookup, number, labelling, finding, err);
}

static int comment_triage(Lookup *lookup, const json_t *event, json_t *finding, Error *err) {
    const json_t *actor = json_object_get(event, "actor"), *comment = json_object_get(event, "comment");
    json_t *self = json_object_get(lookup->answers, "self");

    int r = self ? 0 : forge_self(lookup->forge, &self, err);
    if (r < 0)
        return r;
    if (!json_object_get(lookup->answers, "self"))
        json_object_set_new(lookup->answers, "self", self);
    if (json_get_int(actor, "id") == json_get_int(self, "id"))
        return ignore(finding, "the comment is darn's own");

    r = request_set(lookup, actor, json_get_int(event, "time"), finding, err);
    if (r >= 0 && json_get_int(event, "pull"))
        r = pull_find(lookup, json_get_int(event, "pull"), finding, err);
    if (r < 0 || json_get_text(finding, "ignored") || !json_get_bool(finding, "can_write") ||
        !text_equal(json_get_text(comment, "command"), "fix"))
        return r;
    if (json_get_int(event, "pull"))
        return lookup_ci(lookup, event, finding, err);
    return issue_place(lookup, json_get_int(event, "issue"), json_get_int(comment, "id"), finding, err);
}

static int event_triage(Lookup *lookup, const json_t *event, json_t *finding, Error *err) {
    const char *kind = json_get_label(event, "kind");

    if (text_equal(kind, "comment"))
        return comment_triage(lookup, event, finding, err);
    if (text_equal(kind, "pull"))
        return pull_triage(lookup, event, finding, err);
    if (text_equal(kind, "issue"))
        return issue_triage(lookup, event, finding, err);
    return ci_triage(lookup, event, finding, err);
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
        Error cause = {0};

        r = event_triage(&lookup, json_object_get(item, "event"), finding, &cause);
        json_t *answer = r < 0 ? lookup_trouble(&lookup, r, &cause) : MOVE(finding);
        json_set_int(answer, "id", json_get_int(item, "id"));
        json_array_append_new(findings, answer);
        if (json_get_bool(answer, "passes"))
            break;
    }
    return 0;
}
