/* The `worktree` stage: the patch goes three-way into a person's checkout. The check runs first, on a copy of the
 * checkout with the patch in it, so a candidate that fails it never touches their files. */
#include "base/fs.h"
#include "base/json.h"
#include "base/ref.h"
#include "base/text.h"
#include "config/project.h"
#include "git/checkout/checkout.h"
#include "git/content/normal.h"
#include "git/program.h"
#include "git/remote/mirror.h"
#include "git/repo.h"
#include "stages/common/job_events.h"
#include "stages/prepare/supply.h"
#include "stages/promote/recheck.h"
#include "stages/promote/stage.h"
#include "stages/promote/worktree/writer.h"

static const Option options[] = {
    {.key = "path", .type = OPTION_PATH, .required = true},
    {.key = "check", .type = OPTION_TEXT},
    {0},
};

/* The checkout at one moment. */
typedef struct Moment {
    Checkout checkout;
    CommitInfo files; /* Its snapshot. */
    ObjectId head;
} Moment;

/* What a stage that writes to a checkout tells the watcher of its files, and the daemon behind it. */

/* Says that a file event for 'tree' will be darn's own echo, and one for 'former' no longer. Either may be NULL. */
static void watched_expect(const char *tree, const char *former) {
    job_event("own-tree", json_pack("{s:s*, s:s*}", "tree", tree, "former", former));
}

/* If the project watches the checkout at 'top', makes 'written' the state that was seen. A save that takes the files
 * back is then a change, even if the watcher never saw them at rest with the fix. */
static int watched_move(Repo *mirror, const Project *project, const char *top, const ObjectId *written, Error *err) {
    const char *path = project->watch.path;
    SCOPED(checkout_release) Checkout watched = {0};

    if (!path || checkout_open(path, &watched, IGNORE_ERROR("then it is not this checkout")) < 0 ||
        !text_equal(watched.top, top))
        return 0;
    return repo_pin(mirror, WATCHED_SEEN_REF, written, err);
}

static void moment_release(Moment *moment) {
    checkout_release(&moment->checkout);
}

static int moment_take(const StageRun *run, Moment *ret_moment, Error *err) {
    const char *path = json_get_label(run->options, "path");
    SCOPED(strings_release) Strings names = {0};

    /* An empty folder may lie in some other repository, which git would then take for the checkout. */
    int r = directory_list(AT_FDCWD, path, &names, err);
    if (r == -ENOENT || (r >= 0 && names.count == 0))
        return error_set(err, -ENOENT, "the checkout '%s' has vanished, or its volume is not mounted", path);
    if (r >= 0)
        r = checkout_open(path, &ret_moment->checkout, err);
    if (r >= 0 && !ret_moment->checkout.managed)
        r = error_set(err, -ENOENT, "'%s' is not a git checkout", ret_moment->checkout.top);
    if (r >= 0)
        r = checkout_snapshot(&ret_moment->checkout, run->repo, CHECKOUT_COPY, &ret_moment->files, err);
    if (r < 0)
        return r;
    bool clean = checkout_contains(&ret_moment->checkout, &ret_moment->files.id);
    ret_moment->head = clean ? ret_moment->files.id : ret_moment->files.parent;
    return 0;
}

static const char *branch_label(const char *ref) {
    return !ref ? "a detached HEAD" : text_after(ref, REF_BRANCH_PREFIX) ?: ref;
}

static bool is_blocked(const StageRun *run, const Checkout *checkout, StageResult *result) {
    const char *ref = json_get_label(run->incident, "ref");

    if (checkout->busy)
        stage_end(result, STAGE_BLOCKED, "%s is in the middle of a git %s", checkout->top, checkout->busy);
    else if (!text_equal(checkout->branch ?: "HEAD", ref))
        stage_end(result, STAGE_BLOCKED, "%s is on %s, not on %s", checkout->top, branch_label(checkout->branch),
                  branch_label(ref));
    return result->outcome == STAGE_BLOCKED;
}

static int end_in_conflict(const StageRun *run, const Moment *now, const char *cause, StageResult *result) {
    const char *top = now->checkout.top;

    if (run->from_checkout) {
        result->moved_to = now->files.id;
        return stage_end(result, STAGE_CONFLICT, "%s has changed since: %s", top, cause);
    }
    if (!checkout_contains(&now->checkout, &run->base))
        return stage_end(result, STAGE_BLOCKED,
                         "%s lacks commit %.12s, without which the patch does not fit; pull there", top, run->base.hex);
    return stage_end(result, STAGE_FAILED, "the patch conflicts with work in %s: %s", top, cause);
}

