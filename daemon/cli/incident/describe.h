/* Parts of an incident in words, as several commands show them. The caller frees each char *. */
#pragma once

#include <inttypes.h>

#include "base/json.h"
#include "base/quantity.h"

#define SHORT_SHA 10
#define SHORT_DIGEST 12

/* The ref without "refs/heads/". It lives as long as the incident. */
const char *describe_ref(const json_t *incident);
/* The state, and the stage where there is one: "waiting at staging". */
char *describe_state(const json_t *incident);
/* The "age_seconds" of an object. */
ShortText describe_age(const json_t *object);
/* "up to date", or "3 commits behind, stale, overlaps a.c". */
char *describe_staleness(const json_t *staleness);
/* The first few strings of an array, and how many more there are. */
char *describe_list(const json_t *array);
/* The text under 'key', or "-". */
const char *describe_text(const json_t *object, const char *key);
