#include "stages/culprit/culprit.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/quantity.h"
#include "base/text.h"
#include "git/remote/mirror.h"
#include "stages/common/job_events.h"
#include "stages/culprit/bisect.h"
#include "stages/culprit/reversal.h"
#include "stages/prepare/workspace.h"

enum { DIFF_LIMIT = 16 * 1024, FILES_LIMIT = 100, SUSPECT_LIMIT = 3 };

struct CulpritSearch {
    const Workspace *workspace;
    const Failure *failure;
    const RepairHistory *history;
    Trials *trials;
    pthread_mutex_t lock; /* Held throughout the search. */
    atomic_bool done;
    json_t *culprit;
    Reversal reversal;

    /* While it searches */
    Repo *repo;
    Probes probes;
    Bisect bisect;
    ObjectId remembered;     /* The last green commit, or "". */
    const CommitInfo *green; /* The newest that passed when a suspect was found. */
    uint64_t bisect_usec;
};

CulpritSearch *culprit_search_new(const FailingState *state, const RepairHistory *history) {
    CulpritSearch *search = xalloc(sizeof *search);

    *search =
        (CulpritSearch){state->workspace, state->failure, history, state->trials, .lock = PTHREAD_MUTEX_INITIALIZER};
    return search;
}

void culprit_search_free(CulpritSearch *search) {
    json_decref(search->culprit);
    reversal_release(&search->reversal);
    free(search);
}

/* Without a last green commit, the place where the branch left its base is the best guess. */
static int search_open(CulpritSearch *search, Error *err) {
    const WorkspaceSpec *spec = &search->workspace->spec;
    const char *base_ref = search->history->base_ref;
    CommitInfo failing, green;
    ObjectId trusted = {0};

    int r = repo_open(repo_path(spec->repo), &search->repo, err);
    if (r >= 0)
        r = repo_commit(search->repo, spec->commit.hex, &failing, err);
    if (r < 0)
        return r;
    if (repo_commit(search->repo, search->history->last_green ?: "", &green, IGNORE_ERROR("there may be none")) >= 0)
        trusted = search->remembered = green.id;
    else if (base_ref)
        (void) mirror_tip(search->repo, base_ref, &trusted, IGNORE_ERROR("it is only a guess"));
    probes_start(&search->probes, search->workspace, search->repo, search->failure, &failing);
    search->bisect = (Bisect){.probes = &search->probes, .repo = search->repo};
    return bisect_open(&search->bisect, &spec->commit, *trusted.hex ? &trusted : NULL, true, err);
}

static int drift_declare(CulpritSearch *search, const char *evidence, Error *err) {
    json_object_set_new(search->culprit, "drift", json_true());
    return error_set(err, -ENOENT, "%s, so something outside the repository changed", evidence);
}

static int wrong_packages_explain(const CulpritSearch *search, const ObjectId *commit, Error *err) {
    return error_set(err, -ENOENT, "%.12s asks for other packages than the checkout has installed, and %s", commit->hex,
                     search->probes.installed.obstacle);
}

/* A failure with another commit's packages says nothing about this one. */
static int wrong_packages_check(const CulpritSearch *search, const CommitInfo *commit, Error *err) {
    const Probe *probe = probes_find(&search->probes, commit);

    return probe && probe->wrong_packages && probe->outcome != PROBE_PASSED
               ? wrong_packages_explain(search, &commit->id, err)
               : 0;
}

static int drift_check(CulpritSearch *search, Error *err) {
    const CommitInfo *anchor = &search->bisect.line.items[search->bisect.anchor].info;

    if (!text_equal(anchor->id.hex, search->remembered.hex) || probes_outcome(&search->probes, anchor) != PROBE_ALIKE)
        return 0;
    int r = wrong_packages_check(search, anchor, err);
    if (r >= 0)
        r = probes_prove(&search->probes, probes_find(&search->probes, anchor), NULL, err);
    if (r >= 0 && !search->failure->steady)
        r = probes_repeat(&search->probes, anchor, err);
    if (r < 0 || probes_outcome(&search->probes, anchor) == PROBE_PASSED)
        return r;
    SCOPED(memory_release)
    char *evidence = xformat("%.12s passed before and now fails in the same way", anchor->id.hex);
    return drift_declare(search, evidence, err);
}

