/* Where a commit comes from, which decides how far it is trusted. */
#pragma once

#include "stages/prepare/prepare.h"

typedef enum Origin {
    ORIGIN_UNTRUSTED,
    ORIGIN_TRUSTED, /* A checkout, or a branch of the remote. */
    ORIGIN_DEFAULT, /* The remote's default branch. */
} Origin;

extern const char *const origin_names[];

/* What darnd tells a worker or a shell beside the project, since they have neither its mirror nor its credentials. With
 * one, a workspace fetches nothing. Everything is borrowed. */
struct Handover {
    const char *supplement; /* The commit that supply_pack() gave, or "". */
    bool secret;            /* supply_is_secret() */
    /* For a worker, whose mirror serves several jobs: the origin of this commit. */
    const char *commit;
    Origin origin;
    /* For a shell. Its project has no "ref", so that it neither reads nor writes a warm base. */
    const char *default_ref;
    const json_t *secret_files; /* policy_secret_files(), so that an exposed folder still hides them. */
};

/* Borrows from 'value'. */
Handover handover_read(const json_t *value);
/* The caller owns it. */
json_t *handover_to_json(const Handover *handover);

/* A signal's word is not taken: the branch, as last fetched, must hold the commit. */
Origin origin_of(const WorkspaceSpec *spec);

/* Whether 'commit' is in the history of 'tip'; false if that cannot be told. */
bool history_holds(Repo *repo, const ObjectId *tip, const ObjectId *commit);
