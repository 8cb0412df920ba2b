#include "stages/culprit/culprit.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/quantity.h"
#include "base/text.h"
#include "git/mirror.h"
#include "stages/culprit/bisect.h"
#include "stages/culprit/reversal.h"
#include "stages/report.h"
#include "stages/workspace.h"

enum { DIFF_LIMIT = 16 * 1024, FILES_LIMIT = 100 };

struct Inquiry {
    const Workspace *workspace;
    const Failure *failure;
    const json_t *memory;
    Trials *trials;
    pthread_mutex_t lock; /* Held throughout the search. */
    atomic_bool done;
    json_t *culprit;
    Reversal reversal;
};

typedef struct Search {
    Inquiry *inquiry;
    Repo *repo;
    Probes probes;
    Bisect bisect;
    ObjectId remembered; /* The last green commit, or "". */
    uint64_t bisect_usec;
} Search;

static void search_release(Search *search) {
    bisect_release(&search->bisect);
    repo_release(&search->repo);
}

Inquiry *inquiry_new(const Workspace *workspace, const Failure *failure, const json_t *memory, Trials *trials) {
    Inquiry *inquiry = xalloc(sizeof *inquiry);

    *inquiry = (Inquiry){workspace, failure, memory, trials, .lock = PTHREAD_MUTEX_INITIALIZER};
    return inquiry;
}

void inquiry_free(Inquiry *inquiry) {
    json_decref(inquiry->culprit);
    reversal_release(&inquiry->reversal);
    free(inquiry);
}

/* Without a last green commit, the place where the branch left its base is the best guess. */
static int search_open(Search *search, Error *err) {
    const Inquiry *inquiry = search->inquiry;
    const WorkspaceSpec *spec = &inquiry->workspace->spec;
    const char *base_ref = json_get_text(inquiry->memory, "base_ref");
    CommitInfo failing, green;
    ObjectId trusted = {0};

    int r = repo_open(repo_path(spec->repo), &search->repo, err);
    if (r >= 0)
        r = repo_commit(search->repo, spec->commit.hex, &failing, err);
    if (r < 0)
        return r;
    if (repo_commit(search->repo, json_get_label(inquiry->memory, "last_green"), &green, &(Error){0}) >= 0)
        trusted = search->remembered = green.id;
    else if (base_ref)
        (void) mirror_tip(search->repo, base_ref, &trusted, &(Error){0});
    probes_start(&search->probes, inquiry->workspace, inquiry->failure, &failing);
    search->bisect = (Bisect){.probes = &search->probes, .repo = search->repo};
    return bisect_open(&search->bisect, &spec->commit, *trusted.hex ? &trusted : NULL, true, err);
}

static int drift_declare(Inquiry *inquiry, const char *evidence, Error *err) {
    json_object_set_new(inquiry->culprit, "drift", json_true());
    return error_set(err, -ENOENT, "%s, so something outside the repository changed", evidence);
}

static int drift_check(const Search *search, Error *err) {
    const CommitInfo *anchor = &search->bisect.line.items[search->bisect.anchor].info;

    if (!text_equal(anchor->id.hex, search->remembered.hex) || probes_outcome(&search->probes, anchor) != PROBE_ALIKE)
        return 0;
    SCOPED(memory_release)
    char *evidence = xformat("%.12s passed before and now fails in the same way", anchor->id.hex);
    return drift_declare(search->inquiry, evidence, err);
}

