/* The `push` stage: the fix as one commit on the branch that failed. The branch only ever gains commits: the fix
 * follows the tip that was verified, and a revert follows whatever tip there is by then. */
#include "git/remote/push.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "git/patch.h"
#include "stages/common/git_credentials.h"
#include "stages/prepare/origin.h"
#include "stages/promote/push/publish.h"

#define MOST_REVERT_TRIES 3
#define FORK_PAUSE (5 * USEC_PER_SEC)

static const Option options[] = {
    {.key = "confirm", .type = OPTION_DURATION, .fallback = "1h"},
    {0},
};

static const char *push_refusal(const Project *project, const char *ref, const json_t *pull) {
    static const char *const queues[] = {"gh-readonly-queue/", "mergify/merge-queue/", "trunk-merge/", "gitea-mq/"};
    const char *branch = text_after(ref, REF_BRANCH_PREFIX);

    for (size_t i = 0; branch && i < COUNT_OF(queues); i++)
        if (text_after(branch, queues[i]))
            return "a merge queue's branch is never pushed to, so the patch is offered instead";
    if (!branch &&
        !(json_get_bool(pull, "can_push") && git_credentials_is_forge(project, json_get_label(pull, "head_url"))))
        return "the fork cannot be pushed to, so the patch is offered instead";
    return NULL;
}

/* Sets the result unless the pull, as it is now, may get the commit. */
static int pull_consult(const Publication *publication, json_t **ret_pull, StageResult *result, Error *err) {
    const StageRun *run = publication->run;
    int64_t number = json_get_int(json_object_get(run->background, "pull"), "number");

    json_release(ret_pull);
    int r = number && publication->forge ? forge_pull(publication->forge, number, ret_pull, err) : 0;
    if (r < 0)
        return r;
    if (*ret_pull && !text_equal(json_get_text(*ret_pull, "state"), "open"))
        return stage_end(result, STAGE_SUPERSEDED, "pull request %" PRId64 " is %s, so nothing was pushed", number,
                         json_get_label(*ret_pull, "state"));
    const char *refusal = push_refusal(run->project, json_get_label(run->incident, "ref"), *ret_pull);
    return refusal ? stage_end(result, STAGE_OFFERED, "%s", refusal) : 0;
}

static int push_begin(Publication *publication, const json_t *pull, Error *err) {
    const StageRun *run = publication->run;
    const char *ref = json_get_label(run->incident, "ref");
    bool is_fork = !text_after(ref, REF_BRANCH_PREFIX);
    SCOPED(memory_release) char *theirs = xformat(REF_BRANCH_PREFIX "%s", json_get_label(pull, "head_ref"));
    json_t *before = NULL;

    int r = ci_watch_baseline(publication, pull, &before, err);
    if (r < 0)
        return r;
    return publication_begin(publication,
                             json_pack("{s:s, s:s*, s:s, s:o, s:I}", "ref", is_fork ? theirs : ref, "fork",
                                       is_fork ? json_get_text(pull, "head_url") : NULL, "expected", run->base.hex,
                                       "before", before, "number", (json_int_t) json_get_int(pull, "number")),
                             err);
}

static int push_make(Publication *publication, StageResult *result, Error *err) {
    SCOPED(json_release) json_t *pull = NULL;

    int r = publication_has_landed(publication, err);
    if (r != 0)
        return r;
    if (!publication->record) {
        r = pull_consult(publication, &pull, result, err);
        if (r >= 0 && result->outcome == STAGE_PASSED)
            r = push_begin(publication, pull, err);
    }
    /* Reading its CI took a while. */
    if (r >= 0 && result->outcome == STAGE_PASSED)
        r = pull_consult(publication, &pull, result, err);
    if (r >= 0 && result->outcome == STAGE_PASSED)
        r = publication_send(publication, result, err);
    /* Our repository's copy of a fork's head lags behind it. */
    if (result->outcome == STAGE_MOVED && json_get_text(publication->record, "fork")) {
        result->wait_usec = FORK_PAUSE;
        (void) stage_end(result, STAGE_MOVED,
                         "the fork's %s has moved, but the forge's %s has not, so nothing was pushed",
                         publication_branch(publication), json_get_label(publication->run->incident, "ref"));
    }
    return r;
}

