/* Makes a race's result of a worker's report. What the worker says of the failure is shown as it came. What it says of
 * a patch counts only against that patch: each one that it calls passed is rebuilt here, and judged like a fixer's
 * proposal, in a sandbox of this host. Nor is its word for the fixer taken, unless that makes the same patch here. */
#include "base/fs.h"
#include "base/redact.h"
#include "base/text.h"
#include "job/remote/remote.h"
#include "job/repair/race.h"
#include "stages/common/job_events.h"
#include "stages/guard/judge.h"
#include "stages/prepare/transfer/transfer.h"
#include "stages/prepare/workspace.h"
#include "stages/promote/staleness.h"
#include "stages/race/fixer_plan.h"
#include "stages/race/other_jobs.h"
#include "stages/race/race.h"
#include "stages/race/recipe.h"

typedef struct Acceptance {
    const Job *job;
    RacePlace place;
    RepairHistory history;
    RepairResult reported; /* What the worker says. Its candidates move to 'result' to be judged. */
    const json_t *transcripts;
    RepairResult *result;
    FixerPlan plan;
    JobSet *jobs;              /* NULL unless they are the checks. */
    const WorkspaceSpec *spec; /* The place's, or that of the job which the worker mended. */
    Workspace *workspace;
    Failure failure;
    Trials *trials;
} Acceptance;

static void acceptance_release(Acceptance *work) {
    trials_release(&work->trials);
    workspace_release(&work->workspace);
    failure_release(&work->failure);
    fixer_plan_release(&work->plan);
    job_set_release(&work->jobs);
    repair_result_release(&work->reported);
    race_place_release(&work->place);
}

static Guard guard_of(const Acceptance *work) {
    return (Guard){work->spec->project, "", work->place.spec.repo, &work->place.spec.commit};
}

/* A name is a configured fixer's, or several joined by '+', and may end in PARTIAL_SUFFIX. All else about its fixers
 * follows from that. */
static int name_read(const Acceptance *work, Candidate *candidate, Error *err) {
    const char *name = candidate->name;
    SCOPED(strings_release) Strings links = {0};

    candidate->partial = text_ends_with(name, PARTIAL_SUFFIX);
    if (candidate->partial)
        candidate->flags |= FLAG_GUESS;
    SCOPED(memory_release)
    char *whole = xstrndup(name, strlen(name) - (candidate->partial ? strlen(PARTIAL_SUFFIX) : 0));
    strings_split(&links, whole, strlen(whole), '+');
    SCOPED(memory_release) char *joined = strings_join(&links, "+");
    if (links.count == 0 || !text_equal(joined, whole))
        return error_set(err, -EBADMSG, "a candidate names no fixer");
    FOR_EACH_STRING (link, &links) {
        const PlannedFixer *planned = fixer_plan_find(&work->plan, link);
        if (!planned)
            return error_set(err, -EBADMSG, "the project has no fixer '%.64s'", link);
        if (!strings_contain(&candidate->sources, planned->source))
            strings_add(&candidate->sources, planned->source);
        if (links.count > 1)
            strings_add(&candidate->chain, link);
        candidate->whole |= json_get_bool(planned->options, "whole");
        if (text_equal(planned->fixer->kind.name, "revert") && candidate->verification.verdict == VERDICT_PASSED)
            candidate->flags |= FLAG_REVERT;
    }
    for (const Candidate *other = work->result->candidates.items; other < candidate; other++)
        if (text_equal(other->name, name))
            return error_set(err, -EBADMSG, "it has two candidates named '%s'", name);
    return 0;
}

