/* The `pr` stage: the fix on a branch of the incident's own, and a pull request for it.
 *
 * Before its push, the record notes as "ended" the pull that the branch once had, if any. Any other pull from that
 * branch is therefore this step's, whatever became of the request that opened it, and no second one is opened. */
#include <inttypes.h>

#include "base/quantity.h"
#include "base/redact.h"
#include "base/ref.h"
#include "base/text.h"
#include "git/remote/push.h"
#include "stages/promote/push/publish.h"
#include "stages/race/submitted.h"
#include "words/render.h"

#define BLOCK_ROOM (5 * KIB)

static const Option options[] = {
    {.key = "confirm", .type = OPTION_DURATION, .fallback = "1h"},
    {.key = "draft", .type = OPTION_BOOL, .fallback = "false"},
    {0},
};

static char *pr_branch(int64_t incident, const char *ref, const char *sha) {
    (void) ref;
    return xformat("darn/%" PRId64 "-%.7s", incident, sha);
}

static bool is_open(const json_t *pull) {
    return text_equal(json_get_text(pull, "state"), "open");
}

static void block_add(Buffer *body, const char *heading, const char *raw) {
    SCOPED(json_release) json_t *given = json_text(raw), *masked = redact_json_public(given);
    const char *text = json_string_value(masked);

    if (!*text)
        return;
    buffer_printf(body, "%s\n\n", heading);
    (void) markdown_block(body, "text", text, strlen(text), BLOCK_ROOM);
}

static void list_add(Buffer *body, const char *heading, const json_t *array) {
    SCOPED(strings_release) Strings items = {0};

    json_to_strings(array, &items);
    SCOPED(memory_release) char *lines = strings_join(&items, "\n");
    block_add(body, heading, lines);
}

static char *body_write(const StageRun *run) {
    int64_t id = json_get_int(run->incident, "id");
    int64_t issue = json_get_int(json_object_get(run->background, "issue"), "number");
    Buffer body = {0};

    if (text_equal(json_get_text(run->incident, "source"), SUBMITTED_SOURCE))
        buffer_printf(&body, "This change was submitted as `%s`, and darn verified it in a fresh sandbox.\n",
                      json_get_label(run->incident, "fixer"));
    else
        buffer_printf(&body,
                      "A check fails at %s. darn reproduced the failure, the fixer `%s` made this change, and darn "
                      "verified it in a fresh sandbox.\n\n",
                      json_get_label(run->incident, "sha"), json_get_label(run->incident, "fixer"));
    if (issue)
        buffer_printf(&body, "It was asked for in #%" PRId64 ".\n\n", issue);
    block_add(&body, "The failure:", json_get_label(json_object_get(run->background, "failure"), "excerpt"));
    list_add(&body, "Changed files:", json_object_get(run->incident, "files"));
    list_add(&body, "**Review with care.** The patch is flagged:", json_object_get(run->incident, "flags"));
    buffer_printf(&body, "`darn show %" PRId64 "` has the evidence, and `darn rollback %" PRId64 "` withdraws this.\n",
                  id, id);
    return buffer_take(&body);
}

/* Without a record afterwards, the result says why there is nothing to push. */
static int pr_begin(Publication *publication, const char *branch, const json_t *pull, StageResult *result, Error *err) {
    const StageRun *run = publication->run;
    SCOPED(memory_release) char *ref = xformat(REF_BRANCH_PREFIX "%s", branch);
    bool is_update = json_get_bool(run->background, "live") && pull;
    json_t *before = NULL;
    ObjectId tip;

    if (is_update && !is_open(pull))
        return stage_end(result, text_equal(json_get_text(pull, "state"), "merged") ? STAGE_PASSED : STAGE_SUPERSEDED,
                         "%s is %s", json_get_label(pull, "url"), json_get_label(pull, "state"));
    int r = push_tip(run->repo, publication_url(publication), ref, &tip, err);
    if (r < 0)
        return r;
    if (*tip.hex && !json_has_string(json_object_get(run->background, "pushed"), tip.hex))
        return stage_end(result, is_update ? STAGE_PASSED : STAGE_REFUSED,
                         "%s has somebody else's commits, so it is left as it is", branch);
    r = ci_watch_baseline(publication, NULL, &before, err);
    if (r < 0)
        return r;
    return publication_begin(publication,
                             json_pack("{s:s, s:s, s:o, s:I}", "ref", ref, "expected", tip.hex, "before", before,
                                       "ended", (json_int_t) (is_open(pull) ? 0 : json_get_int(pull, "number"))),
                             err);
}

