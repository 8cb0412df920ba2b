#include "stages/verify/jobs.h"

#include <stdio.h>

#include "base/quantity.h"
#include "base/text.h"
#include "stages/ci/runner/runner.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/prepare/job/project.h"
#include "stages/prepare/workspace.h"
#include "stages/results/known.h"
#include "stages/verify/check.h"

/* Workspaces are kept for jobs with the same set-up, and for the proof. */
enum { KEPT_LIMIT = 6, NAMED_LIMIT = 3 };
#define OUTPUT_LIMIT (48 * KIB)

typedef enum JobState { JOB_NOT_RUN, JOB_PASSED, JOB_FAILED_HERE, JOB_FLAKY, JOB_CANNOT_RUN, JOB_LEFT_OUT } JobState;
static const char *const state_names[] = {"not-run", "passed", "failed", "flaky", "cannot-run", "left-out"};

typedef struct JobRun {
    json_t *json; /* As it was read. */
    CiJob job;    /* Once it has a project, that one's, which has the doubts about its tools. */
    bool current; /* The last reading has it. */
    bool named;   /* A person or the forge asked for it. */
    bool green;   /* As far as it ran without a patch. */
    bool put_off;
    bool is_left;      /* The last proof found it red with and without the patch. */
    TestResults tests; /* Without a patch. */
    size_t place;      /* In the reading. */
    JobState state, with_patch;
    char *reason;
    Project *project;
    WorkspaceSpec spec;
} JobRun;

struct JobSet {
    WorkspaceSpec spec;
    json_t *choice, *jobs;
    JobRun **runs;  /* In the order of their cost. */
    json_t *places; /* In that, by key. */
    size_t count;
    bool some_named, rechecks;
    JobRun *running, *lead;
    Workspace *kept[KEPT_LIMIT + 1]; /* The newest first; ends in NULL. */
};

static JobRun *run_find(const JobSet *set, const char *key) {
    const json_t *place = key ? json_object_get(set->places, key) : NULL;
    return place ? set->runs[json_integer_value(place)] : NULL;
}

/* One with a doubt may be red for that reason. */
static int64_t rank_of(const JobRun *run) {
    CiJob job = ci_job_read(run->json);
    return job.role != CI_JOB_CHECK ? 100 : job.cost + (json_array_size(job.doubts) > 0 ? 10 : 0);
}

static int run_compare(const void *a, const void *b) {
    const JobRun *first = *(JobRun *const *) a, *second = *(JobRun *const *) b;
    return (int) (rank_of(first) - rank_of(second)) ?: (first->place > second->place) - (first->place < second->place);
}

static void jobs_read(JobSet *set) {
    SCOPED(json_release) json_t *named = json_array();

    json_decref(set->jobs);
    set->jobs = spec_jobs_read(&set->spec, set->choice);
    for (size_t i = 0; i < set->count; i++)
        set->runs[i]->current = false;
    FOR_EACH_ITEM (item, set->jobs) {
        JobRun *run = run_find(set, json_get_label(item, "key"));
        if (!run) {
            set->runs = array_grow(set->runs, set->count, sizeof(JobRun *));
            run = set->runs[set->count++] = xalloc(sizeof *run);
        }
        if (!run->json || run->job.role == CI_JOB_WAITING) {
            json_decref(run->json);
            run->json = json_incref(item);
            run->job = ci_job_read(item);
        }
        run->current = true;
        run->place = item_index;
    }
    if (set->count > 0)
        qsort(set->runs, set->count, sizeof(JobRun *), run_compare);
    for (size_t i = 0; i < set->count; i++)
        json_set_int(set->places, set->runs[i]->job.key, (int64_t) i);
    FOR_EACH_ITEM (name, json_object_get(set->choice, "only"))
        ci_jobs_named(set->jobs, json_string_value(name) ?: "", NULL, named);
    FOR_EACH_ITEM (failed, json_object_get(set->choice, "failed"))
        ci_jobs_named(set->jobs, json_get_label(failed, "name"), json_get_text(failed, "workflow"), named);
    FOR_EACH_ITEM (item, named)
        run_find(set, json_get_label(item, "key"))->named = true;
    set->some_named = json_array_size(named) > 0;
}

JobSet *job_set_new(const WorkspaceSpec *spec) {
    if (!spec->project->uses_jobs)
        return NULL;
    JobSet *set = xalloc(sizeof *set);

    *set = (JobSet){*spec, json_deep_copy(spec->project->job_choice) ?: json_object(), .places = json_object()};
    set->rechecks = json_object_get(set->choice, "lead");
    set->spec.siblings = set->kept;
    json_object_update_missing_new(set->choice, json_pack("{s:{}, s:[]}", "outputs", "red"));
    jobs_read(set);
    return set;
}

