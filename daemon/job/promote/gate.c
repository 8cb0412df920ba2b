/* The job before each promotion stage: only a patch that passes on upstream's tip goes further. */
#include <inttypes.h>

#include "base/fields.h"
#include "base/text.h"
#include "forge/forge.h"
#include "git/remote/mirror.h"
#include "job/promote/promote.h"
#include "job/repair/merged.h"
#include "stages/common/job_events.h"
#include "stages/common/usage.h"
#include "stages/guard/flags/flags.h"
#include "stages/promote/landing.h"
#include "stages/promote/recheck.h"
#include "stages/promote/staleness.h"
#include "stages/race/submitted.h"

static const char *const outcome_names[] = {
    "unchecked", "fresh", "rebased", "conflict", "failed", "superseded", "gone", "spoiled", "vanished", NULL,
};

GateResult gate_result_read(const json_t *result) {
    static const Field fields[] = {
        FIELD_ENUM(GateResult, outcome, outcome_names),
        FIELD_LABEL(GateResult, reason),
        FIELD(GateResult, rules),
        FIELD(GateResult, measure),
        FIELD_AS(GateResult, digest, "candidate.digest"),
        {0},
    };
    GateResult read;

    fields_read(fields, result, &read);
    return read;
}

/* Takes 'reason'. */
static int gate_end(json_t *result, GateOutcome outcome, char *reason) {
    json_set_text(result, "outcome", outcome_names[outcome]);
    json_set_text(result, "reason", reason);
    free(reason);
    return 0;
}

static int candidate_describe(const WorkspaceSpec *spec, const Recheck *recheck, const Patch *patch,
                              const ObjectId *head, json_t *result, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    PatchSummary summary;

    int r = patch_summarize(patch, &summary, err);
    if (r >= 0)
        r = patch_format(patch, &text, err);
    if (r < 0)
        return r;

    json_t *files = json_array();
    for (size_t i = 0; i < patch->count; i++)
        json_array_append_new(files, json_text(patch->files[i].path));
    json_object_set_new(result, "candidate",
                        json_pack("{s:s, s:s, s:s, s:o, s:o, s:I, s:I, s:o}", "base", spec->commit.hex, "head",
                                  head->hex, "digest", summary.digest, "patch_bytes", json_bytes(text.data, text.size),
                                  "files", files, "added", (json_int_t) summary.added, "removed",
                                  (json_int_t) summary.removed, "environment",
                                  staleness_environment(recheck->project)));
    return 0;
}

/* Moves the candidate onto the tip. On an unmoved tip it keeps its commit, and so the stages that it has passed. */
static int candidate_move(const WorkspaceSpec *spec, const json_t *subject, Patch *ret_patch, ObjectId *ret_head,
                          Error *err) {
    ObjectId base = job_commit_id(subject, "base");
    SCOPED(patch_release) Patch old = {0};
    CommitInfo fix;

    *ret_head = job_commit_id(subject, "head");
    if (text_equal(base.hex, spec->commit.hex))
        return patch_between(spec->repo, &base, ret_head, ret_patch, err);

    int r = repo_commit(spec->repo, ret_head->hex, &fix, err);
    if (r >= 0)
        r = patch_between(spec->repo, &base, ret_head, &old, err);
    if (r >= 0)
        r = patch_rebase(spec->repo, &old, &spec->commit, ret_patch, err);
    if (r >= 0)
        r = patch_commit(spec->repo, &spec->commit, ret_patch, fix.subject, ret_head, err);
    return r < 0 ? r : mirror_keep(spec->repo, json_get_int(subject, "id"), ret_head, err);
}

