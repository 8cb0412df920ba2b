#include "git/trial_merge.h"

#include <inttypes.h>

#include "git/objects.h"

DEFINE_RELEASE(commit_release, git_commit, git_commit_free)
DEFINE_RELEASE(index_release, git_index, git_index_free)

int trial_merge(Repo *repo, const ObjectId *head, const ObjectId *base, ObjectId *ret_commit, Error *err) {
    SCOPED(commit_release) git_commit *ours = NULL, *theirs = NULL;
    SCOPED(index_release) git_index *index = NULL;
    git_oid head_oid = id_to_oid(head), base_oid = id_to_oid(base), tree, merge;
    int64_t missing = 0;

    int r = repo_count(repo, head, base, &missing, err);
    if (r < 0 || missing == 0) {
        *ret_commit = *head;
        return r;
    }
    if (git_commit_lookup(&ours, repo->git, &head_oid) < 0 || git_commit_lookup(&theirs, repo->git, &base_oid) < 0 ||
        git_merge_commits(&index, repo->git, ours, theirs, NULL) < 0)
        return library_error(err, "cannot merge");
    if (git_index_has_conflicts(index))
        return error_set(err, PATCH_CONFLICT, "%.12s conflicts with %.12s", head->hex, base->hex);
    if (git_index_write_tree_to(&tree, index, repo->git) < 0)
        return library_error(err, "cannot store the merge");

    int64_t time = git_commit_time(ours) > git_commit_time(theirs) ? git_commit_time(ours) : git_commit_time(theirs);
    SCOPED(memory_release) char *who = xformat("darn <darn@localhost> %" PRId64 " +0000", time > 0 ? time : 0);
    SCOPED(memory_release)
    char *text = xformat("tree %s\nparent %s\nparent %s\nauthor %s\ncommitter %s\n\nMerge %.12s, as CI did\n",
                         id_from_oid(&tree).hex, head->hex, base->hex, who, who, base->hex);
    r = object_write(repo, GIT_OBJECT_COMMIT, text, strlen(text), &merge, err);
    if (r < 0)
        return r;
    *ret_commit = id_from_oid(&merge);
    return objects_sync(repo, err);
}
