#include "stages/race/partial.h"

#include "base/text.h"
#include "stages/ci/ci.h"
#include "stages/ci/runner/runner.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/prepare/workspace.h"
#include "stages/results/known.h"
#include "stages/verify/check.h"

enum { EXCUSED_LIMIT = 4 };

/* For the project of a job. */
static Project *project_with_places(const Project *project, const char *variable, const char *places) {
    json_t *checks = json_deep_copy(json_object_get(project->json, "checks"));

    json_object_set_new(json_array_get(checks, 0), "env", json_pack("{s:o}", variable, json_sprintf("\n%s\n", places)));
    return project_with(project, json_pack("{s:o}", "checks", checks));
}

Project *project_without_checks(const Project *project, const json_t *left) {
    if (project->job)
        return project_with_places(project, RUNNER_STOP,
                                   json_get_label(json_find(left, "key", ci_job_read(project->job).key), "step"));
    json_t *checks = json_array();

    FOR_EACH_ITEM (check, json_object_get(project->json, "checks"))
        if (!json_find(left, "name", json_get_label(check, "name")))
            json_array_append(checks, check);
    return project_with(project, json_pack("{s:o}", "checks", checks));
}

static bool is_unflagged_pass(const Candidate *candidate) {
    return candidate->verification.verdict == VERDICT_PASSED && !candidate->flags;
}

/* Returns 1 if the best patch, as it then is, mends this failure too. */
static int failure_race(PartialSearch *search, const Workspace *workspace, const Failure *failure, RaceField field,
                        Error *err) {
    SCOPED(trials_release) Trials *trials = trials_new(workspace, failure);
    SCOPED(candidates_release) Candidates candidates = {0};
    const Trial *trial = NULL;
    Candidate *chosen = NULL;
    RaceSpec spec = {{workspace, failure, trials},
                     .history = search->race->history,
                     .rejected = search->race->rejected,
                     .field = field,
                     .start = search->best.name ? &search->best : NULL};

    int r =
        spec.start ? trials_run(trials, workspace->spec.repo, &spec.start->patch, spec.start->name, &trial, err) : 0;
    if (r < 0 || trial_passed(trial))
        return r < 0 ? r : 1;
    job_note("Looking for a fix of '%s' by itself.", failure->evidence.check);
    if ((r = race_run(&spec, &candidates, err)) < 0)
        return r;
    FOR_EACH_CANDIDATE (one, &candidates)
        if (is_unflagged_pass(one) && !trials_found_flaky(trials) &&
            (!chosen || one->summary.added + one->summary.removed < chosen->summary.added + chosen->summary.removed))
            chosen = one;
    if (chosen) {
        candidate_release(&search->best);
        search->best = MOVE(*chosen);
    }
    FOR_EACH_CANDIDATE (one, &candidates)
        if (json_object_get(one->details, "transcript")) {
            if (one->verification.verdict == VERDICT_PASSED)
                verification_set(&one->verification, VERDICT_FAILED,
                                 "it mends '%s' only with a flagged or a larger patch", failure->evidence.check);
            *ARRAY_PUSH(search->paid.items, search->paid.count) = MOVE(*one);
        }
    return chosen != NULL;
}

/* A failure that cannot be told from a lack of this host's is not one to mend. */
static int check_race(PartialSearch *search, const json_t *others, Error *err) {
    Workspace workspace = *search->race->failing.workspace;
    SCOPED(project_release) Project *project = project_without_checks(workspace.spec.project, others);
    SCOPED(failure_release) Failure failure = {0};

    workspace.spec.project = project;
    int r = reproduce(&workspace, &failure, IGNORE_ERROR("the check is left as it is"));
    if (r < 0 || failure.reproduction != REPRODUCED)
        return interrupt_check(err);
    return failure_race(search, &workspace, &failure, FIELD_FREE, err);
}

