#include "stages/verify/trial.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/text.h"
#include "stages/prepare/workspace.h"
#include "stages/verify/check.h"

/* All that is known of one tree. Whoever holds a lock does the work, and the others wait for that. */
typedef struct Record {
    pthread_mutex_t trial_lock, confirmation_lock;
    Trial trial; /* Its commit is "" until it has run. */
    Verification confirmation;
    bool confirmed;
    Recording *recording;
    Error trial_err, confirmation_err;
    struct Record *next;
} Record;

struct Trials {
    const Workspace *workspace;
    const Failure *failure;
    Trials *whole;        /* If set, it has all the records. */
    pthread_mutex_t lock; /* Of the list. */
    Record *records;
    atomic_bool flaky;
};

Trials *trials_new(const Workspace *workspace, const Failure *failure) {
    Trials *trials = xalloc(sizeof *trials);

    *trials = (Trials){workspace, failure, .lock = PTHREAD_MUTEX_INITIALIZER};
    return trials;
}

Trials *trials_new_on_top(const Workspace *workspace, Trials *whole) {
    Trials *trials = trials_new(workspace, NULL);

    trials->whole = whole;
    return trials;
}

void trials_free(Trials *trials) {
    while (trials->records) {
        SCOPED(memory_release) Record *record = trials->records;
        trials->records = record->next;
        recording_release(&record->recording);
        evidence_release(&record->trial.evidence);
    }
    free(trials);
}

static Record *record_of(Trials *trials, const ObjectId *tree) {
    HOLD(&trials->lock);
    for (Record *record = trials->records; record; record = record->next)
        if (text_equal(record->trial.tree.hex, tree->hex))
            return record;

    Record *record = xalloc(sizeof *record);
    *record =
        (Record){PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, .trial.tree = *tree, .next = trials->records};
    return trials->records = record;
}

int trials_run(Trials *trials, Repo *repo, const Patch *patch, const char *fixer, const Trial **ret_trial, Error *err) {
    SCOPED(memory_release) char *part = xformat("verify %s", fixer);
    ObjectId id;
    CommitInfo commit;

    int r = patch_commit(repo, &trials->workspace->spec.commit, patch, "Mend the failing check\n", &id, err);
    if (r >= 0)
        r = repo_commit(repo, id.hex, &commit, err);
    if (r < 0)
        return error_add(err, r, "cannot commit the patch");

    if (trials->whole) {
        SCOPED(patch_release) Patch sum = {0};
        r = patch_between(repo, &trials->whole->workspace->spec.commit, &id, &sum, err);
        return r < 0 ? r : trials_run(trials->whole, repo, &sum, fixer, ret_trial, err);
    }
    Record *record = record_of(trials, &commit.tree);
    Trial *trial = &record->trial;
    HOLD(&record->trial_lock);
    if (!*trial->commit.hex) {
        trial->commit = id;
        record->trial_err.code =
            verify_observe(trials->workspace, &id, part, &trial->verification, &trial->evidence, &record->trial_err);
    }
    if (record->trial_err.code < 0)
        return error_set(err, record->trial_err.code, "%s", record->trial_err.message);
    *ret_trial = trial;
    return 0;
}

int trials_record(Trials *trials, const Trial *trial, const char *part, Recording **ret_recording, Error *err) {
    trials = trials->whole ?: trials;
    const Recording *first = trials->failure ? trials->failure->recording : NULL;
    Record *record = record_of(trials, &trial->tree);
    int r = 0;

    HOLD(&record->confirmation_lock);
    /* A search for a partial fix has the same failure, with fewer checks. */
    if (!record->recording && first && first->workspace.spec.project == trials->workspace->spec.project)
        r = checks_record_warm(first, &trial->commit, part, &trial->evidence, &trial->verification, &record->recording,
                               err);
    if (r >= 0 && !record->recording)
        r = checks_record(trials->workspace, &trial->commit, part, &(Verification){0}, &record->recording, err);
    *ret_recording = record->recording;
    return r;
}

const Trial *trials_furthest(const Trials *trials, const FailedStep *first) {
    size_t file_size = (size_t) ((strrchr(first->place, ':') ?: first->place) - first->place);
    const Trial *furthest = NULL;

    for (const Record *record = trials->records; record && file_size > 0; record = record->next) {
        const char *place = record->trial.evidence.step.place;
        if (strncmp(place, first->place, file_size + 1) == 0 &&
            strverscmp(place, furthest ? furthest->evidence.step.place : first->place) > 0)
            furthest = &record->trial;
    }
    return furthest;
}

/* The unpatched commit runs after the patch's pass, so it also shows a failure that has gone away by itself. */
static void confirmation_run(Trials *trials, Record *record, const char *fixer) {
    const Workspace *workspace = trials->workspace;
    SCOPED(memory_release) char *control = xformat("control %s", fixer), *second = xformat("confirm %s", fixer);
    SCOPED(memory_release) char *third = xformat("confirm %s again", fixer);
    Rerun runs[] = {
        {workspace, &workspace->spec.commit, .part = control},
        {workspace, &record->trial.commit, .part = second},
        {workspace, &record->trial.commit, .part = third},
    };

    verify_together(runs, COUNT_OF(runs));
    record->confirmed = true;
    record->confirmation.verdict = VERDICT_PASSED;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        if (runs[i].err.code < 0)
            record->confirmation_err = runs[i].err;
        else if (i > 0 && runs[i].verification.verdict != VERDICT_PASSED)
            verification_set(&record->confirmation, runs[i].verification.verdict,
                             "it passed once, but not again: %.470s", runs[i].verification.reason);
    }
    if (runs[0].err.code >= 0 && runs[0].verification.verdict == VERDICT_PASSED) {
        trials->flaky = true;
        verification_set(&record->confirmation, VERDICT_FAILED, "the check has now passed without any patch too");
    }
}

int trials_confirm(Trials *trials, const Failure *failure, const ObjectId *tree, const char *fixer,
                   Verification *verification, Error *err) {
    if (failure->steady || verification->verdict != VERDICT_PASSED)
        return 0;
    Record *record = record_of(trials, tree);
    HOLD(&record->confirmation_lock);
    if (!record->confirmed)
        confirmation_run(trials, record, fixer);
    if (record->confirmation_err.code < 0)
        return error_set(err, record->confirmation_err.code, "%s", record->confirmation_err.message);
    if (record->confirmation.verdict != VERDICT_PASSED)
        *verification = record->confirmation;
    return 0;
}

bool trials_found_flaky(Trials *trials) {
    return trials->flaky;
}