static int copy_check(const StageRun *run, const Moment *now, const ObjectId *patched, StageResult *result,
                      Error *err) {
    WorkspaceSpec spec = {.state = run->state,
                          .repo = run->repo,
                          .commit = now->files.id,
                          .ref = now->checkout.branch,
                          .project = run->project,
                          .checkout = &now->checkout,
                          .baseline = run->baseline};
    const char *name = json_get_label(run->options, "name");
    SCOPED(recheck_release) Recheck recheck = {0};
    Verification verification = {0};

    /* For a file event the checkout is the upstream: its owner may have mended it meanwhile. */
    if (run->from_checkout && !text_equal(now->files.id.hex, run->base.hex)) {
        int r = recheck_open(&spec, NULL, &recheck, err);
        if (r >= 0)
            r = verify_commit(recheck.workspace, &now->files.id, name, &verification, err);
        if (r < 0)
            return r;
        if (verification.verdict == VERDICT_PASSED)
            return stage_end(result, STAGE_SUPERSEDED, "the check now passes in %s without the fix", now->checkout.top);
    }

    const char *check = json_get_text(run->options, "check");
    if (check)
        recheck_release(&recheck);
    int r = recheck.workspace ? 0 : recheck_open(&spec, check, &recheck, err);
    if (r >= 0)
        r = recheck_prove(&recheck, patched, name, &verification, err);
    if (r < 0 || verification.verdict == VERDICT_PASSED)
        return r;
    return stage_end(result, STAGE_FAILED, "in a copy of %s, %s", now->checkout.top, verification.reason);
}

/* The id of a file's content in the checkout's index (":0") or in its "HEAD"; "" if it is not there. */
static ObjectId blob_in(const Checkout *checkout, const char *where, const char *path) {
    SCOPED(memory_release) char *revision = xformat("%s:%s", where, path);
    ObjectId id = {0};

    (void) checkout_resolve(checkout, revision, &id);
    return id;
}

static int plan_write(const StageRun *run, const Moment *checked, const Patch *plan, const CommitInfo *patched,
                      StageResult *result, Error *err) {
    SCOPED(memory_release) char *journal = xformat("%s/files", run->journal);
    SCOPED(moment_release) Moment now = {0};
    const char *top = checked->checkout.top;

    /* The check took a while, and only what it saw may land. */
    int r = moment_take(run, &now, err);
    if (r < 0 || is_blocked(run, &now.checkout, result))
        return r;
    if (!text_equal(now.files.tree.hex, checked->files.tree.hex))
        return stage_end(result, STAGE_BLOCKED, "someone is editing %s", top);

    SCOPED(json_release)
    json_t *record = json_pack("{s:s, s:s, s:s, s:[], s:[]}", "head", now.head.hex, "before", now.files.tree.hex,
                               "after", patched->tree.hex, "files", "staged");
    for (size_t i = 0; i < plan->count; i++) {
        const char *path = plan->files[i].path;
        json_array_append_new(json_object_get(record, "files"), json_text(path));
        json_array_append_new(json_object_get(record, "staged"), json_text(blob_in(&now.checkout, ":0", path).hex));
    }
    r = stage_record_write(run->journal, "checkout", record, err);
    if (r < 0)
        return r;

    watched_expect(patched->tree.hex, now.files.tree.hex);
    Error cause = {0};
    r = writer_apply(top, plan, journal, &cause);
    if (r == WRITER_MOVED && writer_undo(journal, err) >= 0)
        return stage_end(result, STAGE_BLOCKED, "someone is editing %s: %s", top, cause.message);
    if (r < 0)
        return error_set(err, r, "in %s, %s", top, cause.message);
    r = watched_move(run->repo, run->project, top, &patched->id, err);
    return r < 0 ? r
                 : stage_end(result, STAGE_PASSED, "wrote %zu file%s in %s", plan->count, plan->count == 1 ? "" : "s",
                             top);
}

static int worktree_apply(const StageRun *run, StageResult *result, Error *err) {
    SCOPED(moment_release) Moment now = {0};
    SCOPED(patch_release) Patch patch = {0}, plan = {0};
    CommitInfo patched;
    ObjectId patched_id;

    int r = moment_take(run, &now, err);
    if (r < 0 || is_blocked(run, &now.checkout, result))
        return r;
    ContentSource source = supply_for_commit(run->repo, run->project, json_get_text(run->incident, "ref"), &run->base);
    source.checkout = now.checkout.top;
    r = normal_patch_for_checkout(run->repo, &source, &run->base, &run->head, &patch, err);
    if (r >= 0)
        r = patch_rebase(run->repo, &patch, &now.files.id, &plan, err);
    if (r == PATCH_CONFLICT)
        return end_in_conflict(run, &now, err->message, result);

    if (r >= 0)
        r = patch_commit(run->repo, &now.files.id, &plan, "Apply darn's fix to the checkout", &patched_id, err);
    if (r >= 0)
        r = repo_commit(run->repo, patched_id.hex, &patched, err);
    if (r >= 0)
        r = copy_check(run, &now, &patched_id, result, err);
    if (r < 0 || result->outcome != STAGE_PASSED)
        return r;
    if (plan.count == 0)
        return stage_end(result, STAGE_PASSED, "nothing to write: %s %s", now.checkout.top,
                         run->from_checkout || checkout_contains(&now.checkout, &run->base)
                             ? "has the change already"
                             : "has not pulled the failing commit; after pulling, use `darn apply`");
    return plan_write(run, &now, &plan, &patched, result, err);
}

