#include "stages/pins.h"

#include "base/text.h"
#include "stages/fixers/dependency/survey.h"
#include "stages/paths.h"
#include "stages/proposal.h"
#include "stages/requirements.h"
#include "stages/transfer.h"
#include "stages/versions.h"
#include "stages/workspace.h"

enum { QUESTION_LIMIT = 32 };

/* Fills the empty 'out' with the files whose requirements change. A lockfile that only catches up with its manifest
 * follows a person's choice. */
static void requirements_select(const Workspace *workspace, Repo *repo, const Failure *failure, const Patch *patch,
                                Patch *out) {
    SCOPED(strings_release) Strings pip_files = {0};

    survey_pip_files(&(Fork){.workspace = workspace, .repo = repo}, &pip_files);
    for (PatchFile *file = patch->files; file < patch->files + patch->count; file++)
        if ((path_is_manifest(file->path) ||
             strings_contain(&pip_files, path_below(file->path, workspace->prefix) ?: "")) &&
            requirements_differ(file, OWN_VERSION_IGNORED) &&
            !(path_is_lockfile(file->path) && ecosystem_out_of_step(&failure->evidence.log)))
            patch_select(&(Patch){file, 1}, NULL, NULL, out);
}

static bool move_goes_back(const json_t *move) {
    return version_compare(json_get_label(move, "to"), json_get_label(move, "from")) < 0;
}

/* The patch's file that chooses the release, or NULL. What merely comes along with an update is nobody's choice. */
static const char *move_file(const json_t *move, const Patch *patch) {
    const char *lockfile = NULL;

    for (const PatchFile *file = patch->files; file < patch->files + patch->count; file++) {
        if (!survey_mention(&file->after.content, json_get_label(move, "name")))
            continue;
        if (!path_is_lockfile(file->path))
            return file->path;
        lockfile = file->path;
    }
    return move_goes_back(move) ? lockfile : NULL;
}

/* Gives versions_moved()'s rows for what the patch chooses, each with its "file". */
static int pins_find(const Workspace *workspace, const json_t *before, const Patch *patch, const ObjectId *commit,
                     json_t *out_pins, Doubts *doubts, Error *err) {
    const char *setup = json_get_text(workspace->spec.project, "setup");
    SCOPED(fork_release) Fork fork = {0};
    SCOPED(fork_run_release) ForkRun run = {0};

    int r = fork_open(workspace, workspace->pristine.name.text, &fork, err);
    if (r >= 0)
        r = transfer_commit(&fork, &workspace->spec.commit, commit, err);
    if (r >= 0 && !text_empty(setup))
        r = fork_run(&fork, &(ForkCommand){.script = setup}, &run, err);
    if (r < 0)
        return r;
    if (!text_empty(setup) && !fork_run_passed(&run)) {
        SCOPED(memory_release) char *how = fork_run_describe(&fork, &run);
        doubts_add(doubts, FLAG_GUESS, NULL, "its releases could not be looked at, as `setup` %s", how);
        return 0;
    }
    SCOPED(json_release) json_t *after = versions_in(workspace, fork.name.text), *moves = versions_moved(before, after);
    if (!after)
        doubts_add(doubts, FLAG_GUESS, NULL, "with it, no installed package could be found any more");
    FOR_EACH_ITEM (move, moves) {
        const char *file = move_file(move, patch);
        json_set_text(move, "file", file);
        if (file)
            json_array_append(out_pins, move);
    }
    return 0;
}

static int withdrawals_doubt(const Workspace *workspace, const json_t *pins, Doubts *doubts, Error *err) {
    SCOPED(fork_release) Fork fork = {0};

    int r = fork_open(workspace, workspace_base(workspace), &fork, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(pins) && i < QUESTION_LIMIT; i++) {
        const json_t *pin = json_array_get(pins, i);
        SCOPED(memory_release) char *warning = NULL;

        r = survey_warning(&fork, pin, json_get_label(pin, "to"), &warning, err);
        if (warning)
            doubts_add(doubts, FLAG_GUESS, json_get_text(pin, "file"), "it takes %s to %s, %s",
                       json_get_label(pin, "name"), json_get_label(pin, "to"), warning);
    }
    if (json_array_size(pins) > QUESTION_LIMIT)
        doubts_add(doubts, FLAG_GUESS, NULL, "it moves %zu packages, and registries are asked about only %d",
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

static int novelty_doubt(const Workspace *workspace, const json_t *memory, const json_t *pins, Doubts *doubts,
                         Error *err) {
    const json_t *warm = json_get_bool(memory, "drift") ? workspace->earlier_versions : NULL;
    SCOPED(json_release)
    json_t *own = workspace->spec.checkout ? versions_in(workspace, workspace->pristine.name.text) : NULL;
    int own_is_green = -1;

    FOR_EACH_ITEM (pin, pins) {
        if (!move_goes_back(pin) || versions_have(json_object_get(memory, "green_versions"), pin) ||
            versions_have(warm, pin))
            continue;
        if (versions_have(own, pin) && own_is_green < 0 && (own_is_green = checkout_is_green(workspace, err)) < 0)
            return own_is_green;
        if (!versions_have(own, pin) || !own_is_green)
            doubts_add(doubts, FLAG_GUESS, json_get_text(pin, "file"),
                       "it takes %s back to %s, which no green run is known to have used", json_get_label(pin, "name"),
                       json_get_label(pin, "to"));
    }
    return 0;
}

int pins_doubt(const Judge *judge, const Candidate *candidate, Doubts *doubts, Error *err) {
    const Workspace *workspace = judge->workspace;
    const json_t *memory = judge->memory;
    SCOPED(patch_release) Patch patch = {0};

    requirements_select(workspace, judge->guard.repo, judge->failure, &candidate->patch, &patch);
    if (patch.count == 0)
        return 0;
    SCOPED(json_release) json_t *installed = versions_in(workspace, workspace_base(workspace)), *pins = json_array();
    const json_t *before =
        workspace->setup_failed && !installed ? json_object_get(memory, "green_versions") : installed;

    int r = before ? pins_find(workspace, before, &patch, &candidate->commit, pins, doubts, err) : 0;
    if (r >= 0 && json_array_size(pins) > 0)
        r = withdrawals_doubt(workspace, pins, doubts, err);
    /* To undo someone's choice of a release is flagged as just that. */
    if (r >= 0 && json_array_size(pins) > 0 && !(doubts->flags & FLAG_REVERT))
        r = novelty_doubt(workspace, memory, pins, doubts, err);
    return r < 0 ? error_add(err, r, "cannot tell which releases the patch chooses") : 0;
}