static int push_apply(const StageRun *run, StageResult *result, Error *err) {
    SCOPED(publication_release) Publication publication = {0};

    int r = publication_open(run, &publication, err);
    if (r >= 0)
        r = push_make(&publication, result, err);
    return r < 0 ? publication_postpone(&publication, r, result, err) : 0;
}

static int revert_send(Publication *publication, const ObjectId *tip, const ObjectId *revert, Error *err) {
    json_set_text(publication->record, "revert", revert->hex);
    int r = publication_pin(publication, revert, err);
    if (r >= 0)
        r = publication_save(publication, err);
    if (r < 0)
        return r;

    publication_announce(publication, "revert", json_object());
    r = push_swap(publication->run->repo, publication_url(publication), json_get_label(publication->record, "ref"), tip,
                  revert, err);
    if (r == PUSH_DONE)
        publication_announce(publication, "revert", json_pack("{s:b}", "landed", true));
    return r > PUSH_DONE ? error_add(err, r == PUSH_MOVED ? -ESTALE : -EPERM, "its revert was rejected") : r;
}

/* -ESTALE if the branch moved meanwhile. */
static int revert_try(Publication *publication, Error *err) {
    Repo *repo = publication->run->repo;
    ObjectId commit = publication_id(publication, "commit"), revert = publication_id(publication, "revert"), tip;

    int r = push_tip(repo, publication_url(publication), json_get_label(publication->record, "ref"), &tip, err);
    if (r < 0 || !*tip.hex)
        return r;
    if (*revert.hex && history_holds(repo, &tip, &revert)) {
        publication_announce(publication, "revert", json_pack("{s:b}", "landed", true));
        return 0;
    }

    SCOPED(memory_release) char *subject = publication_subject(publication->run);
    SCOPED(memory_release) char *trailers = publication_trailers(publication->run);
    SCOPED(memory_release)
    char *message = xformat("Revert \"%s\"\n\nThis reverts commit %s.\n\n%s", subject, commit.hex, trailers);
    r = push_revert(repo, &commit, &tip, message, realtime_usec(), &revert, err);
    if (r == PATCH_CONFLICT)
        return error_add(err, r, "somebody has changed the same lines since");
    if (r < 0 || !*revert.hex)
        return r;
    if (!history_holds(repo, &tip, &commit))
        return error_set(err, -EPERM, "the branch was rewritten, and the change is now in somebody else's commit");
    return revert_send(publication, &tip, &revert, err);
}

static int push_take_back(Publication *publication, Error *err) {
    int64_t number = json_get_int(publication->record, "number");
    SCOPED(json_release) json_t *pull = NULL;

    int r = publication_has_landed(publication, err);
    if (r <= 0)
        return r;
    r = number && publication->forge ? forge_pull(publication->forge, number, &pull, err) : 0;
    if (r < 0)
        return r;
    if (text_equal(json_get_text(pull, "state"), "merged"))
        return error_set(err, -EPERM, "pull request %" PRId64 " was merged, so revert it in its base", number);

    r = -ESTALE;
    for (int tries = 0; r == -ESTALE && tries < MOST_REVERT_TRIES; tries++) {
        *err = (Error){0};
        r = revert_try(publication, err);
    }
    return r;
}

static int push_undo(const StageRun *run, Error *err) {
    SCOPED(publication_release) Publication publication = {0};

    int r = publication_open(run, &publication, err);
    if (!publication.record)
        return r;
    if (r >= 0)
        r = push_take_back(&publication, err);
    return r < 0 ? error_add(err, r, "commit %.12s may still be on %s", json_get_label(publication.record, "commit"),
                             publication_branch(&publication))
                 : 0;
}

static char *push_branch(int64_t incident, const char *ref, const char *sha) {
    (void) incident, (void) sha;
    return xstrdup(text_after(ref, REF_BRANCH_PREFIX) ?: ref);
}

const StageType stage_push = {
    .kind = {"push", options, .publishes = true},
    .resumes = true,
    .needs_tip = true,
    .serves_forks = true,
    .branch = push_branch,
    .verb = "push the fix to",
    .refusal = push_refusal,
    .apply = push_apply,
    .check = ci_watch_check,
    .undo = push_undo,
};