/* The guard sees a patch before git or a sandbox does. */
static int patch_read(const Acceptance *work, Candidate *candidate, Error *err) {
    const json_t *changes = json_object_get(candidate->json, "changes");
    SCOPED(memory_release) char *refusal = NULL;
    Guard guard = guard_of(work);

    if (json_array_size(changes) > 0 && patch_from_json(changes, &candidate->patch, err) < 0)
        return -EBADMSG;
    if (candidate->patch.count == 0)
        return candidate->verification.verdict == VERDICT_PASSED
                   ? error_set(err, -EBADMSG, "'%s' passed with no patch", candidate->name)
                   : 0;
    int r = patch_summarize(&candidate->patch, &candidate->summary, err);
    if (r < 0 || candidate->verification.verdict != VERDICT_PASSED)
        return r;
    r = guard_refusal(&guard, &candidate->patch, &refusal, err);
    if (r >= 0 && refusal)
        verification_set(&candidate->verification, VERDICT_REFUSED, "%s", refusal);
    else if (r >= 0)
        r = patch_commit(guard.repo, guard.base, &candidate->patch, "Mend the failing check\n", &candidate->commit,
                         err);
    return r == PATCH_CONFLICT ? error_add(err, -EBADMSG, "the patch of '%s' is not for this commit", candidate->name)
                               : r;
}

static int candidate_check(const Acceptance *work, Candidate *candidate, Error *err) {
    const char *transcript = path_name(json_get_label(candidate->details, "transcript"));

    if (json_object_get(work->transcripts, transcript))
        json_object_set_new(candidate->details, "transcript",
                            json_sprintf("%s/%s", work->history.transcripts ?: "", transcript));
    else
        json_object_del(candidate->details, "transcript");
    json_object_del(candidate->details, "left");
    json_object_del(candidate->details, "lead");
    if (!text_equal(json_get_text(candidate->json, "verdict"), verdict_name(candidate->verification.verdict)))
        return error_set(err, -EBADMSG, "a candidate has no known verdict");
    int r = name_read(work, candidate, err);
    return r < 0 ? r : patch_read(work, candidate, err);
}

static int check_repeat(Acceptance *work, bool cold, Error *err) {
    Failure *failure = &work->failure;

    workspace_release(&work->workspace);
    failure_release(failure);
    int r = (cold ? workspace_prepare_cold : workspace_prepare)(work->spec, &work->workspace, err);
    if (r >= 0)
        r = verify_observe(work->workspace, &work->place.spec.commit, "darnd's check", &failure->verification,
                           &failure->evidence, err);
    failure->reproduction = failure->verification.verdict == VERDICT_PASSED ? REPRODUCTION_GREEN : REPRODUCED;
    return r;
}

/* Without this a worker could mend what is not broken. Known failures excuse a patch, so they are found afresh. */
static int failure_confirm(Acceptance *work, Error *err) {
    int r = check_repeat(work, work->reported.drift, err);
    if (r >= 0 && work->failure.reproduction == REPRODUCTION_GREEN && work->workspace->warm)
        r = check_repeat(work, true, err);
    if (r < 0 || work->failure.reproduction != REPRODUCED)
        return r;
    failure_describe(&work->failure);
    r = verify_control(work->workspace, "darnd's rerun", &(Verification){0}, err);
    if (r < 0)
        return r;
    failure_heed_control(work->workspace);
    work->trials = trials_new(work->workspace, &work->failure);
    return json_is_object(work->reported.baseline)
               ? failure_baseline(work->workspace, work->history.last_green, &work->failure, err)
               : 0;
}

/* By way of a fork, so that what is dropped from a fixer's work is dropped from this. */
static int proposal_rebuild(const Acceptance *work, const ObjectId *commit, Proposal *ret_proposal, Error *err) {
    SCOPED(fork_release) Fork fork = {0};

    int r = fork_open(work->workspace, workspace_base(work->workspace), &fork, err);
    if (r >= 0)
        r = transfer_commit(&fork, &work->place.spec.commit, commit, err);
    return r < 0 ? r : proposal_collect(&fork, &work->failure.evidence.written, ret_proposal, err);
}

