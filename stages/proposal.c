#include "stages/proposal.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/guard.h"
#include "stages/paths.h"
#include "stages/workspace.h"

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

static bool is_as_setup_left_it(Fork *fork, const char *path, const Entry *after) {
    SCOPED(entry_release) Entry prepared = {0};

    return strings_search(&fork->workspace->setup_paths, path) &&
           fork_read(fork, workspace_base(fork->workspace), path, after->content.size + 1, &prepared, &(Error){0}) >=
               0 &&
           entry_equal(&prepared, after);
}

static int litter_collect(Collector *collector, const char *path, Error *err) {
    SCOPED(entry_release) Entry before = {0}, after = {0};
    Proposal *proposal = collector->proposal;

    proposal->littered = true;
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
    if (before.mode == ENTRY_ABSENT && (path_is_cache(path) || path_is_installed(path)))
        return 0;
    if (before.mode == ENTRY_ABSENT && strings_search(collector->check_writes, path))
        return litter_collect(collector, path, err);

    r = fork_read(fork, fork->name.text, path, FILE_SIZE_LIMIT, &after, err);
    if (r < 0)
        return r;
    if (entry_equal(&before, &after) || is_as_setup_left_it(fork, path, &after) ||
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

int proposal_collect(Fork *fork, const Strings *check_writes, Proposal *ret_proposal, Error *err) {
    Collector collector = {.fork = fork, .check_writes = check_writes, .proposal = ret_proposal};
    SCOPED(strings_release) Strings paths = {0};

    int r = fork_changes(fork, &paths, err);
    if (r < 0)
        return error_add(err, r, "cannot list the changed files");
    FOR_EACH_STRING (path, &paths) {
        r = file_collect(&collector, path, err);
        if (r == -EFBIG) {
            *err = (Error){0};
            if (!strings_search(check_writes, path))
                strings_add(&ret_proposal->oversize, path);
        } else if (r < 0) {
            return error_add(err, r, "cannot read the change to '%s'", path);
        }
        if (ret_proposal->refusal)
            break;
    }
    return 0;
}

void proposal_release(Proposal *proposal) {
    patch_release(&proposal->patch);
    patch_release(&proposal->litter);
    strings_release(&proposal->oversize);
    free(proposal->refusal);
    *proposal = (Proposal){0};
}
