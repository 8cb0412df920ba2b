/* Regular expressions that are part of the program, run on lines that are not. */
#pragma once

#include "base/buffer.h"

enum { LINE_LIMIT = 1000, LOG_LIMIT = 4 * 1024 * 1024 };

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
/* Appends each match, or its first group if it has one, to 'found', and the text between the matches to 'rest'. Either
 * may be NULL. False if the search had to give up. */
bool pattern_scan(Pattern *pattern, const Buffer *text, Strings *found, Buffer *rest);

#define MATCHES(text, line, ret_match)                                                                                 \
    ({                                                                                                                 \
        static Pattern pattern_ = {.source = (text)};                                                                  \
        pattern_match(&pattern_, (line), (ret_match));                                                                 \
    })

/* Appends each line (of a run of empty ones, the first) as a terminal would leave it: printable, cut at about
 * LINE_LIMIT, and without colours, trailing space, a byte-order mark or the time that a CI service puts in front. */
void lines_read(const char *data, size_t size, Strings *out);
/* The same for the last LOG_LIMIT bytes. */
void lines_read_log(const char *data, size_t size, Strings *out);
bool lines_have(const Strings *lines, Pattern *pattern);
