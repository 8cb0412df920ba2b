#include "stages/prepare/placement.h"

#include "base/quantity.h"
#include "base/text.h"
#include "git/checkout/checkout_git.h"
#include "stages/common/job_events.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/prepare/workspace.h"

#define UNSTAGED_LIST ".git/darn-unstaged"
#define SUBMODULE_LIST ".git/darn-submodules"
#define CLEAN_MARK ".git/darn-clean"
#define TRACE_LIMIT (16 * MIB)
#define LIST_LIMIT (256 * MIB)
enum { PATCH_DEPTH_LIMIT = 64 };

static const char begin_script[] =
    "command -v git >/dev/null || exit 0\n"
    "test $1 = current || { git read-tree --reset HEAD && git add --all; } || exit\n"
    "git update-index -q --unmerged --refresh >/dev/null\n"
    "{ git diff-files -z --name-only && git ls-files -z --others --exclude-standard; } >" UNSTAGED_LIST " || exit\n"
    "test -s " UNSTAGED_LIST " || ! git diff-index --cached --quiet HEAD -- 2>/dev/null || echo >" CLEAN_MARK "\n"
    "{ git ls-files -z --stage | grep -z '^160000 '; grep -z '/$' " UNSTAGED_LIST "; } >" SUBMODULE_LIST "; exit 0";

static const char place_script[] =
    "command -v git >/dev/null || exit 0\n"
    "set -e\n"
    "add() { git update-index -z --add --remove --replace --ignore-skip-worktree-entries --stdin; }\n"
    "commit() {\n"
    "    parent=$(git rev-parse -q --verify HEAD) || true\n"
    "    id=$(git commit-tree ${parent:+-p $parent} -m 'Mend the failing check' $(git write-tree --missing-ok))\n"
    "    git update-ref HEAD $id\n"
    "}\n"
    "probe() { printf %s \"$1\" >.darn-probe; }\n"
    "cat >.git/darn-paths; add <.git/darn-paths\n"
    "case $1 in\n"
    "commit) commit ;;\n"
    "uncommit) git update-ref HEAD HEAD^ ;;\n"
    "commit-these)\n"
    "    export GIT_INDEX_FILE=\"$PWD/.git/darn-index\"\n"
    "    ! git rev-parse -q --verify HEAD >/dev/null || git read-tree HEAD\n"
    "    add <.git/darn-paths; commit ;;\n"
    "*-probe)\n"
    "    probe x; printf '.darn-probe\\0' | add; commit; probe ''\n"
    "    test $1 = unstaged-probe || printf '.darn-probe\\0' | add ;;\n"
    "esac";

int git_state_read(const WorkspaceSpec *spec, GitState **ret_state, Error *err) {
    GitState *state = *ret_state = xalloc(sizeof *state);
    CommitInfo snapshot;
    ObjectId head;

    *state = (GitState){.snapshot = spec->commit, .head = spec->commit, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!spec->checkout || !spec->checkout->managed)
        return 0;
    int r = repo_commit(spec->repo, spec->commit.hex, &snapshot, err);
    if (r < 0)
        return r;
    state->managed = true;
    state->uncommitted = text_equal(snapshot.subject, SNAPSHOT_MESSAGE);
    if (state->uncommitted)
        state->head = snapshot.parent;
    state->current =
        !*state->head.hex || (checkout_resolve(spec->checkout, "HEAD", &head) && text_equal(head.hex, state->head.hex));
    if (state->uncommitted || !state->current)
        return 0;
    r = checkout_has_staged(spec->checkout, err);
    state->uncommitted = r > 0;
    return r < 0 ? r : 0;
}

void git_state_free(GitState *state) {
    if (state)
        strings_release(&state->control.written);
    free(state);
}

static bool rests_on_snapshot(const GitState *state, Repo *repo, const ObjectId *commit) {
    CommitInfo info = {.parent = *commit};

    for (size_t depth = 0; depth < PATCH_DEPTH_LIMIT; depth++) {
        ObjectId at = info.parent;
        if (text_equal(at.hex, state->snapshot.hex))
            return true;
        if (repo_commit(repo, at.hex, &info, &(Error){0}) < 0)
            break;
    }
    return false;
}

bool placement_is_local(const Fork *fork, const ObjectId *commit) {
    const GitState *state = fork->workspace->git;
    return (state->managed || state->commit_passes) && rests_on_snapshot(state, fork->repo, commit);
}

bool placement_is_patch(const Workspace *workspace, const ObjectId *commit) {
    SCOPED(repo_release) Repo *repo = NULL;

    return !text_equal(commit->hex, workspace->git->snapshot.hex) &&
           repo_open(repo_path(workspace->spec.repo), &repo, &(Error){0}) >= 0 &&
           rests_on_snapshot(workspace->git, repo, commit);
}

