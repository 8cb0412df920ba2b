#include "stages/race/fixer_run.h"

#include <stdatomic.h>

#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/guard/judge.h"
#include "stages/prepare/setup.h"
#include "stages/prepare/transfer/transfer.h"

static void chain_name(Candidate *candidate, const Candidate *below, const json_t *options) {
    strings_extend(&candidate->chain, &below->chain);
    if (candidate->chain.count == 0)
        strings_add(&candidate->chain, below->name);
    strings_add(&candidate->chain, json_get_label(options, "name"));
    strings_extend(&candidate->sources, &below->sources);

    SCOPED(memory_release) char *name = strings_join(&candidate->chain, "+");
    text_assign(&candidate->name, name);
    candidate->whole |= below->whole;
}

FixerRun *fixer_run_new(const PlannedFixer *planned, const FixerRun *below, int64_t round) {
    FixerRun *run = xalloc(sizeof *run);
    Candidate *candidate = &run->candidate;

    *run = (FixerRun){.planned = planned, .below = below, .listed = !below};
    candidate->name = xstrdup(json_get_label(planned->options, "name"));
    candidate->whole = json_get_bool(planned->options, "whole");
    candidate->details = json_object();
    candidate->round = round;
    candidate->verification = (Verification){VERDICT_CANCELLED, "an earlier round found a fix"};
    if (below)
        chain_name(candidate, &below->candidate, planned->options);
    if (!strings_contain(&candidate->sources, planned->source))
        strings_add(&candidate->sources, planned->source);
    return run;
}

static void partial_fix_free(PartialFix *fix) {
    workspace_close(&fix->workspace);
    trials_release(&fix->trials);
    free(fix->failure.excerpt);
    free(fix);
}

void fixer_run_free(FixerRun *run) {
    if (run->partial_fix)
        partial_fix_free(run->partial_fix);
    strings_release(&run->formatted);
    flag_set_release(&run->raised);
    proposal_release(&run->put_off);
    candidate_release(&run->candidate);
    candidate_release(&run->partial);
    free(run);
}

static FailingState failing_state_of(const RaceSpec *spec, const FixerRun *below) {
    const PartialFix *fix = below ? below->partial_fix : NULL;
    return fix ? (FailingState){&fix->workspace, &fix->failure, fix->trials} : spec->failing;
}

static Attempt attempt_of(const RaceSpec *spec, const PlannedFixer *planned, const FixerRun *below) {
    FailingState failing = failing_state_of(spec, below);

    return (Attempt){
        .options = planned->options,
        .index = planned->index,
        .chained = below,
        .failure = failing.failure,
        .trials = failing.trials,
        .culprit_search = spec->culprit_search,
        .rejected = spec->rejected,
        .history = spec->history,
        .end = {VERDICT_EMPTY, "it changed nothing"},
    };
}

bool fixer_run_applies(const RaceSpec *spec, const PlannedFixer *planned, const FixerRun *below) {
    const Workspace *workspace = failing_state_of(spec, below).workspace;
    Attempt attempt = attempt_of(spec, planned, below);

    attempt.fork = &(Fork){.workspace = workspace, .repo = workspace->spec.repo};
    return !planned->fixer->applies || planned->fixer->applies(&attempt);
}

