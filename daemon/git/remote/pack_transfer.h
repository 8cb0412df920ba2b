/* Commits on their way from darnd's mirror to a worker's. A transfer is one pack, and a label that says what the
 * receiver's refs must be: {"tips": {REF: id}, "tags": {REF: id}, "branches": {NAME: id}, "shallow": the ids where
 * history ends, as text}. */
#pragma once

#include "base/json.h"
#include "git/repo.h"

typedef struct PackTransfer {
    const Strings *refs;    /* Their tips travel, with the tags in their history. Those never fetched are skipped. */
    const ObjectId *commit; /* Likewise. */
    const Strings *extras;  /* More commits. Unknown ones are skipped. */
    const json_t *haves;    /* The receiver's pack_transfer_haves(). May be NULL. */
} PackTransfer;

/* Writes the file "pack" into the existing 'folder'; it is empty if the receiver lacks nothing. The caller owns
 * *ret_label. */
int pack_transfer_write(Repo *repo, const PackTransfer *transfer, const char *folder, json_t **ret_label, Error *err);

enum { PACK_TRANSFER_HAVE_LIMIT = 64 };
/* Ids of commits whose whole history the mirror has. The caller owns the array. */
json_t *pack_transfer_haves(Repo *repo);

/* Moves the file "pack" of 'folder', which is on the mirror's file system, into the mirror, and sets the refs. */
int pack_transfer_read(Repo *repo, const char *folder, const json_t *label, const ObjectId *commit, Error *err);