/* The caller owns the array. */
static json_t *red_checks_list(const Project *project, const json_t *survey) {
    json_t *red = json_array();

    FOR_EACH_CHECK (check, project)
        if (!json_get_bool(json_object_get(survey, check->name), "passed"))
            json_array_append_new(red, json_pack("{s:s}", "name", check->name));
    return red;
}

/* All checks run once more with the patch, also those after one that fails. */
static int checks_compare(PartialSearch *search, const json_t *before, Error *err) {
    const Workspace *workspace = search->race->failing.workspace;
    SCOPED(json_release) json_t *after = json_object();
    Candidate *best = &search->best;

    int r = checks_survey(workspace, &best->commit, "all checks", after, err);
    if (r < 0)
        return r;
    FOR_EACH_CHECK (check, workspace->spec.project)
        if (survey_is_worse(json_object_get(before, check->name), json_object_get(after, check->name)))
            verification_set(&best->verification, VERDICT_FAILED, "it mends one check, but makes '%s' worse",
                             check->name);
    SCOPED(json_release) json_t *left = red_checks_list(workspace->spec.project, after);
    FOR_EACH_ITEM (check, left)
        candidate_leave(best, json_incref(check));
    return 0;
}

static int checks_search(PartialSearch *search, Error *err) {
    const Workspace *workspace = search->race->failing.workspace;
    SCOPED(json_release) json_t *before = json_object();

    if (workspace->spec.project->check_count < 2)
        return 0;
    int r = checks_survey(workspace, &workspace->spec.commit, "all checks", before, err);
    SCOPED(json_release) json_t *left = red_checks_list(workspace->spec.project, before);
    if (json_array_size(left) < 2)
        return r;
    for (size_t i = 0; r >= 0 && i < json_array_size(left); i += r == 0) {
        SCOPED(json_release) json_t *others = json_copy(left);
        json_array_remove(others, i);
        if ((r = check_race(search, others, err)) > 0)
            json_array_remove(left, i);
    }
    return r < 0 || !search->best.name ? r : checks_compare(search, before, err);
}

static int jobs_search(PartialSearch *search, RaceField field, Error *err) {
    const Workspace *workspace = NULL;
    const char *key = NULL;
    int r = 0;

    for (size_t place = 0; r >= 0;) {
        SCOPED(failure_release) Failure failure = {0};
        if ((r = job_set_next_red(search->jobs, &place, field == FIELD_FREE, &workspace, &failure, &key, err)) <= 0)
            break;
        if ((r = failure_race(search, workspace, &failure, field, err)) > 0 && field == FIELD_FREE)
            json_set_text(search->best.details, "lead", key);
    }
    return r;
}

/* Returns 1 if the step at which the trial fails does so without the patch too, and no less, once the steps before it
 * are excused. */
static int step_fails_anyway(const FailingState *first, const Trial *trial, Error *err) {
    SCOPED(buffer_release) Buffer excused = {0};
    const char *wanted = trial->evidence.step.place;

    buffer_puts(&excused, first->failure->evidence.step.place);
    for (int i = 0; i < EXCUSED_LIMIT; i++) {
        Workspace workspace = *first->workspace;
        SCOPED(project_release)
        Project *project = project_with_places(workspace.spec.project, RUNNER_EXCUSED, excused.data);
        SCOPED(evidence_release) Evidence seen = {0};
        Verification verification;

        workspace.spec.project = project;
        int r = verify_observe(&workspace, &workspace.spec.commit, "later steps", &verification, &seen, err);
        if (r < 0 || !*seen.step.place || strverscmp(seen.step.place, wanted) > 0)
            return r;
        if (text_equal(seen.step.place, wanted)) {
            FailureDigest digest = evidence_summary(&seen, &verification);
            return evidence_has_fingerprint(&trial->evidence, &trial->verification, digest.fingerprint) ||
                   (seen.tests.failed > 0 && !tests_are_worse(&seen.tests, &trial->evidence.tests));
        }
        buffer_printf(&excused, "\n%s", seen.step.place);
    }
    return 0;
}

