#include "stages/race/submitted.h"

#include "base/quantity.h"
#include "git/ignore.h"
#include "stages/common/paths.h"
#include "stages/guard/judge.h"
#include "stages/prepare/workspace.h"

static bool is_kept(const void *unignored, const PatchFile *file) {
    return file->before.mode != ENTRY_ABSENT ||
           (strings_contain(unignored, file->path) && !path_is_cache(file->path) && !path_is_installed(file->path));
}

/* Leaves out the new files that would not have been read from a fixer's fork. */
static int patch_sift(const WorkspaceSpec *spec, const Patch *patch, Patch *out, Strings *out_dropped, Error *err) {
    SCOPED(strings_release) Strings paths = {0};

    for (size_t i = 0; i < patch->count; i++)
        strings_add(&paths, patch->files[i].path);
    int r = paths.count > 0 ? ignore_filter(spec->repo, &spec->commit, NULL, &paths, err) : 0;
    if (r < 0)
        return r;
    patch_select(patch, is_kept, &paths, out);
    for (size_t i = 0; i < patch->count; i++)
        if (!patch_find(out, patch->files[i].path))
            strings_add(out_dropped, patch->files[i].path);
    return 0;
}

static int patch_judge(const Judge *judge, const json_t *files, Candidate *candidate, Error *err) {
    const WorkspaceSpec *spec = &judge->workspace->spec;
    SCOPED(patch_release) Patch given = {0}, fitted = {0};
    SCOPED(proposal_release) Proposal proposal = {0};
    Error cause = {0};

    int r = patch_from_json(files, &given, &cause);
    if (r >= 0)
        r = patch_rebase(spec->repo, &given, &spec->commit, &fitted, &cause);
    if (r == PATCH_CONFLICT) {
        verification_set(&candidate->verification, VERDICT_FAILED, "it does not fit %.12s: %.400s", spec->commit.hex,
                         cause.message);
        return 0;
    }
    if (r < 0)
        return error_set(err, r, "%s", cause.message);
    r = patch_sift(spec, &fitted, &proposal.patch, &candidate->dropped, err);
    if (r < 0)
        return r;
    if (proposal.patch.count == 0) {
        verification_set(&candidate->verification, VERDICT_EMPTY, "it changes nothing in %.12s", spec->commit.hex);
        return 0;
    }
    candidate_report(candidate, "verifying");
    r = judge_proposal(judge, &proposal, candidate, err);
    if (r < 0 || judge->failure->reproduction == REPRODUCTION_GREEN)
        return r;
    return trials_confirm(judge->trials, judge->failure, &candidate->tree, candidate->name, &candidate->verification,
                          err);
}

int submitted_judge(const FailingState *failing, const json_t *submission, const json_t *rejected,
                    const char *last_green, Candidate *ret_candidate, Error *err) {
    const Workspace *workspace = failing->workspace;
    uint64_t start = monotonic_usec();
    Judge judge = {
        .guard = {workspace->spec.project, workspace->prefix, workspace->spec.repo, &workspace->spec.commit},
        .trials = failing->trials,
        .workspace = workspace,
        .failure = failing->failure,
        .rejected = rejected,
        .history =
            &(RepairHistory){.last_green = failing->failure->reproduction == REPRODUCTION_GREEN ? NULL : last_green},
        .keeps_output = true,
    };

    /* Its author may have meant more than the check asks for, so no part of it is tried alone. */
    *ret_candidate = (Candidate){.name = xstrdup(json_get_label(submission, "name")), .whole = true, .round = 1};
    usage_account(&ret_candidate->usage);
    int r = patch_judge(&judge, json_object_get(submission, "files"), ret_candidate, err);
    usage_account(NULL);
    ret_candidate->duration_usec = monotonic_usec() - start;
    if (r >= 0)
        candidate_report(ret_candidate, NULL);
    return r;
}
