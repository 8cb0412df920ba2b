#include "stages/trial.h"

#include <pthread.h>

#include "base/text.h"
#include "stages/workspace.h"

typedef struct Record {
    Trial trial;
    Error err;
    bool done;
    struct Record *next;
} Record;

struct Trials {
    const Workspace *workspace;
    pthread_mutex_t lock;
    pthread_cond_t finished;
    Record *records;
};

Trials *trials_new(const Workspace *workspace) {
    Trials *trials = xalloc(sizeof *trials);

    *trials = (Trials){workspace, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL};
    return trials;
}

void trials_free(Trials *trials) {
    while (trials->records) {
        SCOPED(memory_release) Record *record = trials->records;
        trials->records = record->next;
        evidence_release(&record->trial.evidence);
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

int trials_confirm(Trials *trials, const Failure *failure, const ObjectId *commit, const char *fixer,
                   Verification *verification, Error *err) {
    (void) trials, (void) failure, (void) commit, (void) fixer, (void) verification, (void) err;
    return 0;
}

bool trials_found_flaky(Trials *trials) {
    (void) trials;
    return false;
}
