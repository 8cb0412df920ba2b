#include "stages/promote/worktree/watched.h"

#include "base/text.h"
#include "git/checkout/checkout.h"
#include "stages/common/job_events.h"

void watched_expect(const char *tree, const char *former) {
    job_event("own-tree", json_pack("{s:s*, s:s*}", "tree", tree, "former", former));
}

int watched_move(Repo *mirror, const Project *project, const char *top, const ObjectId *written, Error *err) {
    const char *path = project->watch.path;
    SCOPED(checkout_release) Checkout watched = {0};

    if (!path || checkout_open(path, &watched, IGNORE_ERROR("then it is not this checkout")) < 0 ||
        !text_equal(watched.top, top))
        return 0;
    return repo_pin(mirror, WATCHED_SEEN_REF, written, err);
}
