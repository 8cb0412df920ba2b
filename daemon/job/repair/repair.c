#include "job/repair/repair.h"

#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"
#include "git/remote/mirror.h"
#include "job/job.h"
#include "stages/ci/ci.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/timing.h"
#include "stages/culprit/tool_drift.h"
#include "stages/guard/flags/flags.h"
#include "stages/prepare/left_out.h"
#include "stages/prepare/versions.h"
#include "stages/prepare/workspace.h"
#include "stages/race/other_jobs.h"
#include "stages/race/partial.h"
#include "stages/race/submitted.h"

#define LOG_LIMIT (8 * KIB)
enum { TEST_LIST_LIMIT = 1000 };

typedef struct Repair {
    const WorkspaceSpec *spec;
    const RepairOptions *options;
    RepairResult *result;
    Workspace *workspace;
    Failure failure;
    Trials *trials;
    JobSet *jobs; /* NULL unless they are the checks. Then 'spec' is that of the job in hand. */
} Repair;

static void repair_release(Repair *repair) {
    trials_release(&repair->trials);
    workspace_release(&repair->workspace);
    failure_release(&repair->failure);
    job_set_release(&repair->jobs);
}

void repair_give_up(RepairResult *result, const char *reason) {
    repair_result_end(result, REPAIR_INFRA, reason);
    result->usage = repair_result_keep(result, usage_total_json());
}

static const json_t *tests_keep(RepairResult *result, const Strings *ids) {
    json_t *list = json_array();

    for (size_t i = 0; i < ids->count && i < TEST_LIST_LIMIT; i++)
        json_array_append_new(list, json_text(ids->items[i]));
    return repair_result_keep(result, list);
}

static void failure_record(const Repair *repair) {
    const Failure *failure = &repair->failure;
    const Buffer *log = &failure->evidence.log;
    size_t size = redact_tail_size(buffer_text(log), log->size, LOG_LIMIT);
    SCOPED(strings_release) Strings failed = {0};
    RepairResult *result = repair->result;

    result->checked = true;
    result->warm = repair->workspace && repair->workspace->warm;
    result->known_failures = tests_keep(result, &failure->known);
    result->baseline = repair_result_keep(result, json_incref(failure->baseline));
    if (failure->verification.verdict == VERDICT_PASSED)
        return;
    results_list(&failure->evidence.tests, TEST_FAILED, &failed);
    strings_subtract(&failed, &failure->known);
    result->failed_tests = tests_keep(result, &failed);
    result->log = json_string_value(repair_result_keep(result, json_textn(buffer_text(log) + log->size - size, size)));
    result->excerpt =
        repair_result_keep_text(result, text_empty(failure->excerpt) ? failure->verification.reason : failure->excerpt);
    result->fingerprint = repair_result_keep_text(result, failure->fingerprint);
    result->check = repair_result_keep_text(result, failure->evidence.check);
    if (repair->workspace && repair->spec->checkout)
        result->left_out = repair_result_keep(result, left_out_list(repair->workspace, buffer_text(log)));
}

/* Dependencies may have changed since the warm base installed them, so a surprise there is checked from nothing. */
static int surprise_confirm(Repair *repair, Error *err) {
    Failure *failure = &repair->failure;
    bool green = failure->reproduction == REPRODUCTION_GREEN;

    if (repair->options->expect_green ? green || !repair->workspace->setup_reused : !green || !repair->workspace->warm)
        return 0;
    job_note("The check %s on the warm base, so the project is prepared again from nothing.",
             green ? "passes" : "fails");
    SCOPED(workspace_release) Workspace *warm = MOVE(repair->workspace);
    failure_release(failure);
    int r = workspace_prepare_cold(repair->spec, &repair->workspace, err);
    if (r >= 0)
        r = reproduce(repair->workspace, failure, err);
    repair->result->drift = r >= 0 && green && failure->reproduction == REPRODUCED;
    if (repair->result->drift)
        job_note("It fails only when prepared afresh: a dependency has probably changed.");
    return r;
}

static int failure_establish(Repair *repair, Error *err) {
    job_stage_enter("prepare");
    int r = workspace_prepare(repair->spec, &repair->workspace, err);
    if (r < 0)
        return r;

    job_stage_enter("reproduce");
    r = reproduce(repair->workspace, &repair->failure, err);
    if (r >= 0)
        r = surprise_confirm(repair, err);
    if (r >= 0 && repair->failure.reproduction == REPRODUCED)
        r = failure_baseline(repair->workspace, repair->options->history.last_green, &repair->failure, err);
    failure_record(repair);
    return r;
}

