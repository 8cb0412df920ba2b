/* The sandbox says only which paths may have changed, and what they hold. Every 'before', and every ignore rule, comes
 * from the snapshot of the source, which nothing in the sandbox can reach. */
#include "base/quantity.h"
#include "git/checkout/checkout.h"
#include "git/content/normal.h"
#include "git/content/supplement.h"
#include "git/ignore.h"
#include "git/remote/mirror.h"
#include "job/job.h"
#include "job/repair/apply.h"
#include "job/sandbox/sandbox.h"
#include "sandbox/source.h"
#include "stages/common/paths.h"
#include "stages/guard/flags/flags.h"
#include "stages/guard/proposal.h"
#include "stages/promote/worktree/writer.h"
#include "stages/race/recipe.h"

#define FILE_COUNT_LIMIT 20000
#define FILE_SIZE_LIMIT (32 * MIB)
#define TOTAL_SIZE_LIMIT (128 * MIB)

typedef struct Change {
    const char *state, *name;
    SandboxClient *client;
    json_t *sandbox;
    char *top, *prefix;
    int lock_fd;
    Repo *repo;
    ObjectId base;
    Patch patch;
    size_t size;
    char *refusal; /* Why the patch is not the whole change. */
} Change;

static void change_release(Change *change) {
    free(change->refusal);
    patch_release(&change->patch);
    repo_release(&change->repo);
    fd_release(&change->lock_fd);
    free(change->top);
    free(change->prefix);
    json_release(&change->sandbox);
    sandbox_client_release(&change->client);
}

int change_describe(const Guard *guard, const Patch *patch, const char *refusal, json_t *out, Error *err) {
    SCOPED(memory_release) char *objection = NULL;
    SCOPED(buffer_release) Buffer diff = {0};
    PatchSummary summary;
    unsigned flags = 0;

    int r = refusal ? 0 : guard_refusal(guard, patch, &objection, err);
    if (r >= 0)
        r = patch_format(patch, &diff, err);
    if (r < 0 || (r = patch_summarize(patch, &summary, err)) < 0)
        return r;
    for (size_t i = 0; i < patch->count; i++)
        flags |= guard_flags(guard, &patch->files[i]);
    json_object_set_new(out, "files", patch_paths_json(patch));
    json_set_int(out, "added", (int64_t) summary.added);
    json_set_int(out, "removed", (int64_t) summary.removed);
    json_object_set_new(out, "flags", flags_to_json(flags));
    json_set_text(out, "refused", refusal ? refusal : objection);
    json_object_set_new(out, "patch", json_textn(buffer_text(&diff), diff.size));
    json_object_set_new(out, "patch_bytes", json_bytes(buffer_text(&diff), diff.size));
    return 0;
}

static int change_open(Change *change, Error *err) {
    int r = sandbox_connect(change->state, &change->client, err);
    if (r < 0)
        return r;
    r = sandbox_describe(change->client, change->name, &change->sandbox, err);
    if (r == -ENOENT)
        return error_set(err, JOB_FAILED, "there is no sandbox '%s'; `darn sandbox list` shows yours", change->name);
    if (r < 0)
        return r;
    const json_t *source = source_of(change->sandbox);
    if (!source)
        return error_set(err, JOB_FAILED, "the sandbox '%s' has no source: it was created without --from",
                         change->name);

    SCOPED(memory_release) char *folder = source_path(source, "repository_bytes");
    change->top = source_path(source, "directory_bytes");
    change->prefix = source_path(source, "prefix_bytes");
    change->base = job_commit_id(source, "commit");
    r = source_folder_hold(folder, &change->lock_fd, err);
    return r < 0 ? r : repo_open(folder, &change->repo, err);
}

static void change_refuse(Change *change, char *reason) {
    free(change->refusal);
    change->refusal = reason;
}

/* -EFBIG if either side is too large. */
static int file_collect(Change *change, const char *path, Error *err) {
    SCOPED(entry_release) Entry before = {0}, after = {0};

    int r = repo_read(change->repo, &change->base, path, FILE_SIZE_LIMIT, &before, err);
    if (r < 0)
        return r;
    before.mode = before.mode == ENTRY_DIRECTORY ? ENTRY_ABSENT : before.mode;
    if (before.mode == ENTRY_ABSENT && (path_is_cache(path) || path_is_installed(path)))
        return 0;
    r = sandbox_read(change->client, change->name, path, FILE_SIZE_LIMIT, &after, err);
    if (r < 0)
        return r;

    /* Git holds no sockets or pipes, and shows a submodule without files as an empty folder. */
    if (after.mode == ENTRY_DIRECTORY || after.mode == ENTRY_OTHER)
        after.mode = ENTRY_ABSENT;
    if (before.mode == ENTRY_OTHER && after.mode != ENTRY_ABSENT)
        change_refuse(change, xformat("'%.300s' replaces a submodule", path));
    if (before.mode == ENTRY_OTHER || entry_equal(&before, &after))
        return 0;
    change->size += before.content.size + after.content.size;
    patch_add(&change->patch, path, &before, &after);
    return 0;
}

static int sandbox_file_read(void *userdata, const char *path, Entry *ret_entry, Error *err) {
    const Change *change = userdata;
    return sandbox_read(change->client, change->name, path, FILE_SIZE_LIMIT, ret_entry, err);
}

