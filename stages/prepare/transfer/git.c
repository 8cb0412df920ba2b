#include "stages/prepare/transfer/git.h"

#include "base/ref.h"
#include "base/text.h"
#include "git/checkout/checkout_git.h"
#include "git/remote/branches.h"
#include "stages/common/paths.h"
#include "stages/prepare/transfer/files.h"
#include "stages/prepare/workspace.h"

/* Given the changed paths it reads only those files; the other way looks at every file. */
static const char index_script[] = "command -v git >/dev/null || exit 0\n"
                                   "test $1 = listed && git update-index -z --add --remove --replace --stdin && exit\n"
                                   "git read-tree --reset HEAD || exit\n"
                                   "git update-index -q --refresh >/dev/null; exit 0";

int git_draft_open(const Fork *fork, const char *folder, GitDraft *draft, Error *err) {
    int r = scratch_create(fork->workspace->spec.state, &draft->scratch, err);
    if (r < 0)
        return r;
    draft->git_dir = xformat("%s/%s%s.git", draft->scratch.path, folder, *folder ? "/" : "");
    return directory_create(AT_FDCWD, draft->git_dir, 0755, err);
}

int git_draft_upload(const GitDraft *draft, SandboxUpload *upload, Error *err) {
    SCOPED(survey_release) Survey survey = {.dir_fd = open(draft->scratch.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};

    if (survey.dir_fd < 0)
        return error_add(err, -errno, "cannot open '%s'", draft->scratch.path);
    survey_add(&survey, path_below(draft->git_dir, draft->scratch.path));
    return survey_upload(&survey, upload, err);
}

void git_draft_release(GitDraft *draft) {
    scratch_release(&draft->scratch);
    free(draft->git_dir);
}

/* A watched checkout may have gone on since its snapshot. HEAD is then the snapshot's, and the other refs today's. */
static int checkout_draft(const Fork *fork, const Move *move, const GitDraft *draft, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    const GitState *state = fork->workspace->git;

    int r = state->current ? 0 : repo_export_git(fork->repo, NULL, &state->head, spec->ref, draft->git_dir, err);
    return r < 0 ? r : checkout_export_git(spec->checkout, state->current ? NULL : spec->ref ?: "",
 move->holdings ? move->holdings->head.hex : "", draft->git_dir, err);
}

int transfer_git_upload(Fork *fork, const Move *move, SandboxUpload *upload, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    const GitState *state = fork->workspace->git;
    SCOPED(memory_release) char *branch = xformat(".git/%s", spec->project->ref);
    SCOPED(git_draft_release) GitDraft draft = {0};

    if (move->from && placement_is_local(fork, move->to))
        return 0;
    /* Where patches are placed by the sandbox's git, it has none of darn's own commits. */
    const ObjectId *have = move->from && (state->managed || state->commit_passes) ? &state->head : move->from;
    int r = git_draft_open(fork, "", &draft, err);
    if (r >= 0 && move->was_default)
        r = sandbox_upload_entry(upload, branch, ENTRY_ABSENT, "", 0, err);
    if (r >= 0)
        r = !move->from && state->managed ? checkout_draft(fork, move, &draft, err)
                                          : repo_export_git(fork->repo, have, move->to, spec->ref, draft.git_dir, err);
    /* An export from a commit to itself holds just the tags. */
    if (r >= 0 && move->retag)
        r = repo_export_git(fork->repo, move->to, move->to, spec->ref, draft.git_dir, err);
    return r < 0 ? r : git_draft_upload(&draft, upload, err);
}

/* NULL if there is no remote. */
static const char *default_ref(const WorkspaceSpec *spec) {
    return *spec->project->ref ? spec->project->ref : spec->handover ? spec->handover->default_ref : NULL;
}

/* Adds the remote, and the upstream of each branch that it has. Returns whether anything was missing. */
static bool origin_configure(const Workspace *workspace, Buffer *config) {
    const char *refs[] = {default_ref(&workspace->spec), workspace->spec.ref};
    size_t size = config->size;

    if (!strstr(buffer_text(config), "[remote \"origin\"]"))
        buffer_printf(config,
                      "[remote \"origin\"]\n\turl = %s/.git/" BRANCHES_ORIGIN "\n"
                      "\tfetch = +refs/heads/*:refs/remotes/origin/*\n",
                      workspace->root);
    for (size_t i = 0; i < COUNT_OF(refs); i++) {
        const char *name = refs[i] ? text_after(refs[i], REF_BRANCH_PREFIX) : NULL;
        SCOPED(memory_release) char *section = xformat("[branch \"%s\"]\n", name ?: "");
        if (name && !strchr(name, '"') && !strstr(buffer_text(config), section))
            buffer_printf(config, "%s\tremote = origin\n\tmerge = \"%s\"\n", section, refs[i]);
    }
    return config->size > size;
}

int transfer_git_branches(Fork *fork, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    SCOPED(entry_release) Entry listing = {0}, config = {0};
    SCOPED(strings_release) Strings removed = {0}, written = {0};
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;
    SCOPED(git_draft_release) GitDraft draft = {0};

    if (spec->checkout || !default_ref(spec))
        return 0;
    int r =
        sandbox_read(fork->client, fork->name.text, ".git/" BRANCHES_ORIGIN "/packed-refs", 64 * MIB, &listing, err);
    if (r >= 0)
        r = git_draft_open(fork, "", &draft, err);
    BranchesExport export = {&spec->commit, spec->ref, default_ref(spec), buffer_text(&listing.content)};
    if (r >= 0)
        r = branches_export(fork->repo, &export, draft.git_dir, &removed, err);
    if (r >= 0)
        r = directory_list(AT_FDCWD, draft.git_dir, &written, err);
    if (r < 0 || written.count == 0)
        return r;

    r = sandbox_read(fork->client, fork->name.text, ".git/config", MIB, &config, err);
    if (r >= 0)
        r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    for (size_t i = 0; r >= 0 && i < removed.count; i++) {
        SCOPED(memory_release) char *path = path_within(".git", removed.items[i]);
        r = sandbox_upload_entry(upload, path, ENTRY_ABSENT, "", 0, err);
    }
    if (r >= 0 && origin_configure(fork->workspace, &config.content))
        r = sandbox_upload_entry(upload, ".git/config", ENTRY_FILE, config.content.data, config.content.size, err);
    if (r >= 0)
        r = git_draft_upload(&draft, upload, err);
    return r < 0 ? r : sandbox_upload_finish(upload, err);
}

static int patch_place(Fork *fork, const Move *move, Error *err) {
    SCOPED(strings_release) Strings changed = {0};

    int r = repo_changes(fork->repo, move->from, move->to, &changed, err);
    return r < 0 ? r : placement_update(fork, &changed, err);
}

int transfer_git_index(Fork *fork, const Move *move, Error *err) {
    const GitState *state = fork->workspace->git;

    if (!move->from && state->managed)
        return placement_begin(fork, err);
    if (move->from && placement_is_local(fork, move->to))
        return patch_place(fork, move, err);
    /* A checkout's index need not match the commit that is left. */
    bool listed = move->listed && !state->managed;
    int r = !move->from || move->was_default ? transfer_git_branches(fork, err) : 0;
    if (r < 0 || (listed && move->changed.size == 0))
        return r;
    return git_script_run(fork, index_script, listed ? "listed" : "all", listed ? &move->changed : NULL, err);
}
