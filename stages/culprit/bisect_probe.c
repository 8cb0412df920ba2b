#include "stages/culprit/bisect_probe.h"

#include <stdio.h>

#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/interrupt.h"
#include "stages/common/parallel.h"
#include "stages/culprit/cut.h"
#include "stages/prepare/workspace.h"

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
} Round;

static void probe_run(void *userdata, size_t index) {
    const Round *round = userdata;
    const Failure *failure = round->probes->failure;
    Probe *probe = &round->items[index];
    SCOPED(memory_release) char *part = xformat("bisect %.12s", probe->commit.id.hex);
    SCOPED(evidence_release) Evidence evidence = {0};
    Verification verification;

    /* An old commit may lack the project's folder, or hold what no sandbox takes. */
    if (verify_observe(probe->workspace, &probe->commit.id, part, &verification, &evidence,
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
        probe_run(&(Round){probes, &control}, 0);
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
    Round round = {probes, probes->items + probes->runs + 1};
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
    parallel_run(REPEATS, probes->width, probe_run, &(Round){probes, again});
    for (size_t i = 0; i < REPEATS; i++) {
        probe->flaky |= again[i].outcome != first;
        if (again[i].outcome == PROBE_PASSED)
            probe->outcome = PROBE_PASSED;
    }
    return interrupt_check(err) < 0 ? -EINTR : !probe->flaky;
}
