#include "stages/culprit/bisect_probe.h"

#include "base/quantity.h"
#include "base/text.h"
#include "stages/interrupt.h"
#include "stages/parallel.h"
#include "stages/shrink_patch.h"
#include "stages/workspace.h"

#define TIME_LIMIT_USEC (20 * USEC_PER_MINUTE)

void probes_start(Probes *probes, const Workspace *workspace, const Failure *failure, const CommitInfo *failing) {
    *probes = (Probes){
        .workspace = workspace,
        .failure = failure,
        .width = checks_width(failure),
        .deadline_usec = monotonic_usec() + TIME_LIMIT_USEC,
        .items = {{*failing, PROBE_ALIKE}},
    };
}

static const Probe *probe_find(const Probes *probes, const CommitInfo *commit) {
    for (size_t i = 0; i <= probes->runs + probes->waiting && i <= PROBE_RUN_LIMIT; i++)
        if (text_equal(probes->items[i].commit.tree.hex, commit->tree.hex))
            return &probes->items[i];
    return NULL;
}

ProbeOutcome probes_outcome(const Probes *probes, const CommitInfo *commit) {
    const Probe *probe = probe_find(probes, commit);
    return probe ? probe->outcome : PROBE_UNTRIED;
}

void probes_queue(Probes *probes, const CommitInfo *commit) {
    if (probes->waiting == probes->width || probe_find(probes, commit))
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

static bool failure_is_alike(const Probes *probes, const Verification *verification, const Evidence *evidence) {
    Failure borrowed = {.verification = *verification, .evidence = *evidence};

    failure_describe(&borrowed);
    free(borrowed.excerpt);
    return text_equal(borrowed.fingerprint, probes->failure->fingerprint) ||
           tests_fail_in_both(probes->failure, evidence);
}

static void probe_run(void *userdata, size_t index) {
    Probes *probes = userdata;
    Probe *probe = &probes->items[probes->runs + 1 + index];
    SCOPED(memory_release) char *part = xformat("bisect %.12s", probe->commit.id.hex);
    SCOPED(evidence_release) Evidence evidence = {0};
    Verification verification;

    /* An old commit may lack the project's folder, or hold what no sandbox takes. */
    if (verify_observe(probes->workspace, &probe->commit.id, part, &verification, &evidence, &(Error){0}) < 0)
        probe->outcome = PROBE_OTHER;
    else if (verification.verdict == VERDICT_PASSED)
        probe->outcome = PROBE_PASSED;
    else
        probe->outcome = failure_is_alike(probes, &verification, &evidence) ? PROBE_ALIKE : PROBE_OTHER;
}

int probes_run(Probes *probes, Error *err) {
    size_t count = probes->waiting;

    probes->waiting = 0;
    if (count > 0 && (probes->runs + count > PROBE_RUN_LIMIT || monotonic_usec() >= probes->deadline_usec))
        return error_set(err, -ETIME, "the search reached its limit of %d runs or %s", PROBE_RUN_LIMIT,
                         duration_text(TIME_LIMIT_USEC).text);
    parallel_run(count, count, probe_run, probes);
    probes->runs += count;
    return interrupt_check(err);
}