static int script_run(Fork *fork, const char *script, const char *argument, const Strings *paths, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};
    SCOPED(buffer_release) Buffer input = {0};
    ForkCommand command = {.script = script,
                           .arguments = (const char *[]){argument, NULL},
                           .input = &input,
                           .at_top = true,
                           .offline = true};

    FOR_EACH_STRING (path, paths)
        buffer_append(&input, path, strlen(path) + 1);
    int r = fork_run(fork, &command, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    SCOPED(memory_release) char *how = fork_run_describe(fork, &run);
    return error_set(err, -EIO, "cannot build the sandbox's git index: git %s", how);
}

int placement_begin(Fork *fork, Error *err) {
    GitState *state = fork->workspace->git;
    SCOPED(entry_release) Entry clean = {0};

    int r = script_run(fork, begin_script, state->current ? "current" : "moved", &(Strings){0}, err);
    /* Submodules and converted files make a snapshot differ from HEAD with no work at all. Only git can tell. */
    if (r >= 0 && state->uncommitted && fork == &fork->workspace->pristine &&
        (r = sandbox_read(fork->client, fork->name.text, CLEAN_MARK, KIB, &clean, err)) >= 0)
        state->uncommitted = clean.mode == ENTRY_ABSENT;
    return r;
}

static int list_read(Fork *fork, const char *path, Strings *out, Error *err) {
    SCOPED(entry_release) Entry list = {0};

    int r =
        fork->workspace->git->managed ? sandbox_read(fork->client, fork->name.text, path, LIST_LIMIT, &list, err) : 0;
    strings_split(out, list.content.data, list.content.size, '\0');
    strings_sort(out);
    return r;
}

/* Files in a submodule or a nested repository are not for this index. */
static int paths_place(Fork *fork, const char *how, const Strings *paths, Error *err) {
    SCOPED(strings_release) Strings submodules = {0}, kept = {0};

    int r = list_read(fork, SUBMODULE_LIST, &submodules, err);
    FOR_EACH_STRING (path, paths) {
        bool inside = false;
        FOR_EACH_STRING (entry, &submodules) {
            const char *tab = strchr(entry, '\t'), *folder = tab ? tab + 1 : entry;
            inside = inside || text_equal(path, folder) || path_below(path, folder);
        }
        if (!inside)
            strings_add(&kept, path);
    }
    return r < 0 ? r : script_run(fork, place_script, how, &kept, err);
}

int placement_update(Fork *fork, const Strings *changed, Error *err) {
    const GitState *state = fork->workspace->git;
    SCOPED(strings_release) Strings unstaged = {0}, paths = {0};

    if (changed->count == 0)
        return 0;
    int r = list_read(fork, UNSTAGED_LIST, &unstaged, err);
    FOR_EACH_STRING (path, changed)
        if (!strings_search(&unstaged, path))
            strings_add(&paths, path);
    return r < 0 ? r : paths_place(fork, state->uncommitted || state->commit_passes ? "stage" : "commit", &paths, err);
}

GitUse placement_use(Fork *fork) {
    SCOPED(entry_release) Entry trace = {0};

    if (sandbox_read(fork->client, fork->name.text, GIT_TRACE_FILE, TRACE_LIMIT, &trace, &(Error){0}) == -EFBIG)
        return (GitUse){true, true};
    return (GitUse){
        .compares = match_text(" cmd_name (?:diff|status)", buffer_text(&trace.content)),
        .exports =
            match_text(" cmd_name (?:archive|cat-file|clone|ls-tree|show|worktree) ", buffer_text(&trace.content)),
    };
}

int placement_change(Fork *fork, Placement placement, Error *err) {
    static const char *const ways[] = {
        [PLACED_ALL_STAGED] = "stage",
        [PLACED_ALL_COMMITTED] = "commit",
        [PLACED_WITH_STAGED_PROBE] = "staged-probe",
        [PLACED_WITH_UNSTAGED_PROBE] = "unstaged-probe",
    };
    const Strings *written = &fork->workspace->git->control.written;
    SCOPED(strings_release) Strings unstaged = {0};
    Error cause = {0};

    if (placement == PLACED_AS_USUAL)
        return 0;
    if (placement == PLACED_UNCOMMITTED)
        return paths_place(fork, "uncommit", &unstaged, err);
    if (placement == PLACED_OUTPUT_COMMITTED)
        return paths_place(fork, "commit-these", written, err);
    int r = list_read(fork, UNSTAGED_LIST, &unstaged, &cause);
    if (r >= 0)
        r = paths_place(fork, ways[placement], &unstaged, &cause);
    if (r >= 0 && placement == PLACED_ALL_STAGED && written->count > 0)
        r = paths_place(fork, "commit-these", written, &cause);
    /* `setup` may have removed ".git". The run is then only one more of the usual kind. */
    if (r == -EIO && placement == PLACED_ALL_COMMITTED) {
        job_note("Nothing can be committed in the sandbox: %s", cause.message);
        return 0;
    }
    return r < 0 ? error_set(err, r, "%s", cause.message) : 0;
}
