/* A worker's calls to darnd, as incident/workers/worker_calls.h describes them. They block, and repeat while darnd is
 * away. */
#pragma once

#include "base/json.h"

/* The assignment is over, or another attempt's. */
#define LINK_DISMISSED (-ECANCELED)

/* Starts zeroed. */
typedef struct Link {
    char *url; /* Up to and including the assignment's id. */
    char *authorization, *claim;
    char *ca_file; /* May be NULL. */
} Link;

/* -EINVAL, naming what is wrong, unless 'payload' is {"url" (darnd's, as a node sees it), "assignment", "project",
 * "token", "ca"? (PEM text)}. */
int link_check(const json_t *payload, Error *err);
/* Keeps the payload's authority, if it has one, as a file in 'folder'. */
int link_open(const json_t *payload, const char *folder, Link *ret_link, Error *err);
void link_release(Link *link);

/* The caller owns *ret_answer. */
int link_call(const Link *link, const char *verb, const json_t *body, json_t **ret_answer, Error *err);
/* These two move the file of that name to and from 'folder'. */
int link_download(const Link *link, const char *name, uint64_t size, const char *folder, Error *err);
int link_upload(const Link *link, const char *name, const char *folder, uint64_t *ret_size, Error *err);
