#include "stages/turn.h"

#include <stdatomic.h>

#include "base/quantity.h"
#include "base/text.h"
#include "stages/judge.h"
#include "stages/report.h"
#include "stages/workspace.h"

static void chain_name(Candidate *candidate, const Candidate *below, const json_t *options) {
    FOR_EACH_STRING (link, &below->chain)
        strings_add(&candidate->chain, link);
    if (candidate->chain.count == 0)
        strings_add(&candidate->chain, candidate_name(below));
    strings_add(&candidate->chain, json_get_label(options, "name"));
    FOR_EACH_STRING (source, &below->sources)
        strings_add(&candidate->sources, source);

    SCOPED(memory_release) char *name = strings_join(&candidate->chain, "+");
    json_set_text(candidate->fixer, "name", name);
    if (json_get_bool(below->fixer, "whole"))
        json_object_set_new(candidate->fixer, "whole", json_true());
}

Turn *turn_new(const Entrant *entrant, const Turn *below, int64_t round) {
    Turn *turn = xalloc(sizeof *turn);
    Candidate *candidate = &turn->candidate;

    *turn = (Turn){.entrant = entrant, .below = below, .listed = !below};
    candidate->fixer = json_deep_copy(entrant->options);
    candidate->details = json_object();
    candidate->round = round;
    candidate->verification = (Verification){VERDICT_CANCELLED, "an earlier round found a fix"};
    if (below)
        chain_name(candidate, &below->candidate, entrant->options);
    if (!strings_contain(&candidate->sources, entrant->source))
        strings_add(&candidate->sources, entrant->source);
    return turn;
}

void turn_free(Turn *turn) {
    foothold_release(&turn->foothold);
    strings_release(&turn->formatted);
    doubts_release(&turn->doubts);
    candidate_release(&turn->candidate);
    candidate_release(&turn->partial);
    free(turn);
}

static Ground ground_of(const RaceSpec *spec, const Turn *below) {
    return below ? foothold_ground(below->foothold) : spec->ground;
}

static Attempt attempt_of(const RaceSpec *spec, const Entrant *entrant, const Turn *below) {
    Ground ground = ground_of(spec, below);

    return (Attempt){
        .options = entrant->options,
        .index = entrant->index,
        .chained = below,
        .failure = ground.failure,
        .trials = ground.trials,
        .inquiry = spec->inquiry,
        .rejected = spec->rejected,
        .memory = spec->memory,
        .end = {VERDICT_EMPTY, "it changed nothing"},
    };
}

bool turn_applies(const RaceSpec *spec, const Entrant *entrant, const Turn *below) {
    const Workspace *workspace = ground_of(spec, below).workspace;
    Attempt attempt = attempt_of(spec, entrant, below);

    attempt.fork = &(Fork){.workspace = workspace, .repo = workspace->spec.repo};
    return !entrant->fixer->applies || entrant->fixer->applies(&attempt);
}

/* The fork is gone before the patch is judged. */
static int fixer_propose(const Fixer *fixer, const Workspace *workspace, Attempt *attempt, Proposal *ret_proposal,
                         Error *err) {
    SCOPED(fork_release) Fork fork = {0};

    attempt->fork = &fork;
    int r = fork_open(workspace, workspace_base(workspace), &fork, err);
    if (r >= 0 && fork_may_route(&fork))
        fork.routes = json_object_get(workspace->spec.project, "routes");
    if (r >= 0)
        r = fixer->run(attempt, err);
    if (r >= 0 && attempt->end.verdict == VERDICT_EMPTY)
        r = proposal_collect(&fork, &attempt->failure->evidence.written, ret_proposal, err);
    attempt->fork = NULL;
    return r;
}

static bool patch_equal(const Patch *a, const Patch *b) {
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!text_equal(a->files[i].path, b->files[i].path) || !entry_equal(&a->files[i].after, &b->files[i].after))
            return false;
    return a->count == b->count;
}

/* 'own' is what this turn alone changed. */
static void formatted_note(Turn *turn, const Patch *own) {
    const Turn *below = turn->below;

    for (size_t i = 0; turn->only_formats && i < own->count; i++)
        if (!below || !patch_find(&below->candidate.patch, own->files[i].path))
            strings_add(&turn->formatted, own->files[i].path);
    for (size_t i = 0; below && i < below->formatted.count; i++)
        if (turn->only_formats || !patch_find(own, below->formatted.items[i]))
            strings_add(&turn->formatted, below->formatted.items[i]);
    strings_sort(&turn->formatted);
}

