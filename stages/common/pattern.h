/* Regular expressions that are part of the program, run on text that is not. */
#pragma once

#include "base/json.h"

enum { LINE_LIMIT = 1000 };

/* Declared static, as {.source = ...}. It is compiled on first use, from any thread, and works on bytes. */
typedef struct Pattern {
    const char *source;
    bool spans_lines; /* It is for a whole file: ^ and $ hold at each line, and a match may take more work. */
    void *code;
} Pattern;

/* The first groups, from 1; "" for one that took no part. */
typedef struct Match {
    char group[5][LINE_LIMIT + 1];
} Match;

/* A line that would take long to match does not. 'ret_match' may be NULL. */
bool pattern_match(Pattern *pattern, const char *line, Match *ret_match);
/* Replaces every match in the heap string; "$1" stands for a group. */
void pattern_replace(Pattern *pattern, const char *replacement, char **line);

#define MATCHES(text, line, ret_match)                                                                                 \
    ({                                                                                                                 \
        static Pattern pattern_ = {.source = (text)};                                                                  \
        pattern_match(&pattern_, (line), (ret_match));                                                                 \
    })

/* These are for whole files: ^ and $ hold at each line. A pattern is known by its address, so it must live as long as
 * the program. */
Pattern *pattern_of(const char *source);
bool match_text(const char *pattern, const char *text);
/* Appends each match, or its first group if it has one. False if the search had to give up. */
bool match_all(const char *pattern, const Buffer *text, Strings *out);
void match_all_in(const char *pattern, const char *text, Strings *out);
/* Appends to the array one object for each of the first 'limit' matches, with its named groups that took part. */
void match_groups(const char *pattern, const char *text, size_t limit, json_t *out);
/* Appends the text without the matches. */
void match_remove(const char *pattern, const Buffer *text, Buffer *out);

/* For comparing matches: the first of 'some' that is there more often than in 'others', or NULL. */
const char *strings_surplus(const Strings *some, const Strings *others);
