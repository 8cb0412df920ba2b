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

/* $1 is "current" if the checkout's index came along, and "moved" if one has to be made. A kept index
 * takes its place if it can be brought to the same entries, which spares reading every file. It writes three files for
 * later: the paths with unstaged or untracked work, a mark if there is no work at all, and the submodules. */
static const char begin_script[] =
    "command -v git >/dev/null || exit 0\n"
    "test $1 = current || { git read-tree --reset HEAD && git add --all; } || exit\n"
    "kept() { GIT_INDEX_FILE=.git/" KEPT_INDEX_NAME " git \"$@\"; }\n"
    "if [ -f .git/" KEPT_INDEX_NAME " ]; then\n"
    "    git ls-files -z -s -v >.git/darn-paths &\n"
    "    tree=$(git write-tree 2>/dev/null) && kept read-tree --reset -i $tree 2>/dev/null && wait &&\n"
    "        kept ls-files -z -s -v | cmp -s - .git/darn-paths && mv .git/" KEPT_INDEX_NAME " .git/index\n"
    "    wait; rm -f .git/darn-paths .git/" KEPT_INDEX_NAME "\n"
    "fi\n"
    "git update-index -q --unmerged --refresh >/dev/null\n"
    "{ git diff-files -z --name-only && git ls-files -z --others --exclude-standard; } >" UNSTAGED_LIST " || exit\n"
    "test -s " UNSTAGED_LIST " || ! git diff-index --cached --quiet HEAD -- 2>/dev/null || echo >" CLEAN_MARK "\n"
    "{ git ls-files -z --stage | grep -z '^160000 '; grep -z '/$' " UNSTAGED_LIST "; } >" SUBMODULE_LIST "; exit 0";

/* Stages the paths on standard input. $1 says what follows:
 *   stage           nothing
 *   commit          a commit of the whole index
 *   uncommit        the last commit is taken back, and stays staged
 *   commit-these    a commit of those paths alone, by way of an index of its own
 *   staged-probe    a commit of the whole index and a probe file, and then a staged change to that file
 *   unstaged-probe  the same, with that change unstaged */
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
        if (repo_commit(repo, at.hex, &info, IGNORE_ERROR("history ends here")) < 0)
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
           repo_open(repo_path(workspace->spec.repo), &repo, IGNORE_ERROR("it counts as no patch")) >= 0 &&
           rests_on_snapshot(workspace->git, repo, commit);
}

int git_script_run(Fork *fork, const char *script, const char *argument, const Buffer *input, Error *err) {
    ForkCommand command = {script, (const char *[]){argument, NULL}, .input = input, .at_top = true, .offline = true};
    return fork_require(fork, &command, -EIO, "cannot build the sandbox's git index: git", err);
}

int placement_begin(Fork *fork, Error *err) {
    GitState *state = fork->workspace->git;
    SCOPED(entry_release) Entry clean = {0};

    int r = git_script_run(fork, begin_script, state->current ? "current" : "moved", &(Buffer){0}, err);
    /* Submodules and converted files make a snapshot differ from HEAD with no work at all. Only git can tell. */
    if (r >= 0 && state->uncommitted && fork == &fork->workspace->pristine &&
        (r = sandbox_read(fork->client, fork->name.text, CLEAN_MARK, KIB, &clean, err)) >= 0)
        state->uncommitted = clean.mode == ENTRY_ABSENT;
    return r;
}

/* One of begin_script's lists, sorted. Only a checkout has them. */
static int list_read(Fork *fork, const char *path, Strings *out, Error *err) {
    SCOPED(entry_release) Entry list = {0};

    int r =
        fork->workspace->git->managed ? sandbox_read(fork->client, fork->name.text, path, LIST_LIMIT, &list, err) : 0;
    strings_split(out, list.content.data, list.content.size, '\0');
    strings_sort(out);
    return r;
}

/* An entry is a line of `git ls-files --stage`, or the folder of a nested repository. */
static bool is_in_submodule(const Strings *submodules, const char *path) {
    FOR_EACH_STRING (entry, submodules) {
        const char *tab = strchr(entry, '\t'), *folder = tab ? tab + 1 : entry;
        if (text_equal(path, folder) || path_below(path, folder))
            return true;
    }
    return false;
}

/* Runs place_script on those of the paths that belong in this index. */
static int paths_place(Fork *fork, const char *how, const Strings *paths, Error *err) {
    SCOPED(strings_release) Strings submodules = {0};
    SCOPED(buffer_release) Buffer input = {0};

    int r = list_read(fork, SUBMODULE_LIST, &submodules, err);
    FOR_EACH_STRING (path, paths)
        if (!is_in_submodule(&submodules, path))
            buffer_append(&input, path, strlen(path) + 1);
    return r < 0 ? r : git_script_run(fork, place_script, how, &input, err);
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

    if (sandbox_read(fork->client, fork->name.text, GIT_TRACE_FILE, TRACE_LIMIT, &trace,
                     IGNORE_ERROR("there may be no trace")) == -EFBIG)
        return (GitUse){true, true};
    return (GitUse){
        .compares = match_text(" cmd_name (?:diff|status)", buffer_text(&trace.content)),
        .exports =
            match_text(" cmd_name (?:archive|cat-file|clone|ls-tree|show|worktree) ", buffer_text(&trace.content)),
    };
}

/* The usual placement leaves out only the files with unstaged work, so with those it is everything. */
static int everything_place(Fork *fork, const char *how, Error *err) {
    SCOPED(strings_release) Strings unstaged = {0};

    int r = list_read(fork, UNSTAGED_LIST, &unstaged, err);
    return r < 0 ? r : paths_place(fork, how, &unstaged, err);
}

int placement_change(Fork *fork, Placement placement, Error *err) {
    const Strings *generated = &fork->workspace->git->control.written;
    int r = 0;

    switch (placement) {
    case PLACED_AS_USUAL:
        break;
    case PLACED_UNCOMMITTED:
        return paths_place(fork, "uncommit", &(Strings){0}, err);
    case PLACED_OUTPUT_COMMITTED:
        return paths_place(fork, "commit-these", generated, err);
    case PLACED_ALL_STAGED:
        r = everything_place(fork, "stage", err);
        return r < 0 || generated->count == 0 ? r : paths_place(fork, "commit-these", generated, err);
    case PLACED_ALL_COMMITTED:
        r = everything_place(fork, "commit", err);
        if (r != -EIO)
            return r;
        /* `setup` may have removed ".git". The run is then only one more of the usual kind. */
        job_note("Nothing can be committed in the sandbox: %s", err->message);
        *err = (Error){0};
        break;
    case PLACED_WITH_STAGED_PROBE:
        return everything_place(fork, "staged-probe", err);
    case PLACED_WITH_UNSTAGED_PROBE:
        return everything_place(fork, "unstaged-probe", err);
    }
    return 0;
}
