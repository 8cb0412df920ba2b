#include "stages/fixers/dependency/dates.h"

#include "base/quantity.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/prepare/network.h"
#include "stages/prepare/versions.h"

#define MONTH_USEC (30 * USEC_PER_DAY)
enum { BISECTION_LIMIT = 6, FEW_MOVES = 3 };

/* Returns 1 if the checks pass. What they install counts too. A set of versions that is known needs no run. */
static int checks_try(const DateSearch *search, const Workspace *workspace, json_t **ret_versions, Error *err) {
    SCOPED(fork_release) Fork fork = {0};
    bool passed = true;

    *ret_versions = versions_installed(workspace);
    if (*ret_versions && (json_equal(*ret_versions, search->bad) || json_equal(*ret_versions, search->good)))
        return json_equal(*ret_versions, search->good);
    int r = fork_open(workspace, workspace_base(workspace), &fork, err);
    FOR_EACH_CHECK (check, workspace->spec.project) {
        SCOPED(fork_run_release) ForkRun run = {0};
        ForkCommand command = {check->run, .env = check->env,
                               .wrapper = quick_check_focus(search->attempt->failure->quick),
                               .part = search->attempt->part, .services = SERVICES_REQUIRED};
        if (r >= 0 && passed && (r = fork_run(&fork, &command, &run, err)) >= 0)
            passed = fork_run_passed(&run);
    }
    json_release(ret_versions);
    *ret_versions = r < 0 ? NULL : versions_in(workspace, fork.name.text);
    return r < 0 ? r : passed;
}

/* Returns 0 if the date cannot be installed. */
static int date_try(DateSearch *search, uint64_t time_usec, Error *err) {
    const Fork *fork = search->attempt->fork;
    SCOPED(project_release) Project *project = project_with(fork->workspace->spec.project, as_of_change(time_usec));
    SCOPED(workspace_release) Workspace *workspace = NULL;
    SCOPED(json_release) json_t *versions = NULL;
    WorkspaceSpec spec = fork->workspace->spec;

    spec.project = project;
    spec.repo = fork->repo;
    spec.siblings = NULL;
    job_note("Trying the packages of %.10s.", project->as_of);
    if (workspace_prepare(&spec, &workspace, IGNORE_ERROR("another date may do")) < 0)
        return interrupt_check(err);
    int r = checks_try(search, workspace, &versions, err);
    if (r < 0 || !versions)
        return r < 0 ? r : 0;
    search->answered |= !json_equal(versions, search->installed);
    json_t **kept = r > 0 ? &search->good : &search->bad;
    json_decref(*kept);
    *kept = MOVE(versions);
    *(r > 0 ? &search->good_usec : &search->bad_usec) = time_usec;
    return 1;
}

int dates_find_good(DateSearch *search, Error *err) {
    const Fork *fork = search->attempt->fork;
    CommitInfo commit = {0}, parent = {0};

    search->bad = json_incref((json_t *) search->installed);
    search->bad_usec = as_of_usec(fork->workspace->spec.project);
    int r = repo_commit(fork->repo, fork->workspace->spec.commit.hex, &commit, err);
    if (r < 0 || !network_has_dates(fork->workspace->spec.project) || commit.time_usec < 2 * MONTH_USEC)
        return r;
    if (repo_commit(fork->repo, commit.parent.hex, &parent, IGNORE_ERROR("it has none")) < 0 ||
        parent.time_usec < 2 * MONTH_USEC)
        parent = commit;
    const uint64_t dates[] = {commit.time_usec, parent.time_usec, parent.time_usec - MONTH_USEC};
    for (size_t i = 0; r >= 0 && i < COUNT_OF(dates) && !search->good; i++)
        if (dates[i] + USEC_PER_MINUTE * 60 < search->bad_usec)
            r = date_try(search, dates[i], err);
    return r;
}

int dates_bisect(DateSearch *search, Error *err) {
    int r = 1;

    for (int step = 0; r > 0 && step < BISECTION_LIMIT && search->bad_usec - search->good_usec > USEC_PER_DAY; step++) {
        SCOPED(json_release) json_t *moves = versions_moved(search->good, search->bad);
        if (json_array_size(moves) <= FEW_MOVES)
            break;
        r = date_try(search, search->good_usec + (search->bad_usec - search->good_usec) / 2, err);
    }
    return r < 0 ? r : 0;
}

void date_search_release(DateSearch *search) {
    json_release(&search->good);
    json_release(&search->bad);
}
