#include "job/repair/grouping.h"

#include "base/text.h"
#include "git/remote/mirror.h"
#include "job/promote/promote.h"
#include "stages/prepare/origin.h"
#include "stages/prepare/workspace.h"

static bool was_mended(const WorkspaceSpec *spec, const json_t *memory, const ObjectId *broken) {
    FOR_EACH_ITEM (item, json_object_get(memory, "greens")) {
        CommitInfo green;
        if (repo_commit(spec->repo, json_string_value(item), &green, &(Error){0}) >= 0 &&
            history_holds(spec->repo, &green.id, broken) && history_holds(spec->repo, &spec->commit, &green.id))
            return true;
    }
    return false;
}

int64_t grouping_find(const WorkspaceSpec *spec, const json_t *memory, const char *fingerprint) {
    FOR_EACH_ITEM (failure, json_object_get(memory, "base_failures")) {
        ObjectId broken = job_commit_id(failure, "sha");
        if (text_equal(json_get_text(failure, "fingerprint"), fingerprint) &&
            history_holds(spec->repo, &spec->commit, &broken) && !was_mended(spec, memory, &broken))
            return json_get_int(failure, "incident");
    }
    return 0;
}

bool grouping_probe(const Workspace *workspace, const Failure *failure, const json_t *memory, ObjectId *ret_tip) {
    const WorkspaceSpec *spec = &workspace->spec;
    SCOPED(failure_release) Failure base = {0};
    Error ignored = {0};

    if (workspace->origin != ORIGIN_TRUSTED ||
        !json_has_string(json_object_get(memory, "elsewhere"), failure->fingerprint) ||
        mirror_tip(spec->repo, spec->project->ref, ret_tip, &ignored) < 0 ||
        verify_observe(workspace, ret_tip, "base", &base.verification, &base.evidence, &ignored) < 0 ||
        base.verification.verdict == VERDICT_PASSED)
        return false;
    failure_describe(&base);
    return text_equal(base.fingerprint, failure->fingerprint);
}