/* A guess is no better for another fixer's work beside it, which could hide it in the sum. */
static int links_doubt(Turn *turn, const RaceSpec *spec, const Patch *own, Error *err) {
    const Workspace *workspace = spec->ground.workspace;
    const Turn *below = turn->below;
    SCOPED(repo_release) Repo *repo = NULL;

    if (own->count == 0 || below->doubts.flags & FLAG_REVERT)
        return 0;
    int r = repo_open(repo_path(workspace->spec.repo), &repo, err);
    Guard guard = {workspace->spec.project, workspace->prefix, repo, &workspace->spec.commit};
    if (r >= 0)
        r = guesses_doubt(&guard, &below->candidate.patch, &ground_of(spec, below->below).failure->evidence.log,
                          &turn->doubts, err);
    return r < 0 ? r : guesses_doubt(&guard, own, &ground_of(spec, below).failure->evidence.log, &turn->doubts, err);
}

/* Adds what the turn below did, and returns whether the sum is anything new. */
static bool chain_join(Turn *turn, const Heat *heat, Proposal *proposal) {
    const Turn *below = turn->below;

    turn->doubts.flags |= below->doubts.flags;
    doubts_merge(&turn->doubts, below->doubts.reasons);
    turn->only_formats &= below->only_formats;
    json_object_update_missing(turn->candidate.details, below->candidate.details);
    proposal_prepend(proposal, &below->candidate.patch);
    FOR_EACH_STRING (path, &below->candidate.dropped)
        strings_add(&proposal->dropped, path);
    /* Linters may arrive at the very patch that `revert` did, and deserve no flag for it. */
    for (size_t i = 0; i < heat->ended_count; i++) {
        const Candidate *other = &heat->ended[i]->candidate;
        if (!(other->flags & ~turn->doubts.flags) && patch_equal(&proposal->patch, &other->patch))
            return false;
    }
    return proposal->patch.count > 0;
}

/* A test that a steady failure hid may still come and go. */
static const Failure *least_steady(const Turn *turn, const RaceSpec *spec) {
    const Failure *failure = spec->ground.failure;

    for (const Turn *below = turn->below; below && failure->steady; below = below->below)
        failure = ground_of(spec, below).failure;
    return failure;
}

/* The checks may not reach what the files that it lacks were changed for, such as an install rule or a test that runs
 * elsewhere. So it is a guess, which a person may prefer to the whole patch. */
static int partial_judge(Turn *turn, const Heat *heat, Judge judge, Proposal *proposal, Error *err) {
    const Candidate *whole = &turn->candidate;
    Candidate *partial = &turn->partial;
    SCOPED(doubts_release) Doubts doubts = {0};

    *partial = (Candidate){.fixer = json_deep_copy(whole->fixer), .round = whole->round, .partial = true};
    json_object_set_new(partial->fixer, "name", json_sprintf("%s" PARTIAL_SUFFIX, candidate_name(whole)));
    FOR_EACH_STRING (source, &whole->sources)
        strings_add(&partial->sources, source);
    FOR_EACH_STRING (link, &whole->chain)
        strings_add(&partial->chain, link);
    for (size_t i = 0; i < whole->patch.count; i++)
        if (!patch_find(&proposal->patch, whole->patch.files[i].path))
            strings_add(&proposal->dropped, whole->patch.files[i].path);
    SCOPED(memory_release) char *files = strings_join(&proposal->dropped, "', '");
    doubts_add(&doubts, FLAG_GUESS, NULL, "it is the patch of %s without '%.300s', which the checks may not cover",
               candidate_name(whole), files);
    doubts_merge(&doubts, judge.reasons);

    judge.flags |= FLAG_GUESS;
    judge.reasons = doubts.reasons;
    judge.out_partial = NULL;
    int r = judge_proposal(&judge, proposal, partial, err);
    if (r < 0 || partial->verification.verdict != VERDICT_PASSED)
        return r;
    return trials_confirm(judge.trials, least_steady(turn, heat->spec), &partial->commit, candidate_name(partial),
                          &partial->verification, err);
}