/* The guard's rules may have changed too. Only a race settles a new doubt, so the fix gives way to one. */
static int guard_again(const WorkspaceSpec *spec, const Recheck *recheck, const json_t *subject, const Patch *patch,
                       char **ret_objection, Error *err) {
    Guard guard = {recheck->project, spec->checkout ? spec->checkout->prefix : "", spec->repo, &spec->commit};

    if (staleness_same_rules(subject, recheck->project))
        return 0;
    int r = guard_refusal(&guard, patch, ret_objection, err);
    for (size_t i = 0; r >= 0 && !*ret_objection && i < patch->count; i++) {
        unsigned flag_set = guard_flags(&guard, &patch->files[i]);
        for (unsigned flag = 1; !*ret_objection && flag <= FLAG_LAST; flag <<= 1)
            if (flag_set & flag && !json_has_string(json_object_get(subject, "flags"), flag_name(flag)))
                *ret_objection = xformat("'%s' may call for the flag %s", patch->files[i].path, flag_name(flag));
    }
    return r;
}

/* 'tested' is what stands for the tip in 'spec': itself, or its merge with the pull's base. */
static int candidate_refresh(const Job *job, const WorkspaceSpec *spec, const WorkspaceSpec *tested, json_t *result,
                             Error *err) {
    const json_t *subject = json_object_get(job->spec, "subject");
    const char *tip = spec->commit.hex;
    SCOPED(recheck_release) Recheck recheck = {0};
    SCOPED(patch_release) Patch patch = {0};
    Verification verification = {.verdict = VERDICT_FAILED};
    ObjectId head, fixed;
    /* A submitted change is wanted whether or not the check passes without it. */
    bool is_change = text_equal(json_get_text(subject, "source"), SUBMITTED_SOURCE);

    job_note("the fix is stale; checking the tip %.12s %s", tip, is_change ? "with it" : "without it, then with it");
    int r = recheck_open(tested, NULL, &recheck, err);
    if (r >= 0 && !is_change)
        r = verify_commit(recheck.workspace, &tested->commit, "tip", &verification, err);
    /* A pass may be luck, or owed to what the warm base installed long ago. */
    if (r >= 0 && verification.verdict == VERDICT_PASSED && (r = recheck_go_cold(&recheck, err)) >= 0)
        r = verify_commit(recheck.workspace, &tested->commit, "tip", &verification, err);
    if (r < 0)
        return r;
    if (verification.verdict == VERDICT_PASSED)
        return gate_end(result, GATE_SUPERSEDED, xformat("the check passes at the tip %.12s without the fix", tip));

    r = candidate_move(spec, subject, &patch, &head, err);
    fixed = head;
    if (r >= 0 && !text_equal(tested->commit.hex, tip))
        r = merged_commit(spec->repo, job, &head, &fixed, err);
    if (r == PATCH_CONFLICT)
        return gate_end(result, GATE_CONFLICT, xformat("the fix does not fit the tip %.12s: %s", tip, err->message));
    if (r >= 0 && patch.count == 0 && is_change)
        return gate_end(result, GATE_SUPERSEDED, xformat("the tip %.12s has this change already", tip));
    SCOPED(memory_release) char *objection = NULL;
    if (r >= 0)
        r = guard_again(spec, &recheck, subject, &patch, &objection, err);
    if (objection)
        return gate_end(result, GATE_FAILED, xformat("under the project's new rules, %s", objection));
    if (r >= 0 && patch.count > 0)
        r = recheck_prove(&recheck, &fixed, "verify again", &verification, err);
    if (r < 0)
        return r;
    if (verification.verdict != VERDICT_PASSED)
        return gate_end(result, GATE_FAILED, xformat("with the fix on the tip %.12s, %s", tip, verification.reason));

    r = candidate_describe(spec, &recheck, &patch, &head, result, err);
    return r < 0 ? r : gate_end(result, GATE_REBASED, xformat("verified again on the tip %.12s", tip));
}

/* The tip has the fix already, so it is verified as it is. A failure is then not the fix's, which must not be undone.
 */