static int candidate_judge(const Acceptance *work, Candidate *candidate, Error *err) {
    SCOPED(proposal_release) Proposal proposal = {0};
    Judge judge = {.guard = guard_of(work),
                   .trials = work->trials,
                   .workspace = work->workspace,
                   .failure = &work->failure,
                   .rejected = json_object_get(work->job->spec, "rejected"),
                   .history = &work->history,
                   .flags = candidate->flags,
                   .reasons = candidate->flag_reasons};
    Verification claimed = candidate->verification;

    int r = proposal_rebuild(work, &candidate->commit, &proposal, err);
    if (r < 0)
        return r;
    candidate->commit = (ObjectId){0};
    candidate->summary = (PatchSummary){0};
    r = judge_proposal(&judge, &proposal, candidate, err);
    if (r < 0)
        return r;

    Verification found = candidate->verification;
    if (found.verdict != VERDICT_PASSED)
        verification_set(&candidate->verification, found.verdict, "the worker said that it passed, but here %s",
                         found.verdict == VERDICT_EMPTY ? "nothing of it is left" : found.reason);
    else if (judge.flags && candidate->flags == judge.flags && *claimed.reason)
        candidate->verification = claimed;
    candidate_report(candidate, NULL);
    return 0;
}

/* The free fixers that the worker names for the candidate, if some stage's `auto` lists them all; else NULL. A model
 * would be paid twice, and would hardly give the same answer. */
static json_t *fixers_to_repeat(const Acceptance *work, const Candidate *candidate) {
    SCOPED(json_release) json_t *fixers = json_array();

    for (const PlannedFixer *one = work->plan.items; one < work->plan.items + work->plan.count; one++) {
        if (one->index > 0 || !strings_contain(&candidate->sources, one->source))
            continue;
        if (one->fixer->paid)
            return NULL;
        json_t *options = json_copy(one->options);
        json_set_text(options, "name", one->source);
        json_object_del(options, "count");
        json_array_append_new(fixers, options);
    }
    FOR_EACH_PAIR (name, stage, work->place.project->stages) {
        bool listed = json_get_bool(stage, "approve");
        FOR_EACH_STRING (source, &candidate->sources)
            listed = listed && json_has_string(json_object_get(stage, "auto"), source);
        if (listed)
            return MOVE(fixers);
    }
    return NULL;
}

/* Races those fixers here. If they arrive at the candidate's files, they are its makers. */
static int makers_confirm(const Acceptance *work, Candidate *candidate, Error *err) {
    json_t *fixers = fixers_to_repeat(work, candidate);
    if (!fixers)
        return 0;

    SCOPED(project_release)
    Project *project = project_with(work->spec->project, json_pack("{s:o, s:n}", "fixers", fixers, "default_fixers"));
    RepairHistory history = work->history;
    Workspace workspace = *work->workspace;
    history.drift = work->reported.drift;
    workspace.spec.project = project;
    FailingState state = {&workspace, &work->failure, work->trials};
    SCOPED(culprit_search_release) CulpritSearch *search = culprit_search_new(&state, &history);
    SCOPED(candidates_release) Candidates own = {0};

    job_note("`auto` lists %s, so it runs again on darnd's host.", candidate->name);
    int r = race_run(&(RaceSpec){state, search, &history, .rejected = json_object_get(work->job->spec, "rejected")},
                     &own, err);
    FOR_EACH_CANDIDATE (made, &own) {
        if (made->verification.verdict != VERDICT_PASSED || made->flags ||
            !text_equal(made->tree.hex, candidate->tree.hex))
            continue;
        json_t *makers = makers_of(project, &history, made);
        if (makers) {
            json_decref(candidate->makers);
            candidate->makers = makers;
        }
    }
    return r;
}