static int no_green_explain(const Search *search, Error *err) {
    const History *line = &search->bisect.line;
    const HistoryCommit *oldest = &line->items[line->count - 1];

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

static int green_find(Search *search, Error *err) {
    Bisect *bisect = &search->bisect;

    int r = bisect->anchor == 0 ? drift_check(search, err) : 0;
    if (r >= 0)
        r = bisect_confirm(bisect, err);
    if (r < 0 || bisect_green(bisect))
        return r;
    r = drift_check(search, err);
    if (r >= 0)
        r = bisect_gallop(bisect, err);
    return r < 0 || bisect_green(bisect) ? r : no_green_explain(search, err);
}

static int suspect_find(Search *search, BisectGoal goal, HistoryCommit *ret_commit, Error *err) {
    uint64_t start = monotonic_usec();

    int r = search->repo ? 0 : search_open(search, err);
    if (r >= 0 && !bisect_green(&search->bisect))
        r = green_find(search, err);
    if (r >= 0)
        r = bisect_narrow(&search->bisect, goal, ret_commit, err);
    search->bisect_usec += monotonic_usec() - start;
    return r;
}

/* The first red commit may fail in another way. Either the failure changed its looks since, and undoing that commit
 * passes, or it had a fault of its own, and the culprit is where today's failure began. */
static int search_run(Search *search, Error *err) {
    Inquiry *inquiry = search->inquiry;
    PatchShrink shrink = {inquiry->workspace, inquiry->failure, inquiry->trials, "culprit", NULL};
    Reversal *reversal = &inquiry->reversal;
    HistoryCommit suspect;

    if (json_get_bool(inquiry->memory, "drift"))
        return drift_declare(inquiry, "this commit passes with the packages that were installed earlier", err);
    int r = suspect_find(search, BISECT_ANY_FAILURE, &suspect, err);
    if (r < 0)
        return r;
    reversal_of_commit(&shrink, search->repo, &suspect, reversal);
    if (!reversal->passes && probes_outcome(&search->probes, &suspect.info) != PROBE_ALIKE &&
        suspect_find(search, BISECT_SAME_FAILURE, &suspect, &(Error){0}) >= 0)
        reversal_of_commit(&shrink, search->repo, &suspect, reversal);

    const ObjectId *green = &bisect_green(&search->bisect)->info.id;
    if (!reversal->passes)
        reversal_widen(&shrink, search->repo, green, reversal);
    json_set_text(inquiry->culprit, "last_green", green->hex);
    return 0;
}

static void hunks_describe(const Patch *guilty, json_t *culprit) {
    SCOPED(buffer_release) Buffer diff = {0};
    json_t *files = json_array();

    for (size_t i = 0; i < guilty->count && i < FILES_LIMIT; i++) {
        json_array_append_new(files, json_text(guilty->files[i].path));
        if (diff.size <= DIFF_LIMIT)
            (void) patch_format(&(Patch){&guilty->files[i], 1}, &diff, &(Error){0});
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
}

char *culprit_label(const json_t *culprit) {
    const char *commit = json_get_text(culprit, "commit"), *subject = json_get_label(culprit, "subject");
    SCOPED(memory_release) char *printable = text_printable(subject, strlen(subject), false);

    return commit ? xformat("%.12s (%s)", commit, printable) : xstrdup("an uncommitted change");
}

static void inquiry_hold(Inquiry *inquiry) {
    SCOPED(search_release) Search search = {.inquiry = inquiry};
    Error err = {0};

    inquiry->culprit = json_object();
    if (search_run(&search, &err) < 0) {
        json_set_text(inquiry->culprit, "reason", err.message);
    } else {
        culprit_describe(&inquiry->reversal, inquiry->culprit);
        SCOPED(memory_release) char *label = culprit_label(inquiry->culprit);
        report_note("The failure began with %s.", label);
    }
    json_set_int(inquiry->culprit, "runs", (int64_t) search.probes.runs);
    json_set_int(inquiry->culprit, "bisect_msec", (int64_t) (search.bisect_usec / USEC_PER_MSEC));
    inquiry->done = true;
}

const json_t *inquiry_culprit(Inquiry *inquiry) {
    pthread_mutex_lock(&inquiry->lock);
    if (!inquiry->done)
        inquiry_hold(inquiry);
    pthread_mutex_unlock(&inquiry->lock);
    return inquiry->culprit;
}

const json_t *inquiry_peek(Inquiry *inquiry) {
    return inquiry->done ? inquiry->culprit : NULL;
}

const Patch *inquiry_reversal(Inquiry *inquiry) {
    (void) inquiry_culprit(inquiry);
    return &inquiry->reversal.patch;
}
