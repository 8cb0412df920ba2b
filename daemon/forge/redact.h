/* Takes secrets out of text. It knows common forms only, so it lowers a risk and does not remove it. */
#pragma once

#include "base/json.h"

/* Puts "***" for each of 'secrets' (which ends with NULL, and may be NULL), for well-known kinds of token, for the
 * value of an Authorization header and for a URL's user and password. The caller frees the result. */
char *redact(const char *text, const char *const *secrets);

/* Appends the content of every secret file that these options, such as a PROJECT, name at any depth. */
void redact_collect(const json_t *options, Strings *secrets);
