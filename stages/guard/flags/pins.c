#include "stages/guard/flags/pins.h"

#include "base/text.h"
#include "stages/common/lockfiles.h"
#include "stages/common/paths.h"
#include "stages/common/requirements.h"
#include "stages/guard/proposal.h"
#include "stages/prepare/packages.h"
#include "stages/prepare/versions.h"
#include "stages/prepare/workspace.h"

enum { QUESTION_LIMIT = 32 };

/* Fills the empty 'out' with the files whose requirements change. A lockfile that only catches up with its manifest
 * follows a person's choice. */
static void requirements_select(const Workspace *workspace, Repo *repo, const Failure *failure, const Patch *patch,
                                Patch *out) {
    SCOPED(strings_release) Strings pip_files = {0};

    pip_files_find(&(Fork){.workspace = workspace, .repo = repo}, &pip_files);
    for (PatchFile *file = patch->files; file < patch->files + patch->count; file++)
        if ((path_is_manifest(file->path) ||
             strings_contain(&pip_files, path_below(file->path, workspace->prefix) ?: "")) &&
            requirements_differ(file, OWN_VERSION_IGNORED) &&
            !(path_is_lockfile(file->path) && ecosystem_out_of_step(&failure->evidence.log)))
            patch_select(&(Patch){file, 1}, NULL, NULL, out);
}

static bool move_goes_back(const json_t *move) {
    return json_get_text(move, "from") && version_compare(json_get_label(move, "ecosystem"), json_get_label(move, "to"),
                                                          json_get_label(move, "from")) < 0;
}

/* The patch's file that chooses the release, or NULL. What merely comes along with an update is nobody's choice. */
static const char *move_file(const json_t *move, const Patch *patch) {
    const char *lockfile = NULL;

    for (const PatchFile *file = patch->files; file < patch->files + patch->count; file++) {
        if (!package_mention(&file->after.content, json_get_label(move, "name")))
            continue;
        if (!path_is_lockfile(file->path))
            return file->path;
        lockfile = file->path;
    }
    return move_goes_back(move) ? lockfile : NULL;
}

/* Without a `setup`, only the checks can install what these files ask for. */
static bool checks_may_install(const Workspace *workspace, const Patch *patch) {
    if (*workspace->spec.project->setup)
        return false;
    FOR_EACH_ITEM (kind, lockfile_kinds())
        for (size_t i = 0; i < patch->count && json_get_text(kind, "installs"); i++)
            if (lockfile_kind_reads(kind, patch->files[i].path) || lockfile_kind(patch->files[i].path) == kind)
                return true;
    return false;
}

/* Gives the rows of versions_moved() and versions_added() for what the patch chooses, each with its "file". */
static int pins_find(const Judge *judge, const Patch *patch, const ObjectId *commit, json_t *out_pins, FlagSet *raised,
                     Error *err) {
    const Workspace *workspace = judge->workspace;
    SCOPED(json_release) json_t *before = NULL, *after = NULL;
    bool by_checks = checks_may_install(workspace, patch);
    int r = 0;

    if (by_checks)
        r = versions_at(workspace, &workspace->spec.commit, true, &before, err);
    else
        before = versions_in(workspace, workspace_base(workspace));
    if (!before && workspace->setup_failed)
        before = json_deep_copy(judge->history->green_versions);
    if (r >= 0 && (before || !workspace->setup_failed))
        r = versions_at(workspace, commit, by_checks, &after, err);
    if (r >= 0 && before && !after)
        flag_set_add(raised, FLAG_GUESS, NULL,
                     "its packages could not be installed again to see which releases they are");

    SCOPED(json_release) json_t *moves = versions_moved(before, after), *added = versions_added(before, after);
    json_array_extend(moves, added);
    FOR_EACH_ITEM (move, moves) {
        const char *file = move_file(move, patch);
        json_set_text(move, "file", file);
        if (file)
            json_array_append(out_pins, move);
    }
    return r;
}

