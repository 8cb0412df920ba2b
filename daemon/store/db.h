/* The daemon's SQLite database. All work happens between db_begin() and db_commit(). The first failure sticks: later
 * statements do nothing and give no rows, and the commit rolls back and reports it. So code in between needs no error
 * paths, provided that it has no effect outside the database until the commit has succeeded. */
#pragma once

#include "base/json.h"

typedef struct Db Db;

/* Defines 'name' for use with SCOPED on a struct whose members point into its 'row'. */
#define DEFINE_ROW_RELEASE(name, Type)                                                                                 \
    static inline void name(__typeof__(Type) *record) {                                                                \
        json_decref(record->row);                                                                                      \
        *record = (Type){0};                                                                                           \
    }

#define DB_FILE "darn.db"
#define DB_DAMAGED (-EUCLEAN)

/* Opens or creates the file and migrates it. One that is damaged, foreign or newer is refused and left untouched. */
int db_open(const char *path, Db **ret_db, Error *err);
/* Checks every page likewise, also beside the daemon, and neither writes nor migrates. A transaction is then open, so
 * all queries see one moment. */
int db_open_to_read(const char *path, Db **ret_db, Error *err);
/* Writes that moment into a new file, which is not synced. */
int db_copy(Db *db, const char *path, Error *err);
void db_close(Db *db);
DEFINE_RELEASE(db_release, Db, db_close)

/* DB_DAMAGED once damage has been found, after which every transaction fails and nothing is written. If another
 * program has written to the files, this and db_begin() first read the whole database. Call it between transactions. */
int db_health(Db *db, Error *err);
/* For damage that another process found. */
void db_condemn(Db *db, const char *cause);

/* Frees the cache of pages, which fills again as they are needed. */
void db_shrink(Db *db);

void db_begin(Db *db);
/* Returns once the changes are on disk. */
int db_commit(Db *db, Error *err);
/* The same where nobody waits for the outcome: a failure is logged after these words. */
void db_commit_or_log(Db *db, const char *words);
void db_rollback(Db *db);
/* Fails the transaction as a statement would, and logs why. It is for a change that only a bug of ours can ask for. */
PRINTF_LIKE(2, 3) void db_refuse(Db *db, const char *format, ...);
