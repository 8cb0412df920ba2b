#include "stages/transfer_git.h"

#include "base/text.h"
#include "stages/paths.h"
#include "stages/scratch.h"
#include "stages/transfer_files.h"
#include "stages/workspace.h"

/* Given the changed paths it reads only those files; the other way looks at every file. */
static const char index_script[] = "command -v git >/dev/null || exit 0\n"
                                   "test $1 = listed && git update-index -z --add --remove --replace --stdin && exit\n"
                                   "git read-tree --reset HEAD || exit\n"
                                   "git update-index -q --refresh >/dev/null; exit 0";

static int upload_git(Fork *fork, SandboxUpload *upload, const ObjectId *from, const ObjectId *to, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    SCOPED(scratch_release) Scratch scratch = {0};

    int r = scratch_create(spec->state, &scratch, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *git_dir = path_within(scratch.path, ".git");
    SCOPED(survey_release) Survey survey = {.dir_fd = open(scratch.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (survey.dir_fd < 0 || mkdir(git_dir, 0755) < 0)
        return error_add(err, -errno, "cannot make '%s'", git_dir);
    r = repo_export_git(fork->repo, from, to, spec->ref, git_dir, err);
    if (r < 0)
        return r;
    survey_add(&survey, ".git");
    return survey_upload(&survey, upload, err);
}

int transfer_git_upload(Fork *fork, const Move *move, SandboxUpload *upload, Error *err) {
    SCOPED(memory_release) char *branch = xformat(".git/%s", json_get_label(fork->workspace->spec.project, "ref"));

    int r = move->was_default ? sandbox_upload_entry(upload, branch, ENTRY_ABSENT, "", 0, err) : 0;
    if (r >= 0)
        r = upload_git(fork, upload, move->from, move->to, err);
    /* An export from a commit to itself holds just the tags. */
    if (r >= 0 && move->retag)
        r = upload_git(fork, upload, move->to, move->to, err);
    return r;
}

int transfer_git_index(Fork *fork, const Move *move, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};

    if (move->listed && move->changed.size == 0)
        return 0;
    ForkCommand command = {
        .script = index_script,
        .arguments = (const char *[]){move->listed ? "listed" : "all", NULL},
        .input = move->listed ? &move->changed : NULL,
        .at_top = true,
        .offline = true,
    };
    int r = fork_run(fork, &command, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    SCOPED(memory_release) char *how = fork_run_describe(fork, &run);
    return error_set(err, -EIO, "cannot build the sandbox's git index: git %s", how);
}