static bool is_ours(const Publication *publication, const json_t *pull) {
    return pull && json_get_int(pull, "number") != json_get_int(publication->record, "ended");
}

static int pull_propose(const Publication *publication, json_t **ret_pull, Error *err) {
    const StageRun *run = publication->run;
    SCOPED(memory_release) char *title = publication_subject(run), *body = body_write(run);
    ForgeProposal proposal = {.head = publication_branch(publication),
                              .base = text_after(json_get_label(run->incident, "ref"), REF_BRANCH_PREFIX),
                              .title = title,
                              .body = body,
                              .draft = json_get_bool(run->options, "draft")};

    return forge_pull_open(publication->forge, &proposal, ret_pull, err);
}

static int pr_make(Publication *publication, StageResult *result, Error *err) {
    const json_t *incident = publication->run->incident;
    SCOPED(memory_release)
    char *branch = pr_branch(json_get_int(incident, "id"), NULL, json_get_label(incident, "sha"));
    SCOPED(json_release) json_t *pull = NULL;

    int r = forge_pull_of_branch(publication->forge, branch, &pull, err);
    if (r >= 0)
        r = publication->record ? publication_has_landed(publication, err)
                                : pr_begin(publication, branch, pull, result, err);
    if (r == 0 && publication->record)
        r = publication_send(publication, result, err);
    if (r < 0 || !publication->record || result->outcome != STAGE_PASSED)
        return r;

    if (!is_ours(publication, pull)) {
        json_release(&pull);
        r = pull_propose(publication, &pull, err);
        if (r < 0)
            return error_add(err, r, "cannot open a pull request");
    }
    json_int_t number = json_get_int(pull, "number");
    json_object_update_new(publication->record, json_pack("{s:I, s:{s:I, s:s}}", "number", number, "opened", "number",
                                                          number, "url", json_get_label(pull, "url")));
    return publication_save(publication, err);
}

static int pr_open(const StageRun *run, Publication *publication, Error *err) {
    int r = publication_open(run, publication, err);
    return r >= 0 && !publication->forge ? error_set(err, -ENOENT, "the project has no 'forge'") : r;
}

static int pr_apply(const StageRun *run, StageResult *result, Error *err) {
    SCOPED(publication_release) Publication publication = {0};

    int r = pr_open(run, &publication, err);
    if (r >= 0 && !json_object_get(publication.record, "opened"))
        r = pr_make(&publication, result, err);
    return r < 0 ? publication_postpone(&publication, r, result, err) : 0;
}

static int pr_withdraw(const Publication *publication, Error *err) {
    const char *url = publication_url(publication), *ref = json_get_label(publication->record, "ref");
    int64_t number = json_get_int(publication->record, "number");
    ObjectId commit = publication_id(publication, "commit"), tip;
    SCOPED(json_release) json_t *pull = NULL;

    int r = number ? forge_pull(publication->forge, number, &pull, err)
                   : forge_pull_of_branch(publication->forge, publication_branch(publication), &pull, err);
    if (r >= 0 && is_ours(publication, pull) && text_equal(json_get_text(pull, "state"), "merged"))
        return error_set(err, -EPERM, "%s was merged, so revert it in its base", json_get_label(pull, "url"));
    if (r >= 0 && is_open(pull))
        r = forge_pull_close(publication->forge, json_get_int(pull, "number"), err);
    if (r >= 0)
        r = push_tip(publication->run->repo, url, ref, &tip, err);
    if (r < 0 || !text_equal(tip.hex, commit.hex))
        return r;
    r = push_swap(publication->run->repo, url, ref, &commit, &(ObjectId){0}, err);
    return r > PUSH_MOVED ? error_add(err, -EPERM, "cannot delete it") : r;
}

static int pr_undo(const StageRun *run, Error *err) {
    SCOPED(publication_release) Publication publication = {0};

    int r = pr_open(run, &publication, err);
    if (!publication.record)
        return r == -ENOENT ? 0 : r;
    if (r >= 0)
        r = pr_withdraw(&publication, err);
    return r < 0 ? error_add(err, r, "the fix may still be on %s", publication_branch(&publication)) : 0;
}

const StageType stage_pr = {
    .kind = {"pr", options, .publishes = true, .unattended = true},
    .deploys_tree = true,
    .resumes = true,
    .opens_pull = true,
    .branch = pr_branch,
    .verb = "open a pull request from",
    .apply = pr_apply,
    .check = ci_watch_check,
    .undo = pr_undo,
    .retire = pr_undo,
};
