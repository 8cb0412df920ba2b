/* For the store's queries whose rows go out through the API. */
#pragma once

#include "base/json.h"
#include "base/quantity.h"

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
