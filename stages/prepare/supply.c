#include "stages/prepare/supply.h"

#include "git/content/supplement.h"
#include "git/remote/mirror.h"
#include "stages/common/git_credentials.h"
#include "stages/common/glob.h"
#include "stages/prepare/workspace.h"

static bool is_left_out(const void *project, const char *path) {
    return glob_match_array(((const Project *) project)->leave_out, path, GLOB_EXACT_CASE);
}

ContentSource supply_of(const WorkspaceSpec *spec, Origin origin) {
    ContentSource source = {
        .remote = spec->handover || !*spec->project->remote ? NULL : spec->project->remote,
        .access = git_credentials_variables,
        .access_userdata = spec->project,
        .crypt_key = spec->project->git_crypt_key_file,
        .checkout = spec->checkout ? spec->checkout->top : NULL,
        .untrusted = origin == ORIGIN_UNTRUSTED,
        .supplement = object_id_of(spec->handover ? spec->handover->supplement : NULL),
        .leaves_out = is_left_out,
        .leaves_out_userdata = spec->project,
    };

    if (source.untrusted && source.remote)
        (void) mirror_tip(spec->repo, spec->project->ref, &source.trusted, IGNORE_ERROR("then no commit is trusted"));
    return source;
}

ContentSource supply_for_fork(const Fork *fork) {
    WorkspaceSpec spec = fork->workspace->spec;

    spec.repo = fork->repo;
    return supply_of(&spec, fork->workspace->origin);
}

ContentSource supply_for_commit(Repo *repo, const Project *project, const char *ref, const ObjectId *commit) {
    WorkspaceSpec spec = {.repo = repo, .commit = *commit, .ref = ref, .project = project};
    return supply_of(&spec, origin_of(&spec));
}

bool supply_is_secret(const WorkspaceSpec *spec) {
    ContentSource source = supply_of(spec, ORIGIN_TRUSTED);
    return (spec->handover && spec->handover->secret) || content_may_be_secret(&source);
}

int supply_pack(const WorkspaceSpec *spec, const ObjectId *oldest, ObjectId *ret_supplement, Error *err) {
    ContentSource source = supply_of(spec, origin_of(spec));
    return supplement_write(spec->repo, &source, &spec->commit, oldest, ret_supplement, err);
}