void job_set_free(JobSet *set) {
    for (size_t i = 0; i < KEPT_LIMIT; i++)
        workspace_release(&set->kept[i]);
    for (size_t i = 0; i < set->count; i++) {
        json_decref(set->runs[i]->json);
        free(set->runs[i]->reason);
        results_release(&set->runs[i]->tests);
        project_release(&set->runs[i]->project);
        free(set->runs[i]);
    }
    free(set->runs);
    json_decref(set->places);
    json_decref(set->choice);
    json_decref(set->jobs);
    free(set);
}

static bool is_usual(const JobRun *run) {
    return !run->job.optional && run->job.role != CI_JOB_UNRELATED;
}

static bool is_wanted(const JobSet *set, const JobRun *run) {
    return run->current && (set->some_named ? run->named : is_usual(run));
}

static void run_end(JobRun *run, JobState state, const char *reason) {
    SCOPED(memory_release) char *place = xformat("%s:%d: ", run->job.file, (int) run->job.line);
    bool placed = !*reason || strstr(reason, ".yml:") || strstr(reason, ".yaml:");

    run->state = state;
    free(run->reason);
    run->reason = xformat("%s%s", placed ? "" : place, reason);
    job_note("Job '%s': %s%s%s", run->job.name, state == JOB_CANNOT_RUN ? "no verdict" : state_names[state],
             *reason ? ": " : "", run->reason);
}

static int run_open(const JobSet *set, JobRun *run, Error *err) {
    int r = run->project ? 0 : job_project(set->spec.project, set->jobs, run->json, &run->project, err);
    if (r < 0)
        return r;
    run->job = ci_job_read(run->project->job);
    run->spec = set->spec;
    run->spec.project = run->project;
    return 0;
}

static void workspace_keep(JobSet *set, Workspace *workspace) {
    workspace_release(&set->kept[KEPT_LIMIT - 1]);
    memmove(set->kept + 1, set->kept, (KEPT_LIMIT - 1) * sizeof(Workspace *));
    set->kept[0] = workspace;
}

/* The set owns *ret_workspace, which lasts until the next call. */
static int workspace_get(JobSet *set, JobRun *run, const Workspace **ret_workspace, Error *err) {
    Workspace *workspace = NULL;

    for (Workspace **kept = set->kept; (*ret_workspace = *kept); kept++)
        if ((*kept)->spec.project == run->project)
            return 0;
    int r = run_open(set, run, err);
    if (r < 0 || (r = workspace_prepare(&run->spec, &workspace, err)) < 0)
        return r;
    workspace_keep(set, workspace);
    *ret_workspace = workspace;
    return 0;
}

static int outputs_make(JobSet *set, JobRun *producer, Error *err) {
    const Workspace *workspace = NULL;
    SCOPED(fork_release) Fork fork = {0};
    SCOPED(fork_run_release) ForkRun read = {0};

    if (producer->job.role != CI_JOB_CHECK)
        return error_set(err, -ENOTSUP, "%s", producer->job.reason);
    job_note("Running the job '%s' for its outputs.", producer->job.name);
    int r = workspace_get(set, producer, &workspace, err);
    if (r < 0 || (r = fork_open(workspace, workspace_base(workspace), &fork, err)) < 0)
        return r;
    ForkCommand command = {producer->project->checks[0].run, .part = "check", .services = SERVICES_REQUIRED};
    if ((r = fork_require(&fork, &command, -EIO, "it", err)) < 0 ||
        (r = fork_run(&fork, &(ForkCommand){"cat " RUNNER_OUTPUTS, .at_top = true, .offline = true}, &read, err)) < 0)
        return r;
    json_t *outputs = read.log.size <= OUTPUT_LIMIT ? json_loads(buffer_text(&read.log), 0, NULL) : NULL;
    if (!outputs)
        return error_set(err, -EFBIG, "its outputs are larger than %s", size_text(OUTPUT_LIMIT).text);
    json_object_set_new(json_object_get(set->choice, "outputs"), producer->job.group, outputs);
    return 0;
}

/* Runs the job that a waiting one awaits, and reads all jobs again. If that fails, the waiting one cannot run. */
static int wait_end(JobSet *set, JobRun *waiting, Error *err) {
    const json_t *first = json_find(set->jobs, "group", waiting->job.awaits);
    JobRun *producer = run_find(set, json_get_label(first, "key"));
    Error cause = {0};

    if (producer && producer->job.role == CI_JOB_WAITING && producer->state == JOB_NOT_RUN)
        return wait_end(set, producer, err);
    int r = producer ? outputs_make(set, producer, &cause) : error_set(&cause, -ENOENT, "it is gone");
    if (r >= 0) {
        jobs_read(set);
    } else if (r != -EINTR) {
        SCOPED(memory_release) char *reason = xformat("%s, which gave none: %s", waiting->job.reason, cause.message);
        run_end(waiting, JOB_CANNOT_RUN, reason);
    }
    return interrupt_check(err);
}

