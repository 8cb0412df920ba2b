#include "stages/prepare/origin.h"

#include <stdio.h>

#include "base/ref.h"
#include "base/text.h"
#include "git/remote/mirror.h"

bool history_holds(Repo *repo, const ObjectId *tip, const ObjectId *commit) {
    int64_t ahead = 1;
    return text_equal(tip->hex, commit->hex) || (repo_count(repo, tip, commit, &ahead, &(Error){0}) >= 0 && ahead == 0);
}

Origin origin_of(const WorkspaceSpec *spec) {
    const char *usual = spec->project->ref, *ref = spec->ref ?: usual;
    const json_t *merge = json_object_get(spec->project->json, "merge"),
                 *told = json_object_get(spec->project->json, "origin");
    ObjectId tip, commit = spec->commit;

    if (spec->checkout)
        return ORIGIN_TRUSTED;
    if (text_equal(json_get_text(told, "commit"), commit.hex))
        return (Origin) json_get_int(told, "level");
    if (text_equal(json_get_text(merge, "commit"), commit.hex))
        snprintf(commit.hex, sizeof commit.hex, "%s", json_get_label(merge, "head"));
    if (!text_after(ref, REF_BRANCH_PREFIX) || mirror_tip(spec->repo, ref, &tip, &(Error){0}) < 0 ||
        !history_holds(spec->repo, &tip, &commit))
        return ORIGIN_UNTRUSTED;
    return text_equal(spec->ref, usual) ? ORIGIN_DEFAULT : ORIGIN_TRUSTED;
}
