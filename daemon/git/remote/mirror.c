/* Only a transfer lets git write to a mirror, and it holds a lock that ends with its process. Whatever lock file or
 * partial pack the next holder finds was therefore left by a crash, and is removed. Transfers are kept as packs, which
 * appear whole or not at all. */
#include "git/remote/mirror.h"

#include <inttypes.h>

#include "base/fs.h"
#include "base/text.h"
#include "git/objects.h"
#include "git/remote/branches.h"
#include "git/remote/remote.h"
#include "git/survey.h"

#define PACKS_BEFORE_MERGE 50

char *mirror_path(const char *state, const char *project) {
    return xformat("%s/mirrors/%s.git", state, project);
}

/* Named by hash, because a remote may replace the branch "a" by "a/b", and git cannot hold both. */
static char *tip_ref(const char *ref) {
    return xformat("refs/darn/tips/%s", text_digest(ref).hex);
}

static void leftovers_remove(int dir_fd, const char *folder, bool deep) {
    SCOPED(strings_release) Strings names = {0};
    bool packs = text_equal(folder, "objects/pack");

    (void) directory_list(dir_fd, folder, &names, IGNORE_ERROR("it may be a file"));
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        if (text_ends_with(name, ".lock") || text_equal(path, "./packed-refs.new") ||
            (packs && (text_after(name, "tmp_") || text_after(name, ".tmp-") || text_ends_with(name, ".keep"))))
            (void) unlinkat(dir_fd, path, 0);
        else if (deep)
            leftovers_remove(dir_fd, path, true);
    }
}

/* Keeps look-ups quick. It drops no object. */
static void packs_merge(Repo *repo, int dir_fd) {
    SCOPED(strings_release) Strings names = {0};
    size_t count = 0;

    (void) directory_list(dir_fd, "objects/pack", &names, IGNORE_ERROR("it costs only speed"));
    FOR_EACH_STRING (name, &names)
        count += text_ends_with(name, ".pack");
    GitCall call = {.git_dir = repo->path,
                    .words = WORDS("repack", "-d", "-q", "-l", "-n", "--geometric=2", "--no-write-bitmap-index")};
    if (count > PACKS_BEFORE_MERGE)
        (void) program_run(&call, NULL, IGNORE_ERROR("it costs only speed"));
}

int mirror_lock(Repo *repo, int *ret_fd, Error *err) {
    SCOPED(fd_release) int dir_fd = open(repo->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0 || TEMP_FAILURE_RETRY(flock(dir_fd, LOCK_EX)) < 0)
        return error_add(err, -errno, "cannot lock '%s'", repo->path);
    leftovers_remove(dir_fd, ".", false);
    leftovers_remove(dir_fd, "objects/pack", false);
    leftovers_remove(dir_fd, "refs", true);
    *ret_fd = fd_move(&dir_fd);
    return 0;
}

/* With 'whole' it also takes over the remote's tags and branches, and any history that a shallow source left out. */
static int transfer(Repo *repo, const char *remote, const char *refspec, bool whole, Error *err) {
    SCOPED(fd_release) int dir_fd = -1;
    int r = mirror_lock(repo, &dir_fd, err);
    if (r < 0)
        return r;

    bool deepen = whole && faccessat(dir_fd, "shallow", F_OK, 0) == 0;
    SCOPED(memory_release) char *source = remote_address(remote);
    GitCall call = {
        .setting = "fetch.unpackLimit=1",
        .words = WORDS("fetch", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules",
                       "--no-show-forced-updates", "--quiet", whole ? "--prune" : "--no-prune",
                       deepen ? "--unshallow" : "--update-shallow", remote_upload_pack(remote), "--", source, refspec,
                       whole ? "+refs/tags/*:refs/tags/*" : NULL, "+refs/heads/*:" BRANCHES_PREFIX "*"),
    };
    r = remote_run(repo, source, call, NULL, err);
    if (r >= 0)
        packs_merge(repo, dir_fd);
    return r;
}

static bool git_said(const Error *err, const char *words) {
    return err->code == -EPROTO && strstr(err->message, words);
}

static int transfer_failure(const char *remote, Error *err) {
    SCOPED(memory_release) char *shown = program_redact(remote);
    int code = git_said(err, "No space left")                    ? -ENOSPC
               : err->code == -EPROTO || err->code == -ETIMEDOUT ? -EHOSTUNREACH
                                                                 : err->code;
    return error_add(err, code, "cannot fetch from '%s'", shown);
}