static int race_judge(Acceptance *work, Error *err) {
    RepairResult *result = work->result;
    Verification claimed;

    result->candidates = MOVE(work->reported.candidates);
    work->spec = &work->place.spec;
    work->jobs = job_set_new(work->spec);
    int r =
        work->jobs ? job_set_lead(work->jobs, json_get_text(work->reported.job_choice, "lead"), &work->spec, err) : 0;
    if (r >= 0)
        r = fixer_plan_build(work->spec->project, &work->plan, err);
    FOR_EACH_CANDIDATE (candidate, &result->candidates)
        if (r >= 0)
            r = candidate_check(work, candidate, err);
    FOR_EACH_CANDIDATE (candidate, &result->candidates) {
        if (r < 0 || candidate->verification.verdict != VERDICT_PASSED)
            continue;
        if (!work->workspace && (r = failure_confirm(work, err)) < 0)
            break;
        if (work->failure.reproduction != REPRODUCED) {
            repair_result_end(result, REPAIR_FLAKY, "the worker saw the check fail, but on darnd's host it passes");
            return 0;
        }
        r = candidate_judge(work, candidate, err);
    }
    if (r < 0)
        return r;

    verification_set(&claimed, VERDICT_FAILED, "%s",
                     work->reported.outcome == REPAIR_UNFIXED ? work->reported.reason
                                                              : "none of the worker's patches can be used");
    result->baseline = repair_result_keep(result, json_incref(work->failure.baseline));
    r = repair_result_prove(result, work->jobs, work->workspace ? work->failure.verification.reason : claimed.reason,
                            err);
    result->job_choice = work->jobs ? repair_result_keep(result, json_incref(job_set_choice(work->jobs))) : NULL;
    FOR_EACH_CANDIDATE (candidate, &result->candidates)
        if (r >= 0 && candidate->rank && !candidate->flags)
            r = makers_confirm(work, candidate, err);
    return r;
}

/* The group is looked up here. One that is still to be opened can only be on the default branch. */
static int group_judge(const Acceptance *work, Error *err) {
    int64_t group = repair_group_find(&work->place.spec, &work->history, work->reported.fingerprint ?: "");

    if (!group && (origin_of(&work->place.spec) != ORIGIN_TRUSTED || text_empty(work->reported.group_sha)))
        return error_set(err, -EBADMSG, "it names a group that there cannot be");
    repair_group(work->result, group, &work->place.trusted);
    return 0;
}

static int outcome_judge(Acceptance *work, Error *err) {
    const RepairResult *reported = &work->reported;

    switch (reported->outcome) {
    case REPAIR_FIXED:
    case REPAIR_PARTIAL:
    case REPAIR_NEEDS_REVIEW:
    case REPAIR_UNFIXED:
        return race_judge(work, err);
    case REPAIR_GROUPED:
        return group_judge(work, err);
    case REPAIR_INFRA:
        if (reported->candidates.count > 0)
            return race_judge(work, err);
        break;
    case REPAIR_GREEN:
    case REPAIR_FLAKY:
        break;
    }
    repair_result_end(work->result, reported->outcome, reported->reason);
    return 0;
}

static void transcripts_store(const Acceptance *work) {
    const char *folder = work->history.transcripts ?: "";

    FOR_EACH_PAIR (name, value, work->transcripts) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        SCOPED(buffer_release) Buffer sent = {0}, text = {0};
        Error err = {0};
        json_bytes_read(value, &sent);
        redact_append_json_lines(&text, sent.data, sent.size);
        if (directory_create(AT_FDCWD, folder, 0700, &err) < 0 ||
            file_replace(AT_FDCWD, path, buffer_text(&text), text.size, 0600, &err) < 0)
            job_note("A transcript is not saved: %s", err.message);
    }
}

/* All that is taken on the worker's word. */
static void evidence_adopt(RepairResult *result, const RepairResult *reported) {
    result->checked = reported->checked;
    result->warm = reported->warm;
    result->drift = reported->drift;
    result->known_failures = reported->known_failures;
    result->versions = reported->versions;
    result->check = reported->check;
    result->excerpt = reported->excerpt;
    result->fingerprint = reported->fingerprint;
    result->failed_tests = reported->failed_tests;
    result->drifted = reported->drifted;
    result->culprit = reported->culprit;
}