/* The steps of one job are like checks: a patch may mend the first that fails, and only uncover a later one. */
static int steps_search(PartialSearch *search, Error *err) {
    const FailingState *first = &search->race->failing;
    const Trial *trial = trials_furthest(first->trials, &first->failure->evidence.step);
    Workspace workspace = *first->workspace;
    CiJob job = ci_job_read(workspace.spec.project->job);

    int r = trial ? step_fails_anyway(first, trial, err) : 0;
    if (r <= 0)
        return r;
    SCOPED(json_release)
    json_t *left =
        json_pack("[{s:o, s:s, s:s}]", "name", json_sprintf("%s, from %s", job.name, trial->evidence.step.place), "key",
                  job.key, "step", trial->evidence.step.place);
    SCOPED(project_release) Project *project = project_without_checks(workspace.spec.project, left);
    workspace.spec.project = project;
    if ((r = failure_race(search, &workspace, first->failure, FIELD_FREE, err)) > 0)
        candidate_leave(&search->best, json_incref(json_array_get(left, 0)));
    return r;
}

/* The patch was made for other jobs, so the first has yet to see it. */
static int first_job_compare(PartialSearch *search, Error *err) {
    const FailingState *first = &search->race->failing;
    const Project *project = first->workspace->spec.project;
    Candidate *best = &search->best;
    const Trial *trial = NULL;

    int r = trials_run(first->trials, first->workspace->spec.repo, &best->patch, best->name, &trial, err);
    if (r < 0 || trial_passed(trial))
        return r;
    CiJob job = ci_job_read(project->job);
    if (!json_object_get(best->details, "lead") ||
        tests_are_worse(&first->failure->evidence.tests, &trial->evidence.tests))
        verification_set(&best->verification, VERDICT_FAILED, "it mends another job, but then %.400s",
                         trial->verification.reason);
    else
        candidate_leave(best, json_pack("{s:s, s:s}", "name", job.name, "key", job.key));
    return 0;
}

/* darnd could not judge such a patch from a worker. */
int partial_find(void *userdata, const Candidate **ret_start, Error *err) {
    PartialSearch *search = userdata;
    int r = 0;

    if (!search->done && !search->race->failing.workspace->spec.handover) {
        r = search->jobs ? steps_search(search, err) : checks_search(search, err);
        if (r == 0 && search->jobs && (r = jobs_search(search, FIELD_FREE, err)) >= 0 && search->best.name)
            r = first_job_compare(search, err);
    }
    search->done = true;
    *ret_start = search->best.name && is_unflagged_pass(&search->best) ? &search->best : NULL;
    return r < 0 ? r : 0;
}

int partial_extend(PartialSearch *search, const Candidate *winner, Error *err) {
    candidate_release(&search->best);
    search->best = candidate_copy(winner);
    json_object_del(search->best.details, "left");

    int r = jobs_search(search, FIELD_ALL, err);
    if (r >= 0 && text_equal(search->best.tree.hex, winner->tree.hex))
        candidate_release(&search->best);
    return r < 0 || !search->best.name ? r : first_job_compare(search, err);
}

static void candidates_put(Candidates *candidates, Candidate *added) {
    FOR_EACH_CANDIDATE (old, candidates)
        if (text_equal(old->name, added->name)) {
            candidate_release(old);
            *old = MOVE(*added);
            return;
        }
    *ARRAY_PUSH(candidates->items, candidates->count) = MOVE(*added);
}

bool partial_deliver(PartialSearch *search, Candidates *candidates) {
    bool found = search->best.name;

    FOR_EACH_CANDIDATE (run, &search->paid)
        candidates_put(candidates, run);
    if (found) {
        candidate_report(&search->best, NULL);
        candidates_put(candidates, &search->best);
    }
    candidates_release(&search->paid);
    return found;
}

void partial_search_release(PartialSearch *search) {
    candidate_release(&search->best);
    candidates_release(&search->paid);
}
