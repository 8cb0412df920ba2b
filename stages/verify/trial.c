#include "stages/verify/trial.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/text.h"
#include "stages/common/parallel.h"
#include "stages/prepare/workspace.h"
#include "stages/verify/check.h"

/* All that is known of one tree. Whoever holds a lock does the work, and the others wait for that. */
typedef struct Record {
    pthread_mutex_t trial_lock, confirmation_lock;
    Trial trial; /* Its commit is "" until it has run. */
    Verification confirmation;
    bool confirmed;
    bool confirmed_quickly, doubted; /* The last: its quick confirmation did not agree. */
    QuickRun quick;                  /* Zeroed until it has run. */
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

static int commit_make(const Trials *trials, Repo *repo, const Patch *patch, CommitInfo *ret_commit, Error *err) {
    ObjectId id;

    int r = patch_commit(repo, &trials->workspace->spec.commit, patch, "Mend the failing check\n", &id, err);
    if (r >= 0)
        r = repo_commit(repo, id.hex, ret_commit, err);
    return r < 0 ? error_add(err, r, "cannot commit the patch") : 0;
}

static QuickCheck *quick_of(const Trials *trials) {
    return trials->failure ? trials->failure->quick : NULL;
}

QuickAnswer trials_try_quickly(Trials *trials, Repo *repo, const Patch *patch, const char *fixer,
                               Verification *ret_verification) {
    SCOPED(memory_release) char *part = xformat("try %s", fixer);
    CommitInfo commit;

    if (!quick_check_is_usable(quick_of(trials)) ||
        commit_make(trials, repo, patch, &commit, IGNORE_ERROR("its trial says why")) < 0)
        return QUICK_UNCLEAR;
    Record *record = record_of(trials, &commit.tree);
    HOLD(&record->trial_lock);
    if (*record->trial.commit.hex)
        return QUICK_UNCLEAR;
    if (!record->quick.quick) {
        record->quick = (QuickRun){quick_of(trials), &commit.id, .part = part};
        quick_runs(&record->quick, 1, 1);
    }
    if (ret_verification)
        *ret_verification = record->quick.verification;
    return record->quick.answer;
}

/* Where the first run built something, luck may lie in what it built, and the reruns then told nothing. So there are
 * three runs without the patch, which build again what the patch would. */
enum { CONTROL_LIMIT = 3 };

static size_t controls_needed(const Trials *trials) {
    return quick_check_reused_build(quick_of(trials)) ? CONTROL_LIMIT : 1;
}

static void quick_confirmation_run(Trials *trials, Record *record, const char *fixer) {
    const WorkspaceSpec *spec = &trials->workspace->spec;
    SCOPED(memory_release) char *control = xformat("control %s", fixer), *again = xformat("confirm %s", fixer);
    SCOPED(strings_release) Strings changed = {0};
    QuickRun runs[2 + CONTROL_LIMIT];
    size_t count = 0;

    if (trials->failure->steady || !quick_check_is_usable(quick_of(trials)) || record->confirmed_quickly ||
        record->doubted ||
        commit_changes(spec, &record->trial.commit, &changed, &(bool){true}, IGNORE_ERROR("full runs will do")) < 0)
        return;
    for (int passes = record->quick.answer == QUICK_PASSED; passes < 2; passes++)
        runs[count++] = (QuickRun){quick_of(trials), &record->trial.commit, .part = again};
    for (size_t i = 0; i < controls_needed(trials); i++)
        runs[count++] = (QuickRun){quick_of(trials), &spec->commit, control, .touched = &changed};
    quick_runs(runs, count, machine_width(0));
    for (size_t i = 0; i < count; i++)
        record->doubted |= runs[i].touched ? runs[i].answer < QUICK_SAME : runs[i].answer != QUICK_PASSED;
    record->confirmed_quickly = !record->doubted;
}

typedef struct Proof {
    Trials *trials;
    Record *record;
    const char *fixer;
} Proof;

/* A patch that has passed a quick run will most likely need its confirmation, so that runs beside the proof. */
static void proof_work(void *userdata, size_t index) {
    const Proof *proof = userdata;
    Record *record = proof->record;
    Trial *trial = &record->trial;
    SCOPED(memory_release) char *part = xformat("verify %s", proof->fixer);

    if (index > 0)
        quick_confirmation_run(proof->trials, record, proof->fixer);
    else
        record->trial_err.code = verify_observe(proof->trials->workspace, &trial->commit, part, &trial->verification,
                                                &trial->evidence, &record->trial_err);
}

static void proof_run(Trials *trials, Record *record, const char *fixer) {
    const Trial *trial = &record->trial;
    QuickAnswer answer = record->quick.answer;

    parallel_run(answer == QUICK_PASSED ? 2 : 1, 2, proof_work, &(Proof){trials, record, fixer});
    if (record->trial_err.code >= 0 &&
        (trial_passed(trial)
             ? answer >= QUICK_SAME
             : answer == QUICK_PASSED &&
                   evidence_has_fingerprint(&trial->evidence, &trial->verification, trials->failure->fingerprint)))
        quick_check_drop(quick_of(trials), fixer);
}

int trials_run(Trials *trials, Repo *repo, const Patch *patch, const char *fixer, const Trial **ret_trial, Error *err) {
    CommitInfo commit;

    int r = commit_make(trials, repo, patch, &commit, err);
    if (r < 0)
        return r;

    if (trials->whole) {
        SCOPED(patch_release) Patch sum = {0};
        r = patch_between(repo, &trials->whole->workspace->spec.commit, &commit.id, &sum, err);
        return r < 0 ? r : trials_run(trials->whole, repo, &sum, fixer, ret_trial, err);
    }
    Record *record = record_of(trials, &commit.tree);
    Trial *trial = &record->trial;
    HOLD(&record->trial_lock);
    if (!*trial->commit.hex) {
        trial->commit = commit.id;
        proof_run(trials, record, fixer);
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
    if (!record->recording && first)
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
    Rerun runs[2 + CONTROL_LIMIT] = {
        {workspace, &record->trial.commit, .part = second},
        {workspace, &record->trial.commit, .part = third},
    };
    size_t count = 2;
    bool control_passed = false;

    for (size_t i = 0; i < controls_needed(trials); i++)
        runs[count++] = (Rerun){workspace, &workspace->spec.commit, .part = control};
    verify_together(runs, count);
    record->confirmed = true;
    record->confirmation.verdict = VERDICT_PASSED;
    for (size_t i = 0; i < count; i++) {
        if (runs[i].err.code < 0)
            record->confirmation_err = runs[i].err;
        else if (i >= 2)
            control_passed |= runs[i].verification.verdict == VERDICT_PASSED;
        else if (runs[i].verification.verdict != VERDICT_PASSED)
            verification_set(&record->confirmation, runs[i].verification.verdict,
                             "it passed once, but not again: %.470s", runs[i].verification.reason);
    }
    if (control_passed) {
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
    if (failure == trials->failure && !record->confirmed)
        quick_confirmation_run(trials, record, fixer);
    if (record->confirmed_quickly)
        return 0;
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
