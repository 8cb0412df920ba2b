/* Spec: {"directory": json_bytes, "project": the RECIPE keys and "timeout" that were given as options,
 *   "apply"?, "config"?, "model"?, "count"?  , and those that policy_options_apply() reads}
 * Result: a RepairResult, with "checks", "detected"?, "as_of"? and "directory" (the top that paths start from); with a
 * winner also "directory_bytes", "managed", "winning_patch" (patch_to_json), "moved" (the checkout changed meanwhile),
 *   "staged" (its index differs from HEAD), "proved" (the patch passes on the checkout as it was last seen) and "seen"
 *   (that state's checkout_digest()).
 * With "apply", a patch for a checkout that moved is merged and proved again, and the outcome is that of this proof.
 * It also sends {"event": "plan", "checks", "detected"?}. It only reads the folder. */
#include "base/quantity.h"
#include "base/text.h"
#include "config/config.h"
#include "config/models.h"
#include "git/checkout/checkout_git.h"
#include "job/check_config.h"
#include "job/job.h"
#include "job/repair/fix_history.h"
#include "job/repair/repair.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/paths.h"
#include "stages/common/scratch.h"
#include "stages/fixers/fixer.h"
#include "stages/prepare/network.h"
#include "stages/prepare/policy.h"
#include "stages/race/recipe.h"

#define OLD_USEC (7 * USEC_PER_DAY)
enum { PROOF_LIMIT = 3 };

typedef struct Fix {
    const Job *job;
    const char *state, *directory;
    Checkout checkout;
    Scratch scratch;
    Repo *repo;
    CommitInfo snapshot;
    ObjectId seen;
    Project *project;
    RepairHistory history;
} Fix;

static void fix_release(Fix *fix) {
    project_release(&fix->project);
    repo_release(&fix->repo);
    scratch_release(&fix->scratch);
    checkout_release(&fix->checkout);
}

static int repository_open(Fix *fix, Error *err) {
    int r = checkout_open(fix->directory, &fix->checkout, err);
    if (r >= 0)
        r = scratch_check_state(fix->state, &fix->checkout, err);
    return r < 0 ? r : scratch_create_repo(fix->state, &fix->scratch, &fix->repo, err);
}

static int snapshot_take(Fix *fix, Error *err) {
    int r = checkout_snapshot(&fix->checkout, fix->repo, CHECKOUT_BORROW, &fix->snapshot, err);
    return r < 0 ? r : checkout_digest(&fix->checkout, &fix->snapshot.id, &fix->seen, err);
}

/* Detection sees only the commit, and a virtual environment is never in it. */
static void virtual_environment_use(Fix *fix) {
    static const char *const pythons[] = {".venv/bin/python", "venv/bin/python"};

    const char *rest = fix->project->detected ? text_after(fix->project->checks[0].run, "python3 ") : NULL;

    for (size_t i = 0; rest && i < COUNT_OF(pythons); i++) {
        SCOPED(memory_release)
        char *path = path_within(fix->directory, pythons[i]), *run = xformat("%s %s", pythons[i], rest);
        if (access(path, X_OK) == 0) {
            project_update(&fix->project, checks_of_command(run));
            return;
        }
    }
}

static void plan_report(const Fix *fix, json_t *result) {
    json_t *plan = json_pack("{s:o, s:O*, s:O*}", "checks",
                             json_incref(json_object_get(fix->project->json, "checks")) ?: json_array(), "detected",
                             fix->project->detected, "implied_network", fix->project->implied_network);

    json_object_update(result, plan);
    json_set_text(result, "directory", fix->checkout.top);
    job_event("plan", plan);
}

static int models_take(const char *path, json_t *project, Error *err) {
    SCOPED(json_release) json_t *config = NULL;

    int r = operator_config_load(path, &config, err);
    if (r >= 0)
        json_object_set(project, "models", json_object_get(config, "models"));
    return r;
}

/* The loader fills in the defaults of its options, as it would for a file. */
static int builtin_load(json_t *options, Error *err) {
    const char *use = json_get_label(options, "use");
    SCOPED(strings_release) Strings known = {0};
    SCOPED(json_release) json_t *recipe = NULL;
    SCOPED(buffer_release) Buffer text = {0};
    const ConfigKind *kind;

    for (size_t i = 0; (kind = fixer_kind_at(i)); i++)
        if (!text_equal(kind->name, "command"))
            strings_add(&known, kind->name);
    if (!strings_contain(&known, use))
        return error_set(err, -EINVAL, "--fixer takes NAME=CMD or a built-in fixer, not '%s'; did you mean '%s'?", use,
                         text_nearest(use, &known));
    buffer_printf(&text, "fixers: [{use: %s}]\n", use);
    int r = config_parse_recipe("--fixer", &text, fixer_kind_at, &recipe, err);
    if (r >= 0)
        json_object_update_missing(options, json_array_get(json_object_get(recipe, "fixers"), 0));
    return r;
}

