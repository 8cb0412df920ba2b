#include "stages/fixers/coder/instructions.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/remote/mirror.h"
#include "stages/common/glob.h"
#include "stages/prepare/workspace.h"

#define NAMES "CLAUDE.md CLAUDE.*.md AGENTS.md AGENTS.*.md .claude .codex .agents .mcp.json"
enum { FILE_LIMIT = 500, LINK_LIMIT = 8 };

/* git is told to look away from the files on standard input: a diff would show the ref's, and a checkout restore them.
 */
static const char remove_script[] = "git update-index -z --skip-worktree --stdin\n"
                                    "set -f; set -- -false\n"
                                    "for name in " NAMES "; do set -- \"$@\" -o -iname \"$name\"; done\n"
                                    "exec find . -path ./.git -prune -o \\( \"$@\" \\) -prune -exec rm -rf {} +";

static void instructions_select(const Strings *files, Strings *out) {
    FOR_EACH_STRING (path, files)
        if (glob_match_words(NAMES, path))
            strings_add(out, path);
}

static int instructions_remove(Fork *fork, const Strings *tracked, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};
    SCOPED(buffer_release) Buffer input = {0};

    FOR_EACH_STRING (path, tracked)
        buffer_append(&input, path, strlen(path) + 1);
    int r = fork_run(fork, &(ForkCommand){.script = remove_script, .input = &input, .at_top = true, .offline = true},
                     &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    SCOPED(memory_release) char *how = fork_run_describe(fork, &run);
    return error_set(err, -EIO, "removing them %s", how);
}

/* Where a link at 'path' leads, or NULL if that is outside the repository. The caller frees it. */
static char *link_target(const char *path, const char *target) {
    SCOPED(memory_release) char *folder = path_parent(path);
    SCOPED(memory_release) char *joined = xformat("%s/%s", folder, target);
    SCOPED(strings_release) Strings parts = {0}, kept = {0};

    strings_split(&parts, joined, strlen(joined), '/');
    FOR_EACH_STRING (part, &parts) {
        bool up = text_equal(part, "..");
        if (up && kept.count == 0)
            return NULL;
        if (up) {
            kept.count--;
            free(MOVE(kept.items[kept.count]));
        } else if (!text_equal(part, ".")) {
            strings_add(&kept, part);
        }
    }
    return *target == '/' || kept.count == 0 ? NULL : strings_join(&kept, "/");
}

/* In the fork, a link would lead to the ref's content. What is no file in the end is absent. */
static int trusted_read(Repo *repo, const ObjectId *commit, const char *path, Entry *ret_file, Error *err) {
    SCOPED(memory_release) char *at = xstrdup(path);

    for (size_t links = 0; at && links < LINK_LIMIT; links++) {
        SCOPED(memory_release) char *current = MOVE(at);
        int r = repo_read(repo, commit, current, MIB, ret_file, err);
        if (r < 0 || S_ISREG(ret_file->mode))
            return r;
        at = ret_file->mode == ENTRY_LINK ? link_target(current, buffer_text(&ret_file->content)) : NULL;
        entry_release(ret_file);
    }
    return 0;
}

/* Whether the folder that the file instructs on is among the ref's. Making it could replace a file of the same name. */
static bool place_exists(const Strings *files, const char *path) {
    SCOPED(memory_release) char *folder = xstrdup(path);

    while (glob_match_words(NAMES, folder)) {
        char *slash = strrchr(folder, '/');
        if (!slash)
            return true;
        *slash = '\0';
    }
    FOR_EACH_STRING (file, files)
        if (text_after(file, folder) && file[strlen(folder)] == '/')
            return true;
    return false;
}

/* Writes the files of 'trusted' or, with NULL, of the fork's own commit as they are. */
static int instructions_replace(Fork *fork, const ObjectId *trusted, Error *err) {
    const ObjectId *own = &fork->workspace->spec.commit;
    SCOPED(strings_release) Strings files = {0}, tracked = {0}, trusted_files = {0}, wanted = {0};
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;

    int r = repo_changes(fork->repo, NULL, own, &files, err);
    if (r >= 0 && trusted)
        r = repo_changes(fork->repo, NULL, trusted, &trusted_files, err);
    instructions_select(&files, &tracked);
    instructions_select(trusted ? &trusted_files : &files, &wanted);
    if (r >= 0 && (wanted.count > FILE_LIMIT || tracked.count > FILE_LIMIT))
        r = error_set(err, -E2BIG, "there are more than %d", FILE_LIMIT);
    if (r >= 0)
        r = instructions_remove(fork, &tracked, err);
    if (r >= 0)
        r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    for (size_t i = 0; r >= 0 && i < wanted.count; i++) {
        const char *path = wanted.items[i];
        SCOPED(entry_release) Entry file = {0};

        if (!trusted)
            r = repo_read(fork->repo, own, path, 32 * MIB, &file, err);
        else if (place_exists(&files, path))
            r = trusted_read(fork->repo, trusted, path, &file, err);
        if (r >= 0 && file.mode != ENTRY_ABSENT && file.mode != ENTRY_OTHER)
            r = sandbox_upload_entry(upload, path, file.mode, buffer_text(&file.content), file.content.size, err);
    }
    return r < 0 ? r : sandbox_upload_finish(upload, err);
}

int instructions_swap(Fork *fork, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    const char *branch = project_is_configured(spec->project) ? spec->project->ref : NULL;
    ObjectId trusted = spec->commit;

    int r = branch ? mirror_tip(fork->repo, branch, &trusted, err) : 0;
    if (r >= 0)
        r = instructions_replace(fork, &trusted, err);
    return r < 0 ? error_add(err, r, "cannot put the default branch's instruction files in place") : 0;
}

int instructions_restore(Fork *fork, Error *err) {
    int r = instructions_replace(fork, NULL, err);
    return r < 0 ? error_add(err, r, "cannot put the instruction files back") : 0;
}
