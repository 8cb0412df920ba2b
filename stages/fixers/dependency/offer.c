#include "stages/fixers/dependency/offer.h"

#include <sys/stat.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/lockfiles.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/fixers/dependency/manifest.h"
#include "stages/prepare/packages.h"
#include "stages/prepare/versions.h"
#include "stages/prepare/workspace.h"

#define FILE_LIMIT (32 * MIB)
#define TOOL_PATH "PATH=$PATH:$PWD/.venv/bin:$PWD/venv/bin:$PWD/node_modules/.bin:$HOME/.local/bin\n"

enum { NOT_FOUND = 127, MEMBER_LIMIT = 500 };

/* One ecosystem's share of an offer. */
typedef struct Draft {
    const Attempt *attempt;
    const char *ecosystem;
    const json_t *preset;
    Offer *offer;
    PatchFile *files; /* Its own manifests, those of a workspace's members, and its committed lockfiles. */
    size_t count, own_count;
    Fork tools; /* Opened by the first command. From then on the files there are the ones that count. */
} Draft;

static void draft_release(Draft *draft) {
    patch_release(&(Patch){draft->files, draft->count});
    fork_release(&draft->tools);
}

static int draft_take(Draft *draft, const char *name, bool even_absent, Error *err) {
    const Fork *fork = draft->attempt->fork;
    SCOPED(memory_release) char *path = path_within(fork->workspace->prefix, name);
    SCOPED(entry_release) Entry entry = {0};

    int r = repo_read(fork->repo, &fork->workspace->spec.commit, path, FILE_LIMIT, &entry, err);
    if (r < 0)
        return r;
    if (!S_ISREG(entry.mode) && !(entry.mode == ENTRY_ABSENT && even_absent))
        return 0;
    *ARRAY_PUSH(draft->files, draft->count) = (PatchFile){MOVE(path), entry_copy(&entry), entry_copy(&entry)};
    return 0;
}

static int members_take(Draft *draft, Error *err) {
    const Fork *fork = draft->attempt->fork;
    const char *name = json_get_text(draft->preset, "members");
    SCOPED(strings_release) Strings files = {0};

    draft->own_count = draft->count;
    int r = name ? repo_changes(fork->repo, NULL, &fork->workspace->spec.commit, &files, err) : 0;
    FOR_EACH_STRING (path, &files) {
        const char *inside = path_below(path, fork->workspace->prefix);
        if (r >= 0 && inside && strchr(inside, '/') && text_equal(path_name(path), name) && !path_is_vendored(inside) &&
            !path_is_test(inside) && !glob_match_words("example examples", inside) && draft->count < MEMBER_LIMIT)
            r = draft_take(draft, inside, false, err);
    }
    return r;
}

static int draft_load(Draft *draft, Error *err) {
    SCOPED(strings_release) Strings manifests = {0}, lockfiles = {0};
    int r = 0;

    json_to_strings(json_object_get(draft->preset, "manifests"), &manifests);
    if (text_equal(draft->ecosystem, "pip"))
        pip_files_find(draft->attempt->fork, &manifests);
    for (size_t i = 0; r >= 0 && i < manifests.count; i++)
        r = draft_take(draft, manifests.items[i], true, err);
    if (r >= 0)
        r = members_take(draft, err);
    ecosystem_lockfiles(draft->ecosystem, &lockfiles);
    for (size_t i = 0; r >= 0 && i < lockfiles.count; i++)
        r = draft_take(draft, lockfiles.items[i], json_get_bool(lockfile_kind(lockfiles.items[i]), "always"), err);
    return r;
}

