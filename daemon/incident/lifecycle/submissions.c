#include "incident/lifecycle/submissions.h"

#include <inttypes.h>

#include "base/text.h"
#include "incident/lifecycle/signals.h"
#include "incident/lifecycle/submission_verify.h"
#include "stages/race/submitted.h"

#define MOST_PER_INCIDENT 16

static int incident_find(Engine *engine, const Submission *submission, int64_t earlier, int64_t *ret_id, Error *err) {
    Signal signal = {.kind = SIGNAL_CHECK,
                     .project = submission->project,
                     .source = SUBMITTED_SOURCE,
                     .ref = submission->ref,
                     .sha = submission->base};

    *ret_id = submission->incident ?: submission_incident(engine->db, earlier);
    return *ret_id ? 0 : signal_open_incident(engine, &signal, submission->key, ret_id, err);
}

int submission_store(Engine *engine, const Submission *submission, int64_t *ret_id, Error *err) {
    SCOPED(incident_release) Incident incident = {0};
    Db *db = engine->db;
    int64_t id = 0;

    (void) submission_stands(db, submission->key, ret_id);
    int r = incident_find(engine, submission, *ret_id, &id, err);
    if (r < 0 || !incident_load(db, id, &incident))
        return r;
    bool reopens = incident.now.state == INCIDENT_UNFIXED ||
                   (incident.now.state == INCIDENT_INFRA && incident_is_change(&incident) && !incident.now.candidate);
    if (!reopens && !incident_is_open(&incident))
        return error_set(err, -EALREADY, "incident %" PRId64 " is %s; only one that is open or unfixed takes a patch",
                         id, incident_state_name(incident.now.state));
    if (!*ret_id && submissions_count(db, id) >= MOST_PER_INCIDENT)
        return error_set(err, -EALREADY, "incident %" PRId64 " has %d submitted patches, which is the limit", id,
                         MOST_PER_INCIDENT);

    const char *author = submission->profile ?: text_is_name(submission->person) ? submission->person : "user";
    SCOPED(memory_release) char *prefix = xformat("%s" SUBMITTED_MARK, author);
    *ret_id = *ret_id ?: submission_insert(db, submission, id, prefix);
    SCOPED(memory_release) char *name = submission_requeue(db, *ret_id);
    incident_note(db, &incident, "%s%s submitted %s%s%s", submission->profile ? "the profile " : "",
                  submission->profile ?: submission->person, name, *submission->title ? ": " : "", submission->title);
    if (reopens)
        submission_verify_begin(db, &incident);
    (void) incident_save(db, &incident);
    engine_wake(engine);
    return 0;
}
