/* A project's mirror of its remote. Transfers run the git program, which brings SSH configuration, credential helpers
 * and a deadline. Calls on one mirror wait for each other. No message holds credentials from the URL. */
#pragma once

#include "git/repo.h"

/* The state of the watched checkout that a change is measured from. */
#define WATCHED_SEEN_REF "refs/darn/watch/seen"

/* The mirror's place in the state directory. The caller frees it. */
char *mirror_path(const char *state, const char *project);

/* Fetches the full ref 'ref' with the tags and branches, and gives its tip. -ENOENT if the remote answers and has no
 * such ref; -EHOSTUNREACH, with git's reason, if it does not answer. */
int mirror_fetch(Repo *repo, const char *remote, const char *ref, ObjectId *ret_tip, Error *err);

/* The tip that the last mirror_fetch() of 'ref' saw; -ENOENT if none did. */
int mirror_tip(Repo *repo, const char *ref, ObjectId *ret_tip, Error *err);

/* Makes sure that the mirror has the commit, asking the remote for it by id if need be. -ENOENT if it is unknown. */
int mirror_require(Repo *repo, const char *remote, const ObjectId *commit, Error *err);

/* Removes unpinned objects, if there are many. They get a week's grace, which covers those that a running job has
 * written and not pinned. 'mirror' is a mirror_path(). */
int mirror_collect(const char *mirror, Error *err);

/* The refs below this are INCIDENT/COMMIT. */
#define MIRROR_KEPT_PREFIX "refs/darn/candidates/"
/* Keeps the commit for as long as the incident. */
int mirror_keep(Repo *repo, int64_t incident, const ObjectId *commit, Error *err);
