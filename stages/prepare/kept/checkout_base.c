#include "stages/prepare/kept/checkout_base.h"

#include "base/quantity.h"
#include "base/text.h"
#include "git/checkout/checkout_git.h"
#include "git/survey.h"
#include "stages/common/interrupt.h"
#include "stages/prepare/kept/warm.h"
#include "stages/prepare/transfer/transfer.h"

#define NAME_PREFIX "warm-checkout-"
#define DIRTY_RECORD ".git/darn-kept-dirty"
#define IGNORED_RECORD ".git/darn-kept-ignored"
#define RECORD_LIMIT (256 * MIB)
#define AGE_LIMIT_USEC (7 * USEC_PER_DAY)
/* Fewer files are copied as quickly as a base is kept. Each move leaves a pack in the sandbox's git. */
enum { FILE_MINIMUM = 2000, KEPT_LIMIT = 4, MOVE_LIMIT = 64 };

static bool takes_ignored(const Workspace *workspace) {
    const Project *project = workspace->spec.project;
    return !project->job || json_array_size(project->include) > 0; /* A job starts from a fresh checkout. */
}

/* All that a kept copy must have in common with this run is in its name. NULL where none is kept: without snapshots it
 * would cost as much as the upload, and a bound user's sandboxes are counted. The caller frees it. */
static char *name_of(const Workspace *workspace) {
    SCOPED(json_release) json_t *info = NULL;

    if (!workspace->git->managed || !workspace->git->current || !*workspace->git->head.hex ||
        sandbox_info(workspace->client, &info, IGNORE_ERROR("it only costs time")) < 0 ||
        text_equal(json_get_text(info, "backend"), "copy") || json_get_bool(info, "bound"))
        return NULL;
    SCOPED(memory_release) char *shape = checkout_history_shape(workspace->spec.checkout);
    SCOPED(memory_release)
    char *key = shape ? xformat("%s %d %s", warm_keys(workspace).pristine.hex, takes_ignored(workspace), shape) : NULL;
    return key ? xformat(NAME_PREFIX "%.32s", text_digest(key).hex) : NULL;
}

static int record_read(Fork *fork, const char *path, Strings *out, Error *err) {
    SCOPED(entry_release) Entry record = {0};

    int r = sandbox_read(fork->client, fork->name.text, path, RECORD_LIMIT, &record, err);
    strings_split(out, record.content.data, record.content.size, '\0');
    return r < 0 || record.mode == ENTRY_FILE ? r : error_set(err, -ENOENT, "it has no record");
}

/* Forks the kept sandbox, and returns its labels if it fits. The caller owns them. */
static json_t *kept_fork(Workspace *workspace, const char *name, Holdings *out) {
    const WorkspaceSpec *spec = &workspace->spec;
    Fork *fork = &workspace->pristine;
    SCOPED(json_release) json_t *row = NULL;
    CommitInfo head;
    Error err = {0};

    if (fork_open(workspace, name, fork, &err) < 0 || sandbox_describe(fork->client, fork->name.text, &row, &err) < 0)
        return NULL;
    json_t *labels = json_object_get(row, "labels");
    if (json_get_int(labels, "moves") >= MOVE_LIMIT ||
        repo_commit(spec->repo, json_get_label(labels, "head"), &head, &err) < 0 ||
        record_read(fork, DIRTY_RECORD, &out->stale, &err) < 0 ||
        record_read(fork, IGNORED_RECORD, &out->ignored, &err) < 0 ||
        repo_changes(spec->repo, &head.id, &spec->commit, &out->stale, &err) < 0)
        return NULL;
    strings_sort(&out->stale);
    out->head = head.id;
    out->born_usec = (uint64_t) json_get_int(labels, "born_usec");
    return repo_names_submodule(spec->repo, &spec->commit, &out->stale) ? NULL : json_incref(labels);
}

