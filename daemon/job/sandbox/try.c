/* A command and the check share a fork, so that what the command installs counts. */
#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"
#include "job/sandbox/sandbox.h"
#include "sandbox/source.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/parallel.h"
#include "stages/common/scratch.h"
#include "stages/guard/proposal.h"
#include "stages/prepare/left_out.h"
#include "stages/prepare/policy.h"
#include "stages/prepare/workspace.h"
#include "stages/race/recipe.h"
#include "stages/verify/verdict.h"

enum { TRY_WIDTH = 8, LOG_LIMIT = 8 * 1024 };

typedef struct Comparison {
    const Workspace *workspace;
    const char *check; /* May be NULL. */
    json_t *candidates;
} Comparison;

static void state_report(const char *number, const char *state, const char *reason, bool ended) {
    job_event("candidate", json_pack("{s:s, s:s, s:o, s:o*}", "fixer", number, "state", state, "reason",
                                     json_text(reason), "flags", ended ? json_array() : NULL));
}

static void verdict_set(json_t *candidate, Verdict verdict, const char *reason) {
    json_set_text(candidate, "verdict", verdict_name(verdict));
    json_set_text(candidate, "reason", reason);
}

/* Returns 1 if it passed. */
static int step_run(Fork *fork, const char *label, const char *script, const char *part, SandboxServices services,
                    json_t *candidate, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};

    int r = fork_run(fork, &(ForkCommand){.script = script, .part = part, .services = services}, &run, err);
    if (r < 0)
        return r;
    bool passed = fork_run_passed(&run);
    SCOPED(memory_release) char *how = fork_run_describe(fork, &run), *reason = xformat("%s %s", label, how);
    redact_keep_tail(&run.log, LOG_LIMIT);
    verdict_set(candidate, passed ? VERDICT_PASSED : verdict_of_end(run.result.end), passed ? "" : reason);
    json_set_int(candidate, "status", run.result.status);
    json_set_int(candidate, "duration_msec",
                 json_get_int(candidate, "duration_msec") + (int64_t) (run.result.duration_usec / USEC_PER_MSEC));
    json_object_set_new(candidate, "log", json_textn(buffer_text(&run.log), run.log.size));
    return passed;
}

static int change_read(Fork *fork, json_t *candidate, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    Guard guard = {
        .project = spec->project, .prefix = fork->workspace->prefix, .repo = fork->repo, .base = &spec->commit};
    SCOPED(proposal_release) Proposal proposal = {0};

    int r = proposal_collect(fork, &(Strings){0}, &proposal, err);
    if (r >= 0 && !proposal.refusal && proposal.oversize.count > 0)
        proposal.refusal = xformat("'%.300s' is too large to read", proposal.oversize.items[0]);
    return r < 0 ? r : change_describe(&guard, &proposal.patch, proposal.refusal, candidate, err);
}

/* The change is read before the check, so it holds none of the check's output. */
static int candidate_try(const Comparison *comparison, const char *number, json_t *candidate, Error *err) {
    SCOPED(memory_release) char *part = xformat("command %s", number);
    SCOPED(fork_release) Fork fork = {0};

    int r = fork_open(comparison->workspace, workspace_base(comparison->workspace), &fork, err);
    if (r < 0)
        return r;
    int passed = step_run(&fork, "it", json_get_label(candidate, "command"), part, SERVICES_WANTED, candidate, err);
    /* Reading the change may take a copy of what filled the disk. */
    bool filled = text_equal(json_get_text(candidate, "verdict"), verdict_name(VERDICT_DISK_FULL));
    r = passed < 0 || filled ? passed : change_read(&fork, candidate, err);
    if (r >= 0 && passed && comparison->check) {
        state_report(number, "checking", "", false);
        r = step_run(&fork, "the check", comparison->check, part, SERVICES_REQUIRED, candidate, err);
    }
    json_object_set_new(candidate, "usage", usage_to_json(&fork.usage));
    return r;
}

static void candidate_run(void *userdata, size_t index) {
    const Comparison *comparison = userdata;
    json_t *candidate = json_array_get(comparison->candidates, index);
    SCOPED(memory_release) char *number = xformat("#%zu", index + 1);
    Error err = {0};

    state_report(number, "running", "", false);
    if (candidate_try(comparison, number, candidate, &err) < 0)
        verdict_set(candidate, VERDICT_ERROR, err.message);
    state_report(number, json_get_label(candidate, "verdict"), json_get_label(candidate, "reason"), true);
}

static int commands_compare(const Job *job, const WorkspaceSpec *source, json_t *result, Error *err) {
    SCOPED(workspace_release) Workspace *workspace = NULL;

    int r = workspace_prepare(source, &workspace, err);
    if (r < 0)
        return r;
    Comparison comparison = {workspace, job->project->check_count > 0 ? job->project->checks[0].run : NULL,
                             json_array()};
    json_object_set_new(result, "candidates", comparison.candidates);
    FOR_EACH_ITEM (command, json_object_get(job->spec, "commands"))
        json_array_append_new(comparison.candidates, json_pack("{s:O}", "command", command));
    parallel_run(json_array_size(comparison.candidates), TRY_WIDTH, candidate_run, &comparison);

    SCOPED(buffer_release) Buffer failures = {0};
    FOR_EACH_ITEM (candidate, comparison.candidates)
        if (!text_equal(json_get_text(candidate, "verdict"), "passed"))
            buffer_printf(&failures, "%s\n", json_get_label(candidate, "log"));
    json_object_set_new(result, "left_out", failures.size > 0 ? left_out_list(workspace, failures.data) : json_array());
    return interrupt_check(err);
}

int job_try(const Job *job, json_t *result, Error *err) {
    SCOPED(memory_release) char *directory = source_path(job->spec, "directory");
    SCOPED(project_release) Project *project = project_new(job->project->json);
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(scratch_release) Scratch scratch = {0};
    SCOPED(repo_release) Repo *repo = NULL;
    const char *state = job->state;
    CommitInfo snapshot;

    job_stage_enter("prepare");
    int r = interrupt_watch(state, err);
    if (r >= 0)
        r = checkout_open(directory, &checkout, err);
    if (r >= 0)
        r = scratch_check_state(state, &checkout, err);
    if (r >= 0)
        r = scratch_create_repo(state, &scratch, &repo, err);
    if (r >= 0)
        r = checkout_snapshot(&checkout, repo, CHECKOUT_BORROW, &snapshot, err);
    if (r < 0 || (r = recipe_read(&project, repo, &snapshot.id, checkout.prefix, err)) < 0)
        return r;
    policy_options_apply(job->spec, &project);

    json_set_text(result, "directory", checkout.top);
    WorkspaceSpec source = {.state = state,
                            .repo = repo,
                            .commit = snapshot.id,
                            .ref = checkout.branch,
                            .project = project,
                            .checkout = &checkout};
    return commands_compare(job, &source, result, err);
}