static int change_collect(Change *change, Error *err) {
    ContentSource source = {0};
    SCOPED(strings_release) Strings paths = {0};
    const char *top = access(change->top, F_OK) == 0 ? change->top : NULL;

    int r = sandbox_changes_since(change->client, change->name, SANDBOX_SOURCE_TAG, &paths, err);
    if (r >= 0 && paths.count > 0)
        r = ignore_filter(change->repo, &change->base, top, &paths, err);
    (void) mirror_tip(change->repo, SUPPLEMENT_REF, &source.supplement, IGNORE_ERROR("there may be none"));
    if (r >= 0)
        r = normal_sift(change->repo, &source, &change->base, &(WorkTree){sandbox_file_read, change, NULL}, &paths,
                        &change->refusal, err);
    if (r < 0)
        return error_add(err, r, "cannot list the changed files");
    FOR_EACH_STRING (path, &paths) {
        if (change->patch.count >= FILE_COUNT_LIMIT || change->size > TOTAL_SIZE_LIMIT) {
            change_refuse(change, xformat("it is larger than %d files or %s, and only its start is shown",
                                          FILE_COUNT_LIMIT, size_text(TOTAL_SIZE_LIMIT).text));
            break;
        }
        Error cause = {0};
        r = file_collect(change, path, &cause);
        if (r == -EFBIG)
            change_refuse(
                change, xformat("'%.300s' is larger than %s, and is not shown", path, size_text(FILE_SIZE_LIMIT).text));
        else if (r < 0)
            return error_set(err, r, "cannot read the change to '%s': %s", path, cause.message);
    }
    return normal_patch(change->repo, &source, &change->base, &change->patch, &change->refusal, err);
}

static const char *last_applied(const Change *change) {
    return json_get_text(json_object_get(change->sandbox, "labels"), "applied");
}

/* A second edit of the same lines would conflict with the first. So while the checkout has all that was applied last,
 * only the step from there is applied. The record is a label, so a rollback past an apply forgets it and undoes none.
 */
static int step_find(Change *change, const ObjectId *current, Patch *ret_step, Error *err) {
    SCOPED(patch_release) Patch earlier = {0}, missing = {0};
    CommitInfo last;
    bool holds =
        last_applied(change) &&
        repo_commit(change->repo, last_applied(change), &last, IGNORE_ERROR("the source is used then")) >= 0 &&
        patch_between(change->repo, &change->base, &last.id, &earlier, IGNORE_ERROR("the source is used then")) >= 0 &&
        writer_plan(change->top, &earlier, &missing, IGNORE_ERROR("the source is used then")) >= 0 &&
        missing.count == 0;

    return patch_between(change->repo, holds ? &last.id : &change->base, current, ret_step, err);
}

static int change_apply(Change *change, Strings *out_files, Error *err) {
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(patch_release) Patch step = {0};
    ObjectId current;

    if (!*change->top)
        return error_set(err, JOB_FAILED, "the sandbox came from darnd, so it has no folder to apply to: submit it");
    int r = checkout_open(change->top, &checkout, err);
    if (r < 0)
        return r == -ENOENT ? error_add(err, JOB_FAILED, "the sandbox's source is gone") : r;
    r = apply_check_idle(&checkout, err);
    if (r >= 0)
        r = patch_commit(change->repo, &change->base, &change->patch, "Applied", &current, err);
    if (r >= 0)
        r = step_find(change, &current, &step, err);
    if (r >= 0)
        r = apply_to_checkout(change->state, change->top, &step, out_files, err);
    if (r >= 0)
        (void) source_label_set(change->client, change->name, "applied", json_string(current.hex),
                                IGNORE_ERROR("the next apply starts from the source"));
    return r;
}

int job_sandbox_diff(const Job *job, json_t *result, Error *err) {
    SCOPED(change_release)
    Change change = {.state = job->state, .name = json_get_label(job->spec, "name"), .lock_fd = -1};
    SCOPED(project_release) Project *project = project_new(NULL);
    SCOPED(strings_release) Strings written = {0};

    int r = change_open(&change, err);
    if (r < 0 || (r = change_collect(&change, err)) < 0)
        return r;
    /* The recipe only adds flags. */
    (void) recipe_read(&project, change.repo, &change.base, change.prefix,
                       IGNORE_ERROR("the patch may mend a broken one"));
    json_set_text(result, "name", change.name);
    json_set_text(result, "directory", change.top);
    Guard guard = {.project = project, .prefix = change.prefix, .repo = change.repo, .base = &change.base};
    r = change_describe(&guard, &change.patch, change.refusal, result, err);
    if (r >= 0 && json_get_bool(job->spec, "whole_files") && !change.refusal) {
        SCOPED(patch_release) Patch stored = {0};
        r = normal_patch_from_raw(change.repo, &change.base, &change.patch, &stored, err);
        json_object_set_new(result, "whole_files", patch_to_json(&stored));
        json_set_text(result, "head", json_get_text(source_of(change.sandbox), "head"));
    }
    if (r < 0 || !json_get_bool(job->spec, "apply"))
        return r;

    bool allowed = !json_get_text(result, "refused");
    r = allowed && (change.patch.count > 0 || last_applied(&change)) ? change_apply(&change, &written, err) : 0;
    json_object_set_new(result, "applied", json_boolean(allowed));
    json_object_set_new(result, "written", json_from_strings(&written));
    return r;
}
