/* Signing in as a GitHub App. Private to forge/. A token is asked for by each process that needs one, is good for the
 * one repository, and is written nowhere. */
#pragma once

#include "forge/type.h"

/* Makes sure that forge->token has some minutes left. Does nothing unless the forge is an App. */
int app_token_ensure(Forge *forge, Error *err);

/* The App's USER. */
int app_self(Forge *forge, json_t **ret_user, Error *err);