static int withdrawals_flag(const Workspace *workspace, const json_t *pins, FlagSet *raised, Error *err) {
    SCOPED(fork_release) Fork fork = {0};

    int r = fork_open(workspace, workspace_base(workspace), &fork, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(pins) && i < QUESTION_LIMIT; i++) {
        const json_t *pin = json_array_get(pins, i);
        SCOPED(memory_release) char *warning = NULL;
        bool answered = false;

        r = registry_warning(&fork, pin, json_get_label(pin, "to"), &warning, &answered, err);
        /* A new package replaces nothing that worked, so only the registry's word counts against it. */
        if (warning && (answered || json_get_text(pin, "from")))
            flag_set_add(raised, FLAG_GUESS, json_get_text(pin, "file"), "it takes %s to %s, %s",
                         json_get_label(pin, "name"), json_get_label(pin, "to"), warning);
    }
    if (json_array_size(pins) > QUESTION_LIMIT)
        flag_set_add(raised, FLAG_GUESS, NULL, "it moves %zu packages, and registries are asked about only %d",
                     json_array_size(pins), QUESTION_LIMIT);
    return r;
}

static bool versions_have(const json_t *versions, const json_t *pin) {
    const char *copies =
        json_get_label(json_object_get(versions, json_get_label(pin, "ecosystem")), json_get_label(pin, "name"));
    SCOPED(strings_release) Strings list = {0};

    strings_split(&list, copies, strlen(copies), ' ');
    return strings_contain(&list, json_get_label(pin, "to"));
}

/* Nobody saw the checkout's own packages pass, so the checks run with them, without `setup`. Returns 1 if they do. */
static int checkout_is_green(const Workspace *workspace, Error *err) {
    Workspace bare = *workspace;
    Verification verification;

    bare.base = (Fork){0};
    bare.setup_failed = false;
    int r = verify_commit(&bare, &workspace->spec.commit, "check without setup", &verification, err);
    return r < 0 ? r : verification.verdict == VERDICT_PASSED;
}

static int novelty_flag(const Workspace *workspace, const RepairHistory *history, const json_t *pins, FlagSet *raised,
                        Error *err) {
    const json_t *warm = history->drift ? workspace->earlier_versions : NULL;
    SCOPED(json_release)
    json_t *own = workspace->spec.checkout ? versions_in(workspace, workspace->pristine.name.text) : NULL;
    int own_is_green = -1;

    FOR_EACH_ITEM (pin, pins) {
        if (!move_goes_back(pin) || versions_have(history->green_versions, pin) || versions_have(warm, pin))
            continue;
        if (versions_have(own, pin) && own_is_green < 0 && (own_is_green = checkout_is_green(workspace, err)) < 0)
            return own_is_green;
        if (!versions_have(own, pin) || !own_is_green)
            flag_set_add(raised, FLAG_GUESS, json_get_text(pin, "file"),
                         "it takes %s back to %s, which no green run is known to have used",
                         json_get_label(pin, "name"), json_get_label(pin, "to"));
    }
    return 0;
}

int pins_flag(const Judge *judge, const Candidate *candidate, FlagSet *raised, Error *err) {
    const Workspace *workspace = judge->workspace;
    SCOPED(patch_release) Patch patch = {0};

    requirements_select(workspace, judge->guard.repo, judge->failure, &candidate->patch, &patch);
    if (patch.count == 0)
        return 0;
    SCOPED(json_release) json_t *pins = json_array();

    int r = pins_find(judge, &patch, &candidate->commit, pins, raised, err);
    if (r >= 0 && json_array_size(pins) > 0)
        r = withdrawals_flag(workspace, pins, raised, err);
    /* To undo someone's choice of a release is flagged as just that. */
    if (r >= 0 && json_array_size(pins) > 0 && !(raised->flags & FLAG_REVERT))
        r = novelty_flag(workspace, judge->history, pins, raised, err);
    return r < 0 ? error_add(err, r, "cannot tell which releases the patch chooses") : 0;
}
