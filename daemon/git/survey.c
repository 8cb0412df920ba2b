#include "git/survey.h"

#include "git/objects.h"
#include "git/program.h"

static int link_collect(const char *folder, const git_tree_entry *entry, void *paths) {
    if (git_tree_entry_filemode(entry) == GIT_FILEMODE_LINK)
        strings_adopt(paths, xformat("%s%s", folder, git_tree_entry_name(entry)));
    return 0;
}

int repo_links(Repo *repo, const ObjectId *commit, Strings *out_paths, Error *err) {
    SCOPED(tree_release) git_tree *tree = NULL;

    int r = commit_tree(repo, commit, &tree, err);
    if (r >= 0 && git_tree_walk(tree, GIT_TREEWALK_PRE, link_collect, out_paths) < 0)
        return library_error(err, "cannot list the links");
    return r;
}

int repo_removals(Repo *repo, const ObjectId *commit, Strings *out_paths, Error *err) {
    SCOPED(buffer_release) Buffer commits = {0}, paths = {0};
    GitCall list = {.git_dir = repo->path, .words = WORDS("rev-list", "-200", commit->hex, "--")};
    GitCall compare = {
        .git_dir = repo->path,
        .words = WORDS("diff-tree", "--stdin", "-r", "-z", "--no-commit-id", "--name-only", "--diff-filter=D"),
        .input = &commits,
    };

    int r = program_run(&list, &commits, err);
    if (r >= 0)
        r = program_run(&compare, &paths, err);
    strings_split(out_paths, paths.data, paths.size, '\0');
    return r;
}

ObjectId text_digest(const char *text) {
    git_oid oid = {0};

    library_start();
    (void) git_odb_hash(&oid, text, strlen(text), GIT_OBJECT_BLOB);
    return id_from_oid(&oid);
}

int repo_tags_digest(Repo *repo, ObjectId *ret_digest, Error *err) {
    SCOPED(buffer_release) Buffer tags = {0};
    GitCall call = {.git_dir = repo->path,
                    .words = WORDS("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")};

    int r = program_run(&call, &tags, err);
    *ret_digest = text_digest(buffer_text(&tags));
    return r;
}
