/* Tells a sandbox's git about submodules and filtered files, so that it finds a fresh work tree clean. The sandbox has
 * no key and no remote: its filters only look up which blob stands for which content. */
#pragma once

#include "git/content/content.h"
#include "stages/prepare/fork.h"

/* Starts with 'fork' and 'upload' alone. */
typedef struct ContentGit {
    Fork *fork;
    SandboxUpload *upload;
    Strings filters; /* Each is a repository's folder, a slash, and a filter's name. */
    Strings modules;
} ContentGit;

/* These two add to the upload. */
int content_git_add_filtered(ContentGit *git, const FilteredFile *file, Error *err);
int content_git_add_module(ContentGit *git, const char *path, Repo *module, const ObjectId *have,
                           const ObjectId *commit, Error *err);

/* Once the upload is finished, and before the top's index is built. */
int content_git_finish(ContentGit *git, Error *err);
void content_git_release(ContentGit *git);