static void others_prune(SandboxClient *client) {
    SCOPED(json_release) json_t *all = NULL;

    (void) sandbox_list(client, &all, IGNORE_ERROR("the next run tries again"));
    FOR_EACH_ITEM (one, all) {
        int64_t used = json_get_int(json_object_get(one, "labels"), "used_usec");
        size_t newer = 0;
        FOR_EACH_ITEM (other, all)
            newer += text_after(json_get_label(other, "name"), NAME_PREFIX) &&
                     json_get_int(json_object_get(other, "labels"), "used_usec") > used;
        if (text_after(json_get_label(one, "name"), NAME_PREFIX) && used > 0 &&
            (newer >= KEPT_LIMIT || (uint64_t) used + AGE_LIMIT_USEC < realtime_usec()))
            (void) sandbox_destroy(client, json_get_label(one, "name"), IGNORE_ERROR("the next run tries again"));
    }
}

static int base_keep(const Workspace *workspace, const char *name, const Holdings *holdings, int64_t moves,
                     Error *err) {
    const WorkspaceSpec *spec = &workspace->spec;
    SCOPED(strings_release) Strings dirty = {0};
    SCOPED(buffer_release) Buffer dirty_record = {0}, ignored_record = {0};
    SCOPED(fork_release) Fork copy = {0};
    SCOPED(json_release)
    json_t *labels = json_pack("{s:o, s:s, s:I, s:I, s:I}", "warm", json_text(spec->checkout->top), "head",
                               workspace->git->head.hex, "moves", (json_int_t) moves, "born_usec",
                               (json_int_t) holdings->born_usec, "used_usec", (json_int_t) realtime_usec());

    int r = repo_changes(spec->repo, &workspace->git->head, &spec->commit, &dirty, err);
    strings_pack(&dirty, &dirty_record);
    strings_pack(&holdings->ignored, &ignored_record);
    PatchFile records[] = {{DIRTY_RECORD, .after = {ENTRY_FILE, dirty_record}},
                           {IGNORED_RECORD, .after = {ENTRY_FILE, ignored_record}}};
    if (r < 0 || (r = fork_open(workspace, workspace->pristine.name.text, &copy, err)) < 0 ||
        (r = fork_write(&copy, records, COUNT_OF(records), err)) < 0 ||
        (r = sandbox_set_labels(copy.client, copy.name.text, labels, err)) < 0)
        return r;
    return sandbox_rename(copy.client, copy.name.text, name, true, err);
}

int checkout_base_fill(Workspace *workspace, Error *err) {
    SCOPED(memory_release) char *name = name_of(workspace);
    SCOPED(holdings_release) Holdings holdings = {0};
    Fork *fork = &workspace->pristine;
    SCOPED(json_release) json_t *labels = name ? kept_fork(workspace, name, &holdings) : NULL;

    if (labels && transfer_checkout(fork, takes_ignored(workspace), &holdings, IGNORE_ERROR("all is copied then")) < 0)
        json_release(&labels);
    if (!labels) {
        fork_release(fork);
        holdings_release(&holdings);
        holdings = (Holdings){.born_usec = realtime_usec()};
        int r = fork_open(workspace, NULL, fork, err);
        if (r < 0 || (r = transfer_checkout(fork, takes_ignored(workspace), &holdings, err)) < 0)
            return r;
    }
    if (!name || holdings.has_modules || (!labels && holdings.sent < FILE_MINIMUM))
        return 0;
    /* The one that is there has served, and would serve as well again. */
    if (labels && holdings.sent == 0 && text_equal(holdings.head.hex, workspace->git->head.hex)) {
        json_set_int(labels, "used_usec", (int64_t) realtime_usec());
        (void) sandbox_set_labels(fork->client, name, labels, IGNORE_ERROR("it only goes sooner"));
    } else {
        (void) base_keep(workspace, name, &holdings, json_get_int(labels, "moves") + 1,
                         IGNORE_ERROR("it only costs time"));
    }
    others_prune(fork->client);
    return interrupt_check(err);
}
