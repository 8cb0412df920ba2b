/* Where a project's submodules, LFS objects and keys come from, as its configuration and a commit's origin decide. */
#pragma once

#include "config/project.h"
#include "git/content/content.h"
#include "stages/prepare/fork.h"
#include "stages/prepare/origin.h"

/* The result borrows from 'spec'. */
ContentSource supply_of(const WorkspaceSpec *spec, Origin origin);

/* That of its workspace. */
ContentSource supply_for_fork(const Fork *fork);

/* For a job that knows a commit's ref, and has no workspace. */
ContentSource supply_for_commit(Repo *repo, const Project *project, const char *ref, const ObjectId *commit);

/* Gathers what the commit needs, with its ancestors back to 'oldest', which may be NULL, into one commit. Its id is ""
 * if nothing is needed. */
int supply_pack(const WorkspaceSpec *spec, const ObjectId *oldest, ObjectId *ret_supplement, Error *err);

/* Whether what trusted work is given may be more than untrusted work may see. */
bool supply_is_secret(const WorkspaceSpec *spec);