/* A fixer that the options ask for must have its model. One from .darn.yaml may fail alone, and leave the free ones. */
static int paid_complete(const Job *job, const json_t *project, json_t *options, bool asked, Error *err) {
    const json_t *model = NULL;

    json_object_set(options, "model", json_object_get(job->spec, "model"));
    json_object_set(options, "count", json_object_get(job->spec, "count"));
    if (asked && !json_get_text(job->spec, "config"))
        return error_set(err, -EINVAL, "'%s' needs a model; name a file of yours that has 'models:' with --config FILE",
                         json_get_label(options, "name"));
    return asked ? model_find(json_object_get(project, "models"), options, &model, err) : 0;
}

static bool is_paid(const json_t *options) {
    const Fixer *fixer = fixer_find(json_get_label(options, "use"));
    return fixer && fixer->paid;
}

static int agent_add(json_t *project, Error *err) {
    FOR_EACH_ITEM (options, json_object_get(project, "fixers"))
        if (is_paid(options))
            return 0;
    FOR_EACH_ITEM (options, json_object_get(project, "fixers"))
        if (text_equal(json_get_text(options, "name"), "agent"))
            return error_set(err, -EINVAL, "two fixers are named 'agent'");
    if (!json_object_get(project, "fixers"))
        json_object_set_new(project, "fixers", json_array());
    json_array_append_new(json_object_get(project, "fixers"), json_pack("{s:s, s:s}", "name", "agent", "use", "agent"));
    return 0;
}

/* Gives a project, whose recipe is resolved, the "models" of the operator's file spec["config"], and completes the
 * built-in fixers that --fixer named. spec["model"] and spec["count"] go to the paid fixers; if there is none, `agent`
 * is added. Every failure is -EINVAL. */
static int fixers_complete(const Job *job, Project **resolved, Error *err) {
    json_t *project = json_deep_copy((*resolved)->json);
    bool wants_model = json_object_get(job->spec, "model") || json_object_get(job->spec, "count");
    bool named = job->project->fixers;

    int r = json_get_text(job->spec, "config") ? models_take(json_get_text(job->spec, "config"), project, err) : 0;
    if (r >= 0 && wants_model)
        r = agent_add(project, err);
    FOR_EACH_ITEM (options, json_object_get(project, "fixers")) {
        /* Whatever came through the loader has a round. */
        if (r >= 0 && !json_object_get(options, "round") && !json_object_get(options, "run"))
            r = builtin_load(options, err);
        if (r >= 0 && is_paid(options))
            r = paid_complete(job, project, options, named || wants_model, err);
    }
    project_update(resolved, project);
    return r;
}

static int project_resolve(Fix *fix, Error *err) {
    SCOPED(project_release) Project *project = NULL;

    int r = recipe_resolve(fix->job->project, fix->repo, &fix->snapshot.id, fix->checkout.prefix, &project, err);
    if (r < 0 || (r = fixers_complete(fix->job, &project, err)) < 0)
        return r;
    policy_options_apply(fix->job->spec, &project);
    if (fix->project)
        project_update(&project, json_pack("{s:s?}", "as_of", fix->project->as_of));
    network_imply(&project, fix->repo, &fix->snapshot.id, fix->checkout.prefix);
    project_release(&fix->project);
    fix->project = MOVE(project);
    virtual_environment_use(fix);
    return 0;
}

static int snapshot_repair(const Fix *fix, const json_t *submission, RepairResult *result, Error *err) {
    WorkspaceSpec workspace = {.state = fix->state,
                               .repo = fix->repo,
                               .commit = fix->snapshot.id,
                               .ref = fix->checkout.branch,
                               .project = fix->project,
                               .checkout = &fix->checkout};
    return repair_run(&workspace, &(RepairOptions){.history = fix->history, .submission = submission}, result, err);
}

/* CI ran an old commit with the packages of its day. Uncommitted work has yet to meet it. */
static bool is_from_another_day(const Fix *fix) {
    return fix->project->uses_jobs && !json_object_get(fix->job->spec, "as-of") && network_has_dates(fix->project) &&
           fix->snapshot.time_usec + OLD_USEC < realtime_usec() && !text_equal(fix->snapshot.subject, SNAPSHOT_MESSAGE);
}

/* A newer linter would bury the commit's own fault, so that is looked for first. Today's packages may break it too. */
static int dated_repair(Fix *fix, RepairResult *result, Error *err) {
    if (!is_from_another_day(fix))
        return snapshot_repair(fix, NULL, result, err);

    project_update(&fix->project, as_of_change(fix->snapshot.time_usec));
    job_note("This commit is from %.10s, so its jobs get the packages of that day. --as-of now turns that off.",
             fix->project->as_of);
    int r = snapshot_repair(fix, NULL, result, err);
    if (r < 0 || (result->outcome != REPAIR_GREEN && result->outcome != REPAIR_INFRA) || result->candidates.count > 0)
        return r;
    job_note("No job is red with those, so the jobs run again with today's packages.");
    repair_result_release(result);
    *result = (RepairResult){0};
    project_update(&fix->project, json_pack("{s:n}", "as_of"));
    return snapshot_repair(fix, NULL, result, err);
}