/* The fork is gone before the patch is judged. */
static int fixer_propose(const Fixer *fixer, const Workspace *workspace, Attempt *attempt, Proposal *ret_proposal,
                         Error *err) {
    SCOPED(fork_release) Fork fork = {0};

    attempt->fork = &fork;
    int r = fork_open(workspace, workspace_base(workspace), &fork, err);
    if (r >= 0 && fork_may_route(&fork))
        fork.routes = workspace->spec.project->routes;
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

/* 'own' is what this run alone changed. */
static void formatted_note(FixerRun *run, const Patch *own) {
    const FixerRun *below = run->below;

    for (size_t i = 0; run->only_formats && i < own->count; i++)
        if (!below || !patch_find(&below->candidate.patch, own->files[i].path))
            strings_add(&run->formatted, own->files[i].path);
    for (size_t i = 0; below && i < below->formatted.count; i++)
        if (run->only_formats || !patch_find(own, below->formatted.items[i]))
            strings_add(&run->formatted, below->formatted.items[i]);
    strings_sort(&run->formatted);
}

/* Each link is examined by itself, since the other's changes could hide a guess in the sum. */
static int chain_guesses_flag(FixerRun *run, const RaceSpec *spec, const Patch *own, Error *err) {
    const Workspace *workspace = spec->failing.workspace;
    const FixerRun *below = run->below;
    SCOPED(repo_release) Repo *repo = NULL;

    if (own->count == 0 || below->raised.flags & FLAG_REVERT)
        return 0;
    int r = repo_open(repo_path(workspace->spec.repo), &repo, err);
    Guard guard = {workspace->spec.project, workspace->prefix, repo, &workspace->spec.commit};
    if (r >= 0)
        r = guesses_flag(&guard, &below->candidate.patch, &failing_state_of(spec, below->below).failure->evidence.log,
                         &run->raised, err);
    return r < 0 ? r
                 : guesses_flag(&guard, own, &failing_state_of(spec, below).failure->evidence.log, &run->raised, err);
}

static bool is_absent_from(const void *patch, const PatchFile *file) {
    return !patch_find(patch, file->path);
}

/* Turns a proposal made on top of 'earlier' into one that has both changes. */
static void proposal_prepend(Proposal *proposal, const Patch *earlier) {
    SCOPED(patch_release) Patch later = MOVE(proposal->patch), litter = MOVE(proposal->litter);

    patch_select(&litter, is_absent_from, earlier, &proposal->litter);
    patch_select(&later, is_absent_from, earlier, &proposal->patch);
    for (size_t i = 0; i < earlier->count; i++) {
        const PatchFile *file = &earlier->files[i], *again = patch_find(&later, file->path);
        SCOPED(entry_release)
        Entry before = entry_copy(&file->before), after = entry_copy(again ? &again->after : &file->after);
        patch_add(&proposal->patch, file->path, &before, &after);
    }
}

/* Adds what the run below did, and returns whether the sum is anything new. */
static bool chain_join(FixerRun *run, const FixerBatch *batch, Proposal *proposal) {
    const FixerRun *below = run->below;

    run->raised.flags |= below->raised.flags;
    flag_set_merge(&run->raised, below->raised.reasons);
    run->only_formats &= below->only_formats;
    json_object_update_missing(run->candidate.details, below->candidate.details);
    proposal_prepend(proposal, &below->candidate.patch);
    strings_extend(&proposal->dropped, &below->candidate.dropped);
    /* Linters may arrive at the very patch that `revert` did, and deserve no flag for it. */
    for (size_t i = 0; i < batch->ended_count; i++) {
        const Candidate *other = &batch->ended[i]->candidate;
        if (!(other->flags & ~run->raised.flags) && patch_equal(&proposal->patch, &other->patch))
            return false;
    }
    return proposal->patch.count > 0;
}

/* The first failure in the chain that is not steady: a compile error, say, may have hidden a flaky test. */
static const Failure *least_steady(const FixerRun *run, const RaceSpec *spec) {
    const Failure *failure = spec->failing.failure;

    for (const FixerRun *below = run->below; below && failure->steady; below = below->below)
        failure = failing_state_of(spec, below).failure;
    return failure;
}

/* The checks may not reach what the files that it lacks were changed for, such as an install rule or a test that runs
 * elsewhere. So it is a guess, which a person may prefer to the whole patch. */
static int partial_judge(FixerRun *run, const FixerBatch *batch, Judge judge, Proposal *proposal, Error *err) {
    const Candidate *whole = &run->candidate;
    Candidate *partial = &run->partial;
    SCOPED(flag_set_release) FlagSet raised = {0};

    *partial = (Candidate){.name = xformat("%s" PARTIAL_SUFFIX, whole->name), .round = whole->round, .partial = true};
    strings_extend(&partial->sources, &whole->sources);
    strings_extend(&partial->chain, &whole->chain);
    for (size_t i = 0; i < whole->patch.count; i++)
        if (!patch_find(&proposal->patch, whole->patch.files[i].path))
            strings_add(&proposal->dropped, whole->patch.files[i].path);
    SCOPED(memory_release) char *files = strings_join(&proposal->dropped, "', '");
    flag_set_add(&raised, FLAG_GUESS, NULL, "it is the patch of %s without '%.300s', which the checks may not cover",
                 whole->name, files);
    flag_set_merge(&raised, judge.reasons);

    judge.flags |= FLAG_GUESS;
    judge.reasons = raised.reasons;
    judge.out_partial = NULL;
    int r = judge_proposal(&judge, proposal, partial, err);
    if (r < 0 || partial->verification.verdict != VERDICT_PASSED)
        return r;
    return trials_confirm(judge.trials, least_steady(run, batch->spec), &partial->tree, partial->name,
                          &partial->verification, err);
}

/* Always against the repair's own commit, so a chain is judged as if one fixer had made all of it. */
static int fixer_run_judge(FixerRun *run, const FixerBatch *batch, Proposal *proposal, Error *err) {
    const FailingState *failing = &batch->spec->failing;
    const Workspace *workspace = failing->workspace;
    Candidate *candidate = &run->candidate;
    const char *summary = json_get_text(candidate->details, "summary");
    SCOPED(proposal_release) Proposal partial = {0};
    SCOPED(repo_release) Repo *repo = NULL;

    int r = repo_open(repo_path(workspace->spec.repo), &repo, err);
    if (r < 0)
        return r;
    if (proposal->patch.count > 0) {
        if (!atomic_exchange(batch->verifying, true))
            job_stage_enter("verify");
        candidate_report(candidate, "verifying");
    }
    Judge judge = {
        .guard = {workspace->spec.project, workspace->prefix, repo, &workspace->spec.commit},
        .trials = failing->trials,
        .workspace = workspace,
        .failure = failing->failure,
        .rejected = batch->spec->rejected,
        .history = batch->spec->history,
        .flags = run->raised.flags,
        .reasons = run->raised.reasons,
        .only_formats = run->only_formats,
        .formatted = &run->formatted,
        .out_partial = &partial.patch,
    };
    r = judge_proposal(&judge, proposal, candidate, err);
    if (r < 0 || candidate->verification.verdict != VERDICT_PASSED)
        return r;
    /* A fixer knows best why it raised a flag. A model's word is never a reason. */
    if (run->raised.flags && !run->raised.reasons && candidate->flags == run->raised.flags && !run->below &&
        !run->planned->fixer->paid && summary)
        verification_set(&candidate->verification, VERDICT_PASSED, "%s", summary);
    r = trials_confirm(failing->trials, least_steady(run, batch->spec), &candidate->tree, candidate->name,
                       &candidate->verification, err);
    if (r < 0 || candidate->verification.verdict != VERDICT_PASSED || partial.patch.count == 0)
        return r;
    return partial_judge(run, batch, judge, &partial, err);
}

/* Returns 1 if a quick run shows that the patch changes nothing. It then fails, unless no other passes. */
static int proposal_put_off(FixerRun *run, const FailingState *failing, Proposal *proposal, Error *err) {
    const Workspace *workspace = failing->workspace;
    Candidate *candidate = &run->candidate;
    SCOPED(memory_release) char *refusal = NULL;
    SCOPED(patch_release) Patch copy = {0};
    SCOPED(repo_release) Repo *repo = NULL;
    Verification verification;

    if (run->below || failing->failure->steady || !quick_check_is_usable(failing->failure->quick) ||
        proposal->patch.count == 0 || proposal->refusal || proposal->littered)
        return 0;
    int r = repo_open(repo_path(workspace->spec.repo), &repo, err);
    Guard guard = {workspace->spec.project, workspace->prefix, repo, &workspace->spec.commit};
    if (r < 0 || (r = guard_refusal(&guard, &proposal->patch, &refusal, err)) < 0)
        return r;
    if (refusal ||
        trials_try_quickly(failing->trials, repo, &proposal->patch, candidate->name, &verification) != QUICK_SAME)
        return 0;
    candidate->verification = verification;
    patch_select(&proposal->patch, NULL, NULL, &copy);
    candidate_take_patch(candidate, &copy);
    run->put_off = MOVE(*proposal);
    return patch_summarize(&candidate->patch, &candidate->summary, err) ?: 1;
}

static int fixer_run_decide(FixerRun *run, const FixerBatch *batch, Error *err) {
    Candidate *candidate = &run->candidate;
    SCOPED(memory_release) char *part = xformat("fixer %s", candidate->name);
    SCOPED(proposal_release) Proposal proposal = {0};
    SCOPED(json_release) json_t *options = json_deep_copy(run->planned->options);
    Attempt attempt = attempt_of(batch->spec, run->planned, run->below);

    json_set_text(options, "name", candidate->name);
    attempt.options = options;
    attempt.part = part;
    attempt.earlier = batch->earlier;
    attempt.details = candidate->details;
    int r = fixer_propose(run->planned->fixer, failing_state_of(batch->spec, run->below).workspace, &attempt, &proposal,
                          err);
    candidate->verification = attempt.end;
    run->raised = attempt.raised;
    run->raised.flags |= attempt.flags;
    run->only_formats = attempt.only_formats;
    if (r < 0 || attempt.end.verdict != VERDICT_EMPTY ||
        (run->below && run->listed && proposal.patch.count == 0 && !proposal.refusal))
        return r;
    formatted_note(run, &proposal.patch);
    flag_set_merge(&run->raised, proposal.raised.reasons);
    if (run->below && (r = chain_guesses_flag(run, batch->spec, &proposal.patch, err)) < 0)
        return r;
    if (run->below)
        run->listed |= chain_join(run, batch, &proposal);
    if (!run->listed || (r = proposal_put_off(run, &batch->spec->failing, &proposal, err)) != 0)
        return r;
    return fixer_run_judge(run, batch, &proposal, err);
}

static int put_off_judge(FixerRun *run, const FixerBatch *batch, Error *err) {
    SCOPED(proposal_release) Proposal proposal = MOVE(run->put_off);
    return fixer_run_judge(run, batch, &proposal, err);
}

static void step_take(FixerRun *run, const FixerBatch *batch, int (*step)(FixerRun *, const FixerBatch *, Error *)) {
    Candidate *candidate = &run->candidate;
    uint64_t start = monotonic_usec();
    Error err = {0};

    usage_account(&candidate->usage);
    int r = step(run, batch, &err);
    usage_account(NULL);
    if (r < 0)
        verification_set(&candidate->verification, interrupt_check(&err) < 0 ? VERDICT_CANCELLED : VERDICT_ERROR, "%s",
                         err.message);
    candidate->lacked_room = r == -EMFILE || r == -ENOSPC;
    candidate->duration_usec += monotonic_usec() - start;
    if (candidate->verification.verdict == VERDICT_PASSED &&
        !project_is_configured(batch->spec->failing.workspace->spec.project))
        candidate_report_proved(candidate);
    if (run->listed)
        candidate_report(candidate, run->put_off.patch.count > 0 ? "waiting" : NULL);
    else if (candidate->verification.verdict != VERDICT_EMPTY && r != -EINTR)
        job_note("%s gave no patch: %s", candidate->name, candidate->verification.reason);

    if (r < 0 || run->partial.verification.verdict != VERDICT_PASSED) {
        candidate_release(&run->partial);
    } else if (run->partial.partial) {
        run->partial.started_usec = candidate->started_usec;
        run->partial.duration_usec = candidate->duration_usec;
        candidate_report(&run->partial, NULL);
    }
}

void fixer_run_work(FixerRun *run, const FixerBatch *batch) {
    run->candidate.started_usec = monotonic_usec() - batch->race_start_usec;
    if (run->listed)
        candidate_report(&run->candidate, "fixing");
    step_take(run, batch, fixer_run_decide);
}

void fixer_run_prove(FixerRun *run, const FixerBatch *batch, bool is_needed) {
    if (run->put_off.patch.count > 0 && is_needed)
        step_take(run, batch, put_off_judge);
    else if (run->put_off.patch.count > 0)
        candidate_report(&run->candidate, NULL);
}

/* Fewer tests fail than before, or the failure is unlike both that one and the first. */
static bool is_progress(const Failure *first, const Failure *before, const Failure *now) {
    size_t failed = now->evidence.tests.failed;

    if (failed > 0 && failed < before->evidence.tests.failed)
        return true;
    return !text_equal(now->fingerprint, before->fingerprint) && !text_equal(now->fingerprint, first->fingerprint);
}

/* NULL unless the patch fails. */
static PartialFix *partial_fix_new(const Candidate *candidate, const FailingState *first) {
    const Trial *trial = NULL;

    if (trials_run(first->trials, first->workspace->spec.repo, &candidate->patch, candidate->name, &trial,
                   IGNORE_ERROR("then nothing builds on it")) < 0 ||
        trial->verification.verdict != VERDICT_FAILED)
        return NULL;

    PartialFix *fix = xalloc(sizeof *fix);
    fix->workspace = workspace_derive(first->workspace);
    fix->workspace.spec.commit = trial->commit;
    fix->trials = trials_new_on_top(&fix->workspace, first->trials);
    fix->trial = trial;
    fix->failure =
        (Failure){.verification = trial->verification, .evidence = trial->evidence, .known = first->failure->known};
    failure_describe(&fix->failure);
    return fix;
}

/* The judge has tried this patch, so nothing runs. */
void fixer_run_settle(FixerRun *run, const RaceSpec *spec) {
    if (run->candidate.verification.verdict != VERDICT_FAILED || !*run->candidate.commit.hex)
        return;
    PartialFix *fix = partial_fix_new(&run->candidate, &spec->failing);

    if (fix && is_progress(spec->failing.failure, failing_state_of(spec, run->below).failure, &fix->failure))
        run->partial_fix = fix;
    else if (fix)
        partial_fix_free(fix);
}

/* Its files were judged without a flag, and stay so until another fixer changes them. */
FixerRun *fixer_run_of_start(const Candidate *start, const RaceSpec *spec) {
    FixerRun *run = xalloc(sizeof *run);

    run->candidate = candidate_copy(start);
    json_object_del(run->candidate.details, "left");
    if (spec->start_find)
        json_object_del(run->candidate.details, "lead");
    for (size_t i = 0; i < start->patch.count; i++)
        strings_add(&run->formatted, start->patch.files[i].path);
    run->partial_fix = partial_fix_new(start, &spec->failing);
    return run;
}

static int fork_advance(const Workspace *workspace, const Fork *from, const ObjectId *from_commit, Fork *ret_fork,
                        Error *err) {
    int r = fork_open(workspace, from->name.text, ret_fork, err);
    return r < 0 ? r : transfer_commit(ret_fork, from_commit, &workspace->spec.commit, err);
}

static int workspace_advance(Workspace *workspace, const Workspace *parent, Error *err) {
    SCOPED(strings_release) Strings changed = {0};

    int r = fork_advance(workspace, &parent->pristine, &parent->spec.commit, &workspace->pristine, err);
    if (r < 0 || !parent->base.client)
        return r;
    r = repo_changes(workspace->pristine.repo, &parent->spec.commit, &workspace->spec.commit, &changed, err);
    if (r < 0)
        return r;
    if (workspace_setup_reads(parent, &workspace->spec.commit, &changed))
        return setup_run(workspace, err);
    strings_extend(&workspace->setup_paths, &parent->setup_paths);
    strings_extend(&workspace->setup_opened, &parent->setup_opened);
    return fork_advance(workspace, &parent->base, &parent->spec.commit, &workspace->base, err);
}

int partial_fix_open(PartialFix *fix, const Workspace *parent, const Fixer *fixer, Error *err) {
    Workspace *workspace = &fix->workspace;

    int r = workspace->pristine.client ? 0 : workspace_advance(workspace, parent, err);
    if (r >= 0 && fixer->reads_calls && !fix->failure.recording)
        r = trials_record(fix->trials, fix->trial, "record", &fix->failure.recording, err);
    if (r < 0)
        workspace_close(&fix->workspace);
    return r;
}
