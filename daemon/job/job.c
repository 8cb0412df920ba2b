#include "job/job.h"

#include "git/remote/mirror.h"
#include "stages/common/git_credentials.h"

int job_mirror(const Job *job, Repo **ret_repo, Error *err) {
    const char *project = job->project->name;
    SCOPED(memory_release) char *path = mirror_path(job->state, project);

    int r = repo_open(path, ret_repo, err);
    if (r >= 0)
        git_credentials_grant(*ret_repo, job->project);
    return r;
}

ObjectId job_commit_id(const json_t *object, const char *key) {
    return object_id_of(json_get_text(object, key));
}