/* Takes a new snapshot. Returns 1 if the checkout is no longer as it was last seen. */
static int checkout_moved(Fix *fix, Error *err) {
    SCOPED(checkout_release) Checkout former = MOVE(fix->checkout);
    ObjectId before = fix->seen;

    int r = checkout_open(fix->directory, &fix->checkout, err);
    if (r >= 0 && !text_equal(former.top, fix->checkout.top))
        return error_set(err, -ESTALE, "'%s' is no longer part of '%s'", fix->directory, former.top);
    if (r >= 0)
        r = snapshot_take(fix, err);
    return r < 0 ? r : !text_equal(before.hex, fix->seen.hex);
}

#define MOVED "files changed while darn worked, and "

/* Judges the winner on the latest snapshot, as a submitted patch. Returns 1 if it passes unflagged, and it then has the
 * merged patch. */
static int winner_prove(Fix *fix, Candidate *winner, RepairResult *repair, Error *err) {
    SCOPED(repair_result_release) RepairResult again = {0};
    SCOPED(json_release)
    json_t *submission = json_pack("{s:s, s:o}", "name", winner->name, "files", patch_to_json(&winner->patch));

    job_note("Files changed while darn worked, so the patch is proved again with them.");
    int r = project_resolve(fix, err);
    if (r < 0 || (r = snapshot_repair(fix, submission, &again, err)) < 0)
        return r;
    repair->usage = repair_result_keep(repair, json_deep_copy(again.usage));
    repair->time = repair_result_keep(repair, json_deep_copy(again.time));

    Candidate *judged = again.candidates.items;
    RepairOutcome outcome =
        again.outcome == REPAIR_NEEDS_REVIEW || again.outcome == REPAIR_PARTIAL ? REPAIR_UNFIXED : again.outcome;
    if (!judged) {
        repair_result_set(repair, outcome, MOVED "%s", again.reason);
    } else if (outcome != REPAIR_FIXED) {
        repair_result_set(repair, outcome, MOVED "the patch from %s no longer holds: %s", winner->name,
                          judged->verification.reason);
    } else {
        winner->commit = judged->commit;
        winner->summary = judged->summary;
        candidate_take_patch(winner, &judged->patch);
    }
    return outcome == REPAIR_FIXED;
}

static void winner_settle(Fix *fix, Candidate *winner, RepairResult *repair, json_t *result) {
    bool writes = json_get_bool(fix->job->spec, "apply") && repair->outcome == REPAIR_FIXED;
    Error cause = {0};

    json_object_set_new(result, "directory_bytes", json_bytes(fix->checkout.top, strlen(fix->checkout.top)));
    json_object_set_new(result, "managed", json_boolean(fix->checkout.managed));
    int moved = checkout_moved(fix, &cause);
    json_object_set_new(result, "moved", json_boolean(moved != 0));
    for (int proofs = 0; writes && moved > 0; proofs++) {
        if (proofs == PROOF_LIMIT) {
            repair_result_set(repair, REPAIR_UNFIXED, MOVED "they changed again during each new proof of the patch");
            break;
        }
        int holds = winner_prove(fix, winner, repair, &cause);
        if (holds == 0)
            break;
        moved = holds < 0 ? holds : checkout_moved(fix, &cause);
    }
    if (writes && moved < 0)
        repair_result_set(repair, REPAIR_INFRA, MOVED "%s", cause.message);
    json_object_set_new(result, "proved", json_boolean(moved == 0));
    json_object_set_new(result, "staged",
                        json_boolean(fix->checkout.managed && checkout_has_staged(&fix->checkout, &cause) > 0));
    json_set_text(result, "seen", fix->seen.hex);
    json_object_set_new(result, "winning_patch", patch_to_json(&winner->patch));
}

int job_fix(const Job *job, json_t *result, Error *err) {
    SCOPED(buffer_release) Buffer directory = {0};
    SCOPED(repair_result_release) RepairResult repair = {0};

    json_bytes_read(json_object_get(job->spec, "directory"), &directory);
    SCOPED(fix_release)
    Fix fix = {.job = job, .state = job->state, .directory = buffer_text(&directory)};
    int r = interrupt_watch(fix.state, err);
    if (r >= 0)
        r = tools_load(err);
    if (r >= 0)
        r = repository_open(&fix, err);
    if (r >= 0)
        r = snapshot_take(&fix, err);
    if (r < 0 || (r = project_resolve(&fix, err)) < 0)
        return r;
    plan_report(&fix, result);

    history_prune(fix.state);
    SCOPED(json_release) json_t *replays = history_replays(fix.state, fix.checkout.top);
    SCOPED(memory_release) char *transcripts = history_transcripts(fix.state);
    fix.history = (RepairHistory){.replays = replays, .transcripts = transcripts};
    r = dated_repair(&fix, &repair, err);
    if (fix.project->as_of)
        json_set_text(result, "as_of", fix.project->as_of);
    Candidate *winner = repair_result_winner(&repair);
    if (r >= 0 && winner) {
        history_record(fix.state, fix.checkout.top, repair.fingerprint, winner);
        winner_settle(&fix, winner, &repair, result);
        r = interrupt_check(err);
    }
    return r < 0 ? r : repair_result_write(&repair, result, err);
}
