/* Regular expressions over a file's bytes. Patterns are darn's own; ^ and $ hold at each line. */
#pragma once

#include "base/buffer.h"

/* Appends each match, or its first group if it has one. False if the search had to give up. */
bool match_all(const char *pattern, const Buffer *text, Strings *out);
bool match_text(const char *pattern, const char *text);
/* Appends the text without the matches. */
void match_remove(const char *pattern, const Buffer *text, Buffer *out);

/* The first of 'some' that is there more often than in 'others', or NULL. */
const char *strings_surplus(const Strings *some, const Strings *others);
