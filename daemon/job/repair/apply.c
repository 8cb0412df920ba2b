#include "job/repair/apply.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"
#include "git/checkout/checkout_git.h"
#include "stages/common/scratch.h"
#include "stages/promote/worktree/journal.h"
#include "stages/promote/worktree/writer.h"

#define JOURNAL_LIFE (30 * USEC_PER_DAY)

/* Names start with their time, so they sort by age. */
static void journals_expire(const char *parent) {
    ShortText cutoff = timestamp_text(realtime_usec() - JOURNAL_LIFE);
    SCOPED(strings_release) Strings names = {0};

    (void) directory_list(AT_FDCWD, parent, &names, IGNORE_ERROR("there may be none yet"));
    for (size_t i = 0; i < names.count && strcmp(names.items[i], cutoff.text) < 0; i++) {
        SCOPED(memory_release) char *path = xformat("%s/%s", parent, names.items[i]);
        (void) tree_remove(AT_FDCWD, path, IGNORE_ERROR("the next apply tries again"));
    }
}

/* A journal holds copies of a person's files, so it belongs in a folder of their own. */
static int journal_folder_create(const char *state, char **ret_folder, Error *err) {
    SCOPED(memory_release) char *parent = state_own_folder(state, "applied");
    if (!parent)
        return error_set(err, -ENOENT, "there is no place for the journal: set HOME or XDG_STATE_HOME");

    uint64_t now = realtime_usec();
    SCOPED(memory_release)
    char *folder = xformat("%s/%s-%06u-XXXXXX", parent, timestamp_text(now).text, (unsigned) (now % USEC_PER_SEC));
    journals_expire(parent);
    int r = directory_create(AT_FDCWD, parent, 0700, err);
    if (r < 0)
        return r;
    if (!mkdtemp(folder))
        return error_add(err, -errno, "cannot create a journal in '%s'", parent);
    *ret_folder = MOVE(folder);
    return 0;
}

int apply_check_idle(const Checkout *checkout, Error *err) {
    if (!checkout->busy)
        return 0;
    return error_set(err, WRITER_MOVED, "a git %s is under way in '%s'; finish or abort it first", checkout->busy,
                     checkout->top);
}

/* WRITER_MOVED unless the checkout's digest is 'seen'. */
static int checkout_compare(const char *state, const char *top, const char *seen, Error *err) {
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(scratch_release) Scratch scratch = {0};
    SCOPED(repo_release) Repo *repo = NULL;
    CommitInfo snapshot;
    ObjectId digest;

    int r = checkout_open(top, &checkout, err);
    if (r >= 0)
        r = scratch_create_repo(state, &scratch, &repo, err);
    if (r >= 0)
        r = checkout_snapshot(&checkout, repo, CHECKOUT_BORROW, &snapshot, err);
    if (r < 0 || (r = checkout_digest(&checkout, &snapshot.id, &digest, err)) < 0)
        return r;
    return text_equal(digest.hex, seen) ? 0 : error_set(err, WRITER_MOVED, "files changed after the patch was proved");
}

/* The comparison comes between the plan and the writer, which holds each file to what the plan found in it. */
static int patch_write(const char *state, const char *top, const Patch *patch, const char *seen, Strings *out_files,
                       Error *err) {
    SCOPED(patch_release) Patch plan = {0};
    SCOPED(memory_release) char *journal = NULL;

    int r = writer_plan(top, patch, &plan, err);
    if (r >= 0 && seen)
        r = checkout_compare(state, top, seen, err);
    if (r >= 0 && plan.count > 0 && (r = journal_folder_create(state, &journal, err)) >= 0)
        r = writer_apply(top, &plan, journal, err);
    if (r < 0 && journal)
        (void) rmdir(journal);
    if (r < 0)
        return error_add(err, r, "cannot apply the patch to '%s'", top);
    for (size_t i = 0; i < plan.count; i++)
        strings_add(out_files, plan.files[i].path);
    return 0;
}

int apply_to_checkout(const char *state, const char *top, const Patch *patch, Strings *out_files, Error *err) {
    return patch_write(state, top, patch, NULL, out_files, err);
}

static int checkout_open_at_rest(const Job *job, Checkout *ret_checkout, Error *err) {
    SCOPED(buffer_release) Buffer directory = {0};

    json_bytes_read(json_object_get(job->spec, "directory"), &directory);
    int r = checkout_open(buffer_text(&directory), ret_checkout, err);
    if (r < 0)
        return r == -ENOENT || r == -ENOTDIR ? -EINVAL : r;
    return apply_check_idle(ret_checkout, err);
}

int job_apply(const Job *job, json_t *result, Error *err) {
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(patch_release) Patch patch = {0};
    SCOPED(strings_release) Strings files = {0};

    int r = patch_from_json(json_object_get(job->spec, "patch"), &patch, err);
    if (r >= 0)
        r = checkout_open_at_rest(job, &checkout, err);
    if (r >= 0)
        r = patch_write(json_get_text(job->spec, "state"), checkout.top, &patch, json_get_text(job->spec, "seen"),
                        &files, err);
    if (r < 0)
        return r;
    json_set_text(result, "directory", checkout.top);
    json_object_set_new(result, "files", json_from_strings(&files));
    return 0;
}

/* Returns 1 if the journal is of an apply to 'top' that was still in effect. */
static int journal_reverse(const char *folder, const char *top, Strings *out_files, Error *err) {
    SCOPED(journal_release) Journal journal = {.progress_fd = -1};

    int r = journal_load(&journal, folder, err);
    if (r <= 0 || journal.phase == PHASE_UNDONE || !text_equal(journal.directory, top))
        return r < 0 ? r : 0;
    for (size_t i = 0; i < journal.count; i++)
        if (journal.steps[i].before.entry.mode != ENTRY_DIRECTORY &&
            journal.steps[i].after.entry.mode != ENTRY_DIRECTORY)
            strings_add(out_files, journal.steps[i].path);
    strings_sort(out_files);
    fd_release(&journal.progress_fd);
    r = writer_undo(folder, err);
    return r < 0 ? r : 1;
}

int job_unapply(const Job *job, json_t *result, Error *err) {
    SCOPED(memory_release) char *parent = state_own_folder(json_get_text(job->spec, "state"), "applied");
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(strings_release) Strings names = {0}, files = {0};

    int r = checkout_open_at_rest(job, &checkout, err);
    if (r >= 0 && parent && access(parent, F_OK) == 0)
        r = directory_list(AT_FDCWD, parent, &names, err);
    for (size_t i = names.count; r == 0 && i-- > 0;) {
        SCOPED(memory_release) char *folder = xformat("%s/%s", parent, names.items[i]);
        r = journal_reverse(folder, checkout.top, &files, err);
    }
    if (r <= 0)
        return r < 0 ? r : error_set(err, WRITER_MOVED, "there is no apply to undo in '%s'", checkout.top);
    json_set_text(result, "directory", checkout.top);
    json_object_set_new(result, "files", json_from_strings(&files));
    return 0;
}
