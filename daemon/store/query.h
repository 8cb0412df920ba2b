/* Running SQL, which only the store does. store/db.h explains transactions and failures. */
#pragma once

#include "base/fields.h"
#include "base/quantity.h"
#include "store/db.h"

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
/* An array of each row's first column, which the caller owns. */
#define db_column(db, sql, ...) db_query_column((db), "" sql, DB_VALUES(__VA_ARGS__))
/* The first column of the first row, or 0. */
#define db_number(db, sql, ...) db_query_number((db), "" sql, DB_VALUES(__VA_ARGS__))
/* The same as text, which the caller frees, or NULL. */
#define db_text(db, sql, ...) db_query_text((db), "" sql, DB_VALUES(__VA_ARGS__))
#define db_run(db, sql, ...) json_decref(db_rows(db, sql, __VA_ARGS__))

json_t *db_query(Db *db, const char *sql, const DbValue *values);
json_t *db_query_first(Db *db, const char *sql, const DbValue *values);
json_t *db_query_column(Db *db, const char *sql, const DbValue *values);
int64_t db_query_number(Db *db, const char *sql, const DbValue *values);
char *db_query_text(Db *db, const char *sql, const DbValue *values);

/* Yields a struct that has these fields of a row, and takes the row over as its 'row'. That may be NULL. */
#define ROW_READ(Type, from, ...)                                                                                      \
    ({                                                                                                                 \
        static const Field fields_[] = {__VA_ARGS__, {0}};                                                             \
        Type record_ = {.row = (from)};                                                                                \
        fields_read(fields_, record_.row, &record_);                                                                   \
        record_;                                                                                                       \
    })

/* Conditions on the column 'project', for a parameter that is an array of names. The second also takes NULL for all. */
#define SQL_IN_PROJECTS(parameter) "project IN (SELECT value FROM json_each(" parameter "))"
#define SQL_IS_VISIBLE(parameter) "(" parameter " IS NULL OR " SQL_IN_PROJECTS(parameter) ")"

/* Spells the microseconds under 'key' as a timestamp, if the row has them. Returns the row, which may be NULL. */
static inline json_t *row_spell_time(json_t *row, const char *key) {
    if (json_is_integer(json_object_get(row, key)))
        json_set_text(row, key, timestamp_text((uint64_t) json_get_int(row, key)).text);
    return row;
}

/* The same for each row's "time". */
static inline json_t *rows_spell_time(json_t *rows) {
    FOR_EACH_ITEM (row, rows)
        row_spell_time(row, "time");
    return rows;
}