static int landed_refresh(const WorkspaceSpec *spec, const ObjectId *base, const json_t *subject, json_t *result,
                          Error *err) {
    const char *tip = spec->commit.hex;
    SCOPED(recheck_release) Recheck recheck = {0};
    SCOPED(patch_release) Patch patch = {0};
    WorkspaceSpec beneath = *spec;
    Verification verification;
    CommitInfo verified, rebuilt = {0};
    ObjectId head;

    int r = recheck_open(spec, NULL, &recheck, err);
    if (r >= 0)
        r = recheck_prove(&recheck, &spec->commit, "verify again", &verification, err);
    if (r >= 0)
        r = repo_commit(spec->repo, tip, &verified, err);
    if (r < 0)
        return r;
    if (verification.verdict != VERDICT_PASSED)
        return gate_end(result, GATE_SPOILED,
                        xformat("at %.12s, which follows darn's commit, %s", tip, verification.reason));

    beneath.commit = *base;
    if (*base->hex && (r = candidate_move(&beneath, subject, &patch, &head, err)) >= 0)
        r = repo_commit(spec->repo, head.hex, &rebuilt, err);
    if (r < 0 && r != PATCH_CONFLICT)
        return r;
    if (!text_equal(rebuilt.tree.hex, verified.tree.hex))
        return gate_end(result, GATE_SUPERSEDED,
                        xformat("the check passes at the tip %.12s, which reworked the fix", tip));
    r = candidate_describe(&beneath, &recheck, &patch, &head, result, err);
    return r < 0 ? r
                 : gate_end(result, GATE_REBASED, xformat("verified again at the tip %.12s, which has the fix", tip));
}

static int landed_gate(const Job *job, Repo *repo, const ObjectId *tip, const ObjectId *base, json_t *result,
                       Error *err) {
    const json_t *subject = json_object_get(job->spec, "subject");
    WorkspaceSpec workspace = {.state = job->state,
                               .repo = repo,
                               .commit = *tip,
                               .ref = json_get_label(subject, "ref"),
                               .project = job->project,
                               .baseline = job->baseline};

    int r = landed_refresh(&workspace, base, subject, result, err);
    json_object_set_new(result, "usage", usage_total_json());
    return r < 0 ? gate_end(result, GATE_UNCHECKED, xstrdup(err->message)) : 0;
}

/* Forges delete a pull's branch as they merge it, and the news of that may be late. */
static int gone_explain(const Job *job, const char *ref, json_t *result) {
    int64_t number = json_get_int(json_object_get(job->spec, "pull"), "number");
    SCOPED(forge_release) Forge *forge = NULL;
    SCOPED(json_release) json_t *pull = NULL;

    if (number && forge_open(job->project, NULL, &forge, IGNORE_ERROR("the branch is gone either way")) >= 0 &&
        forge_pull(forge, number, &pull, IGNORE_ERROR("the branch is gone either way")) >= 0 &&
        !text_equal(json_get_text(pull, "state"), "open"))
        return gate_end(result, GATE_SUPERSEDED,
                        xformat("pull request %" PRId64 " is %s", number, json_get_label(pull, "state")));
    return gate_end(result, GATE_GONE, xformat("%s is gone from the remote", ref));
}

/* A writer asked for one commit of the fork, so nothing after that is run but darn's own commits. */
static bool fork_has_moved(const Job *job, Repo *repo, const ObjectId *tip) {
    const json_t *subject = json_object_get(job->spec, "subject");
    ObjectId at = *tip;
    CommitInfo info;

    if (!text_equal(json_get_text(json_object_get(job->spec, "pull"), "origin"), "fork"))
        return false;
    while (json_has_string(json_object_get(subject, "pushed"), at.hex) &&
           repo_commit(repo, at.hex, &info, IGNORE_ERROR("it then counts as moved")) >= 0)
        at = info.parent;
    return !text_equal(at.hex, json_get_text(subject, "sha"));
}

