/* A repository exists once its HEAD does, which is written last, so a creation that was cut short is simply repeated.
 * Pins are replaced by rename and take no lock that a crash could leave behind. No object is ever pruned. */
#include "git/repo.h"

#include <git2/sys/odb_backend.h>

#include "base/fs.h"
#include "base/text.h"
#include "git/objects.h"

DEFINE_RELEASE(object_release, git_object, git_object_free)

ObjectId object_id_of(const char *hex) {
    ObjectId id = {0};
    snprintf(id.hex, sizeof id.hex, "%s", hex ?: "");
    return id;
}

static int repo_create(const char *path, Error *err) {
    static const char *const folders[] = {"objects/info", "objects/pack", "refs/heads", "refs/tags"};
    static const char config[] = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n";
    static const char head[] = "ref: refs/heads/main\n";

    int r = directory_create(AT_FDCWD, path, 0700, err);
    if (r < 0)
        return r;
    SCOPED(fd_release) int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_add(err, -errno, "cannot open it");
    if (faccessat(fd, "HEAD", F_OK, 0) == 0)
        return 0;

    for (size_t i = 0; r >= 0 && i < COUNT_OF(folders); i++)
        r = directory_create(fd, folders[i], 0755, err);
    if (r >= 0)
        r = file_replace(fd, "config", config, strlen(config), 0644, err);
    if (r >= 0)
        r = file_replace(fd, "HEAD", head, strlen(head), 0644, err);
    return r < 0 ? r : directory_sync(fd, "..", err);
}

int repo_open(const char *path, Repo **ret_repo, Error *err) {
    SCOPED(repo_release) Repo *repo = xalloc(sizeof *repo);

    library_start();
    repo->path = path_absolute(path);
    SCOPED(memory_release) char *objects = xformat("%s/objects", repo->path);
    int r = repo_create(repo->path, err);
    if (r >= 0 &&
        (git_repository_open_bare(&repo->git, repo->path) < 0 || git_repository_odb(&repo->odb, repo->git) < 0 ||
         git_odb_backend_loose(&repo->synced_writer, objects, 1, true, 0, 0) < 0 ||
         git_odb_backend_loose(&repo->bulk_writer, objects, 1, false, 0, 0) < 0))
        r = library_error(err, "cannot open it");
    if (r < 0)
        return error_add(err, r, "the repository '%s'", path);
    *ret_repo = MOVE(repo);
    return 0;
}

int repo_open_scratch(const char *path, Repo **ret_repo, Error *err) {
    int r = repo_open(path, ret_repo, err);
    if (r >= 0) {
        git_odb_backend *synced = MOVE((*ret_repo)->synced_writer);
        synced->free(synced);
    }
    return r;
}

void repo_close(Repo *repo) {
    if (!repo)
        return;
    if (repo->synced_writer)
        repo->synced_writer->free(repo->synced_writer);
    if (repo->bulk_writer)
        repo->bulk_writer->free(repo->bulk_writer);
    git_odb_free(repo->odb);
    git_repository_free(repo->git);
    free(repo->path);
    free(repo);
}

const char *repo_path(const Repo *repo) {
    return repo->path;
}

bool repo_path_is_valid(const char *path) {
    for (const char *part = path; part; part = strchr(part, '/') ? strchr(part, '/') + 1 : NULL)
        if (strncasecmp(part, ".git", 4) == 0 && (part[4] == '/' || !part[4]))
            return false;
    return path_is_clean(path);
}

