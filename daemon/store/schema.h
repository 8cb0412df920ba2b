/* The database's formats. Migration N leads from format N to N + 1; a released one is never edited. */
#pragma once

#include <stddef.h>

#define SCHEMA_APPLICATION_ID 0x6461726e /* "darn" */

/* The open states, as a condition that the partial index on them matches. */
#define SQL_IS_OPEN "state IN ('queued', 'repairing', 'promoting', 'waiting')"

/* A lineage's stamp is a random name of 32 characters, and its number of commits in 16 digits. */
#define SQL_NEW_STAMP "printf('%s%016d', hex(randomblob(16)), 0)"
#define SCHEMA_LINEAGE_SIZE 32
#define SCHEMA_FIRST_WITH_LINEAGE 2

extern const char *const schema_migrations[];
extern const size_t schema_migration_count;
