#include "stages/promote/landing.h"

#include "base/text.h"
#include "git/patch.h"
#include "git/remote/push.h"
#include "stages/prepare/origin.h"
#include "stages/promote/staleness.h"

static int base_find(Repo *repo, const CommitInfo *own, const ObjectId *tip, ObjectId *ret_base, Error *err) {
    CommitInfo info;

    if (text_equal(own->id.hex, tip->hex)) {
        *ret_base = own->parent;
        return 0;
    }
    int r = repo_commit(repo, tip->hex, &info, err);
    if (r >= 0)
        r = push_revert(repo, &own->id, tip, "Upstream without the fix", info.time_usec, ret_base, err);
    if (r != PATCH_CONFLICT)
        return r;
    *err = (Error){0};
    return 0;
}

int landing_measure(Repo *repo, const Project *project, const json_t *subject, const ObjectId *tip,
                    Landing *ret_landing, json_t **ret_measure, Error *err) {
    CommitInfo own, failing;
    int64_t behind = 0;
    int r = 0;

    *ret_landing = (Landing){0};
    FOR_EACH_ITEM (sha, json_object_get(subject, "own")) {
        if (ret_landing->landed ||
            repo_commit(repo, json_string_value(sha), &own, IGNORE_ERROR("the mirror may have lost it")) < 0 ||
            !history_holds(repo, tip, &own.id))
            continue;
        ret_landing->landed = true;
        r = base_find(repo, &own, tip, &ret_landing->base, err);
    }
    if (r >= 0)
        r = staleness_measure(repo, project, subject, *ret_landing->base.hex ? &ret_landing->base : tip, ret_measure,
                              err);
    if (r < 0 || !ret_landing->landed)
        return r;

    json_set_text(*ret_measure, "tip", tip->hex);
    if (repo_commit(repo, json_get_label(subject, "sha"), &failing, IGNORE_ERROR("the count is only for show")) >= 0 &&
        repo_count(repo, &failing.id, tip, &behind, IGNORE_ERROR("the count is only for show")) >= 0)
        json_set_int(*ret_measure, "commits_behind", behind);
    return 0;
}