static int report_read(Acceptance *work, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/report", json_get_label(work->job->spec, "folder"));
    SCOPED(buffer_release) Buffer text = {0};
    json_t *parsed = NULL;

    int r = file_read(AT_FDCWD, path, REMOTE_REPORT_LIMIT, &text, err);
    if (r < 0)
        return r;
    r = json_parse(buffer_text(&text), text.size, &parsed, err);
    const json_t *report = repair_result_keep(work->result, parsed);
    if (r < 0 || report_check(report, err) < 0)
        return -EBADMSG;
    work->reported = repair_result_read(report);
    work->transcripts = json_object_get(report, "transcripts");
    evidence_adopt(work->result, &work->reported);
    transcripts_store(work);
    return text_equal(json_get_text(report, "outcome"), repair_outcome_name(work->reported.outcome))
               ? 0
               : error_set(err, -EBADMSG, "it has no known outcome");
}

static int accept_run(Repo *repo, const Job *job, RepairResult *result, json_t *usage, Error *err) {
    const json_t *place = json_object_get(job->spec, "place"), *merge = json_object_get(place, "merge");
    SCOPED(acceptance_release)
    Acceptance work = {.job = job,
                       .place.trusted = job_commit_id(place, "trusted"),
                       .history = repair_history_read(json_object_get(job->spec, "memory")),
                       .result = result};

    work.history.last_green = json_get_text(place, "last_green");
    int r = recipe_resolve(job->project, repo, &work.place.trusted, "", &work.place.project, err);
    if (r < 0)
        return r;
    result->environment = json_string_value(repair_result_keep(result, staleness_environment(work.place.project)));
    work.place.spec = (WorkspaceSpec){.state = job->state,
                                      .repo = repo,
                                      .commit = job_commit_id(place, "commit"),
                                      .ref = json_get_text(job->spec, "ref"),
                                      .project = work.place.project,
                                      .merge = {job_commit_id(merge, "commit"), job_commit_id(merge, "head")}};
    r = report_read(&work, err);
    usage_json_add(usage, work.reported.usage);
    if (r >= 0)
        r = outcome_judge(&work, err);
    if (r < 0)
        return error_add(err, r, "%s",
                         r == -EBADMSG ? "the worker's report is malformed" : "cannot judge the worker's report");
    return race_keep_candidates(repo, job, &work.place.spec.commit, result, err);
}

/* A patch that was refused never had a commit, so only its diff travels. That is for reading, and cannot land. */
static void suggestions_copy(const Candidates *candidates, json_t *result) {
    FOR_EACH_ITEM (value, json_object_get(result, "candidates")) {
        const json_t *given = candidates->items[value_index].json;
        if (json_array_size(json_object_get(given, "changes")) > 0 || !json_get_text(given, "patch_bytes"))
            continue;
        json_object_set(value, "patch_bytes", json_object_get(given, "patch_bytes"));
        if (json_is_array(json_object_get(given, "files")))
            json_object_set(value, "files", json_object_get(given, "files"));
    }
}

int job_accept(const Job *job, json_t *result, Error *err) {
    SCOPED(repair_result_release) RepairResult repair = {0};
    SCOPED(json_release) json_t *usage = json_object();
    SCOPED(repo_release) Repo *repo = NULL;
    Error cause = {0};

    int r = job_mirror(job, &repo, err);
    if (r < 0)
        return r;
    if (accept_run(repo, job, &repair, usage, &cause) < 0)
        repair_result_end(&repair, REPAIR_INFRA, cause.message);
    usage_json_add(usage, repair_result_keep(&repair, usage_total_json()));
    repair.usage = usage;
    race_complete(repo, job, &repair);
    r = repair_result_write(&repair, result, err);
    suggestions_copy(&repair.candidates, result);
    return r;
}