/* Settles the wanted jobs that cannot run, up to the first that can; with 'all', also those that a proof wants. */
static int runnable_find(JobSet *set, bool all, JobRun **ret_run, Error *err) {
    for (size_t i = 0; i < set->count; i++) {
        JobRun *run = set->runs[i];
        if (run->state != JOB_NOT_RUN || !(is_wanted(set, run) || (all && run->current && is_usual(run))))
            continue;
        if (run->job.role == CI_JOB_CHECK && !all) {
            *ret_run = run;
            return 0;
        }
        if (run->job.role == CI_JOB_WAITING) {
            int r = wait_end(set, run, err);
            if (r < 0)
                return r;
            i = SIZE_MAX;
        } else if (run->job.role != CI_JOB_CHECK) {
            run_end(run, JOB_CANNOT_RUN, run->job.reason);
        }
    }
    return 0;
}

int job_set_next(JobSet *set, const WorkspaceSpec **ret_spec, Error *err) {
    JobRun *run = NULL;

    int r = runnable_find(set, false, &run, err);
    for (size_t i = 0; !run && i < set->count; i++)
        if (set->runs[i]->put_off && set->runs[i]->state == JOB_FAILED_HERE)
            run = set->runs[i];
    if (r < 0 || !run)
        return r;
    job_event("job", json_pack("{s:s, s:s}", "name", run->job.name, "file", run->job.file));
    set->running = run;
    *ret_spec = &run->spec;
    r = run_open(set, run, err);
    return r < 0 ? r : 1;
}

static const char *first_doubt(const JobRun *run) {
    return json_string_value(json_array_get(run->job.doubts, 0));
}

static void run_judge(JobRun *run, const Failure *failure, const Error *trouble) {
    results_release(&run->tests);
    if (!trouble)
        results_merge(&run->tests, &failure->evidence.tests);
    run->green = !trouble && failure->reproduction == REPRODUCTION_GREEN;
    if (trouble)
        run_end(run, JOB_CANNOT_RUN, trouble->message);
    else if (failure->reproduction != REPRODUCTION_GREEN)
        run_end(run, failure->reproduction == REPRODUCED ? JOB_FAILED_HERE : JOB_FLAKY, failure->verification.reason);
    else
        run_end(run, first_doubt(run) ? JOB_CANNOT_RUN : JOB_PASSED, first_doubt(run) ?: "");
}

static void lead_set(JobSet *set, JobRun *run) {
    set->lead = run;
    json_set_text(set->choice, "lead", run->job.key);
}

/* A job that is red with another toolchain than its own leads only if no other is red. */
bool job_set_settle(JobSet *set, Workspace **workspace, const Failure *failure, const Error *trouble, bool any) {
    JobRun *run = set->running;
    bool others_left = false;

    run_judge(run, failure, trouble);
    for (size_t i = 0; i < set->count; i++)
        others_left |= is_wanted(set, set->runs[i]) && set->runs[i]->state == JOB_NOT_RUN;
    run->put_off = !run->put_off && others_left && run->job.mismatch;
    if ((run->state == JOB_FAILED_HERE && !run->put_off) || (any && run->state == JOB_PASSED)) {
        lead_set(set, run);
        return true;
    }
    if (*workspace)
        workspace_keep(set, MOVE(*workspace));
    return false;
}

int job_set_conclude(const JobSet *set, Reproduction *ret_end, char **ret_reason, Error *err) {
    SCOPED(buffer_release) Buffer causes = {0};
    size_t counts[COUNT_OF(state_names)] = {0};
    const JobRun *flaky = NULL;

    for (size_t i = 0; i < set->count; i++) {
        const JobRun *run = set->runs[i];
        if (!is_wanted(set, run))
            continue;
        flaky = run->state == JOB_FLAKY ? run : flaky;
        if (++counts[run->state] <= NAMED_LIMIT && run->state == JOB_CANNOT_RUN)
            buffer_printf(&causes, "%s'%s' (%s)", causes.size > 0 ? ", " : "", run->job.name, run->reason);
    }
    size_t passed = counts[JOB_PASSED], unknown = counts[JOB_CANNOT_RUN];
    if (unknown > 0)
        return error_set(err, -ENOTSUP, "%zu of %zu jobs passed, and there is no verdict on %s%s", passed,
                         passed + unknown + counts[JOB_FLAKY], causes.data, unknown > NAMED_LIMIT ? " and more" : "");
    if (passed == 0 && !flaky)
        return error_set(err, -ENOENT, "no job of this commit's CI checks it on Linux");
    *ret_end = flaky ? REPRODUCTION_FLAKY : REPRODUCTION_GREEN;
    *ret_reason = flaky        ? xformat("a rerun passed after %s", flaky->reason)
                  : passed > 1 ? xformat("all %zu jobs pass", passed)
                               : xstrdup("the job passes");
    return 0;
}

