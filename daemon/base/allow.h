/* Allow-lists for a sandbox's network. An entry is a preset ("npm"), HOST or *.DOMAIN, the last two with an optional
 * :PORT. A host is a name, an IPv4 address or an IPv6 address, in brackets before a port. No port means any port.
 * *.DOMAIN covers names at any depth below DOMAIN, and not DOMAIN itself. Nothing here touches the network. */
#pragma once

#include "base/json.h"

#define ALLOW_ENTRY_LIMIT 256

typedef struct Endpoint {
    char host[256]; /* Canonical: lower case, no final dot, no brackets, addresses as inet_ntop() writes them. */
    uint16_t port;  /* 0 if none was given. */
    bool is_address;
} Endpoint;

/* Reads HOST[:PORT]. Numbers that only some resolvers take for addresses, such as 0x7f.1, are refused. */
bool endpoint_parse(const char *text, Endpoint *ret_endpoint);
bool endpoint_is_loopback(const Endpoint *endpoint);
/* HOST[:PORT]; the caller frees it. */
char *endpoint_text(const Endpoint *endpoint);

/* Checks one entry of a flag or a configuration file. -EINVAL with a message that says what to write instead. */
int allow_check(const char *entry, Error *err);

/* Starts zeroed, which allows nothing. */
typedef struct AllowList {
    Endpoint *rules; /* A host that starts with '.' stands for the names below it. */
    size_t count;
} AllowList;

/* Appends the rules of an array of entries, which may be NULL. */
int allow_parse(const json_t *entries, AllowList *list, Error *err);
bool allow_covers(const AllowList *list, const Endpoint *endpoint);
void allow_release(AllowList *list);

/* -EPERM, naming the entry, unless 'parent' allows all that 'child' does. Both are arrays of entries or NULL. */
int allow_check_narrower(const json_t *parent, const json_t *child, Error *err);

/* The first preset that covers the endpoint, or NULL. The caller frees it. */
char *allow_preset_for(const Endpoint *endpoint);
