#include "stages/guard/proposal.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/content/attributes.h"
#include "git/content/normal.h"
#include "git/ignore.h"
#include "stages/common/paths.h"
#include "stages/guard/guard.h"
#include "stages/prepare/supply.h"
#include "stages/prepare/workspace.h"

#define FILE_COUNT_LIMIT 2000
#define FILE_SIZE_LIMIT (32 * MIB)
#define TOTAL_SIZE_LIMIT (128 * MIB)

void patch_select(const Patch *patch, PatchFilter keep, const void *userdata, Patch *out) {
    for (size_t i = 0; i < patch->count; i++) {
        const PatchFile *file = &patch->files[i];
        if (keep && !keep(userdata, file))
            continue;
        SCOPED(entry_release) Entry before = entry_copy(&file->before), after = entry_copy(&file->after);
        patch_add(out, file->path, &before, &after);
    }
}

json_t *patch_paths_json(const Patch *patch) {
    json_t *paths = json_array();

    for (size_t i = 0; i < patch->count; i++)
        json_array_append_new(paths, json_text(patch->files[i].path));
    return paths;
}

typedef struct Collector {
    Fork *fork;
    const Strings *check_writes;
    Proposal *proposal;
    size_t size, litter_count;
} Collector;

/* A patch has files only: a folder comes and goes with what is in it. */
static void entry_forget_folder(Entry *entry) {
    if (entry->mode == ENTRY_DIRECTORY)
        entry->mode = ENTRY_ABSENT;
}

static int fork_read(Fork *fork, const char *sandbox, const char *path, size_t limit, Entry *ret_entry, Error *err) {
    int r = sandbox_read(fork->client, sandbox, path, limit, ret_entry, err);
    entry_forget_folder(ret_entry);
    return r;
}

/* Returns whether the change is that of `setup` alone. A package manager rewrites its files whole. */
static bool setup_share_note(Collector *collector, const char *path, const Entry *before, const Entry *after) {
    Fork *fork = collector->fork;
    const Workspace *workspace = fork->workspace;
    SCOPED(entry_release) Entry prepared = {0};

    if (!strings_search(&workspace->setup_paths, path))
        return false;
    bool known = fork_read(fork, workspace_base(workspace), path, FILE_SIZE_LIMIT, &prepared,
                           IGNORE_ERROR("it is flagged then")) >= 0;
    if (known && entry_equal(&prepared, after)) {
        strings_add(&collector->proposal->dropped, path);
        return true;
    }
    if (!(known && entry_equal(&prepared, before)) && after->mode != ENTRY_ABSENT && !path_is_manifest(path) &&
        !guard_is_generated(&(Guard){.project = workspace->spec.project}, path))
        flag_set_add(&collector->proposal->raised, FLAG_GUESS, path,
                     "its '%.200s' may also hold what `setup` wrote there", path);
    return false;
}

/* Some projects commit their installed packages. */
static bool is_installed_apart(Fork *fork, const char *path) {
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        SCOPED(memory_release) char *folder = xstrndup(path, (size_t) (slash - path));
        SCOPED(entry_release) Entry entry = {0};
        if (path_is_installed(folder))
            return repo_read(fork->repo, &fork->workspace->spec.commit, folder, 0, &entry,
                             IGNORE_ERROR("it counts as installed")) < 0 ||
                   entry.mode != ENTRY_DIRECTORY;
    }
    return true;
}

static int litter_collect(Collector *collector, const char *path, Error *err) {
    SCOPED(entry_release) Entry before = {0}, after = {0};
    Proposal *proposal = collector->proposal;

    proposal->littered = true;
    strings_add(&proposal->dropped, path);
    if (collector->litter_count++ >= GUARD_FILE_LIMIT) {
        patch_release(&proposal->litter);
        return 0;
    }
    int r = fork_read(collector->fork, collector->fork->name.text, path, GUARD_SIZE_LIMIT, &after, err);
    if (r >= 0 && after.mode != ENTRY_OTHER && !entry_is_binary(&after))
        patch_add(&proposal->litter, path, &before, &after);
    return r;
}