/* Returns 1 once a job leads. Otherwise the outcome is set. */
static int lead_find(Repair *repair, Error *err) {
    SCOPED(memory_release) char *reason = NULL;
    Reproduction end = REPRODUCED;
    int r;

    while ((r = job_set_next(repair->jobs, &repair->spec, err)) > 0) {
        Error cause = {0};
        r = failure_establish(repair, &cause);
        if (interrupt_check(err) < 0)
            return -EINTR;
        if (job_set_settle(repair->jobs, &repair->workspace, &repair->failure, r < 0 ? &cause : NULL,
                           json_get_bool(repair->options->submission, "is_change")))
            return 1;
        failure_release(&repair->failure);
    }
    if (r < 0 || (r = job_set_conclude(repair->jobs, &end, &reason, err)) < 0)
        return r;
    repair_result_end(repair->result, end == REPRODUCTION_GREEN ? REPAIR_GREEN : REPAIR_FLAKY, reason);
    return 0;
}

static bool was_mended(const WorkspaceSpec *spec, const json_t *greens, const ObjectId *broken) {
    FOR_EACH_ITEM (item, greens) {
        CommitInfo green;
        if (repo_commit(spec->repo, json_string_value(item), &green, IGNORE_ERROR("it may have been pruned")) >= 0 &&
            history_holds(spec->repo, &green.id, broken) && history_holds(spec->repo, &spec->commit, &green.id))
            return true;
    }
    return false;
}

int64_t repair_group_find(const WorkspaceSpec *spec, const RepairHistory *history, const char *fingerprint) {
    FOR_EACH_ITEM (failure, history->base_failures) {
        ObjectId broken = job_commit_id(failure, "sha");
        if (text_equal(json_get_text(failure, "fingerprint"), fingerprint) &&
            history_holds(spec->repo, &spec->commit, &broken) && !was_mended(spec, history->greens, &broken))
            return json_get_int(failure, "incident");
    }
    return 0;
}

/* Whether the default branch's tip has this failure too, though nothing reported that: its CI may have run before a
 * dependency changed. It costs a run of the checks, which is spent only on a failure that another ref has had. */
static bool base_fails_alike(const Repair *repair, ObjectId *ret_tip) {
    const char *fingerprint = repair->failure.fingerprint;
    SCOPED(failure_release) Failure base = {0};

    if (repair->workspace->origin != ORIGIN_TRUSTED ||
        !json_has_string(repair->options->history.elsewhere, fingerprint) ||
        mirror_tip(repair->spec->repo, repair->spec->project->ref, ret_tip, IGNORE_ERROR("then no group")) < 0 ||
        verify_observe(repair->workspace, ret_tip, "base", &base.verification, &base.evidence,
                       IGNORE_ERROR("then no group")) < 0 ||
        base.verification.verdict == VERDICT_PASSED)
        return false;
    failure_describe(&base);
    return text_equal(base.fingerprint, fingerprint);
}

void repair_group(RepairResult *result, int64_t group, const ObjectId *base_tip) {
    repair_result_end(result, REPAIR_GROUPED, "its base branch has the same failure");
    result->group = group;
    result->group_sha = repair_result_keep_text(result, base_tip->hex);
}

/* Sets the outcome, if the unpatched commit has passed at any point. */
static bool ends_flaky(const Repair *repair) {
    if (repair->failure.reproduction != REPRODUCTION_FLAKY && !trials_found_flaky(repair->trials))
        return false;
    SCOPED(memory_release) char *reason = xformat("a rerun passed after %s", repair->failure.verification.reason);
    repair_result_end(repair->result, REPAIR_FLAKY, reason);
    return true;
}

/* A fixer that looked into the packages knows best which of them moved. */
static void drift_record(RepairResult *result, const json_t *green_versions) {
    FOR_EACH_CANDIDATE (candidate, &result->candidates) {
        json_t *drifted = json_object_get(candidate->details, "drifted");
        if (json_array_size(drifted) == 0)
            continue;
        result->drifted = repair_result_keep(result, json_incref(drifted));
        result->drift |= json_get_bool(candidate->details, "confirmed");
        return;
    }
    result->drifted =
        repair_result_keep(result, result->drift ? versions_moved(green_versions, result->versions) : json_array());
}

/* Proves the race's winner on the other jobs, and goes on to whatever else is red. */
static int rest_mend(const Repair *repair, PartialSearch *partial, Error *err) {
    RepairResult *result = repair->result;
    const char *reason = repair->failure.verification.reason;

    int r = repair_result_prove(result, repair->jobs, reason, err);
    const Candidate *winner = repair_result_winner(result);
    if (r >= 0 && result->outcome == REPAIR_PARTIAL)
        r = partial_extend(partial, winner, err);
    else if (r >= 0 &&
             (result->outcome == REPAIR_UNFIXED || (winner && (winner->flags & FLAG_REVERT || candidate_left(winner)))))
        r = partial_find(partial, &winner, err);
    return r >= 0 && partial_deliver(partial, &result->candidates)
               ? repair_result_prove(result, repair->jobs, reason, err)
               : r;
}

