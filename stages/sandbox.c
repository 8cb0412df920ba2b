#include "stages/sandbox.h"

#include <stdatomic.h>

#include "base/quantity.h"
#include "stages/fixers/fixer.h"
#include "stages/judge.h"
#include "stages/parallel.h"
#include "stages/report.h"
#include "stages/workspace.h"

enum { RACE_WIDTH = 8 };

typedef struct Race {
    const Workspace *workspace;
    const Failure *failure;
    const json_t *rejected;
    Trials *trials;
    Candidates *candidates;
    int64_t round;
    atomic_bool verifying;
} Race;

static int64_t round_of(const Candidate *candidate) {
    int64_t round = json_get_int(candidate->fixer, "round");
    return round > 0 ? round : 1;
}

/* The fork is gone before the patch is judged. */
static int fixer_propose(const Race *race, Attempt *attempt, Proposal *ret_proposal, Error *err) {
    const Fixer *fixer = fixer_find(json_get_label(attempt->options, "use"));
    SCOPED(fork_release) Fork fork = {0};

    if (!fixer)
        return error_set(err, -EINVAL, "there is no fixer '%s'", json_get_label(attempt->options, "use"));
    attempt->fork = &fork;
    int r = fork_open(race->workspace, workspace_base(race->workspace), &fork, err);
    fork.routes = json_object_get(race->workspace->spec.project, "routes");
    if (r >= 0)
        r = fixer->run(attempt, err);
    if (r >= 0 && attempt->end.verdict == VERDICT_EMPTY)
        r = proposal_collect(&fork, &race->failure->evidence.written, ret_proposal, err);
    attempt->fork = NULL;
    return r;
}

static int candidate_decide(Race *race, Candidate *candidate, Error *err) {
    const Workspace *workspace = race->workspace;
    SCOPED(memory_release) char *part = xformat("fixer %s", candidate_name(candidate));
    SCOPED(proposal_release) Proposal proposal = {0};
    SCOPED(repo_release) Repo *repo = NULL;
    Attempt attempt = {
        .options = candidate->fixer,
        .failure = race->failure,
        .trials = race->trials,
        .part = part,
        .end = {VERDICT_EMPTY, "it changed nothing"},
    };

    int r = fixer_propose(race, &attempt, &proposal, err);
    candidate->verification = attempt.end;
    if (r < 0 || attempt.end.verdict != VERDICT_EMPTY)
        return r;
    r = repo_open(repo_path(workspace->spec.repo), &repo, err);
    if (r < 0)
        return r;
    if (proposal.patch.count > 0) {
        if (!atomic_exchange(&race->verifying, true))
            report_event("stage", json_pack("{s:s}", "name", "verify"));
        candidate_report(candidate, "verifying");
    }
    Judge judge = {
        .guard = {workspace->spec.project, workspace->prefix, repo, &workspace->spec.commit},
        .trials = race->trials,
        .rejected = race->rejected,
        .only_formats = attempt.only_formats,
    };
    return judge_proposal(&judge, &proposal, candidate, err);
}

static void candidate_run(void *userdata, size_t index) {
    Race *race = userdata;
    Candidate *candidate = &race->candidates->items[index];
    uint64_t start = monotonic_usec();
    Error err = {0};

    if (round_of(candidate) != race->round)
        return;
    candidate_report(candidate, "fixing");
    usage_account(&candidate->usage);
    int r = candidate_decide(race, candidate, &err);
    usage_account(NULL);
    if (r < 0)
        verification_set(&candidate->verification, r == -EINTR ? VERDICT_CANCELLED : VERDICT_ERROR, "%s", err.message);
    candidate->duration_usec = monotonic_usec() - start;
    candidate_report(candidate, NULL);
}

/* The next round that has a fixer; 0 if there is none, or no need for one. */
static int64_t round_next(const Race *race) {
    int64_t next = 0;

    for (size_t i = 0; i < race->candidates->count; i++) {
        const Candidate *candidate = &race->candidates->items[i];
        if (candidate->verification.verdict == VERDICT_PASSED && !candidate->flags)
            return 0;
        if (round_of(candidate) > race->round && (next == 0 || round_of(candidate) < next))
            next = round_of(candidate);
    }
    return next;
}

void race_run(const Workspace *workspace, const Failure *failure, const json_t *rejected, Candidates *ret_candidates) {
    SCOPED(trials_release) Trials *trials = trials_new(workspace);
    Candidates *candidates = ret_candidates;
    Race race = {workspace, failure, rejected, trials, candidates, 0, false};

    FOR_EACH_ITEM (fixer, json_object_get(workspace->spec.project, "fixers")) {
        Candidate *candidate = ARRAY_PUSH(candidates->items, candidates->count);
        candidate->fixer = fixer;
        candidate->verification = (Verification){VERDICT_CANCELLED, "an earlier round found a fix"};
        candidate_report(candidate, "waiting");
    }
    for (int64_t next; (next = round_next(&race)) > 0;) {
        race.round = next;
        parallel_run(candidates->count, RACE_WIDTH, candidate_run, &race);
    }
    for (size_t i = 0; i < candidates->count; i++)
        if (round_of(&candidates->items[i]) > race.round)
            candidate_report(&candidates->items[i], NULL);
}

void candidates_release(Candidates *candidates) {
    for (size_t i = 0; i < candidates->count; i++)
        candidate_release(&candidates->items[i]);
    free(candidates->items);
    *candidates = (Candidates){0};
}
