#include "job/apply.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/state.h"
#include "git/checkout.h"
#include "job/job.h"
#include "stages/writer.h"

/* A journal holds copies of a person's files, so it belongs in a folder of their own. */
static int journal_folder_create(const char *state, char **ret_folder, Error *err) {
    SCOPED(memory_release) char *parent = state_own_folder(state, "applied");
    if (!parent)
        return error_set(err, -ENOENT, "there is no place for the journal: set HOME or XDG_STATE_HOME");

    SCOPED(memory_release) char *folder = xformat("%s/%s-XXXXXX", parent, timestamp_text(realtime_usec()).text);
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

int apply_to_checkout(const char *state, const char *top, const Patch *patch, Strings *out_files, Error *err) {
    SCOPED(patch_release) Patch plan = {0};
    SCOPED(memory_release) char *journal = NULL;

    int r = writer_plan(top, patch, &plan, err);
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

int job_apply(const json_t *spec, json_t *result, Error *err) {
    SCOPED(buffer_release) Buffer directory = {0};
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(patch_release) Patch patch = {0};
    SCOPED(strings_release) Strings files = {0};

    json_bytes_read(json_object_get(spec, "directory"), &directory);
    int r = patch_from_json(json_object_get(spec, "patch"), &patch, err);
    if (r < 0)
        return r;
    r = checkout_open(buffer_text(&directory), &checkout, err);
    if (r < 0)
        return r == -ENOENT || r == -ENOTDIR ? -EINVAL : r;
    r = apply_check_idle(&checkout, err);
    if (r >= 0)
        r = apply_to_checkout(json_get_text(spec, "state"), checkout.top, &patch, &files, err);
    if (r < 0)
        return r;
    json_set_text(result, "directory", checkout.top);
    json_object_set_new(result, "files", json_from_strings(&files));
    return 0;
}
