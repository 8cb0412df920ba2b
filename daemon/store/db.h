/* The daemon's SQLite database. All work happens between db_begin() and db_commit(). The first failure sticks: later
 * statements do nothing and give no rows, and the commit rolls back and reports it. So code in between needs no error
 * paths, provided that it has no effect outside the database until the commit has succeeded. */
#pragma once

#include "base/json.h"

typedef struct Db Db;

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
void db_rollback(Db *db);
/* Fails the transaction as a statement would, and logs why. It is for a change that only a bug of ours can ask for. */
PRINTF_LIKE(2, 3) void db_refuse(Db *db, const char *format, ...);

typedef struct DbValue {
    enum { DB_END, DB_IS_TEXT, DB_IS_INT, DB_IS_JSON } type;
    const char *text;
    int64_t integer;
    const json_t *json;
} DbValue;

/* A NULL pointer, and an id of 0, are SQL's NULL. */
#define DB_TEXT(value) ((DbValue){.type = DB_IS_TEXT, .text = (value)})
#define DB_INT(value) ((DbValue){.type = DB_IS_INT, .integer = (int64_t) (value)})
#define DB_ID(value) ((value) ? DB_INT(value) : DB_TEXT(NULL))
#define DB_JSON(value) ((DbValue){.type = DB_IS_JSON, .json = (value)})
#define DB_VALUES(...) ((const DbValue[]){__VA_ARGS__ __VA_OPT__(, ){.type = DB_END}})

/* 'sql' must be a literal: statements are cached by its address. */

/* An array of objects, which the caller owns. A column named X_json is parsed and appears as X. */
#define db_rows(db, sql, ...) db_query((db), "" sql, DB_VALUES(__VA_ARGS__))
/* The first row, which the caller owns, or NULL. */
#define db_row(db, sql, ...) db_query_first((db), "" sql, DB_VALUES(__VA_ARGS__))
/* The first column of the first row, or 0. */
#define db_number(db, sql, ...) db_query_number((db), "" sql, DB_VALUES(__VA_ARGS__))
/* The same as text, which the caller frees, or NULL. */
#define db_text(db, sql, ...) db_query_text((db), "" sql, DB_VALUES(__VA_ARGS__))
#define db_run(db, sql, ...) json_decref(db_rows(db, sql, __VA_ARGS__))

json_t *db_query(Db *db, const char *sql, const DbValue *values);
json_t *db_query_first(Db *db, const char *sql, const DbValue *values);
int64_t db_query_number(Db *db, const char *sql, const DbValue *values);
char *db_query_text(Db *db, const char *sql, const DbValue *values);
