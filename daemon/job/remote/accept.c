/* Makes a race's result of a worker's report. What the worker says of the failure is shown as it came. What it says of
 * a patch counts only against that patch: each one that it calls passed is rebuilt here, and judged like a fixer's
 * proposal, in a sandbox of this host. Nor is its word for the fixer taken, unless that makes the same patch here. */
#include "base/fs.h"
#include "base/redact.h"
#include "base/text.h"
#include "git/remote/mirror.h"
#include "job/promote/promote.h"
#include "job/remote/remote.h"
#include "job/repair/grouping.h"
#include "job/repair/merged.h"
#include "job/repair/repair.h"
#include "stages/common/job_events.h"
#include "stages/guard/judge.h"
#include "stages/prepare/transfer/transfer.h"
#include "stages/prepare/workspace.h"
#include "stages/promote/staleness.h"
#include "stages/race/makers.h"
#include "stages/race/recipe.h"
#include "stages/verify/proof.h"

typedef struct Acceptance {
    const json_t *spec;
    WorkspaceSpec place;
    Project *project;
    json_t *report;
    FixerPlan plan;
    Candidates candidates;
    Workspace *workspace;
    Failure failure;
    Trials *trials;
} Acceptance;

static void acceptance_release(Acceptance *work) {
    trials_release(&work->trials);
    workspace_release(&work->workspace);
    failure_release(&work->failure);
    candidates_release(&work->candidates);
    fixer_plan_release(&work->plan);
    json_release(&work->report);
    project_release(&work->project);
}

static const char *last_green(const Acceptance *work) {
    return json_get_text(json_object_get(work->spec, "place"), "last_green");
}

static Guard guard_of(const Acceptance *work) {
    return (Guard){work->workspace ? work->workspace->spec.project : work->project, "", work->place.repo,
                   &work->place.commit};
}

/* A name is a configured fixer's, or several joined by '+', and may end in PARTIAL_SUFFIX. All else about its fixers
 * follows from that. */
static int name_read(const Acceptance *work, const char *name, Candidate *candidate, Error *err) {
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
    candidate->fixer = json_pack("{s:s}", "name", name);
    FOR_EACH_STRING (link, &links) {
        const PlannedFixer *planned = fixer_plan_find(&work->plan, link);
        if (!planned)
            return error_set(err, -EBADMSG, "the project has no fixer '%.64s'", link);
        if (!strings_contain(&candidate->sources, planned->source))
            strings_add(&candidate->sources, planned->source);
        if (links.count > 1)
            strings_add(&candidate->chain, link);
        if (json_get_bool(planned->options, "whole"))
            json_object_set_new(candidate->fixer, "whole", json_true());
        if (text_equal(planned->fixer->kind.name, "revert") && candidate->verification.verdict == VERDICT_PASSED)
            candidate->flags |= FLAG_REVERT;
    }
    for (const Candidate *other = work->candidates.items; other < candidate; other++)
        if (text_equal(candidate_name(other), name))
            return error_set(err, -EBADMSG, "it has two candidates named '%s'", name);
    return 0;
}

static int verdict_read(const json_t *item, Candidate *candidate, Error *err) {
    for (unsigned flag = 1; flag <= FLAG_LAST; flag <<= 1)
        if (json_has_string(json_object_get(item, "flags"), flag_name(flag)))
            candidate->flags |= flag;
    for (Verdict verdict = VERDICT_PASSED; verdict <= VERDICT_EXPIRED; verdict++)
        if (text_equal(json_get_text(item, "verdict"), verdict_name(verdict))) {
            verification_set(&candidate->verification, verdict, "%s", json_get_label(item, "reason"));
            return 0;
        }
    return error_set(err, -EBADMSG, "a candidate has no known verdict");
}

/* The guard sees a patch before git or a sandbox does. */
static int patch_read(const Acceptance *work, const json_t *item, Candidate *candidate, Error *err) {
    const json_t *changes = json_object_get(item, "changes");
    SCOPED(memory_release) char *refusal = NULL;
    Guard guard = guard_of(work);

    if (json_array_size(changes) > 0 && patch_from_json(changes, &candidate->patch, err) < 0)
        return -EBADMSG;
    if (candidate->patch.count == 0)
        return candidate->verification.verdict == VERDICT_PASSED
                   ? error_set(err, -EBADMSG, "'%s' passed with no patch", candidate_name(candidate))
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
    return r == PATCH_CONFLICT
               ? error_add(err, -EBADMSG, "the patch of '%s' is not for this commit", candidate_name(candidate))
               : r;
}