int repo_commit(Repo *repo, const char *name, CommitInfo *ret_info, Error *err) {
    SCOPED(object_release) git_object *object = NULL, *peeled = NULL;
    bool by_id = id_is_valid(name);
    git_oid oid;

    int r = by_id                ? git_oid_fromstr(&oid, name)
            : ref_is_valid(name) ? git_reference_name_to_id(&oid, repo->git, name)
                                 : GIT_ENOTFOUND;
    if (r == 0)
        r = git_object_lookup(&object, repo->git, &oid, by_id ? GIT_OBJECT_COMMIT : GIT_OBJECT_ANY);
    if (r == 0)
        r = git_object_peel(&peeled, object, GIT_OBJECT_COMMIT);
    if (r == GIT_ENOTFOUND || r == GIT_EPEEL || r == GIT_EINVALIDSPEC)
        return error_set(err, -ENOENT, "there is no commit '%s'", name);
    if (r < 0)
        return library_error(err, "cannot read a commit");

    git_commit *commit = (git_commit *) peeled;
    git_time_t seconds = git_commit_time(commit);
    *ret_info = (CommitInfo){
        .id = id_from_oid(git_commit_id(commit)),
        .tree = id_from_oid(git_commit_tree_id(commit)),
        .time_usec = seconds > 0 ? (uint64_t) seconds * USEC_PER_SEC : 0,
    };
    if (git_commit_parentcount(commit) > 0)
        ret_info->parent = id_from_oid(git_commit_parent_id(commit, 0));
    snprintf(ret_info->subject, sizeof ret_info->subject, "%s", git_commit_summary(commit) ?: "");
    return 0;
}

bool repo_has_commit(Repo *repo, const char *name) {
    return repo_commit(repo, name, &(CommitInfo){0}, IGNORE_ERROR("failure is the answer")) >= 0;
}

/* libgit2 cannot walk a shallow history. */
int repo_count(Repo *repo, const ObjectId *from, const ObjectId *to, int64_t *ret_count, Error *err) {
    SCOPED(memory_release) char *range = xformat("%s..%s", from->hex, to->hex), *count = NULL;
    CommitInfo info;

    int r = repo_commit(repo, from->hex, &info, err);
    if (r >= 0)
        r = repo_commit(repo, to->hex, &info, err);
    if (r >= 0)
        r = program_line(REPO_CALL(repo, "rev-list", "--count", range, "--"), &count, err);
    if (r < 0)
        return error_add(err, r, "cannot count commits");
    *ret_count = strtoll(count, NULL, 10);
    return 0;
}

int repo_pin(Repo *repo, const char *ref, const ObjectId *commit, Error *err) {
    if (!ref_is_valid(ref))
        return error_set(err, -EINVAL, "'%s' is not a valid ref", ref);

    SCOPED(memory_release) char *path = xformat("%s/%s", repo->path, ref), *folder = path_parent(path);
    SCOPED(memory_release) char *line = xformat("%s\n", commit->hex);
    bool new_folder = access(folder, F_OK) < 0;
    CommitInfo info;

    int r = repo_commit(repo, commit->hex, &info, err);
    if (r >= 0)
        r = directory_create(AT_FDCWD, folder, 0755, err);
    if (r >= 0)
        r = file_replace(AT_FDCWD, path, line, strlen(line), 0644, err);
    while (r >= 0 && new_folder && strlen(folder) > strlen(repo->path) + strlen("/refs")) {
        *strrchr(folder, '/') = '\0';
        r = directory_sync(AT_FDCWD, folder, err);
    }
    return r < 0 ? error_add(err, r, "cannot pin '%s'", ref) : 0;
}

int commit_tree(Repo *repo, const ObjectId *commit, git_tree **ret_tree, Error *err) {
    CommitInfo info;

    int r = repo_commit(repo, commit->hex, &info, err);
    if (r < 0)
        return r;
    git_oid oid = id_to_oid(&info.tree);
    return git_tree_lookup(ret_tree, repo->git, &oid) < 0 ? library_error(err, "cannot read a commit's files") : 0;
}

char *content_snapshot_message(Repo *repo, const ObjectId *commit) {
    for (git_oid oid = id_to_oid(commit);;) {
        SCOPED(commit_release) git_commit *object = NULL;
        if (git_commit_lookup(&object, repo->git, &oid) < 0)
            return NULL;

        if (!text_equal(git_commit_committer(object)->email, "darn@localhost"))
            return NULL;
        if (text_after(git_commit_message(object), SNAPSHOT_MESSAGE "\n"))
            return xstrdup(git_commit_message(object));
        if (git_commit_parentcount(object) == 0)
            return NULL;
        oid = *git_commit_parent_id(object, 0);
    }
}

bool content_is_raw(Repo *repo, const ObjectId *commit) {
    SCOPED(memory_release) char *message = content_snapshot_message(repo, commit);
    return message != NULL;
}