/* Once a person has committed a file that darn wrote, its content is theirs. */
static int refuse_if_committed(const StageRun *run, const Moment *now, const json_t *record, Error *err) {
    SCOPED(strings_release) Strings committed = {0};
    CommitInfo then;

    if (text_equal(now->head.hex, json_get_label(record, "head")))
        return 0;
    int r = repo_commit(run->repo, json_get_label(record, "head"), &then, err);
    if (r >= 0)
        r = repo_changes(run->repo, &then.id, &now->head, &committed, err);
    for (size_t i = 0; r >= 0 && i < committed.count; i++) {
        SCOPED(json_release) json_t *name = json_text(committed.items[i]);
        if (json_has_string(json_object_get(record, "files"), json_string_value(name)))
            r = error_set(err, WRITER_MOVED, "a commit has changed '%s' since darn wrote it", committed.items[i]);
    }
    return r;
}

/* The index is a person's, and darn never writes it. But their next commit would bring back what they staged of the
 * fix, so the undo is not done while it has a version that is neither the earlier one, nor HEAD's, nor the file's. */
static int refuse_if_staged(const StageRun *run, const Moment *now, const json_t *record, Error *err) {
    const json_t *files = json_object_get(record, "files");
    SCOPED(strings_release) Strings staged = {0};

    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = json_string_value(json_array_get(files, i));
        ObjectId blob = blob_in(&now->checkout, ":0", path);
        if (text_equal(blob.hex, json_string_value(json_array_get(json_object_get(record, "staged"), i))) ||
            text_equal(blob.hex, blob_in(&now->checkout, "HEAD", path).hex))
            continue;
        SCOPED(memory_release) char *revision = xformat("%s:%s", now->files.id.hex, path), *restored = NULL;
        int r = program_line(&(GitCall){.git_dir = repo_path(run->repo),
                                        .words = WORDS("rev-parse", "--quiet", "--verify", revision),
                                        .asks = true},
                             &restored, err);
        if (r < 0)
            return r;
        if (!text_equal(blob.hex, restored ?: ""))
            strings_add(&staged, path);
    }
    SCOPED(memory_release) char *names = strings_join(&staged, ", ");
    if (staged.count > 0)
        return error_set(err, WRITER_MOVED,
                         "the files in %s are back, but the fix stays in git's index, where someone staged it: "
                         "`git restore --staged` %s",
                         now->checkout.top, names);
    return 0;
}

static int worktree_undo(const StageRun *run, Error *err) {
    SCOPED(memory_release) char *journal = xformat("%s/files", run->journal);
    SCOPED(json_release) json_t *record = NULL;
    SCOPED(moment_release) Moment now = {0}, restored = {0};
    const char *fixer = json_get_label(run->incident, "fixer");

    int r = stage_record_read(run->journal, "checkout", &record, err);
    if (r < 0 || !record)
        return r;
    int in_effect = writer_is_in_effect(journal, err);
    if (in_effect < 0)
        return in_effect;
    Error cause = {0};
    r = moment_take(run, &now, &cause);
    if (r < 0)
        return in_effect ? error_set(err, r, "%s, so darn cannot take back the fix by %s", cause.message, fixer) : 0;

    r = in_effect ? refuse_if_committed(run, &now, record, err) : 0;
    if (r >= 0) {
        watched_expect(json_get_text(record, "before"), NULL);
        r = writer_undo(journal, err);
        if (r < 0)
            watched_expect(NULL, json_get_text(record, "before"));
    }
    if (r < 0)
        return error_add(err, r, "the fix by %s stays in %s", fixer, json_get_label(run->options, "path"));
    r = moment_take(run, &restored, err);
    if (r < 0)
        return error_add(err, r, "the files are back, but the checkout cannot be read");
    watched_expect(restored.files.tree.hex, json_get_text(record, "after"));
    return refuse_if_staged(run, &restored, record, err);
}

const StageType stage_worktree = {
    .kind = {"worktree", options},
    .verb = "write the fix into",
    .apply = worktree_apply,
    .undo = worktree_undo,
};