static int no_green_explain(const CulpritSearch *search, Error *err) {
    const History *line = &search->bisect.line;
    const HistoryCommit *oldest = &line->items[line->count - 1];

    for (size_t i = 1; i < line->count; i++)
        if (wrong_packages_check(search, &line->items[i].info, err) < 0)
            return -ENOENT;
    if (oldest->cut)
        return error_set(err, -ENOENT, "the history is shallow, and no commit that was tried passes, back to %.12s",
                         oldest->info.id.hex);
    if (line->count == 1)
        return error_set(err, -ENOENT, "there is no earlier commit to compare with");
    if (!*oldest->info.parent.hex)
        return error_set(err, -ENOENT,
                         "it seems never to have been green: no commit that was tried passes, back to the first");
    return error_set(err, -ENOENT, "no commit that was tried passes, back to %.12s, %zu commits ago",
                     oldest->info.id.hex, line->count - 1);
}

static int green_find(CulpritSearch *search, Error *err) {
    Bisect *bisect = &search->bisect;

    int r = bisect->anchor == 0 ? drift_check(search, err) : 0;
    if (r >= 0)
        r = bisect_confirm(bisect, err);
    if (r < 0 || bisect_green(bisect))
        return r;
    r = drift_check(search, err);
    if (r >= 0)
        r = bisect_gallop(bisect, err);
    const Probe *oldest = NULL;
    for (size_t i = 1; r >= 0 && !bisect_green(bisect) && i < bisect->line.count; i++) {
        const Probe *probe = probes_find(&search->probes, &bisect->line.items[i].info);
        oldest = probe && probe->quick ? probe : oldest;
    }
    if (oldest)
        r = probes_prove(&search->probes, oldest, NULL, err);
    return r < 0 || bisect_green(bisect) ? r : no_green_explain(search, err);
}

static int suspect_find(CulpritSearch *search, BisectGoal goal, HistoryCommit *ret_commit, Error *err) {
    uint64_t start = monotonic_usec();

    int r = search->repo ? 0 : search_open(search, err);
    if (r >= 0 && !bisect_green(&search->bisect))
        r = green_find(search, err);
    if (r >= 0)
        r = bisect_narrow(&search->bisect, goal, ret_commit, err);
    if (r >= 0)
        search->green = &bisect_green(&search->bisect)->info;
    if (r >= 0)
        r = wrong_packages_check(search, &ret_commit->info, err);
    search->bisect_usec += monotonic_usec() - start;
    return r;
}

static int flakiness_declare(const char *what, Error *err) {
    return error_set(err, -ENOENT, "%s did not end in the same way each time it ran, so the check is flaky", what);
}

static const Probe *parent_probe(const CulpritSearch *search, const HistoryCommit *commit) {
    CommitInfo parent;

    return repo_commit(search->repo, commit->info.parent.hex, &parent, IGNORE_ERROR("there may be none")) < 0
               ? NULL
               : probes_find(&search->probes, &parent);
}

/* For a suspect whose reversal does not pass. Returns 0 if it has now passed itself, so the search can go on. */
static int boundary_confirm(CulpritSearch *search, const HistoryCommit *suspect, Error *err) {
    const Probe *sides[] = {probes_find(&search->probes, &suspect->info), parent_probe(search, suspect)};

    int proved = probes_prove(&search->probes, sides[0], sides[1], err);
    if (proved < 0)
        return proved;
    if (!sides[1] || (search->failure->steady && sides[0]->outcome == PROBE_ALIKE))
        return 1;
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        SCOPED(memory_release) char *name = xstrndup(sides[i]->commit.id.hex, 12);
        int r = probes_repeat(&search->probes, &sides[i]->commit, err);
        if (r < 0 || sides[0]->outcome == PROBE_PASSED)
            return r < 0 ? r : 0;
        /* If it only failed once in another way, its parent's passes are still what counts. */
        if (r == 0 && (i > 0 || sides[0]->outcome != PROBE_ALIKE))
            return flakiness_declare(name, err);
    }
    return 1;
}