int mirror_fetch(Repo *repo, const char *remote, const char *ref, ObjectId *ret_tip, Error *err) {
    if (!ref_is_valid(ref))
        return error_set(err, -EINVAL, "'%s' is not a valid ref", ref);

    SCOPED(memory_release) char *tip = tip_ref(ref), *refspec = xformat("+%s:%s", ref, tip);
    if (transfer(repo, remote, refspec, true, err) >= 0)
        return mirror_tip(repo, ref, ret_tip, err);
    if (git_said(err, "couldn't find remote ref"))
        return error_set(err, -ENOENT, "the remote has no '%s'", ref);
    return transfer_failure(remote, err);
}

int mirror_tip(Repo *repo, const char *ref, ObjectId *ret_tip, Error *err) {
    SCOPED(memory_release) char *tip = tip_ref(ref);
    CommitInfo info;

    int r = repo_commit(repo, tip, &info, err);
    if (r < 0)
        return r == -ENOENT ? error_set(err, r, "no commit was fetched for '%s'", ref) : r;
    *ret_tip = info.id;
    return 0;
}

int mirror_set_tip(Repo *repo, const char *ref, const ObjectId *commit, Error *err) {
    SCOPED(memory_release) char *tip = tip_ref(ref);
    return repo_pin(repo, tip, commit, err);
}

/* The commit alone proves nothing: a transfer may have been cut short before it recorded where history ends. */
static bool commit_is_whole(Repo *repo, const ObjectId *commit) {
    const GitCall *call = REPO_CALL(repo, "rev-list", "--quiet", "--objects", commit->hex, "--not", "--all", "--");

    return repo_has_commit(repo, commit->hex) && program_run(call, NULL, IGNORE_ERROR("it is fetched then")) >= 0;
}

int mirror_require(Repo *repo, const char *remote, const ObjectId *commit, Error *err) {
    if (!id_is_valid(commit->hex))
        return error_set(err, -ENOENT, "'%s' is not a commit id", commit->hex);
    if (commit_is_whole(repo, commit))
        return 0;

    SCOPED(memory_release) char *refspec = xformat("+%s:refs/darn/commits/%s", commit->hex, commit->hex);
    int r = transfer(repo, remote, refspec, false, err);
    /* An older server hands out only what its refs name. */
    if (r < 0 && git_said(err, "unadvertised object")) {
        *err = (Error){0};
        r = transfer(repo, remote, "+refs/heads/*:" BRANCHES_PREFIX "*", true, err);
    }
    if (r < 0 && !git_said(err, "not our ref") && !git_said(err, "couldn't find remote ref"))
        return transfer_failure(remote, err);
    if (r < 0 || !commit_is_whole(repo, commit))
        return error_set(err, -ENOENT, "the remote has no commit %s", commit->hex);
    return 0;
}

int mirror_require_tagged(Repo *repo, const char *remote, const ObjectId *commit, Error *err) {
    if (transfer(repo, remote, "+refs/heads/*:" BRANCHES_PREFIX "*", true, err) < 0)
        return transfer_failure(remote, err);
    return mirror_require(repo, remote, commit, err);
}

int mirror_copy(Repo *repo, const char *git_dir, const ObjectId *commit, Error *err) {
    SCOPED(memory_release) char *refspec = xformat("+%s:refs/darn/checkout", commit->hex);
    return commit_is_whole(repo, commit) ? 0 : transfer(repo, git_dir, refspec, false, err);
}

int mirror_collect(const char *mirror, Error *err) {
    return program_run(
        &(GitCall){.git_dir = mirror,
                   .words = WORDS("-c", "gc.auto=1000", "-c", "gc.autoDetach=false", "-c", "gc.packRefs=false", "gc",
                                  "--auto", "--quiet", "--cruft", "--prune=1.week.ago")},
        NULL, err);
}

int mirror_keep(Repo *repo, int64_t incident, const ObjectId *commit, Error *err) {
    SCOPED(memory_release) char *ref = xformat(MIRROR_KEPT_PREFIX "%" PRId64 "/%s", incident, commit->hex);
    return repo_pin(repo, ref, commit, err);
}