/* -EFBIG if either side is too large. */
static int file_collect(Collector *collector, const char *path, Error *err) {
    SCOPED(entry_release) Entry before = {0}, after = {0};
    Proposal *proposal = collector->proposal;
    Fork *fork = collector->fork;

    int r = repo_read(fork->repo, &fork->workspace->spec.commit, path, FILE_SIZE_LIMIT, &before, err);
    if (r < 0)
        return r;
    entry_forget_folder(&before);
    if (before.mode == ENTRY_ABSENT &&
        (path_is_cache(path) || (path_is_installed(path) && is_installed_apart(fork, path))))
        return 0;
    if (before.mode == ENTRY_ABSENT && strings_search(collector->check_writes, path))
        return litter_collect(collector, path, err);

    r = fork_read(fork, fork->name.text, path, FILE_SIZE_LIMIT, &after, err);
    if (r < 0)
        return r;
    if (entry_equal(&before, &after) || setup_share_note(collector, path, &before, &after) ||
        (before.mode == ENTRY_OTHER && after.mode == ENTRY_ABSENT))
        return 0;
    collector->size += before.content.size + after.content.size;
    if (before.mode == ENTRY_OTHER || after.mode == ENTRY_OTHER)
        proposal->refusal = xformat("'%.300s' is a special file or a submodule", path);
    else if (proposal->patch.count >= FILE_COUNT_LIMIT)
        proposal->refusal =
            xformat("it changes more than %d files; the limit is %d", FILE_COUNT_LIMIT, GUARD_FILE_LIMIT);
    else if (collector->size > TOTAL_SIZE_LIMIT)
        proposal->refusal = xformat("the files that it changes are larger than %s", size_text(TOTAL_SIZE_LIMIT).text);
    else
        patch_add(&proposal->patch, path, &before, &after);
    return 0;
}

static int files_collect(Collector *collector, const Strings *paths, Error *err) {
    Proposal *proposal = collector->proposal;

    for (size_t i = 0; i < paths->count && !proposal->refusal; i++) {
        const char *path = paths->items[i];
        int r = file_collect(collector, path, err);
        if (r == -EFBIG) {
            *err = (Error){0};
            strings_add(strings_search(collector->check_writes, path) ? &proposal->dropped : &proposal->oversize, path);
        } else if (r < 0) {
            return error_add(err, r, "cannot read the change to '%s'", path);
        }
    }
    return 0;
}

static bool is_rules(const void *unused, const PatchFile *file) {
    (void) unused;
    return text_equal(path_name(file->path), ".gitignore") && repo_path_is_valid(file->path) &&
           file->after.mode != ENTRY_LINK;
}

static int rules_reapply(Fork *fork, const Patch *patch, const Strings *ignored, Strings *out, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    SCOPED(patch_release) Patch rules = {0};
    SCOPED(strings_release) Strings paths = {0};
    ObjectId commit;

    patch_select(patch, is_rules, NULL, &rules);
    if (rules.count == 0)
        return 0;
    strings_extend(&paths, ignored);
    int r = patch_commit(fork->repo, &spec->commit, &rules, "Change what is ignored\n", &commit, err);
    if (r >= 0)
        r = ignore_filter(fork->repo, &commit, spec->checkout ? spec->checkout->top : NULL, &paths, err);
    for (size_t i = 0; r >= 0 && i < paths.count; i++)
        strings_add(out, paths.items[i]);
    return r;
}

static bool share_folder(const char *a, const char *b) {
    return path_name(a) - a == path_name(b) - b && strncmp(a, b, (size_t) (path_name(a) - a)) == 0;
}

/* Returns 1 if the fork has the removed file at 'path': under the same name, or in the same folder and unchanged. */
static int is_moved_to(Fork *fork, const PatchFile *removed, const char *path, size_t *reads, Error *err) {
    bool same_name = text_equal(path_name(path), path_name(removed->path));
    SCOPED(entry_release) Entry entry = {0};
    Error cause = {0};

    if ((!same_name && !share_folder(path, removed->path)) || path_is_cache(path) || path_is_installed(path) ||
        ++*reads > GUARD_FILE_LIMIT)
        return 0;
    int r = sandbox_read(fork->client, fork->name.text, path, removed->before.content.size + GUARD_SIZE_LIMIT, &entry,
                         &cause);
    if (r < 0)
        return r == -EFBIG ? 0 : error_set(err, r, "%s", cause.message);
    return same_name ? entry.mode == removed->before.mode : entry_equal(&entry, &removed->before);
}