/* With no reversal to show for it, a culprit must have this failure, and its parent must be known not to. */
static int boundary_check(const CulpritSearch *search, const HistoryCommit *suspect, Error *err) {
    const Probe *parent = parent_probe(search, suspect);

    if (probes_outcome(&search->probes, &suspect->info) != PROBE_ALIKE)
        return error_set(err, -ENOENT, "%.12s is the first commit to fail, but in another way", suspect->info.id.hex);
    if (!parent || parent->untested)
        return error_set(err, -ENOENT, "%.12s has this failure, and the commit before it could not be tested",
                         suspect->info.id.hex);
    return wrong_packages_check(search, &parent->commit, err);
}

/* The runs are those that `revert`'s candidate needs anyway. */
static int reversal_confirm(CulpritSearch *search, Error *err) {
    const Reversal *reversal = &search->reversal;
    Installed *installed = &search->probes.installed;
    Verification verification = {.verdict = VERDICT_PASSED};
    const Trial *trial = NULL;

    int r = installed_differs(installed, &reversal->commit.info.id, err);
    if (r > 0 && !installed_afresh(installed))
        return wrong_packages_explain(search, &reversal->commit.info.id, err);
    if (r >= 0)
        r = trials_run(search->trials, search->repo, &reversal->patch, "culprit", &trial, err);
    if (r >= 0 && !trial_passed(trial))
        return error_set(err, -EAGAIN, "the suspect's reversal passes only a quick run");
    if (r >= 0)
        r = trials_confirm(search->trials, search->failure, &trial->tree, "culprit", &verification, err);
    return r < 0 || verification.verdict == VERDICT_PASSED ? r : flakiness_declare("the suspect's reversal", err);
}

/* The first red commit may fail in another way. Either the failure changed its looks since, and undoing that commit
 * passes, or it had a fault of its own, and the culprit is where today's failure began. Returns 0 if the suspect had
 * failed only by chance. */
static int suspect_try(CulpritSearch *search, const PatchShrink *shrink, Error *err) {
    Reversal *reversal = &search->reversal;
    HistoryCommit suspect;

    int r = suspect_find(search, BISECT_ANY_FAILURE, &suspect, err);
    if (r < 0)
        return r;
    reversal_of_commit(shrink, search->repo, &suspect, reversal);
    if (!reversal->passes && probes_outcome(&search->probes, &suspect.info) != PROBE_ALIKE &&
        suspect_find(search, BISECT_SAME_FAILURE, &suspect, IGNORE_ERROR("the first suspect stays")) >= 0)
        reversal_of_commit(shrink, search->repo, &suspect, reversal);
    /* With quick runs, that is cheaper than making sure of the suspect. */
    if (!reversal->passes && reversal->submodules.count == 0 && quick_check_is_usable(search->failure->quick))
        reversal_widen(shrink, search->repo, &search->green->id, reversal);
    return reversal->passes ? 1 : boundary_confirm(search, &reversal->commit, err);
}

static int search_run(CulpritSearch *search, Error *err) {
    PatchShrink shrink = {search->workspace, search->failure, search->trials, "culprit", .quickly = true};
    Reversal *reversal = &search->reversal;
    int r = 0;

    if (search->history->drift)
        return drift_declare(search, "this commit passes with the packages that were installed earlier", err);
    for (int suspects = 0; r == 0 && suspects < SUSPECT_LIMIT; suspects++)
        r = suspect_try(search, &shrink, err);
    if (r <= 0)
        return r < 0 ? r : flakiness_declare("each suspect", err);

    const ObjectId *green = &search->green->id;
    /* Whatever else could be undone in place of a submodule's move is not what broke the check. */
    if (!reversal->passes && reversal->submodules.count == 0 && !quick_check_is_usable(search->failure->quick))
        reversal_widen(&shrink, search->repo, green, reversal);
    r = reversal->passes ? reversal_confirm(search, err) : boundary_check(search, &reversal->commit, err);
    const Probe *nearest = probes_find(&search->probes, search->green);
    const char *known = nearest->quick || nearest->outcome != PROBE_PASSED ? search->remembered.hex : green->hex;
    if (r >= 0 && *known)
        json_set_text(search->culprit, "last_green", known);
    return r;
}

