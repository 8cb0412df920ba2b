#include "stages/prepare/transfer/content_git.h"

#include "base/text.h"
#include "stages/common/paths.h"
#include "stages/common/scratch.h"
#include "stages/prepare/transfer/files.h"
#include "stages/prepare/workspace.h"

#define TABLE ".git/darn-filtered"

/* Git runs a filter in the top of its work tree. The first clean stores the content, which a smudge gives back. */
#define LOOK_UP(way)                                                                                                   \
    "id=$(git hash-object -w --stdin) && git cat-file blob $(cat " TABLE "/" way "-$id 2>/dev/null || echo $id)"

/* Standard input has "F FOLDER/NAME" for each filter, and then "M FOLDER/" for each submodule, the innermost first. */
static const char finish_script[] =
    "command -v git >/dev/null || exit 0\n"
    "exec xargs -0 -n 1 sh -ec '\n"
    "    entry=${3#? }; cd \"./${entry%/*}\"; test -d .git || exit 0\n"
    "    git config submodule.active .\n"
    "    case $3 in\n"
    "    F*) git config \"filter.${entry##*/}.clean\" \"$1\"; git config \"filter.${entry##*/}.smudge\" \"$2\" ;;\n"
    "    M*) git read-tree --reset HEAD; git update-index -q --refresh >/dev/null || true ;;\n"
    "    esac' sh \"$1\" \"$2\"";

int content_git_add_filtered(ContentGit *git, const FilteredFile *file, Error *err) {
    SCOPED(memory_release) char *table = path_within(file->repository, TABLE);
    SCOPED(memory_release) char *clean = xformat("%s/clean-%s", table, file->content.hex);
    SCOPED(memory_release) char *smudge = xformat("%s/smudge-%s", table, file->stored.hex);
    SCOPED(memory_release) char *filter = xformat("%s/%s", file->repository, file->filter);

    if (!strchr(file->filter, '/') && !strings_contain(&git->filters, filter))
        strings_add(&git->filters, filter);
    int r = sandbox_upload_entry(git->upload, clean, ENTRY_FILE, file->stored.hex, strlen(file->stored.hex), err);
    return r < 0 ? r
                 : sandbox_upload_entry(git->upload, smudge, ENTRY_FILE, file->content.hex, strlen(file->content.hex),
                                        err);
}

int content_git_add_module(ContentGit *git, const char *path, Repo *module, const ObjectId *have,
                           const ObjectId *commit, Error *err) {
    SCOPED(scratch_release) Scratch scratch = {0};

    int r = scratch_create(git->fork->workspace->spec.state, &scratch, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *inner = path_within(path, ".git"), *git_dir = path_within(scratch.path, inner);
    SCOPED(survey_release) Survey survey = {.dir_fd = open(scratch.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    r = survey.dir_fd < 0 ? error_add(err, -errno, "cannot open '%s'", scratch.path)
                          : directory_create(AT_FDCWD, git_dir, 0755, err);
    if (r >= 0)
        r = repo_export_git(module, have, commit, NULL, git_dir, err);
    if (r < 0)
        return error_add(err, r, "the submodule '%s'", path);
    strings_add(&git->modules, path);
    survey_add(&survey, inner);
    return survey_upload(&survey, git->upload, err);
}

int content_git_finish(ContentGit *git, Error *err) {
    SCOPED(buffer_release) Buffer input = {0};

    FOR_EACH_STRING (filter, &git->filters)
        buffer_printf(&input, "F %s%c", filter, '\0');
    strings_sort(&git->modules);
    for (size_t i = git->modules.count; i-- > 0;)
        buffer_printf(&input, "M %s/%c", git->modules.items[i], '\0');
    if (input.size == 0)
        return 0;
    /* The top only needs its setting. */
    buffer_printf(&input, "- /%c", '\0');

    ForkCommand command = {.script = finish_script,
                           .arguments = (const char *[]){LOOK_UP("clean"), LOOK_UP("smudge"), NULL},
                           .input = &input,
                           .at_top = true,
                           .offline = true};
    return fork_require(git->fork, &command, -EIO, "cannot set up the sandbox's submodules and filters: git", err);
}

void content_git_release(ContentGit *git) {
    strings_release(&git->filters);
    strings_release(&git->modules);
}
