/* Path patterns, written as in .gitignore. One without a slash matches a name at any depth; one with a slash starts at
 * the top, unless it starts with two stars, which stand for any folders. Matching a folder matches all that is in it.
 */
#pragma once

#include "base/json.h"

typedef enum GlobCase { GLOB_EXACT_CASE, GLOB_ANY_CASE } GlobCase;

bool glob_match(const char *pattern, const char *path, GlobCase letters);
/* Whether any of the array's patterns matches. The array may be NULL. */
bool glob_match_array(const json_t *patterns, const char *path, GlobCase letters);
/* The same for patterns between spaces, in any letter case. */
bool glob_match_words(const char *patterns, const char *path);
