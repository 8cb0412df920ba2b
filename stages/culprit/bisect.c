/* A round's probes cut the remaining commits into parts of equal chance, not of equal length. So when the failure names
 * a file that one commit changed, the first round tries that commit and its parent, and a wrong guess costs one round.
 */
#include "stages/culprit/bisect.h"

#include <stdio.h>

#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/interrupt.h"
#include "stages/common/parallel.h"
#include "stages/common/paths.h"
#include "stages/culprit/cut.h"
#include "stages/prepare/workspace.h"

enum { LINE_LIMIT = 1024, GALLOP_LIMIT = 256, HINT_CROWD = 8 };

#define UNLIKELY 0.1  /* A commit that changes nothing but prose, or nothing in the project's folder. */
#define HINT_ODDS 2.5 /* Of all commits that the failure points at, against the rest. */

static ProbeOutcome outcome_at(const Bisect *bisect, size_t index) {
    return probes_outcome(bisect->probes, &bisect->line.items[index].info);
}

static void queue_at(Bisect *bisect, size_t index) {
    if (bisect->line.items && index < bisect->line.count)
        probes_queue(bisect->probes, &bisect->line.items[index].info);
}

/* Sets the commit's chance without hints, and returns how strongly the failure points at it. */
static double commit_weigh(Bisect *bisect, size_t index) {
    const CommitInfo *commit = &bisect->line.items[index].info;
    SCOPED(strings_release) Strings paths = {0};
    double pointed = 0;

    bisect->chances[index] = UNLIKELY;
    (void) repo_changes(bisect->repo, &commit->parent, &commit->id, &paths, IGNORE_ERROR("it is only a hint"));
    FOR_EACH_STRING (path, &paths) {
        if (!path_below(path, bisect->probes->workspace->prefix))
            continue;
        if (!path_is_prose(path))
            bisect->chances[index] = 1;
        Mention mention = failure_mentions(bisect->probes->failure, path);
        double strength = mention == MENTION_NONE ? 0 : mention == MENTION_NAME && !path_is_test(path) ? 2 : 1;
        pointed = strength > pointed ? strength : pointed;
    }
    return pointed;
}

static void line_weigh(Bisect *bisect) {
    size_t count = bisect->anchor ?: bisect->line.count - 1, rank = 0;
    SCOPED(memory_release) double *pointed = xalloc((count + 1) * sizeof *pointed);
    double plain = 0, hinted = 0;

    bisect->chances = xalloc(bisect->line.count * sizeof *bisect->chances);
    bisect->hint = SIZE_MAX;
    for (size_t i = 0; i < bisect->line.count; i++)
        bisect->chances[i] = 1;
    for (size_t i = 0; i < count; i++) {
        pointed[i] = commit_weigh(bisect, i);
        plain += bisect->chances[i];
        if (pointed[i] <= 0)
            continue;
        hinted += pointed[i] /= (double) ++rank;
        if (bisect->hint == SIZE_MAX || pointed[i] > pointed[bisect->hint])
            bisect->hint = i;
    }
    /* A file that most of a long line of commits changed points at none of them. */
    if (rank > HINT_CROWD && rank > count / 2)
        bisect->hint = SIZE_MAX;
    for (size_t i = 0; bisect->hint != SIZE_MAX && i < count; i++)
        bisect->chances[i] += pointed[i] / hinted * plain * HINT_ODDS;
    if (bisect->line.items->uncommitted)
        bisect->hint = 0;
}

int bisect_open(Bisect *bisect, const ObjectId *tip, const ObjectId *trusted, bool beyond, Error *err) {
    SCOPED(history_release) History since = {0};

    int r = trusted ? history_read(bisect->repo, tip, trusted, HISTORY_FIRST_PARENTS, LINE_LIMIT, &since, err) : 0;
    size_t depth = (beyond || !trusted) && since.count < GALLOP_LIMIT ? GALLOP_LIMIT : since.count;
    if (r >= 0)
        r = history_read(bisect->repo, tip, NULL, HISTORY_FIRST_PARENTS, depth + 1, &bisect->line, err);
    if (r < 0)
        return r;
    if (bisect->line.count == 0)
        return error_set(err, -ENOENT, "there is no commit %.12s", tip->hex);
    bisect->anchor = since.count < bisect->line.count ? since.count : 0;
    line_weigh(bisect);
    return 0;
}

