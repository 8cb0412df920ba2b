/* http:// and https:// addresses, read by the same parser that will send to them. */
#pragma once

#include <stdbool.h>

/* Where a Location leads from 'base'. NULL if it is invalid, of another scheme or names a user. The caller frees it. */
char *url_resolve(const char *base, const char *reference);

/* The same scheme, host and port. False if either is invalid. */
bool url_same_origin(const char *a, const char *b);

bool url_is_secure(const char *url);
bool url_is_loopback(const char *url);
