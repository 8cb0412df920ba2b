/* The call that hands in a patch. */
#include <inttypes.h>

#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "git/patch.h"
#include "incident/lifecycle/submissions.h"
#include "sandbox/source.h"
#include "store/hash.h"
#include "store/records/profile_usage.h"
#include "web/calls/handlers.h"

#define MOST_FILES 2000
#define LONGEST_TITLE 200
#define MOST_PER_PERSON_AND_DAY 200

/* In one spelling, so that equal patches have equal keys. */
static int files_read(const json_t *given, json_t **ret_files, Error *err) {
    SCOPED(patch_release) Patch patch = {0};

    if (json_array_size(given) > MOST_FILES)
        return error_set(err, -EINVAL, "the patch has more than %d files", MOST_FILES);
    if (patch_from_json(given, &patch, err) < 0)
        return -EINVAL;
    if (patch.count == 0)
        return error_set(err, -EINVAL, "the patch changes nothing");
    *ret_files = patch_to_json(&patch);
    return 0;
}

static int incident_read(const Call *call, Incident *ret_incident, Error *err) {
    int64_t id = json_get_int(call->request, "id");

    if (json_get_text(call->request, "project") || json_get_text(call->request, "ref") ||
        json_get_text(call->request, "base"))
        return error_set(err, -EINVAL, "an incident has its own project, branch and base, so name none of them");
    if (!incident_load(call->engine->db, id, ret_incident) || roles_in(call->roles, ret_incident->project) == ROLE_NONE)
        return error_set(err, CALL_MISSING, "there is no incident %" PRId64, id);
    return 0;
}

/* The patch's code runs beside the checkout's ignored files, and its author reads what it prints. */
static int checkout_check(const Call *call, const Incident *incident, Error *err) {
    if (!call->profile || !incident->checkout ||
        source_is_within(incident->checkout, json_object_get(call->profile, "folders")))
        return 0;
    return error_set(err, CALL_FORBIDDEN,
                     "incident %" PRId64 " is about the checkout '%s', which is not within the `folders` of the "
                     "profile '%s'",
                     incident->id, incident->checkout, json_get_label(call->profile, "name"));
}

static int branch_read(const Call *call, const Submission *submission, char **ret_ref, Error *err) {
    const char *wanted = json_get_text(call->request, "ref"), *base = submission->base;

    if (ref_parse(wanted ?: engine_project(call->engine, submission->project)->ref, ret_ref, err) < 0)
        return -EINVAL;
    if (!text_after(*ret_ref, REF_BRANCH_PREFIX))
        return error_set(err, -EINVAL, "'%s' is not a branch", *ret_ref);
    if (strlen(base) != 40 || base[strspn(base, "0123456789abcdef")])
        return error_set(err, -EINVAL, "the base must be a full commit id, not '%.64s'", base);
    return 0;
}

static int rate_check(const Call *call, Error *err) {
    const char *name = json_get_text(call->profile, "name");
    int64_t most = json_get_int(json_object_get(call->profile, "daily"), "submissions");
    Db *db = call->engine->db;

    if (name && profile_submissions_today(db, name) >= most)
        return error_set(err, -EALREADY,
                         "the profile '%s' has made its %" PRId64 " daily submissions; it starts afresh at 00:00 UTC",
                         name, most);
    if (!name && submissions_by_person(db, call->person, realtime_usec() - USEC_PER_DAY) >= MOST_PER_PERSON_AND_DAY)
        return error_set(err, -EALREADY, "%s has made %d submissions within 24 hours, which is the limit", call->person,
                         MOST_PER_PERSON_AND_DAY);
    return call_budget_require(call, err);
}

static json_t *receipt_build(Db *db, int64_t id, bool duplicate) {
    json_t *receipt = submission_view(db, id);
    const char *name = json_get_label(receipt, "candidate");

    json_set_int(receipt, "submission", id);
    json_object_del(receipt, "id");
    json_object_set_new(receipt, "duplicate", json_boolean(duplicate));
    json_object_set_new(receipt, "message",
                        duplicate ? json_sprintf("this patch was submitted before, as %s (%s)", name,
                                                 json_get_text(receipt, "verdict") ?: "not yet verified")
                                  : json_sprintf("the patch is stored as %s, and will be verified", name));
    return receipt;
}

static int submission_accept(Call *call, const Submission *submission, Error *err) {
    Db *db = call->engine->db;
    int64_t id = 0;

    if (submission_stands(db, submission->key, &id)) {
        call->result = receipt_build(db, id, true);
        return 0;
    }
    int r = rate_check(call, err);
    if (r < 0 || (r = submission_store(call->engine, submission, &id, err)) < 0)
        return r == -EBUSY ? -EALREADY : r;
    if (submission->profile)
        profile_charge(db, submission->profile, &(ProfileCharge){.submissions = 1});
    call->result = receipt_build(db, id, false);

    SCOPED(memory_release)
    char *detail =
        xformat("%s%s%s", json_get_label(call->result, "candidate"), *submission->title ? ": " : "", submission->title);
    audit_record(db, &(AuditEntry){call->person, call->via, "submit", submission->project, .detail = detail,
                                   .incident = json_get_int(call->result, "incident")});
    return 0;
}

int call_submit(Call *call, Error *err) {
    SCOPED(incident_release) Incident incident = {0};
    SCOPED(json_release) json_t *files = NULL;
    SCOPED(memory_release) char *ref = NULL;

    int r = json_object_get(call->request, "id") ? incident_read(call, &incident, err) : 0;
    if (r < 0)
        return r;
    Submission submission = {.project = incident.project ?: json_get_text(call->request, "project"),
                             .incident = incident.id,
                             .base = json_get_label(call->request, "base"),
                             .profile = json_get_text(call->profile, "name"),
                             .person = json_get_text(call->peer, "name") ?: call->person,
                             .title = json_get_label(call->request, "title")};
    if (!submission.project)
        return error_set(err, -EINVAL, "a submission needs a 'project', or an incident's 'id'");
    r = call_role_require(call, submission.project, ROLE_SUBMITTER, err);
    if (r >= 0)
        r = call_project_require(call, submission.project, err);
    if (r >= 0)
        r = incident.id ? checkout_check(call, &incident, err) : branch_read(call, &submission, &ref, err);
    SCOPED(memory_release)
    char *title = text_printable(submission.title, strnlen(submission.title, LONGEST_TITLE), false);
    if (r >= 0 && !text_equal(title, submission.title))
        r = error_set(err, -EINVAL, "the title must be one line of at most %d bytes, with no control characters",
                      LONGEST_TITLE);
    if (r < 0 || (r = files_read(json_object_get(call->request, "files"), &files, err)) < 0)
        return r;

    submission.ref = ref;
    submission.files = files;
    SCOPED(buffer_release) Buffer text = {0};
    buffer_printf(&text, "%s %" PRId64 " %s %s\n", submission.project, incident.id, ref ?: "", submission.base);
    json_append_line(&text, files);
    Hash key = hash_of(buffer_text(&text));
    submission.key = key.hex;
    return submission_accept(call, &submission, err);
}
