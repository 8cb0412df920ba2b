#include "stages/promote/push/publish.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "git/remote/mirror.h"
#include "git/remote/push.h"
#include "stages/common/job_events.h"
#include "stages/prepare/origin.h"
#include "stages/race/submitted.h"
#include "words/phrases.h"

/* Pushes that ended with no answer, and did not land, before darn gives up. */
#define MOST_TRIES 5

int publication_open(const StageRun *run, Publication *ret_publication, Error *err) {
    *ret_publication = (Publication){.run = run};

    int r = stage_record_read(run->journal, "push", &ret_publication->record, err);
    if (r >= 0 && ret_publication->record && !*run->project->remote)
        return error_set(err, -ENOENT, "the project is no longer in the configuration, so its remote is unknown");
    if (r >= 0 && run->project->forge.type)
        r = forge_open(run->project, NULL, &ret_publication->forge, err);
    return r;
}

void publication_release(Publication *publication) {
    forge_release(&publication->forge);
    json_release(&publication->record);
}

int publication_save(const Publication *publication, Error *err) {
    return stage_record_write(publication->run->journal, "push", publication->record, err);
}

const char *publication_url(const Publication *publication) {
    return json_get_text(publication->record, "fork") ?: publication->run->project->remote;
}

const char *publication_branch(const Publication *publication) {
    return text_after(json_get_label(publication->record, "ref"), REF_BRANCH_PREFIX) ?: "";
}

ObjectId publication_id(const Publication *publication, const char *key) {
    return object_id_of(json_get_text(publication->record, key));
}

void publication_announce(const Publication *publication, const char *key, json_t *fields) {
    json_set_int(fields, "step", publication->run->step);
    json_set_text(fields, "sha", json_get_text(publication->record, key));
    json_set_text(fields, "kind", text_equal(key, "revert") ? "revert" : "fix");
    json_set_text(fields, "branch", publication_branch(publication));
    job_event("push", fields);
}

int publication_pin(const Publication *publication, const ObjectId *commit, Error *err) {
    return mirror_keep(publication->run->repo, json_get_int(publication->run->incident, "id"), commit, err);
}

char *publication_subject(const StageRun *run) {
    const json_t *files = json_object_get(run->incident, "files");
    const char *first = json_string_value(json_array_get(files, 0)) ?: "";

    /* A file's name is a stranger's text, and forges obey words in a commit message. */
    const char *slash = strrchr(first, '/'), *name = slash ? slash + 1 : first;
    bool is_change = text_equal(json_get_text(run->incident, "source"), SUBMITTED_SOURCE);
    const char *deed = is_change ? "Apply a submitted change"
                       : words_is_diagnosis(json_object_get(run->incident, "flags"))
                           ? "Undo the cause of the failing check"
                           : "Fix the failing check";
    return json_array_size(files) == 1 && text_is_name(name) ? xformat("%s in %s", deed, name) : xstrdup(deed);
}

char *publication_trailers(const StageRun *run) {
    return xformat("Darn-Incident: %s/%" PRId64 "\nDarn-Patch: %s\n", run->project->name,
                   json_get_int(run->incident, "id"), json_get_label(run->incident, "digest"));
}

int publication_begin(Publication *publication, json_t *fields, Error *err) {
    const StageRun *run = publication->run;
    SCOPED(json_release) json_t *record = fields;
    SCOPED(memory_release) char *subject = publication_subject(run), *trailers = publication_trailers(run);
    SCOPED(memory_release)
    char *message = xformat("%s\n\nThe fixer '%s' made this change, and darn verified it on %.12s.\n\n%s", subject,
                            json_get_label(run->incident, "fixer"), run->base.hex, trailers);
    ObjectId commit;
    CommitInfo head;

    int r = repo_commit(run->repo, run->head.hex, &head, err);
    if (r >= 0 && !text_equal(head.parent.hex, run->base.hex))
        r = error_set(err, -EINVAL, "the verified commit %.12s does not follow %.12s", run->head.hex, run->base.hex);
    if (r >= 0)
        r = push_reword(run->repo, &run->head, message, realtime_usec(), &commit, err);
    if (r >= 0)
        r = publication_pin(publication, &commit, err);
    if (r < 0)
        return r;
    json_set_text(record, "commit", commit.hex);
    publication->record = MOVE(record);
    return publication_save(publication, err);
}

