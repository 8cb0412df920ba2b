/* Spec: {"directory": json_bytes, "project": the RECIPE keys and "timeout" that were given as options,
 *   "config"?, "model"?, "count"? (fix_fixers.h), and those that policy_options_apply() reads}
 * Result: that of a repair, with "checks", "detected"? and "directory" (the top that paths start from); with a winner
 *   also "directory_bytes", "managed", "winning_patch" (patch_to_json) and "moved" (the files changed meanwhile).
 * It also sends {"event": "plan", "checks", "detected"?}. It only reads the folder. */
#include "base/fs.h"
#include "base/text.h"
#include "job/fix_fixers.h"
#include "job/fix_history.h"
#include "job/job.h"
#include "job/repair.h"
#include "stages/interrupt.h"
#include "stages/paths.h"
#include "stages/policy.h"
#include "stages/recipe.h"
#include "stages/report.h"
#include "stages/scratch.h"

typedef struct Fix {
    const char *state;
    Checkout checkout;
    Scratch scratch;
    Repo *repo;
    CommitInfo snapshot;
    json_t *project;
} Fix;

static void fix_release(Fix *fix) {
    json_release(&fix->project);
    repo_release(&fix->repo);
    scratch_release(&fix->scratch);
    checkout_release(&fix->checkout);
}

static int snapshot_take(Fix *fix, const char *directory, Error *err) {
    int r = checkout_open(directory, &fix->checkout, err);
    if (r >= 0)
        r = scratch_check_state(fix->state, &fix->checkout, err);
    if (r >= 0)
        r = scratch_create(fix->state, &fix->scratch, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *path = path_within(fix->scratch.path, "repo.git");
    r = repo_open(path, &fix->repo, err);
    return r < 0 ? r : checkout_snapshot(&fix->checkout, fix->repo, CHECKOUT_BORROW, &fix->snapshot, err);
}

/* Detection sees only the commit, and a virtual environment is never in it. */
static void virtual_environment_use(Fix *fix, const char *directory) {
    static const char *const pythons[] = {".venv/bin/python", "venv/bin/python"};

    if (!text_equal(json_get_text(json_object_get(fix->project, "detected"), "tool"), "pytest"))
        return;
    for (size_t i = 0; i < COUNT_OF(pythons); i++) {
        SCOPED(memory_release)
        char *path = path_within(directory, pythons[i]), *run = xformat("%s -m pytest", pythons[i]);
        if (access(path, X_OK) == 0) {
            json_set_text(json_array_get(json_object_get(fix->project, "checks"), 0), "run", run);
            return;
        }
    }
}

static void plan_report(const Fix *fix, json_t *result) {
    json_t *plan = json_pack("{s:O, s:O*}", "checks", json_object_get(fix->project, "checks"), "detected",
                             json_object_get(fix->project, "detected"));

    json_object_update(result, plan);
    json_set_text(result, "directory", fix->checkout.top);
    report_event("plan", plan);
}

static void winner_describe(Fix *fix, const Patch *winner, json_t *result) {
    CommitInfo now;
    bool moved = checkout_snapshot(&fix->checkout, fix->repo, CHECKOUT_BORROW, &now, &(Error){0}) < 0 ||
                 !text_equal(now.tree.hex, fix->snapshot.tree.hex);

    json_object_set_new(result, "directory_bytes", json_bytes(fix->checkout.top, strlen(fix->checkout.top)));
    json_object_set_new(result, "managed", json_boolean(fix->checkout.managed));
    json_object_set_new(result, "moved", json_boolean(moved));
    json_object_set_new(result, "winning_patch", patch_to_json(winner));
}

int job_fix(const json_t *spec, json_t *result, Error *err) {
    SCOPED(fix_release) Fix fix = {.state = json_get_label(spec, "state")};
    SCOPED(buffer_release) Buffer directory = {0};
    SCOPED(patch_release) Patch winner = {0};

    json_bytes_read(json_object_get(spec, "directory"), &directory);
    int r = interrupt_watch(fix.state, err);
    if (r >= 0)
        r = snapshot_take(&fix, buffer_text(&directory), err);
    if (r >= 0)
        r = recipe_resolve(json_object_get(spec, "project"), fix.repo, &fix.snapshot.id, fix.checkout.prefix,
                           &fix.project, err);
    if (r >= 0)
        r = fixers_complete(spec, fix.project, err);
    if (r < 0)
        return r;
    policy_options_apply(spec, fix.project);
    virtual_environment_use(&fix, buffer_text(&directory));
    plan_report(&fix, result);

    history_prune(fix.state);
    SCOPED(json_release) json_t *memory = history_recall(fix.state, fix.checkout.top);
    WorkspaceSpec workspace = {fix.state, fix.repo, fix.snapshot.id, fix.checkout.branch, fix.project, &fix.checkout};
    r = repair_run(&workspace, &(RepairOptions){.memory = memory}, result, &winner, err);
    if (r >= 0 && json_get_text(result, "winner")) {
        history_record(fix.state, fix.checkout.top, result, &winner);
        winner_describe(&fix, &winner, result);
    }
    return r;
}