/* With 'lockfile', a missing tool only leaves that one stale. */
static int tool_run(Draft *draft, const char *script, const char *lockfile, const char *const *arguments, Error *err) {
    const Workspace *workspace = draft->attempt->fork->workspace;
    SCOPED(memory_release) char *text = xformat(TOOL_PATH "%s", script);
    ForkCommand command = {text, arguments, .part = draft->attempt->part};
    SCOPED(fork_run_release) ForkRun run = {0};
    int r = 0;

    if (!draft->tools.client && (r = fork_open(workspace, workspace_base(workspace), &draft->tools, err)) >= 0)
        r = fork_write(&draft->tools, draft->files, draft->count, err);
    if (r >= 0)
        r = fork_run(&draft->tools, &command, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    if (lockfile && run.result.end == SANDBOX_EXITED && run.result.status == NOT_FOUND) {
        snprintf(draft->offer->stale, sizeof draft->offer->stale, "%s", lockfile);
        return 0;
    }
    SCOPED(memory_release) char *how = fork_run_describe(&draft->tools, &run);
    snprintf(draft->offer->problem, sizeof draft->offer->problem, "%s %s", draft->ecosystem, how);
    return 0;
}

static void pip_require(Draft *draft, Requirement *requirement) {
    bool done = false;

    for (size_t i = 0; i < draft->count && !path_is_lockfile(draft->files[i].path); i++) {
        PatchFile *file = &draft->files[i];
        done |= (text_ends_with(file->path, ".toml") ? pyproject_change : requirements_change)(&file->after.content,
                                                                                               requirement);
    }
    for (size_t i = 0; i < draft->own_count && !done; i++) {
        PatchFile *file = &draft->files[i];
        done =
            (text_ends_with(file->path, ".toml") ? pyproject_add : requirements_add)(&file->after.content, requirement);
    }
}

/* yarn and pnpm both read "resolutions". */
static void npm_require(Draft *draft, Requirement *requirement) {
    bool listed = false;

    requirement->only_listed = true;
    for (PatchFile *file = draft->files; file < draft->files + draft->count; file++)
        if (!path_is_lockfile(file->path))
            listed |= package_json_require(&file->after.content, requirement);
        else if (TEXT_IS_ANY(path_name(file->path), "yarn.lock", "pnpm-lock.yaml"))
            requirement->overrides = "resolutions";
    requirement->only_listed = requirement->bounds = false;
    if (match_text("\\b(?:yarn|pnpm)\\b", draft->attempt->fork->workspace->spec.project->setup))
        requirement->overrides = "resolutions";
    if (!listed)
        (void) package_json_require(&draft->files[0].after.content, requirement);
}

static int wish_grant(Draft *draft, const json_t *wish, Error *err) {
    Requirement requirement = {json_get_label(wish, "name"), json_get_label(wish, "want"), json_get_label(wish, "to"),
                               .several = json_get_bool(wish, "several")};
    int r = 0;

    bool locked = package_is_locked(draft->attempt->fork, draft->ecosystem, requirement.name, requirement.installed);
    requirement.update = version_compare(draft->ecosystem, requirement.version, requirement.installed) > 0;
    requirement.bounds = !requirement.update && !locked;
    if (text_equal(draft->ecosystem, "pip"))
        pip_require(draft, &requirement);
    else if (text_equal(draft->ecosystem, "npm") && draft->count > 0)
        npm_require(draft, &requirement);
    else
        r = tool_run(draft,
                     (requirement.update ? json_get_text(draft->preset, "update") : NULL)
                         ?: json_get_label(draft->preset, "pin"),
                     NULL, (const char *const[]){requirement.name, requirement.version, NULL}, err);
    draft->offer->undoes |= requirement.below_range || (!requirement.update && locked);
    return r;
}

static int file_fetch(Draft *draft, PatchFile *file, Error *err) {
    SCOPED(entry_release) Entry written = {0};

    int r = sandbox_read(draft->tools.client, draft->tools.name.text, file->path, FILE_LIMIT, &written, err);
    if (r < 0 || !S_ISREG(written.mode) || entry_equal(&written, &file->after))
        return r;
    /* npm also sorts and indents a manifest that was edited here. */
    if (!path_is_lockfile(file->path) && !json_get_text(draft->preset, "pin"))
        return 0;
    if (!manifest_tidy(&file->before.content, &written.content))
        snprintf(draft->offer->problem, sizeof draft->offer->problem, "'%.300s' would gain an address on this host",
                 file->path);
    entry_release(&file->after);
    file->after = entry_copy(&written);
    return 0;
}

/* With 'all', also those whose manifests are as they were. Where a tool has made the edits, none is known to be. */
static int lockfiles_renew(Draft *draft, bool all, Error *err) {
    const Fork *fork = draft->attempt->fork;
    SCOPED(strings_release) Strings due = {0}, options = {0};
    int r = 0;

    for (const PatchFile *file = draft->files; r >= 0 && file < draft->files + draft->count; file++) {
        bool changed = all || draft->tools.client || !entry_equal(&file->before, &file->after);
        if (changed && path_is_lockfile(file->path))
            strings_add(&due, file->path);
        else if (changed && file->after.mode != ENTRY_ABSENT)
            r = lockfiles_above(fork->repo, &fork->workspace->spec.commit, file->path, &due, err);
    }
    strings_sort(&due);
    registry_options_find(fork, draft->ecosystem, &options);
    for (size_t i = 0; r >= 0 && i < due.count && !*draft->offer->problem; i++) {
        const char *script = json_get_text(lockfile_kind(due.items[i]), "renew");
        bool is_own = false;

        for (size_t j = 0; j < draft->count; j++)
            is_own |= text_equal(draft->files[j].path, due.items[i]);
        if (script && is_own)
            r = tool_run(draft, script, due.items[i], (const char *const *) options.items, err);
        else
            snprintf(draft->offer->stale, sizeof draft->offer->stale, "%s", due.items[i]);
    }
    return r;
}

static int draft_write(Draft *draft, const json_t *wishes, bool relock, Error *err) {
    SCOPED(json_release) json_t *own = json_array();

    FOR_EACH_ITEM (wish, wishes)
        if (text_equal(json_get_text(wish, "ecosystem"), draft->ecosystem))
            json_array_append(own, wish);
    if (json_array_size(own) == 0 && !relock)
        return 0;
    int r = draft_load(draft, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(own) && !*draft->offer->problem; i++)
        r = wish_grant(draft, json_array_get(own, i), err);
    if (r >= 0)
        r = lockfiles_renew(draft, relock, err);
    for (size_t i = 0; r >= 0 && i < draft->count; i++) {
        PatchFile *file = &draft->files[i];
        if (draft->tools.client)
            r = file_fetch(draft, file, err);
        if (file->after.mode != ENTRY_ABSENT)
            patch_add(&draft->offer->patch, file->path, &file->before, &file->after);
    }
    return r;
}

int offer_build(const Attempt *attempt, const json_t *wishes, const char *relock, Offer *ret_offer, Error *err) {
    FOR_EACH_PRESET (preset, PRESET_ECOSYSTEM) {
        const char *ecosystem = json_get_label(preset, "name");
        SCOPED(draft_release) Draft draft = {attempt, ecosystem, preset, .offer = ret_offer};
        int r = draft_write(&draft, wishes, text_equal(ecosystem, relock), err);
        if (r < 0)
            return r;
    }
    if (*ret_offer->problem)
        patch_release(&ret_offer->patch);
    return 0;
}

int offer_deliver(Attempt *attempt, const Offer *offer, Error *err) {
    if (offer->undoes)
        attempt->flags |= FLAG_REVERT;
    if (*offer->stale && offer->patch.count > 0)
        flag_set_add(&attempt->raised, FLAG_GUESS, offer->stale,
                     "it leaves '%s' out of step, which darn could not renew", offer->stale);
    return fork_write(attempt->fork, offer->patch.files, offer->patch.count, err);
}

void offer_release(Offer *offer) {
    patch_release(&offer->patch);
    *offer = (Offer){0};
}
