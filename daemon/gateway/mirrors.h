/* The package registries that this host's tools are set to use.
 *
 * An entry of config/network/mirrors.json counts if its "preset" is allowed. Its addresses come from the first of its
 * "variables" that is set, or from "key" in the first of its "files" that has it. A sandbox gets them, without
 * credentials, in those variables and in "also", and then gets the settings under "with" as they are. In the files, a
 * key //HOST/PATH that ends in "token" is that registry's token. "public" has the usual addresses, and "format" names
 * the kind of index, as in gateway/proxy/dated.h. */
#pragma once

#include "base/allow.h"

/* Starts zeroed. */
typedef struct Mirrors {
    json_t *env;          /* For a sandbox. */
    json_t *indexes;      /* [{"url", "format"?, "open"?: it is not public, and all of its host may be reached}] */
    json_t *credentials;  /* [{"url", and "token" or "userinfo"}], never for a public registry */
    json_t *secret_files; /* Those that hold any of these. */
} Mirrors;

/* 'allow' is an array of entries, or NULL. */
void mirrors_find(const json_t *allow, Mirrors *ret_mirrors);
void mirrors_release(Mirrors *mirrors);

/* Where an http:// or https:// address with no user leads, with its port. Returns its path, or NULL if it is not one.
 */
const char *url_endpoint(const char *url, Endpoint *ret_endpoint);