static void account_read(const Acceptance *work, const json_t *item, Candidate *candidate) {
    const json_t *details = json_object_get(item, "details");
    const char *transcript = path_name(json_get_label(details, "transcript"));

    candidate->details = json_is_object(details) ? json_deep_copy(details) : json_object();
    json_object_del(candidate->details, "transcript");
    if (json_object_get(json_object_get(work->report, "transcripts"), transcript))
        json_object_set_new(
            candidate->details, "transcript",
            json_sprintf("%s/%s", json_get_label(json_object_get(work->spec, "memory"), "transcripts"), transcript));
    FlagSet flag_set = {0};
    flag_set_merge(&flag_set, json_object_get(item, "flag_reasons"));
    candidate->flag_reasons = flag_set.reasons;
    json_to_strings(json_object_get(item, "dropped"), &candidate->dropped);
    candidate->round = json_get_int(item, "round");
    candidate->started_usec = (uint64_t) json_get_int(item, "started_msec") * USEC_PER_MSEC;
    candidate->duration_usec = (uint64_t) json_get_int(item, "duration_msec") * USEC_PER_MSEC;
}

static int candidates_read(Acceptance *work, Error *err) {
    int r = fixer_plan_build(work->project, &work->plan, err);

    FOR_EACH_ITEM (item, r < 0 ? NULL : json_object_get(work->report, "candidates")) {
        Candidate *candidate = ARRAY_PUSH(work->candidates.items, work->candidates.count);
        account_read(work, item, candidate);
        if ((r = verdict_read(item, candidate, err)) < 0 ||
            (r = name_read(work, json_get_label(item, "fixer"), candidate, err)) < 0 ||
            (r = patch_read(work, item, candidate, err)) < 0)
            break;
    }
    return r;
}

static int failure_observe(Acceptance *work, bool cold, Error *err) {
    Failure *failure = &work->failure;

    workspace_release(&work->workspace);
    failure_release(failure);
    *failure = (Failure){0};
    int r = (cold ? workspace_prepare_cold : workspace_prepare)(&work->place, &work->workspace, err);
    if (r >= 0)
        r = verify_observe(work->workspace, &work->place.commit, "darnd's check", &failure->verification,
                           &failure->evidence, err);
    failure->reproduction = failure->verification.verdict == VERDICT_PASSED ? REPRODUCTION_GREEN : REPRODUCED;
    return r;
}

/* Without this a worker could mend what is not broken. Known failures excuse a patch, so they are found afresh. */
static int failure_confirm(Acceptance *work, Error *err) {
    bool drift = json_get_bool(work->report, "drift");

    int r = failure_observe(work, drift, err);
    if (r >= 0 && work->failure.reproduction == REPRODUCTION_GREEN && work->workspace->warm)
        r = failure_observe(work, true, err);
    if (r < 0 || work->failure.reproduction != REPRODUCED)
        return r;
    failure_describe(&work->failure);
    r = proof_control(work->workspace, "darnd's rerun", &(Verification){0}, err);
    if (r < 0)
        return r;
    failure_heed_control(work->workspace);
    work->trials = trials_new(work->workspace);
    return json_is_object(json_object_get(work->report, "baseline"))
               ? failure_baseline(work->workspace, last_green(work), &work->failure, err)
               : 0;
}

/* By way of a fork, so that what is dropped from a fixer's work is dropped from this. */
static int proposal_rebuild(const Acceptance *work, const ObjectId *commit, Proposal *ret_proposal, Error *err) {
    SCOPED(fork_release) Fork fork = {0};

    int r = fork_open(work->workspace, workspace_base(work->workspace), &fork, err);
    if (r >= 0)
        r = transfer_commit(&fork, &work->place.commit, commit, err);
    return r < 0 ? r : proposal_collect(&fork, &work->failure.evidence.written, ret_proposal, err);
}