/* A file event's fix stays on its snapshot, so it needs no answer from upstream. */
static int checkout_gate(const Job *job, Repo *repo, json_t *result, Error *err) {
    const Project *project = job->project;
    const json_t *subject = json_object_get(job->spec, "subject");
    SCOPED(checkout_release) Checkout checkout = {0};
    WorkspaceSpec workspace = {.state = job->state,
                               .repo = repo,
                               .commit = job_commit_id(subject, "base"),
                               .ref = json_get_label(subject, "ref"),
                               .project = project,
                               .checkout = &checkout,
                               .baseline = job->baseline};
    const char *remote = project->remote;
    SCOPED(json_release) json_t *measure = NULL;
    Error silence = {0};
    ObjectId tip;

    if (!text_equal(workspace.ref, project->ref))
        (void) mirror_fetch(repo, remote, project->ref, &tip, IGNORE_ERROR("the rules last fetched will do"));
    bool answered = mirror_fetch(repo, remote, workspace.ref, &tip, &silence) >= 0;
    int r = staleness_measure(repo, project, subject, answered ? &tip : &workspace.commit, &measure, err);
    if (r < 0)
        return r;
    if (answered)
        json_object_set(result, "measure", measure);
    if (!json_get_bool(measure, "stale"))
        return gate_end(result, GATE_FRESH,
                        answered ? xstrdup("") : xformat("staleness was not measured: %s", silence.message));
    r = checkout_open(json_get_label(subject, "checkout"), &checkout, err);
    if (r < 0)
        return gate_end(result, GATE_VANISHED, xformat("the checkout has vanished: %s", err->message));
    r = candidate_refresh(job, &workspace, &workspace, result, err);
    json_object_set_new(result, "usage", usage_total_json());
    return r < 0 ? gate_end(result, GATE_UNCHECKED, xstrdup(err->message)) : 0;
}

int job_gate(const Job *job, json_t *result, Error *err) {
    const Project *project = job->project;
    const json_t *subject = json_object_get(job->spec, "subject");
    const char *ref = json_get_label(subject, "ref");
    SCOPED(repo_release) Repo *repo = NULL;
    json_t *measure = NULL;
    Landing landing;
    ObjectId tip;

    int r = job_mirror(job, &repo, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *rules = staleness_rules(project);
    json_set_text(result, "rules", rules);
    if (json_get_text(subject, "checkout"))
        return checkout_gate(job, repo, result, err);
    r = mirror_fetch(repo, project->remote, ref, &tip, err);
    if (r == -ENOENT)
        return gone_explain(job, ref, result);
    /* The rules come from the default branch. */
    if (r >= 0 && !text_equal(ref, project->ref))
        r = mirror_fetch(repo, project->remote, project->ref, &(ObjectId){0}, err);
    if (r >= 0)
        r = landing_measure(repo, project, subject, &tip, &landing, &measure, err);
    if (r < 0)
        return r;

    json_object_set_new(result, "measure", measure);
    if (fork_has_moved(job, repo, &tip))
        return gate_end(result, GATE_SUPERSEDED, xformat("the fork has a newer head, %.12s", tip.hex));
    if (json_get_bool(job->spec, "needs_tip") && !text_equal(tip.hex, json_get_text(subject, "base")))
        json_object_set_new(measure, "stale", json_true());
    if (!json_get_bool(measure, "stale"))
        return gate_end(result, GATE_FRESH, xstrdup(""));
    if (landing.landed)
        return landed_gate(job, repo, &tip, &landing.base, result, err);
    WorkspaceSpec workspace = {
        .state = job->state, .repo = repo, .commit = tip, .ref = ref, .project = project, .baseline = job->baseline};
    WorkspaceSpec tested = workspace;
    r = merged_enter(job, &tested, err);
    if (r >= 0)
        r = candidate_refresh(job, &workspace, &tested, result, err);
    json_object_set_new(result, "usage", usage_total_json());
    return r < 0 ? gate_end(result, GATE_UNCHECKED, xstrdup(err->message)) : 0;
}