void bisect_release(Bisect *bisect) {
    history_release(&bisect->line);
    free(MOVE(bisect->chances));
}

const HistoryCommit *bisect_green(const Bisect *bisect) {
    for (size_t i = 1; i < bisect->line.count; i++)
        if (outcome_at(bisect, i) == PROBE_PASSED)
            return &bisect->line.items[i];
    return NULL;
}

/* Fills the round with commits between two. Trying commit N tells whether the culprit is newer than N. */
static void cuts_queue(Bisect *bisect, size_t bad, size_t good) {
    size_t cuts = bisect->probes->width - bisect->probes->waiting;
    SCOPED(memory_release) bool *taken = xalloc(good + 1);
    double total = 0;

    for (size_t i = bad; i < good; i++)
        total += bisect->chances[i];
    for (size_t cut = 1; cut <= cuts; cut++) {
        double left = total * (double) cut / (double) (cuts + 1), least = 0;
        size_t best = 0;

        for (size_t i = bad + 1; i < good; i++) {
            left -= bisect->chances[i - 1];
            if (!taken[i] && outcome_at(bisect, i) == PROBE_UNTRIED && (best == 0 || left * left < least))
                best = i, least = left * left;
        }
        taken[best] = true;
        queue_at(bisect, best);
    }
}

/* The last green commit is run only if no newer one has passed in the first round. */
int bisect_confirm(Bisect *bisect, Error *err) {
    size_t bad = 0;

    if (bisect->hint != SIZE_MAX) {
        queue_at(bisect, bisect->hint + 1);
        queue_at(bisect, bisect->hint);
    } else if (bisect->anchor > HINT_CROWD) {
        cuts_queue(bisect, 0, bisect->anchor);
    }
    int r = probes_run(bisect->probes, err);
    if (r < 0 || bisect->anchor == 0 || bisect_green(bisect))
        return r;
    for (size_t i = 1; i < bisect->anchor; i++)
        bad = outcome_at(bisect, i) == PROBE_UNTRIED ? bad : i;
    queue_at(bisect, bisect->anchor);
    cuts_queue(bisect, bad, bisect->anchor);
    return probes_run(bisect->probes, err);
}

/* Queues commits between the first that fails in another way and the one before it that has this failure. */
static bool gap_queue(Bisect *bisect) {
    size_t bad = 0, other = 1;

    for (; other < bisect->line.count && outcome_at(bisect, other) != PROBE_OTHER; other++)
        bad = outcome_at(bisect, other) == PROBE_ALIKE ? other : bad;
    if (other < bisect->line.count && other > bad + 1)
        cuts_queue(bisect, bad, other);
    return bisect->probes->waiting > 0;
}