/* Appends those of the fork's 'ignored' changes without which the patch would not be whole: files that its own
 * .gitignore files no longer ignore, and files that it moves to an ignored path. The latter are flagged. */
static int unignored_find(Fork *fork, const Patch *patch, const Strings *ignored, Strings *out, FlagSet *raised,
                          Error *err) {
    size_t reads = 0;

    if (ignored->count == 0)
        return 0;
    int r = rules_reapply(fork, patch, ignored, out, err);
    for (size_t i = 0; r >= 0 && i < patch->count; i++) {
        const PatchFile *file = &patch->files[i];
        for (size_t j = 0; r >= 0 && file->after.mode == ENTRY_ABSENT && j < ignored->count; j++) {
            const char *path = ignored->items[j];
            if ((r = is_moved_to(fork, file, path, &reads, err)) <= 0)
                continue;
            strings_add(out, path);
            flag_set_add(raised, FLAG_GUESS, path, "it moves '%.200s' to '%.200s', which the project ignores",
                         file->path, path);
        }
    }
    strings_sort(out);
    return r < 0 ? r : 0;
}

static int fork_file_read(void *userdata, const char *path, Entry *ret_entry, Error *err) {
    Fork *fork = userdata;
    return sandbox_read(fork->client, fork->name.text, path, FILE_SIZE_LIMIT, ret_entry, err);
}

static int local_rules_apply(Repo *repo, const ObjectId *base, Proposal *proposal, Error *err) {
    if (!attributes_has_local(repo, base))
        return 0;
    patch_select(&proposal->patch, NULL, NULL, &proposal->as_written);
    return normal_patch_local(repo, base, &proposal->patch, err);
}

int proposal_collect(Fork *fork, const Strings *check_writes, Proposal *ret_proposal, Error *err) {
    Collector collector = {.fork = fork, .check_writes = check_writes, .proposal = ret_proposal};
    SCOPED(strings_release) Strings paths = {0}, ignored = {0}, wanted = {0};
    SCOPED(memory_release) char *unfit_litter = NULL;
    const ObjectId *base = &fork->workspace->spec.commit;
    ContentSource source = supply_for_fork(fork);

    int r = sandbox_changes(fork->client, fork->name.text, &paths, err);
    strings_extend(&ignored, &paths);
    if (r < 0 || (r = fork_drop_ignored(fork, &paths, err)) < 0)
        return error_add(err, r, "cannot list the changed files");
    strings_sort(&paths);
    strings_subtract(&ignored, &paths);
    r = normal_sift(fork->repo, &source, base, &(WorkTree){fork_file_read, fork, check_writes}, &paths,
                    &ret_proposal->refusal, err);
    if (r >= 0)
        r = files_collect(&collector, &paths, err);
    if (r >= 0 && !ret_proposal->refusal)
        r = unignored_find(fork, &ret_proposal->patch, &ignored, &wanted, &ret_proposal->raised, err);
    if (r >= 0)
        r = files_collect(&collector, &wanted, err);
    if (r >= 0)
        r = normal_patch(fork->repo, &source, base, &ret_proposal->patch, &ret_proposal->refusal, err);
    if (r >= 0 && !ret_proposal->refusal)
        r = local_rules_apply(fork->repo, base, ret_proposal, err);
    return r < 0 ? r : normal_patch(fork->repo, &source, base, &ret_proposal->litter, &unfit_litter, err);
}

void proposal_release(Proposal *proposal) {
    patch_release(&proposal->patch);
    patch_release(&proposal->as_written);
    patch_release(&proposal->litter);
    strings_release(&proposal->oversize);
    strings_release(&proposal->dropped);
    flag_set_release(&proposal->raised);
    free(proposal->refusal);
    *proposal = (Proposal){0};
}