int job_set_lead(JobSet *set, const char *key, const WorkspaceSpec **ret_spec, Error *err) {
    JobRun *run = run_find(set, key);

    int r = run && run->job.role == CI_JOB_CHECK ? 0 : runnable_find(set, key, &run, err);
    if (r < 0)
        return r;
    run = key ? run_find(set, key) : run;
    if (!run || run->job.role != CI_JOB_CHECK)
        return error_set(err, -ESRCH, "at %.12s, CI has no such job that darn can run: %.200s", set->spec.commit.hex,
                         key ?: "any");
    lead_set(set, run);
    *ret_spec = &run->spec;
    return run_open(set, run, err);
}

int job_set_next_group(JobSet *set, size_t *place, const WorkspaceSpec **ret_spec, Error *err) {
    while (*place < set->count) {
        JobRun *run = set->runs[(*place)++];
        bool is_first = is_usual(run) && run->job.role == CI_JOB_CHECK;
        for (size_t i = 0; i + 1 < *place; i++)
            is_first &= !set->runs[i]->project || !text_equal(set->runs[i]->job.group, run->job.group);
        *ret_spec = &run->spec;
        if (is_first)
            return run_open(set, run, err) ?: 1;
    }
    return 0;
}

/* Sets the job's 'with_patch', and where that is a failure also its 'state'. A failure that is new gets a second try.
 */
static int run_prove(JobSet *set, JobRun *run, const ObjectId *commit, const char *part, Verification *out,
                     bool *ret_worse, Error *err) {
    SCOPED(evidence_release) Evidence patched = {0};
    SCOPED(failure_release) Failure failure = {0};
    const Workspace *workspace = NULL;
    Error cause = {0};

    job_note("Running the job '%s' with the patch.", run->job.name);
    int r = workspace_get(set, run, &workspace, &cause);
    if (r >= 0)
        r = verify_observe(workspace, commit, part, out, &patched, &cause);
    if (r >= 0 && out->verdict != VERDICT_PASSED && run->state == JOB_NOT_RUN) {
        r = failure_observe(workspace, &failure, &cause);
        if (r >= 0)
            run_judge(run, &failure, NULL);
    }
    if (r >= 0 && out->verdict != VERDICT_PASSED && run->green)
        r = verify_commit(workspace, commit, part, out, &cause);
    if (r < 0 && r != -EINTR && run->state == JOB_NOT_RUN)
        run_judge(run, NULL, &cause);
    else if (r < 0)
        return error_set(err, r, "%s", cause.message);
    *ret_worse = run->green || (run->state == JOB_FAILED_HERE && tests_are_worse(&run->tests, &patched.tests));
    run->with_patch = r < 0 ? JOB_CANNOT_RUN : out->verdict == VERDICT_PASSED ? JOB_PASSED : JOB_FAILED_HERE;
    return 0;
}

PRINTF_LIKE(2, 3) static void caveat_set(JobProof *proof, const char *format, ...) {
    if (!*proof->caveat)
        FORMAT_ARGUMENTS_INTO(proof->caveat, format);
}