static void hunks_describe(const Patch *guilty, json_t *culprit) {
    SCOPED(buffer_release) Buffer diff = {0};
    json_t *files = json_array();

    for (size_t i = 0; i < guilty->count && i < FILES_LIMIT; i++) {
        json_array_append_new(files, json_text(guilty->files[i].path));
        if (diff.size <= DIFF_LIMIT)
            (void) patch_format(&(Patch){&guilty->files[i], 1}, &diff, IGNORE_ERROR("the file is still named"));
    }
    if (diff.size > DIFF_LIMIT || guilty->count > FILES_LIMIT) {
        size_t size = diff.size < DIFF_LIMIT ? diff.size : DIFF_LIMIT;
        const char *line_end = memrchr(buffer_text(&diff), '\n', size);
        diff.size = line_end ? (size_t) (line_end - diff.data) + 1 : 0;
        buffer_puts(&diff, "[The rest is left out.]\n");
    }
    json_object_set_new(culprit, "files", files);
    json_object_set_new(culprit, "diff", json_textn(buffer_text(&diff), diff.size));
}

static void culprit_describe(const Reversal *reversal, json_t *culprit) {
    const HistoryCommit *commit = &reversal->commit;

    json_set_text(culprit, "commit", commit->uncommitted ? NULL : commit->info.id.hex);
    json_set_text(culprit, "subject", commit->info.subject);
    json_set_text(culprit, "author", commit->uncommitted ? "" : commit->author);
    json_object_set_new(culprit, "reversal", json_boolean(reversal->passes));
    if (*reversal->note)
        json_set_text(culprit, "note", reversal->note);
    hunks_describe(&reversal->guilty, culprit);
    for (size_t i = 0; !reversal->passes && i < reversal->submodules.count; i++)
        if (json_array_size(json_object_get(culprit, "files")) < FILES_LIMIT)
            json_array_append_new(json_object_get(culprit, "files"), json_text(reversal->submodules.items[i]));
}

char *culprit_label(const json_t *culprit) {
    const char *commit = json_get_text(culprit, "commit"), *subject = json_get_label(culprit, "subject");
    SCOPED(memory_release) char *printable = text_printable(subject, strlen(subject), false);

    return commit ? xformat("%.12s (%s)", commit, printable) : xstrdup("an uncommitted change");
}

static void search_close(CulpritSearch *search) {
    json_set_int(search->culprit, "runs", json_get_int(search->culprit, "runs") + (int64_t) search->probes.runs);
    bisect_release(&search->bisect);
    probes_release(&search->probes);
    repo_release(&search->repo);
}

static void culprit_find(CulpritSearch *search) {
    Error err = {0};

    search->culprit = json_object();
    int r = search_run(search, &err);
    if (r == -EAGAIN) {
        quick_check_drop(search->failure->quick, "culprit");
        search_close(search);
        err = (Error){0};
        r = search_run(search, &err);
    }
    if (r < 0) {
        json_set_text(search->culprit, "reason", err.message);
        reversal_release(&search->reversal);
    } else {
        culprit_describe(&search->reversal, search->culprit);
        SCOPED(memory_release) char *label = culprit_label(search->culprit);
        job_note("The failure began with %s.", label);
    }
    json_set_int(search->culprit, "bisect_msec", (int64_t) (search->bisect_usec / USEC_PER_MSEC));
    search_close(search);
    search->done = true;
}

const json_t *culprit_search_culprit(CulpritSearch *search) {
    HOLD(&search->lock);
    if (!search->done)
        culprit_find(search);
    return search->culprit;
}

const json_t *culprit_search_peek(CulpritSearch *search) {
    return search->done ? search->culprit : NULL;
}

const Patch *culprit_search_reversal(CulpritSearch *search) {
    (void) culprit_search_culprit(search);
    return &search->reversal.patch;
}
