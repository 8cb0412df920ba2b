#include "stages/verify/trial.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/text.h"
#include "stages/prepare/workspace.h"

typedef struct Record {
    Trial trial;
    Error err;
    bool done;
    struct Record *next;
} Record;

typedef struct Confirmation {
    ObjectId commit;
    pthread_mutex_t lock;
    Verification verification;
    Error err;
    bool done;
    struct Confirmation *next;
} Confirmation;

struct Trials {
    const Workspace *workspace;
    pthread_mutex_t lock;
    pthread_cond_t finished;
    Record *records;
    Confirmation *confirmations;
    atomic_bool flaky;
};

Trials *trials_new(const Workspace *workspace) {
    Trials *trials = xalloc(sizeof *trials);

    *trials = (Trials){workspace, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, NULL, false};
    return trials;
}

void trials_free(Trials *trials) {
    while (trials->records) {
        SCOPED(memory_release) Record *record = trials->records;
        trials->records = record->next;
        evidence_release(&record->trial.evidence);
    }
    while (trials->confirmations) {
        SCOPED(memory_release) Confirmation *confirmation = trials->confirmations;
        trials->confirmations = confirmation->next;
    }
    free(trials);
}

/* Gives the tree's finished record, or a new one that the caller must finish. */
static Record *record_claim(Trials *trials, const CommitInfo *commit) {
    pthread_mutex_lock(&trials->lock);
    Record *record = trials->records;
    while (record && !text_equal(record->trial.tree.hex, commit->tree.hex))
        record = record->next;
    while (record && !record->done)
        pthread_cond_wait(&trials->finished, &trials->lock);
    if (!record) {
        record = xalloc(sizeof *record);
        *record = (Record){.trial = {.commit = commit->id, .tree = commit->tree}, .next = trials->records};
        trials->records = record;
    }
    pthread_mutex_unlock(&trials->lock);
    return record;
}

static void record_finish(Trials *trials, Record *record, const char *fixer) {
    SCOPED(memory_release) char *part = xformat("verify %s", fixer);
    Trial *trial = &record->trial;

    record->err.code =
        verify_observe(trials->workspace, &trial->commit, part, &trial->verification, &trial->evidence, &record->err);
    pthread_mutex_lock(&trials->lock);
    record->done = true;
    pthread_cond_broadcast(&trials->finished);
    pthread_mutex_unlock(&trials->lock);
}

int trials_run(Trials *trials, Repo *repo, const Patch *patch, const char *fixer, const Trial **ret_trial, Error *err) {
    ObjectId id;
    CommitInfo commit;

    int r = patch_commit(repo, &trials->workspace->spec.commit, patch, "Mend the failing check\n", &id, err);
    if (r >= 0)
        r = repo_commit(repo, id.hex, &commit, err);
    if (r < 0)
        return error_add(err, r, "cannot commit the patch");

    Record *record = record_claim(trials, &commit);
    if (!record->done)
        record_finish(trials, record, fixer);
    if (record->err.code < 0)
        return error_set(err, record->err.code, "%s", record->err.message);
    *ret_trial = &record->trial;
    return 0;
}

/* The unpatched commit runs after the patch's pass, so it also shows a failure that has gone away by itself. */
static void confirmation_run(Trials *trials, Confirmation *confirmation, const char *fixer) {
    const Workspace *workspace = trials->workspace;
    SCOPED(memory_release)
    char *control = xformat("control %s", fixer), *second = xformat("confirm %s", fixer),
         *third = xformat("confirm %s again", fixer);
    Rerun runs[] = {
        {workspace, &workspace->spec.commit, .part = control},
        {workspace, &confirmation->commit, .part = second},
        {workspace, &confirmation->commit, .part = third},
    };

    verify_together(runs, COUNT_OF(runs));
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        if (runs[i].err.code < 0)
            confirmation->err = runs[i].err;
        else if (i > 0 && runs[i].verification.verdict != VERDICT_PASSED)
            verification_set(&confirmation->verification, runs[i].verification.verdict,
                             "it passed once, but not again: %.470s", runs[i].verification.reason);
    }
    if (runs[0].err.code >= 0 && runs[0].verification.verdict == VERDICT_PASSED) {
        trials->flaky = true;
        verification_set(&confirmation->verification, VERDICT_FAILED, "the check has now passed without any patch too");
    }
}

/* Returns it locked. */
static Confirmation *confirmation_claim(Trials *trials, const ObjectId *commit) {
    pthread_mutex_lock(&trials->lock);
    Confirmation *found = trials->confirmations;
    while (found && !text_equal(found->commit.hex, commit->hex))
        found = found->next;
    if (!found) {
        found = xalloc(sizeof *found);
        *found = (Confirmation){*commit, PTHREAD_MUTEX_INITIALIZER, .verification.verdict = VERDICT_PASSED,
                                .next = trials->confirmations};
        trials->confirmations = found;
    }
    pthread_mutex_unlock(&trials->lock);
    pthread_mutex_lock(&found->lock);
    return found;
}

int trials_confirm(Trials *trials, const Failure *failure, const ObjectId *commit, const char *fixer,
                   Verification *verification, Error *err) {
    if (failure->steady || verification->verdict != VERDICT_PASSED)
        return 0;
    Confirmation *confirmation = confirmation_claim(trials, commit);
    if (!confirmation->done)
        confirmation_run(trials, confirmation, fixer);
    confirmation->done = true;
    pthread_mutex_unlock(&confirmation->lock);

    if (confirmation->err.code < 0)
        return error_set(err, confirmation->err.code, "%s", confirmation->err.message);
    if (confirmation->verification.verdict != VERDICT_PASSED)
        *verification = confirmation->verification;
    return 0;
}

bool trials_found_flaky(Trials *trials) {
    return trials->flaky;
}