int bisect_gallop(Bisect *bisect, Error *err) {
    /* The small strides at the end are for a project that was green only for a while. */
    static const size_t strides[] = {1, 16, 40, 100, GALLOP_LIMIT, 4, 2, 8};
    size_t oldest = bisect->line.count - 1;

    /* Old commits often fail for their age, so a green one most likely lies just before this failure began. */
    for (size_t next = 0; !bisect_green(bisect) && (gap_queue(bisect) || next < COUNT_OF(strides));) {
        for (; next < COUNT_OF(strides) && bisect->probes->waiting < bisect->probes->width; next++)
            queue_at(bisect, strides[next] < oldest ? strides[next] : oldest);
        int r = probes_run(bisect->probes, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool outcome_is_good(ProbeOutcome outcome, BisectGoal goal) {
    return outcome == PROBE_PASSED || (outcome == PROBE_OTHER && goal == BISECT_SAME_FAILURE);
}

static int line_narrow(Bisect *bisect, BisectGoal goal, HistoryCommit *ret_commit, Error *err) {
    for (;;) {
        size_t bad = 0, good = 1;

        for (; good + 1 < bisect->line.count && !outcome_is_good(outcome_at(bisect, good), goal); good++)
            if (outcome_at(bisect, good) != PROBE_UNTRIED)
                bad = good;
        if (good == bad + 1) {
            *ret_commit = bisect->line.items[bad];
            return 0;
        }
        cuts_queue(bisect, bad, good);
        int r = probes_run(bisect->probes, err);
        if (r < 0)
            return error_add(err, r, "it is one of the %zu commits after %.12s, up to %.12s", good - bad,
                             bisect->line.items[good].info.id.hex, bisect->line.items[bad].info.id.hex);
    }
}

/* Returns 1 if it replaced the merge with a commit of the merged side. */
static int merge_enter(const Bisect *bisect, BisectGoal goal, HistoryCommit *commit, Error *err) {
    SCOPED(bisect_release) Bisect side = {.probes = bisect->probes, .repo = bisect->repo};

    int r = bisect_open(&side, &commit->merged, &commit->info.parent, false, err);
    if (r < 0 || side.anchor == 0)
        return r;
    queue_at(&side, 0);
    r = probes_run(side.probes, err);
    if (r < 0 || outcome_is_good(outcome_at(&side, 0), goal))
        return r;
    r = bisect_confirm(&side, err);
    if (r < 0 || !bisect_green(&side))
        return r;
    r = line_narrow(&side, goal, commit, err);
    return r < 0 ? r : 1;
}

int bisect_narrow(Bisect *bisect, BisectGoal goal, HistoryCommit *ret_commit, Error *err) {
    int r = line_narrow(bisect, goal, ret_commit, err);
    if (r < 0)
        return r;

    while (*ret_commit->merged.hex &&
           merge_enter(bisect, goal, ret_commit, IGNORE_ERROR("the merge is a true answer")) > 0)
        continue;
    return 0;
}

#define TIME_LIMIT_USEC (20 * USEC_PER_MINUTE)

enum { REPEATS = 2 };

void probes_start(Probes *probes, const Workspace *workspace, Repo *repo, const Failure *failure,
                  const CommitInfo *failing) {
    *probes = (Probes){
        .workspace = workspace,
        .failure = failure,
        .installed = {.workspace = workspace, .repo = repo},
        .width = checks_width(failure),
        .deadline_usec = monotonic_usec() + TIME_LIMIT_USEC,
        .items = {{.commit = *failing, .outcome = PROBE_ALIKE, .workspace = workspace}},
    };
}

void probes_release(Probes *probes) {
    installed_release(&probes->installed);
}

const Probe *probes_find(const Probes *probes, const CommitInfo *commit) {
    for (size_t i = 0; i <= probes->runs + probes->waiting && i <= PROBE_RUN_LIMIT; i++)
        if (text_equal(probes->items[i].commit.tree.hex, commit->tree.hex))
            return &probes->items[i];
    return NULL;
}

ProbeOutcome probes_outcome(const Probes *probes, const CommitInfo *commit) {
    const Probe *probe = probes_find(probes, commit);
    return probe ? probe->outcome : PROBE_UNTRIED;
}

void probes_queue(Probes *probes, const CommitInfo *commit) {
    if (probes->waiting == probes->width || probes_find(probes, commit))
        return;
    size_t at = probes->runs + ++probes->waiting;
    if (at <= PROBE_RUN_LIMIT)
        probes->items[at] = (Probe){.commit = *commit};
}

static bool tests_fail_in_both(const Failure *failure, const Evidence *evidence) {
    SCOPED(strings_release) Strings failed = {0};

    results_list(&evidence->tests, TEST_FAILED, &failed);
    strings_subtract(&failed, &failure->known);
    FOR_EACH_STRING (id, &failed) {
        const TestCase *test = results_find(&failure->evidence.tests, id);
        if (test && test->outcome == TEST_FAILED)
            return true;
    }
    return false;
}

typedef struct Round {
    const Probes *probes;
    Probe *items;
    bool full;
} Round;

static void probe_run(void *userdata, size_t index) {
    const Round *round = userdata;
    const Failure *failure = round->probes->failure;
    Probe *probe = &round->items[index];
    SCOPED(memory_release) char *part = xformat("bisect %.12s", probe->commit.id.hex);
    SCOPED(evidence_release) Evidence evidence = {0};
    Verification verification;
    QuickRun quick = {failure->quick, &probe->commit.id, part, .unhurried = true};

    if (!round->full && probe->workspace == round->probes->workspace)
        quick_runs(&quick, 1, 1);
    probe->quick = quick.answer != QUICK_UNCLEAR;
    if (probe->quick)
        probe->outcome = quick.answer == QUICK_PASSED ? PROBE_PASSED : PROBE_ALIKE;
    /* An old commit may lack the project's folder, or hold what no sandbox takes. */
    else if (verify_observe(probe->workspace, &probe->commit.id, part, &verification, &evidence,
                            IGNORE_ERROR("it counts as untested")) < 0)
        probe->outcome = PROBE_OTHER;
    else if (verification.verdict == VERDICT_PASSED)
        probe->outcome = PROBE_PASSED;
    else if (evidence_has_fingerprint(&evidence, &verification, failure->fingerprint) ||
             tests_fail_in_both(failure, &evidence))
        probe->outcome = PROBE_ALIKE;
    else
        probe->outcome = PROBE_OTHER;
    probe->untested = probe->outcome == PROBE_OTHER && !*evidence.check;
}

/* Packages that were installed from nothing are believed only if the failing commit fails with them as it did. */
static int workspace_choose(Probes *probes, Probe *probe, Error *err) {
    Installed *installed = &probes->installed;
    bool is_first = !installed->tried;

    probe->workspace = probes->workspace;
    int r = installed_differs(installed, &probe->commit.id, err);
    if (r <= 0)
        return r;
    Probe control = {.commit = probes->items->commit, .workspace = installed_afresh(installed)};
    if (is_first && control.workspace) {
        probe_run(&(Round){probes, .items = &control}, 0);
        if (control.outcome != PROBE_ALIKE)
            snprintf(installed->obstacle, sizeof installed->obstacle,
                     "today's commit %s when its packages are installed from nothing",
                     control.outcome == PROBE_PASSED ? "passes" : "fails in another way");
    }
    probe->wrong_packages = *installed->obstacle;
    probe->workspace = probe->wrong_packages ? probes->workspace : control.workspace;
    return 0;
}

int probes_run(Probes *probes, Error *err) {
    Round round = {probes, .items = probes->items + probes->runs + 1};
    size_t count = probes->waiting;

    probes->waiting = 0;
    if (count > 0 && (probes->runs + count > PROBE_RUN_LIMIT || monotonic_usec() >= probes->deadline_usec))
        return error_set(err, -ETIME, "the search reached its limit of %d runs or %s", PROBE_RUN_LIMIT,
                         duration_text(TIME_LIMIT_USEC).text);
    for (size_t i = 0; i < count; i++) {
        int r = workspace_choose(probes, &round.items[i], err);
        if (r < 0)
            return error_add(err, r, "cannot tell which packages %.12s asks for", round.items[i].commit.id.hex);
    }
    parallel_run(count, count, probe_run, &round);
    probes->runs += count;
    return interrupt_check(err);
}

int probes_repeat(Probes *probes, const CommitInfo *commit, Error *err) {
    Probe *probe = (Probe *) probes_find(probes, commit), again[REPEATS] = {*probe, *probe};
    ProbeOutcome first = probe->outcome;

    /* The failing commit has failed three times already. */
    if (probe == probes->items || probe->flaky)
        return !probe->flaky;
    parallel_run(REPEATS, probes->width, probe_run, &(Round){probes, .items = again});
    for (size_t i = 0; i < REPEATS; i++) {
        probe->flaky |= again[i].outcome != first;
        if (again[i].outcome == PROBE_PASSED)
            probe->outcome = PROBE_PASSED;
    }
    return interrupt_check(err) < 0 ? -EINTR : !probe->flaky;
}

int probes_prove(Probes *probes, const Probe *first, const Probe *second, Error *err) {
    Probe *wanted[2], full[2];
    size_t count = 0;
    int r = 0;

    for (int side = 0; side < 2; side++) {
        Probe *probe = (Probe *) (side ? second : first);
        if (probe && probe->quick) {
            wanted[count] = probe;
            full[count++] = *probe;
        }
    }
    parallel_run(count, probes->width, probe_run, &(Round){probes, full, .full = true});
    for (size_t i = 0; i < count; i++) {
        if ((full[i].outcome == PROBE_ALIKE) != (wanted[i]->outcome == PROBE_ALIKE))
            r = error_set(err, -EAGAIN, "a quick run of %.12s was wrong", full[i].commit.id.hex);
        *wanted[i] = full[i];
    }
    return interrupt_check(err) ?: r;
}
