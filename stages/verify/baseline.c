/* Finds the tests that were red before the incident. */
#include "base/text.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/prepare/workspace.h"
#include "stages/results/known.h"
#include "stages/verify/reproduce.h"

/* No other check could ever be let through. One failed test in the last check leaves no room for an old one. */
static bool may_have_old_failures(const Workspace *workspace, const Evidence *evidence) {
    if (evidence->tests.failed == 1 && !evidence->tests.gap &&
        project_is_last_check(workspace->spec.project, evidence->check))
        return false;
    FOR_EACH_CHECK (check, workspace->spec.project)
        if (check->reports || runner_of(check, workspace->spec.repo, &workspace->spec.commit, workspace->prefix, NULL))
            return true;
    return false;
}

static bool ancestor_find(const WorkspaceSpec *spec, const char *name, CommitInfo *ret_commit) {
    return !text_empty(name) && !text_equal(name, spec->commit.hex) &&
           repo_commit(spec->repo, name, ret_commit, &(Error){0}) >= 0 &&
           history_holds(spec->repo, &spec->commit, &ret_commit->id);
}

/* A test that failed there only once failed by chance. Where the commit cannot be run, nothing is known. */
static json_t *green_survey(const Workspace *workspace, const char *last_green) {
    SCOPED(json_release) json_t *first = json_object(), *second = json_object();
    CommitInfo green;

    if (!ancestor_find(&workspace->spec, last_green, &green) ||
        verify_survey(workspace, &green.id, "last green", first, &(Error){0}) < 0 || !survey_has_failures(first) ||
        verify_survey(workspace, &green.id, "last green", second, &(Error){0}) < 0)
        return NULL;
    survey_narrow(first, second);
    return survey_has_failures(first) ? MOVE(first) : NULL;
}

/* The runs so far may have failed through the known tests alone. */
static int reproduce_without(const Workspace *workspace, const Strings *known, Failure *failure, Error *err) {
    SCOPED(failure_release) Failure before = *failure;

    *failure = (Failure){.baseline = MOVE(before.baseline)};
    job_note("Tests that failed at the last green commit too do not block a fix: %.200s%s", known->items[0],
             known->count > 1 ? ", ..." : "");
    int r = reproduce(workspace, failure, err);
    if (r >= 0 && failure->reproduction == REPRODUCTION_GREEN) {
        failure->reproduction = REPRODUCTION_FLAKY;
        failure->verification = before.verification;
    }
    FOR_EACH_STRING (id, known)
        strings_add(&failure->known, id);
    strings_sort(&failure->known);
    return r;
}

int failure_baseline(Workspace *workspace, const char *last_green, Failure *failure, Error *err) {
    const Project *project = workspace->spec.project;
    SCOPED(json_release) json_t *green = NULL, *incident = json_object();
    SCOPED(strings_release) Strings known = {0};

    if (may_have_old_failures(workspace, &failure->evidence))
        green = green_survey(workspace, last_green);
    if (!green && json_array_size(project->known_failures) == 0)
        return interrupt_check(err);
    int r = verify_survey(workspace, &workspace->spec.commit, "all checks", incident, err);
    if (r < 0)
        return r;

    survey_compare(incident, &failure->evidence.tests);
    workspace->spec.baseline = failure->baseline = baseline_build(project, green, incident, &known);
    return known.count > 0 ? reproduce_without(workspace, &known, failure, err) : 0;
}
