/* Repairs on other machines. The operator's file gains, if it was written:
 *   "workers": {"url" (darnd's, as the nodes see it), "ca_file"?, "concurrency", "timeout": usec,
 *     "nomad": {"address", "job", "namespace", "poll": usec, "token_file"?, "ca_file"?, "cert_file"?, "key_file"?}}
 * Neither address has a final slash. */
#pragma once

#include "config/loader.h"

/* "public_url" is loaded already. */
int workers_load(const Loader *loader, const Node *map, json_t *config);

/* Appends the certificates that workers are to trust, refusing a file that cannot travel in Nomad's payload. */
int workers_ca_read(const char *path, Buffer *out, Error *err);