int job_set_prove(JobSet *set, const ObjectId *commit, const char *part, JobProof *ret_proof, Error *err) {
    SCOPED(json_release) json_t *groups = json_pack("{s:b}", set->lead->job.group, true);
    bool alone = json_object_get(set->choice, "only"), forge_knows = set->some_named && !alone;
    json_t *red = json_object_get(set->choice, "red");

    *ret_proof = (JobProof){.verification.verdict = VERDICT_PASSED};
    set->lead->with_patch = JOB_PASSED;
    if (first_doubt(set->lead))
        caveat_set(ret_proof, "the job '%s' did not run as in CI: %s", set->lead->job.name, first_doubt(set->lead));
    int r = runnable_find(set, true, NULL, err);
    for (size_t i = 0; r >= 0 && i < set->count; i++) {
        JobRun *run = set->runs[i];
        bool stands_for_group =
            !alone && is_usual(run) && !run->job.autofix && !json_object_get(groups, run->job.group);
        Verification found = {VERDICT_PASSED};
        bool worse = false;

        run->is_left = false;
        if (run == set->lead || !run->current || !(run->named || stands_for_group || run->state == JOB_FAILED_HERE))
            continue;
        json_object_set_new(groups, run->job.group, json_true());
        if (run->job.role == CI_JOB_CHECK && (run->state != JOB_CANNOT_RUN || run->green))
            r = run_prove(set, run, commit, part, &found, &worse, err);
        if (r < 0 || run->with_patch == JOB_PASSED)
            continue;
        bool newly_red = run->state == JOB_FAILED_HERE && set->rechecks && !json_has_string(red, run->job.key) &&
                         !json_find(json_object_get(set->choice, "left"), "key", run->job.key);
        if (run->with_patch == JOB_FAILED_HERE && (worse || newly_red)) {
            ret_proof->verification = found;
            break;
        }
        run->is_left = run->state == JOB_FAILED_HERE && (run->named || !forge_knows);
        if (run->is_left) {
            ret_proof->left = ret_proof->left ?: json_array();
            json_array_append_new(ret_proof->left, json_pack("{s:s, s:s}", "name", run->job.name, "key", run->job.key));
        } else if (run->state == JOB_FAILED_HERE && !json_has_string(red, run->job.key)) {
            json_array_append_new(red, json_string(run->job.key));
        } else if (run->named) {
            caveat_set(ret_proof, "there is no verdict on the job '%s': %s", run->job.name, run->reason);
        }
    }
    return r;
}

void job_proof_release(JobProof *proof) {
    json_release(&proof->left);
}

/* Tools mend little of what tests find, and running those could take hours. */
static bool is_worth_seeking(const JobSet *set, size_t place) {
    const JobRun *run = set->runs[place];

    for (size_t i = 0; i < place; i++)
        if (text_equal(set->runs[i]->job.group, run->job.group) && set->runs[i]->state != JOB_NOT_RUN)
            return false;
    return is_wanted(set, run) && run->job.role == CI_JOB_CHECK && run->state == JOB_NOT_RUN && run->job.cost <= 2 &&
           !text_equal(run->job.group, set->lead->job.group);
}

int job_set_next_red(JobSet *set, size_t *place, bool seeks, const Workspace **ret_workspace, Failure *ret_failure,
                     const char **ret_key, Error *err) {
    while (*place < set->count) {
        JobRun *run = set->runs[*place];
        bool wanted = seeks ? is_worth_seeking(set, *place) : run->is_left;
        Error cause = {0};

        ++*place;
        if (!wanted)
            continue;
        job_event("job", json_pack("{s:s, s:s}", "name", run->job.name, "file", run->job.file));
        failure_release(ret_failure);
        int r = workspace_get(set, run, ret_workspace, &cause);
        if (r >= 0)
            r = reproduce(*ret_workspace, ret_failure, &cause);
        if (interrupt_check(err) < 0)
            return -EINTR;
        if (seeks)
            run_judge(run, ret_failure, r < 0 ? &cause : NULL);
        *ret_key = run->job.key;
        if (r >= 0 && ret_failure->reproduction == REPRODUCED && !first_doubt(run))
            return 1;
    }
    return 0;
}

void job_set_note_left(JobSet *set, const json_t *left) {
    if (json_find(left, "key", set->lead->job.key))
        set->lead->with_patch = JOB_FAILED_HERE;
}

json_t *job_set_rows(const JobSet *set) {
    json_t *rows = json_array();

    for (size_t i = 0; i < set->count; i++) {
        const JobRun *run = set->runs[i];
        JobState state = run->state
                             ?: !is_usual(run)                    ? JOB_LEFT_OUT
                            : run->job.role == CI_JOB_UNSUPPORTED ? JOB_CANNOT_RUN
                                                                  : JOB_NOT_RUN;
        if (!run->current)
            continue;
        json_t *notes = json_deep_copy(run->job.doubts);
        json_array_extend(notes, run->job.notes);
        json_array_append_new(rows, json_pack("{s:s, s:s, s:s, s:I, s:s, s:o, s:o, s:s*}", "name", run->job.name,
                                              "workflow", run->job.workflow, "file", run->job.file, "line",
                                              (json_int_t) run->job.line, "state", state_names[state], "reason",
                                              json_text(run->reason ?: run->job.reason), "notes", notes, "with_patch",
                                              run->with_patch ? state_names[run->with_patch] : NULL));
    }
    return rows;
}

json_t *job_set_choice(const JobSet *set) {
    return set->choice;
}