static int candidate_judge(const Acceptance *work, Candidate *candidate, Error *err) {
    SCOPED(proposal_release) Proposal proposal = {0};
    Judge judge = {.guard = guard_of(work),
                   .trials = work->trials,
                   .workspace = work->workspace,
                   .failure = &work->failure,
                   .rejected = json_object_get(work->spec, "rejected"),
                   .last_green = last_green(work),
                   .memory = json_object_get(work->spec, "memory"),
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

/* A patch that was refused never had a commit, so only its diff travels. That is for reading, and cannot land. */
static void suggestions_copy(const json_t *report, json_t *result) {
    for (size_t i = 0; i < json_array_size(json_object_get(result, "candidates")); i++) {
        const json_t *given = json_array_get(json_object_get(report, "candidates"), i);
        json_t *candidate = json_array_get(json_object_get(result, "candidates"), i);
        if (json_array_size(json_object_get(given, "changes")) > 0 || !json_get_text(given, "patch_bytes"))
            continue;
        json_object_set(candidate, "patch_bytes", json_object_get(given, "patch_bytes"));
        if (json_is_array(json_object_get(given, "files")))
            json_object_set(candidate, "files", json_object_get(given, "files"));
    }
}

/* The free fixers that the worker names for the candidate, if some stage's `auto` lists them all; else NULL. A model
 * would be paid twice, and would hardly give the same answer. */
static json_t *fixers_to_repeat(const Acceptance *work, const Candidate *candidate) {
    SCOPED(json_release) json_t *fixers = json_array();
    const char *name;
    json_t *stage;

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
    json_object_foreach (work->project->stages, name, stage) {
        bool listed = json_get_bool(stage, "approve");
        FOR_EACH_STRING (source, &candidate->sources)
            listed = listed && json_has_string(json_object_get(stage, "auto"), source);
        if (listed)
            return MOVE(fixers);
    }
    return NULL;
}

/* Races those fixers here. If they arrive at the candidate's files, it gets their "makers" in 'value'. */
static int makers_confirm(const Acceptance *work, const Candidate *candidate, json_t *value, Error *err) {
    json_t *fixers = fixers_to_repeat(work, candidate);
    if (!fixers)
        return 0;

    SCOPED(project_release)
    Project *project =
        project_with(work->workspace->spec.project, json_pack("{s:o, s:n}", "fixers", fixers, "default_fixers"));
    SCOPED(json_release) json_t *memory = json_copy(json_object_get(work->spec, "memory")) ?: json_object();
    json_object_set(memory, "last_green", json_object_get(json_object_get(work->spec, "place"), "last_green"));
    json_object_set(memory, "drift", json_object_get(work->report, "drift"));
    Workspace workspace = *work->workspace;
    workspace.spec.project = project;
    SCOPED(culprit_search_release)
    CulpritSearch *culprit_search = culprit_search_new(&workspace, &work->failure, memory, work->trials);
    SCOPED(candidates_release) Candidates own = {0};

    job_note("`auto` lists %s, so it runs again on darnd's host.", candidate_name(candidate));
    int r = race_run(&(RaceSpec){{&workspace, &work->failure, work->trials},
                                 culprit_search,
                                 memory,
                                 json_object_get(work->spec, "rejected")},
                     &own, err);
    for (const Candidate *one = own.items; r >= 0 && one < own.items + own.count; one++) {
        SCOPED(json_release) json_t *made = NULL;
        if (one->verification.verdict != VERDICT_PASSED || one->flags ||
            !text_equal(one->tree.hex, candidate->tree.hex))
            continue;
        r = candidate_to_json(one, &made, err);
        if (r >= 0)
            json_object_set_new(value, "makers", makers_of(project, memory, made));
    }
    return r;
}

static int race_judge(Acceptance *work, json_t *result, Error *err) {
    Failure reported = {0};
    int r = candidates_read(work, err);

    verification_set(&reported.verification, VERDICT_FAILED, "%s", json_get_label(work->report, "reason"));
    for (size_t i = 0; r >= 0 && i < work->candidates.count; i++) {
        Candidate *candidate = &work->candidates.items[i];
        if (candidate->verification.verdict != VERDICT_PASSED)
            continue;
        if (!work->workspace && (r = failure_confirm(work, err)) < 0)
            break;
        if (work->failure.reproduction != REPRODUCED) {
            repair_set_outcome(result, "flaky", "the worker saw the check fail, but on darnd's host it passes");
            return 0;
        }
        r = candidate_judge(work, candidate, err);
    }
    if (r < 0)
        return r;
    if (!work->workspace && !text_equal(json_get_text(work->report, "outcome"), "unfixed"))
        verification_set(&reported.verification, VERDICT_FAILED, "none of the worker's patches can be used");
    json_object_set(result, "baseline", failure_baseline_json(&work->failure));
    r = repair_conclude(&work->candidates, work->workspace ? &work->failure : &reported, result, NULL, err);
    if (r >= 0)
        suggestions_copy(work->report, result);
    for (size_t i = 0; r >= 0 && i < work->candidates.count; i++)
        if (work->candidates.items[i].rank && !work->candidates.items[i].flags)
            r = makers_confirm(work, &work->candidates.items[i],
                               json_array_get(json_object_get(result, "candidates"), i), err);
    return r;
}

/* The group is looked up here. One that is still to be opened can only be on the default branch. */
static int group_read(const Acceptance *work, json_t *result, Error *err) {
    int64_t group =
        grouping_find(&work->place, json_object_get(work->spec, "memory"), json_get_label(work->report, "fingerprint"));
    ObjectId tip = job_commit_id(json_object_get(work->spec, "place"), "trusted");

    if (!group && (origin_of(&work->place) != ORIGIN_TRUSTED || !*json_get_label(work->report, "group_sha")))
        return error_set(err, -EBADMSG, "it names a group that there cannot be");
    repair_set_outcome(result, "grouped", "its base branch has the same failure");
    json_set_int(result, "group", group);
    json_set_text(result, "group_sha", tip.hex);
    return 0;
}

static int outcome_read(Acceptance *work, json_t *result, Error *err) {
    const char *outcome = json_get_label(work->report, "outcome");
    bool has_candidates = json_array_size(json_object_get(work->report, "candidates")) > 0;

    if (text_equal(outcome, "fixed") || text_equal(outcome, "needs-review") || text_equal(outcome, "unfixed") ||
        (text_equal(outcome, "infra") && has_candidates))
        return race_judge(work, result, err);
    if (text_equal(outcome, "grouped"))
        return group_read(work, result, err);
    if (!text_equal(outcome, "green") && !text_equal(outcome, "flaky") && !text_equal(outcome, "infra"))
        return error_set(err, -EBADMSG, "it has no known outcome");
    repair_set_outcome(result, outcome, json_get_label(work->report, "reason"));
    return 0;
}

static void transcripts_store(const Acceptance *work) {
    const char *folder = json_get_label(json_object_get(work->spec, "memory"), "transcripts"), *name;
    json_t *value;

    json_object_foreach (json_object_get(work->report, "transcripts"), name, value) {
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

static int report_read(Acceptance *work, json_t *result, Error *err) {
    static const char *const evidence[] = {"excerpt", "fingerprint", "check",   "failed_tests", "known_failures",
                                           "culprit", "drift",       "drifted", "warm",         "versions"};
    SCOPED(memory_release) char *path = xformat("%s/report", json_get_label(work->spec, "folder"));
    SCOPED(buffer_release) Buffer text = {0};

    int r = file_read(AT_FDCWD, path, REMOTE_REPORT_LIMIT, &text, err);
    if (r < 0)
        return r;
    if (json_parse(buffer_text(&text), text.size, &work->report, err) < 0 || report_check(work->report, err) < 0)
        return -EBADMSG;
    for (size_t i = 0; i < COUNT_OF(evidence); i++)
        if (!json_is_null(json_object_get(work->report, evidence[i])))
            json_object_set(result, evidence[i], json_object_get(work->report, evidence[i]));
    usage_json_add(json_object_get(result, "usage"), json_object_get(work->report, "usage"));
    transcripts_store(work);
    return 0;
}

static int accept_run(Repo *repo, const Job *job, json_t *result, Error *err) {
    const json_t *place = json_object_get(job->spec, "place");
    ObjectId trusted = job_commit_id(place, "trusted"), head = job_commit_id(job->spec, "sha");
    SCOPED(acceptance_release) Acceptance work = {.spec = job->spec};

    int r = recipe_resolve(job->project, repo, &trusted, "", &work.project, err);
    if (r < 0)
        return r;
    json_object_set_new(result, "environment", staleness_environment(work.project));
    project_update(&work.project, json_pack("{s:O*}", "merge", json_object_get(place, "merge")));
    work.place = (WorkspaceSpec){.state = job->state,
                                 .repo = repo,
                                 .commit = job_commit_id(place, "commit"),
                                 .ref = json_get_text(job->spec, "ref"),
                                 .project = work.project};
    r = report_read(&work, result, err);
    if (r >= 0)
        r = outcome_read(&work, result, err);
    if (r < 0)
        return error_add(err, r, "%s",
                         r == -EBADMSG ? "the worker's report is malformed" : "cannot judge the worker's report");
    r = merged_carry(repo, job, &work.place.commit, &head, result, err);
    return r < 0 ? r : repair_pin_candidates(repo, json_get_int(job->spec, "incident"), result, err);
}

int job_accept(const Job *job, json_t *result, Error *err) {
    SCOPED(json_release) json_t *usage = json_object();
    SCOPED(repo_release) Repo *repo = NULL;
    Error cause = {0};

    int r = job_mirror(job, &repo, err);
    if (r < 0)
        return r;
    json_object_set(result, "usage", usage);
    if (accept_run(repo, job, result, &cause) < 0)
        repair_give_up(result, &cause);
    SCOPED(json_release) json_t *own = usage_total_json();
    usage_json_add(usage, own);
    json_object_set(result, "usage", usage);
    race_complete(repo, job, result);
    return 0;
}
