#include "job/grouping.h"

#include "base/text.h"
#include "job/promote.h"
#include "stages/origin.h"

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
