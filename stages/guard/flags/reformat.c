#include "stages/common/paths.h"
#include "stages/guard/flags/patch_review.h"
#include "stages/prepare/formatter.h"
#include "stages/prepare/workspace.h"

/* How it ends does not matter: only a file that it wrote can clear a flag. */
static int formatter_rerun(Fork *fork, const Formatter *formatter, const Strings *paths, Error *err) {
    SCOPED(strings_release) Strings own = {0};
    SCOPED(fork_run_release) ForkRun run = {0};

    FOR_EACH_STRING (path, paths)
        if (preset_handles(formatter->preset, path))
            strings_add(&own, path);
    return own.count > 0 ? formatter_run(formatter, fork, &own, NULL, &run, err) : 0;
}

static bool formatters_handle(const Formatters *formatters, const Strings *paths) {
    for (size_t i = 0; i < formatters->count; i++)
        FOR_EACH_STRING (path, paths)
            if (preset_handles(formatters->items[i].preset, path))
                return true;
    return false;
}

int patch_review_reformat(PatchReview *review, Error *err) {
    const Judge *judge = review->judge;
    const Patch *patch = &review->candidate->patch;
    SCOPED(strings_release) Strings flagged = {0}, files = {0};
    SCOPED(formatters_release) Formatters formatters = {0};
    SCOPED(proposal_release) Proposal proposal = {0};
    SCOPED(fork_release) Fork fork = {0};

    for (const PatchFile *file = patch->files; file < patch->files + patch->count; file++)
        if (file->before.mode == file->after.mode && patch_review_flags(review, file))
            strings_add(&flagged, file->path);
    if (flagged.count == 0)
        return 0;
    int r = repo_changes(judge->guard.repo, NULL, judge->guard.base, &files, err);
    if (r < 0 || !tools_are_installed(&files))
        return r;
    formatters_choose(&(Fork){.workspace = judge->workspace, .repo = judge->guard.repo}, &files,
                      &judge->failure->evidence.log, &formatters);
    if (!formatters_handle(&formatters, &flagged))
        return 0;

    r = fork_open(judge->workspace, workspace_base(judge->workspace), &fork, err);
    for (size_t i = 0; r >= 0 && i < formatters.count; i++)
        r = formatter_rerun(&fork, &formatters.items[i], &flagged, err);
    if (r >= 0)
        r = proposal_collect(&fork, &(Strings){0}, &proposal, err);
    if (r < 0)
        return error_add(err, r, "cannot compare the patch with the formatter's output");
    patch_select(&proposal.patch, NULL, NULL, &review->formatted);
    return 0;
}