static int failure_mend(const Repair *repair, Error *err) {
    RepairResult *result = repair->result;
    RepairHistory history = repair->options->history;
    FailingState state = {repair->workspace, &repair->failure, repair->trials};

    history.drift = result->drift;
    SCOPED(culprit_search_release) CulpritSearch *search = culprit_search_new(&state, &history);
    job_stage_enter("sandbox");
    RaceSpec race = {state, search, &history, repair->options->rejected, .start_find = partial_find};
    SCOPED(partial_search_release) PartialSearch partial = {&race, .jobs = repair->jobs};
    race.userdata = &partial;
    int r = race_run(&race, &result->candidates, err);
    if (r < 0 || ends_flaky(repair) || (r = rest_mend(repair, &partial, err)) < 0)
        return r;
    CiJob lead = ci_job_read(repair->spec->project->job);
    if (result->outcome == REPAIR_UNFIXED && lead.mismatch)
        repair_result_set(result, REPAIR_INFRA, "%s, perhaps because at %s", repair->failure.verification.reason,
                          json_string_value(json_array_get(lead.doubts, json_array_size(lead.doubts) - 1)));
    drift_record(result, history.green_versions ?: repair->workspace->earlier_versions);
    /* A search is worth its time if the failure is left to a person. Otherwise a fixer may have asked for one. */
    bool is_left = result->outcome == REPAIR_UNFIXED || result->outcome == REPAIR_NEEDS_REVIEW;
    result->culprit = repair_result_keep(
        result, json_deep_copy(is_left ? culprit_search_culprit(search) : culprit_search_peek(search)));
    if (!json_object_get(result->culprit, "files") && json_array_size(result->drifted) == 0)
        tool_drift_find(&repair->failure, is_left, (json_t *) result->drifted);
    return 0;
}

static int submission_judge(const Repair *repair, Error *err) {
    const RepairOptions *options = repair->options;
    Candidates *candidates = &repair->result->candidates;

    if (repair->failure.reproduction == REPRODUCTION_GREEN && !json_get_bool(options->submission, "is_change")) {
        repair_result_end(repair->result, REPAIR_GREEN, "the check now passes without it");
        return 0;
    }
    job_stage_enter("verify");
    int r = submitted_judge(&(FailingState){repair->workspace, &repair->failure, repair->trials}, options->submission,
                            options->rejected, options->history.last_green,
                            ARRAY_PUSH(candidates->items, candidates->count), err);
    return r < 0 || ends_flaky(repair)
               ? r
               : repair_result_prove(repair->result, repair->jobs, repair->failure.verification.reason, err);
}

static int steps_run(Repair *repair, Error *err) {
    const RepairOptions *options = repair->options;
    const Failure *failure = &repair->failure;
    RepairResult *result = repair->result;

    int r = repair->jobs ? lead_find(repair, err) : failure_establish(repair, err);
    if (r < 0 || !repair->workspace)
        return r;
    repair->trials = trials_new(repair->workspace, &repair->failure);
    if (ends_flaky(repair))
        return 0;
    if (options->submission)
        return submission_judge(repair, err);
    result->versions = repair_result_keep(result, versions_installed(repair->workspace));
    const Project *project = repair->spec->project;
    if (failure->reproduction == REPRODUCTION_GREEN && json_get_text(project->detected, "unread"))
        return error_set(err, -ENOTSUP,
                         "%s:1: darn does not read this CI file. The detected check, `%.100s`, passes, but CI may run "
                         "more; name the check with %s",
                         json_get_label(project->detected, "unread"), project->checks[0].run,
                         project_is_configured(project) ? "'check:'" : "--check CMD");
    if (failure->reproduction == REPRODUCTION_GREEN) {
        repair_result_end(result, REPAIR_GREEN,
                          failure->known.count > 0 ? "only known failures remain" : "the check passes");
        return 0;
    }
    job_note("Failed 3 times out of 3: %s", failure->verification.reason);

    int64_t group = repair_group_find(repair->spec, &options->history, failure->fingerprint);
    ObjectId tip = {0};
    if (!group && !base_fails_alike(repair, &tip))
        return failure_mend(repair, err);
    repair_group(result, group, &tip);
    return 0;
}

int repair_run(const WorkspaceSpec *spec, const RepairOptions *options, RepairResult *result, Error *err) {
    Repair repair = {.spec = spec, .options = options, .result = result, .jobs = job_set_new(spec)};
    Error cause = {0};

    if (steps_run(&repair, &cause) < 0)
        repair_result_end(result, REPAIR_INFRA, cause.message);
    if (repair.jobs) {
        result->jobs = repair_result_keep(result, job_set_rows(repair.jobs));
        result->job_choice = repair_result_keep(result, json_incref(job_set_choice(repair.jobs)));
    }
    result->filled_caches = repair.failure.filled_caches && !spec->checkout;
    repair_release(&repair);
    result->time = repair_result_keep(result, timing_to_json());
    result->usage = repair_result_keep(result, usage_total_json());
    return interrupt_check(err);
}
