#include "git/survey.h"

#include "base/fs.h"
#include "git/objects.h"

static int link_collect(const char *folder, const git_tree_entry *entry, void *paths) {
    if (git_tree_entry_filemode(entry) == GIT_FILEMODE_LINK)
        strings_adopt(paths, xformat("%s%s", folder, git_tree_entry_name(entry)));
    return 0;
}

static char *links_path(const Repo *repo, const ObjectId *commit) {
    return xformat("%s/links-%s", repo->path, commit->hex);
}

int repo_links(Repo *repo, const ObjectId *commit, Strings *out_paths, Error *err) {
    SCOPED(memory_release) char *path = links_path(repo, commit);
    SCOPED(buffer_release) Buffer stored = {0};
    SCOPED(tree_release) git_tree *tree = NULL;

    if (file_read(AT_FDCWD, path, 64 * MIB, &stored, IGNORE_ERROR("the commit is walked then")) >= 0) {
        strings_split(out_paths, stored.data, stored.size, '\0');
        return 0;
    }
    int r = commit_tree(repo, commit, &tree, err);
    if (r >= 0 && git_tree_walk(tree, GIT_TREEWALK_PRE, link_collect, out_paths) < 0)
        return library_error(err, "cannot list the links");
    return r;
}

int repo_links_store(Repo *repo, const ObjectId *commit, Error *err) {
    SCOPED(memory_release) char *path = links_path(repo, commit);
    SCOPED(strings_release) Strings links = {0};
    SCOPED(buffer_release) Buffer list = {0};

    int r = repo_links(repo, commit, &links, err);
    strings_pack(&links, &list);
    return r < 0 ? r : file_replace(AT_FDCWD, path, buffer_text(&list), list.size, 0644, err);
}

bool repo_names_submodule(Repo *repo, const ObjectId *commit, const Strings *paths) {
    SCOPED(tree_release) git_tree *tree = NULL;

    (void) commit_tree(repo, commit, &tree, IGNORE_ERROR("it names none then"));
    for (size_t i = 0; tree && i < paths->count; i++)
        if (tree_find(tree, paths->items[i], NULL, IGNORE_ERROR("it is no submodule then")) == ENTRY_OTHER)
            return true;
    return false;
}

int repo_removals(Repo *repo, const ObjectId *commit, Strings *out_paths, Error *err) {
    SCOPED(buffer_release) Buffer commits = {0};
    GitCall compare = {
        .git_dir = repo->path,
        .words = WORDS("diff-tree", "--stdin", "-r", "-z", "--no-commit-id", "--name-only", "--diff-filter=D"),
        .input = &commits,
    };

    int r = program_run(REPO_CALL(repo, "rev-list", "-200", commit->hex, "--"), &commits, err);
    return r < 0 ? r : program_split(&compare, '\0', out_paths, err);
}

ObjectId text_digest(const char *text) {
    return id_of_blob(text, strlen(text));
}

int repo_tags_digest(Repo *repo, ObjectId *ret_digest, Error *err) {
    SCOPED(buffer_release) Buffer tags = {0};

    int r = program_run(REPO_CALL(repo, "for-each-ref", REF_LINES, "refs/tags"), &tags, err);
    *ret_digest = text_digest(buffer_text(&tags));
    return r;
}
