/* Telling darn-sandboxd about secret files and bound users, through the file of sandbox/terms.h. */
#pragma once

#include "store/db.h"

/* Call it before a configuration takes effect, and not inside a transaction. */
int terms_publish(Db *db, const json_t *config, const char *state, Error *err);
/* The same after a profile may have been charged. It does nothing unless a bound one has a budget. Logs a failure. */
void terms_renew(Db *db, const json_t *config, const char *state);