static int landing_note(Publication *publication, Error *err) {
    publication_announce(publication, "commit", json_pack("{s:b, s:s}", "landed", true, "ci", "pending"));
    json_set_int(publication->record, "landed", (int64_t) realtime_usec());
    return publication_save(publication, err);
}

int publication_has_landed(Publication *publication, Error *err) {
    ObjectId commit = publication_id(publication, "commit"), tip;
    Repo *repo = publication->run->repo;

    if (!publication->record || json_get_int(publication->record, "landed"))
        return publication->record != NULL;
    publication_announce(publication, "commit", json_object());
    int r = push_tip(repo, publication_url(publication), json_get_label(publication->record, "ref"), &tip, err);
    if (r < 0 || !*tip.hex || !history_holds(repo, &tip, &commit))
        return r;
    r = landing_note(publication, err);
    return r < 0 ? r : 1;
}

static int refusal_end(const Publication *publication, PushVerdict verdict, const char *words, StageResult *result) {
    static const char *const causes[] = {
        [PUSH_PROTECTED] = "the branch is protected",
        [PUSH_DECLINED] = "the server declined the commit",
        [PUSH_DENIED] = "darn may not write there",
    };
    const char *branch = publication_branch(publication);

    if (verdict == PUSH_MOVED)
        return stage_end(result, STAGE_MOVED, "%s moved before the push, so nothing was pushed", branch);
    if (json_get_text(publication->record, "fork"))
        return stage_end(result, STAGE_OFFERED, "the fork cannot be pushed to, so the patch is offered instead: %s: %s",
                         causes[verdict], words);
    return stage_end(result, STAGE_REFUSED, "the push to %s was rejected: %s: %s", branch, causes[verdict], words);
}

int publication_send(Publication *publication, StageResult *result, Error *err) {
    ObjectId commit = publication_id(publication, "commit"), expected = publication_id(publication, "expected");
    json_t *record = publication->record;
    int64_t tries = json_get_int(record, "tries");
    Error refusal = {0};

    if (tries >= MOST_TRIES)
        return stage_end(result, STAGE_REFUSED, "the push to %s failed %d times: %s", publication_branch(publication),
                         MOST_TRIES, json_get_label(record, "error"));
    publication_announce(publication, "commit", json_object());
    int verdict = push_swap(publication->run->repo, publication_url(publication), json_get_label(record, "ref"),
                            &expected, &commit, &refusal);
    if (verdict == PUSH_DONE)
        return landing_note(publication, err);
    if (verdict < 0) {
        json_set_int(record, "tries", tries + 1);
        json_set_text(record, "error", refusal.message);
        result->wait_usec = USEC_PER_SEC << (2 * tries);
        (void) stage_end(result, STAGE_PENDING, "the push got no answer: %s", refusal.message);
        return publication_save(publication, err);
    }
    /* An earlier try may have been slow to land. */
    int r = verdict == PUSH_MOVED ? publication_has_landed(publication, err) : 0;
    return r != 0 ? (r < 0 ? r : 0) : refusal_end(publication, (PushVerdict) verdict, refusal.message, result);
}

int publication_postpone(const Publication *publication, int code, StageResult *result, const Error *err) {
    if (!forge_error_passes(code))
        return code;
    if (code == -EAGAIN && publication->forge)
        result->wait_usec = forge_wait_usec(publication->forge);
    return stage_end(result, publication->record ? STAGE_PENDING : STAGE_BLOCKED, "%s", err->message);
}
