/* How git reaches a project's remotes: the forge's token and CA over HTTP, and the configured key over SSH. */
#pragma once

#include "base/json.h"
#include "config/project.h"
#include "git/repo.h"

/* Makes the mirror's transfers use the credentials of a PROJECT, which must outlive it. Reads and sends nothing yet. */
void git_credentials_grant(Repo *repo, const Project *project);

/* The same as a RemoteAccess, whose data is the PROJECT. */
int git_credentials_variables(const void *project, const char *url, Strings *env, Error *err);

/* Whether the URL has the scheme, host and port of the project's forge, and so gets its token. */
bool git_credentials_is_forge(const Project *project, const char *url);
