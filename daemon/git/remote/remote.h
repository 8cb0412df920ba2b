/* Running git against a remote, with the credentials that the Repo was given. */
#pragma once

#include "git/program.h"
#include "git/repo.h"

#define REMOTE_SECRET "DARN_GIT_PASSWORD"

void remote_set_access(Repo *repo, RemoteAccess access, const void *userdata);

/* program_run() for a transfer. The secret is blanked in whatever the remote says. -EHOSTUNREACH if there are
 * credentials to use and they cannot be had. */
int remote_run(Repo *repo, const char *url, GitCall call, Buffer *out, Error *err);

/* The URL for a git that runs in another folder. The caller frees it. */
char *remote_address(const char *url);
/* Git does not hand its settings to a local upload-pack, which takes no command from the repository that it serves. */
const char *remote_upload_pack(const char *url);
