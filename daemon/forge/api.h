/* Requests to a forge, with the errors of forge.h. Private to forge/.
 * A path that starts with '/' is below the API's address, and any other is below the repository. */
#pragma once

#include <inttypes.h>

#include "forge/type.h"
#include "http/client.h"

typedef struct ApiCall {
    const char *method; /* NULL is GET. */
    const char *path;
    const json_t *body; /* May be NULL. */
    const char *token;  /* In place of the forge's own. May be NULL. */
    /* Not 0 for a download: see HttpRequest. Only that follows a redirect to another origin, without credentials. */
    size_t tail_limit;
} ApiCall;

/* Anything but a 2xx reply is an error. Release the reply also after a failure. */
int api_fetch(Forge *forge, const ApiCall *call, HttpReply *ret_reply, Error *err);
/* The reply is an object. 'ret_object' may be NULL. */
int api_call(Forge *forge, const ApiCall *call, json_t **ret_object, Error *err);
PRINTF_LIKE(4, 5) int api_get(Forge *forge, json_t **ret_object, Error *err, const char *format, ...);
/* Takes over 'body'. */
PRINTF_LIKE(6, 7)
int api_send(Forge *forge, const char *method, json_t *body, json_t **ret_object, Error *err, const char *format, ...);

/* Takes any text that a user can put in a comment: what jansson would refuse becomes U+FFFD. NULL if it is no JSON. */
json_t *api_parse(const Buffer *body);

/* For one part of a path, or a value in a query. The caller frees it. */
char *api_escape(const char *text);

/* For what a forge may lack, or hide from this token: turns those errors into 0. */
int api_optional(int r, Error *err);

typedef struct ApiListing {
    const char *key; /* Where the reply has the array. NULL if it is one. */
    /* Makes what to keep of an item, or NULL to drop it. Without one, items are kept whole. */
    json_t *(*convert)(const Forge *forge, const json_t *item);
    unsigned pages;   /* Stop after so many, with no error. 0 reads all. */
    bool until_empty; /* The forge does not say whether more pages follow. */
} ApiListing;

/* An item that shifts from one page to the next is given once. */
PRINTF_LIKE(5, 6)
int api_list(Forge *forge, const ApiListing *listing, json_t **ret_items, Error *err, const char *format, ...);

/* Makes sure that a GitHub App's token has some minutes left. Does nothing unless the forge is an App. */
int app_token_ensure(Forge *forge, Error *err);
/* The App's USER. */
int app_self(Forge *forge, json_t **ret_user, Error *err);
