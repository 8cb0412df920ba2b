/* Who may do what, and how the listener is reached. The operator's file gains:
 *   {"public_url"?: without a final slash, "tls"?: {"cert_file", "key_file"},
 *    "access": {"session": usec, "users"?: {NAME: ROLES}, "groups"?: {NAME: ROLES}}}
 * ROLES is {PROJECT or "*": a role's name}. */
#pragma once

#include "config/loader.h"

#define EVERY_PROJECT "*"

/* Each may do all that those before it may. */
typedef enum Role { ROLE_NONE, ROLE_VIEWER, ROLE_SUBMITTER, ROLE_APPROVER, ROLE_ADMIN } Role;

const char *role_name(Role role);

/* The role in a project; for NULL, the one that holds in every project. */
Role roles_in(const json_t *roles, const char *project);
/* Adds a grant, written "ROLE" or "PROJECT:ROLE". The project must be one of the configuration's. */
int roles_grant(json_t *roles, const char *grant, const json_t *config, Error *err);
/* Raises 'roles' to 'more', which may be NULL. */
void roles_merge(json_t *roles, const json_t *more);

/* The projects are loaded already. */
int access_load(const Loader *loader, const Node *map, json_t *config);