/* Always against the repair's own commit, so a chain is judged as if one fixer had made all of it. */
static int turn_judge(Turn *turn, const Heat *heat, Proposal *proposal, Error *err) {
    const Ground *ground = &heat->spec->ground;
    const Workspace *workspace = ground->workspace;
    Candidate *candidate = &turn->candidate;
    const char *summary = json_get_text(candidate->details, "summary");
    SCOPED(proposal_release) Proposal partial = {0};
    SCOPED(repo_release) Repo *repo = NULL;

    int r = repo_open(repo_path(workspace->spec.repo), &repo, err);
    if (r < 0)
        return r;
    if (proposal->patch.count > 0) {
        if (!atomic_exchange(heat->verifying, true))
            report_event("stage", json_pack("{s:s}", "name", "verify"));
        candidate_report(candidate, "verifying");
    }
    Judge judge = {
        .guard = {workspace->spec.project, workspace->prefix, repo, &workspace->spec.commit},
        .trials = ground->trials,
        .workspace = workspace,
        .failure = ground->failure,
        .rejected = heat->spec->rejected,
        .memory = heat->spec->memory,
        .last_green = json_get_text(heat->spec->memory, "last_green"),
        .flags = turn->doubts.flags,
        .reasons = turn->doubts.reasons,
        .only_formats = turn->only_formats,
        .formatted = &turn->formatted,
        .out_partial = &partial.patch,
    };
    r = judge_proposal(&judge, proposal, candidate, err);
    if (r < 0 || candidate->verification.verdict != VERDICT_PASSED)
        return r;
    /* A fixer knows best why it raised a flag. A model's word is never a reason. */
    if (turn->doubts.flags && !turn->doubts.reasons && candidate->flags == turn->doubts.flags && !turn->below &&
        !turn->entrant->fixer->paid && summary)
        verification_set(&candidate->verification, VERDICT_PASSED, "%s", summary);
    r = trials_confirm(ground->trials, least_steady(turn, heat->spec), &candidate->commit, candidate_name(candidate),
                       &candidate->verification, err);
    if (r < 0 || candidate->verification.verdict != VERDICT_PASSED || partial.patch.count == 0)
        return r;
    return partial_judge(turn, heat, judge, &partial, err);
}

static int turn_decide(Turn *turn, const Heat *heat, Error *err) {
    Candidate *candidate = &turn->candidate;
    SCOPED(memory_release) char *part = xformat("fixer %s", candidate_name(candidate));
    SCOPED(proposal_release) Proposal proposal = {0};
    Attempt attempt = attempt_of(heat->spec, turn->entrant, turn->below);

    attempt.options = candidate->fixer;
    attempt.part = part;
    attempt.earlier = heat->earlier;
    attempt.details = candidate->details;
    int r = fixer_propose(turn->entrant->fixer, ground_of(heat->spec, turn->below).workspace, &attempt, &proposal, err);
    candidate->verification = attempt.end;
    turn->doubts = attempt.doubts;
    turn->doubts.flags |= attempt.flags;
    turn->only_formats = attempt.only_formats;
    if (r < 0 || attempt.end.verdict != VERDICT_EMPTY)
        return r;
    formatted_note(turn, &proposal.patch);
    doubts_merge(&turn->doubts, proposal.doubts.reasons);
    if (turn->below && (r = links_doubt(turn, heat->spec, &proposal.patch, err)) < 0)
        return r;
    if (turn->below)
        turn->listed = chain_join(turn, heat, &proposal);
    return turn->listed ? turn_judge(turn, heat, &proposal, err) : 0;
}

void turn_run(Turn *turn, const Heat *heat) {
    Candidate *candidate = &turn->candidate;
    uint64_t start = monotonic_usec();
    Error err = {0};

    candidate->started_usec = start - heat->race_start_usec;
    if (turn->listed)
        candidate_report(candidate, "fixing");
    usage_account(&candidate->usage);
    int r = turn_decide(turn, heat, &err);
    usage_account(NULL);
    if (r < 0)
        verification_set(&candidate->verification, r == -EINTR ? VERDICT_CANCELLED : VERDICT_ERROR, "%s", err.message);
    candidate->lacked_room = r == -EMFILE || r == -ENOSPC;
    candidate->duration_usec = monotonic_usec() - start;
    if (turn->listed)
        candidate_report(candidate, NULL);
    else if (candidate->verification.verdict != VERDICT_EMPTY && r != -EINTR)
        report_note("%s gave no patch: %s", candidate_name(candidate), candidate->verification.reason);

    if (r < 0 || turn->partial.verification.verdict != VERDICT_PASSED) {
        candidate_release(&turn->partial);
        turn->partial = (Candidate){0};
    } else if (turn->partial.partial) {
        turn->partial.started_usec = candidate->started_usec;
        turn->partial.duration_usec = candidate->duration_usec;
        candidate_report(&turn->partial, NULL);
    }
}

void turn_settle(Turn *turn, const RaceSpec *spec) {
    const Candidate *candidate = &turn->candidate;
    const Trial *trial = NULL;

    /* The judge has tried this patch, so nothing runs. */
    if (candidate->verification.verdict == VERDICT_FAILED && *candidate->commit.hex &&
        trials_run(spec->ground.trials, spec->ground.workspace->spec.repo, &candidate->patch, candidate_name(candidate),
                   &trial, &(Error){0}) >= 0)
        turn->foothold = foothold_find(&spec->ground, ground_of(spec, turn->below).failure, trial);
}
