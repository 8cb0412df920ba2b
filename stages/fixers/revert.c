/* Offers to undo the hunks that broke the check. They may be the whole point of their commit, so a person decides. */
#include "stages/culprit/culprit.h"
#include "stages/culprit/cut.h"
#include "stages/fixers/fixer.h"
#include "stages/prepare/workspace.h"

static int revert_run(Attempt *attempt, Error *err) {
    const json_t *culprit = culprit_search_culprit(attempt->culprit_search);
    const char *note = json_get_text(culprit, "note");

    if (json_get_text(culprit, "reason")) {
        verification_set(&attempt->end, VERDICT_EMPTY, "no culprit was found: %s", json_get_label(culprit, "reason"));
        return 0;
    }
    SCOPED(memory_release) char *label = culprit_label(culprit);
    if (!json_get_bool(culprit, "reversal")) {
        verification_set(&attempt->end, VERDICT_EMPTY, "the failure began with %s, but %s", label, note ?: "");
        return 0;
    }
    SCOPED(memory_release)
    char *summary = xformat("it undoes what broke the check in %s%s%s", label, note ? "; " : "", note ?: "");
    attempt->flags |= FLAG_REVERT;
    json_set_text(attempt->details, "summary", summary);
    json_set_text(attempt->details, "reverts", json_get_text(culprit, "commit"));
    return patch_place(attempt->fork, culprit_search_reversal(attempt->culprit_search), err);
}

static bool revert_applies(const Attempt *attempt) {
    CommitInfo commit;

    return !attempt->chained &&
           repo_commit(attempt->fork->repo, attempt->fork->workspace->spec.commit.hex, &commit,
                       IGNORE_ERROR("nothing can be undone then")) >= 0 &&
           *commit.parent.hex;
}

const Fixer fixer_revert = {
    .kind = {"revert", (const Option[]){{0}}}, .run = revert_run, .applies = revert_applies, .round = 3};
